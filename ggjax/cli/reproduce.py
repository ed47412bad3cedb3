"""Runs the paper's experiments as named jobs, then writes its tables and figures beside the paper's own numbers.

The same command resumes. Any number of processes may share one --out: each takes the jobs that no other holds.
"""

import gc
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl import flags as absl

from ggjax.cli import options
from ggjax.errors import InputError

if TYPE_CHECKING:
    from ggjax.reproduction.bench import Bench

_SAMPLES = {
    "dupnet": (100, "cells behind DUP-Net"),
    "add": (50, "the Add attack"),
    "query": (50, "the query baselines"),
    "ablation": (100, "ablations, Table 6 and the presets of gg_plus"),
    "matrix": (100, "the transfer matrix"),
}
_NOT_METHOD = {"out", "docs", "render", "list"}


def define(flags: absl.FlagValues) -> None:
    on: dict[str, Any] = {"flag_values": flags}
    options.define_data(flags, limit=200)
    for kind, (size, use) in _SAMPLES.items():
        absl.DEFINE_integer(f"{kind}_limit", size, f"Clouds for {use}, if fewer than --limit.", lower_bound=1, **on)
    absl.DEFINE_integer("accuracy_limit", None, "Clouds for clean accuracy: the whole split.", lower_bound=1, **on)
    absl.DEFINE_integer("max_queries", None, "Lowers all query budgets to this, for a trial.", lower_bound=2, **on)
    options.define_execution(flags)
    absl.DEFINE_string("out", "runs/reproduce", "The folder for all results.", **on)
    absl.DEFINE_string(
        "docs", None, "Also put results.md, its images and data here, keeping the page's own text.", **on
    )
    absl.DEFINE_list("only", [], "Shell patterns for the jobs or groups to run, in this order.", **on)
    absl.DEFINE_list("skip", [], "Shell patterns for jobs or groups to leave out.", **on)
    absl.DEFINE_boolean("list", False, "Name the chosen jobs by group, and run nothing.", **on)
    absl.DEFINE_boolean("render", True, "Write the tables and figures after the jobs.", **on)
    absl.DEFINE_boolean("render_only", False, "Run no job; render what --out holds. It needs no data.", **on)


def run(flags: absl.FlagValues) -> None:
    failures = {} if flags.render_only else _run_jobs(flags)
    if flags.render_only or (flags.render and not flags["list"].value):
        from ggjax.reproduction import page

        page.render(Path(flags.out), Path(flags.docs) if flags.docs else None)
        print(f"wrote {Path(flags.docs or flags.out) / 'results.md'}")
    if failures:
        for name, cause in failures.items():
            print(f"{name}: {cause}", file=sys.stderr)
        raise OSError(f"{len(failures)} jobs failed; see {Path(flags.out) / 'failed'}. The same command retries them")


def _run_jobs(flags: absl.FlagValues) -> dict[str, str]:
    from ggjax.reproduction import jobs, scheduler

    bench = _bench(flags)
    chosen = scheduler.select(jobs.all_jobs(bench), flags.only, flags.skip)
    worker = scheduler.Scheduler(bench.out, log=lambda line: print(line, flush=True), release=_free_compiled_code)
    if flags["list"].value:
        for job in chosen:
            print(f"{job.group:<36}{job.name}{'  (finished)' * worker.finished(job)}")
        return {}
    if bench.sample().labels is None:
        raise InputError(f"{flags.data} has no labels, which the tables need")
    given = [flags[name] for name in flags if flags[name].present and name not in _NOT_METHOD]
    bench.claim(flags.split, shlex.join(["ggjax", "reproduce", *(flag.serialize() for flag in given)]))
    return worker.run(chosen)


def _free_compiled_code() -> None:
    """Each program holds hundreds of memory maps, and a process that runs out of them crashes."""
    import jax

    jax.clear_caches()
    gc.collect()


def _bench(flags: absl.FlagValues) -> Bench:
    from ggjax import data, zoo
    from ggjax.reproduction.bench import Bench

    def clouds(limit: int | None) -> data.Dataset:
        source: dict[str, Any] = {name: flags[name].value for name in ("split", "points", "seed", "up_axis")}
        return data.load(flags.data, limit=limit, classes=data.MODELNET40_CLASSES, **source)

    return Bench(
        out=Path(flags.out),
        network=zoo.load,
        clouds=clouds,
        samples={"main": flags.limit} | {kind: flags[f"{kind}_limit"].value for kind in (*_SAMPLES, "accuracy")},
        seed=flags.seed,
        max_queries=flags.max_queries,
        execution=options.execution(flags),
    )
