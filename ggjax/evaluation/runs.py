"""Attacks a whole dataset and writes run folders."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ggjax import attacks
from ggjax.attacks.interface import Attack
from ggjax.attacks.registry import MAX_QUERIES
from ggjax.data import Dataset
from ggjax.errors import InputError
from ggjax.evaluation import crafting, steps, summary
from ggjax.evaluation.crafting import Crafted
from ggjax.evaluation.folders import CLOUDS, SAMPLES, Folder, Run, replacing
from ggjax.evaluation.grading import Grader, differ
from ggjax.evaluation.identity import describe
from ggjax.evaluation.lanes import Clock, Execution, Lane
from ggjax.evaluation.screening import Progress, Screen
from ggjax.evaluation.search import Search, kinship
from ggjax.evaluation.victims import Part, Victim, recognised, victims
from ggjax.evaluation.worker import Worker
from ggjax.types import Cloud, Function

_SHOWN = 24
_PROBES = 8


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """One run of a sweep."""

    attack: Attack | Crafted
    out: str | os.PathLike[str]
    seed: int = 0
    settings: Mapping[str, Any] | None = None
    """Names and other JSON data to add to the summary's settings."""

    @property
    def method(self) -> Attack:
        return self.attack.attack if isinstance(self.attack, Crafted) else self.attack


def attack_dataset(
    attack: Attack | Crafted,
    target: Part,
    dataset: Dataset,
    out: str | os.PathLike[str],
    *,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> Run:
    """Attacks every cloud and writes the run folder `out`. The `options` are those of `sweep`.

    The same call resumes an unfinished folder and returns a finished one; a different run's folder is refused.
    """
    if seed is None:
        seed = attack.seed if isinstance(attack, Crafted) else 0
    return sweep([Job(attack, out, seed, settings)], target, dataset, **options)[0]


def sweep(
    jobs: Sequence[Job],
    target: Part,
    dataset: Dataset,
    *,
    defense: Part | None = None,
    max_queries: int = MAX_QUERIES,
    execution: Execution | None = None,
    progress: Progress | None = None,
    stop_near_chance: bool = False,
    sensitivity: Function | None = None,
    page: Callable[[Run], object] | None = None,
    screen: Screen | None = None,
) -> list[Run]:
    """Several runs against one target. Jobs that differ only in numeric settings and seeds share one compiled batch.

    Args:
        jobs: The attacks, each with its run folder.
        target: A JAX model, or a function from NumPy clouds `(b, n, 3)` to scores `(b, classes)`.
        dataset: The clouds. Without labels, the target's clean predictions are the labels.
        defense: A JAX defense, or a function from one NumPy cloud to another, in front of the target.
        max_queries: The most answers that an attack sees for one cloud, the clean one included.
        execution: Batch size and threads.
        progress: Is told the clouds finished and their total.
        stop_near_chance: Whether to refuse a target that is hardly better than guessing.
        sensitivity: A surrogate whose sensitivity maps are stored for a few clouds, for the report.
        page: Is called with each new run just before its summary is written, to add the report.
        screen: Holds this defended target's answers about the clean clouds, so that several calls ask only once.
    """
    _check(jobs, target, dataset, max_queries)
    clock, screen = Clock(), screen or Screen(dataset)
    lanes = (execution or Execution()).lanes(len(jobs) * len(dataset), dataset.points.shape[1], clock)
    asked = victims(lanes, target, defense)

    with contextlib.ExitStack() as stack:
        folders = {
            job: stack.enter_context(Folder(job.out, identity(job, target, dataset, defense, max_queries)).held())
            for job in jobs
        }
        for folder in folders.values():
            _check_same_answers(folder, asked[0])
        pending = [job for job in jobs if not folders[job].complete]
        if stop_near_chance and all(f.leads and not (f.complete or f.journal.finished) for f in folders.values()):
            screen.stop_near_chance(asked[0])

        families: dict[Any, list[Job]] = {}
        for job in pending:
            folders[job].begin()
            families.setdefault(job if isinstance(job.attack, Crafted) else kinship(job.attack), []).append(job)

        def report(*_: int) -> None:
            done = sum(len(folders[job].journal.finished) for job in pending)
            if progress:
                progress(done, len(pending) * len(dataset))

        for family in families.values():
            _attack_family(family, [folders[job] for job in family], asked, screen, max_queries, report)
            for job in family:
                classes = dataset.classes or getattr(target, "classes", None)
                write = functools.partial(_write, job, folders[job], dataset, classes, sensitivity, lanes[0], page)
                folders[job].finish(len(dataset), write)
    return [Run(job.out) for job in jobs]


def identity(job: Job, target: Part, dataset: Dataset, defense: Part | None, max_queries: int) -> dict[str, Any]:
    """All that decides a run's results."""
    return {
        "attack": describe(job.method),
        "target": describe(recognised(target)),
        "defense": describe(recognised(defense)),
        "data": dataset.digest,
        "seed": int(job.seed),
        "max_queries": int(max_queries) if job.method.asks else 0,
    }


def _check(jobs: Sequence[Job], target: Part, dataset: Dataset, max_queries: int) -> None:
    if not len(dataset) or not jobs:
        raise InputError("there is nothing to attack")
    if len({Path(job.out).resolve() for job in jobs}) < len(jobs):
        raise InputError("each run of a sweep needs a folder of its own")
    classes = getattr(target, "classes", None)
    if classes and dataset.classes and tuple(classes) != tuple(dataset.classes):
        raise InputError(
            "the target and the data name their classes differently; use data.load(classes=target.classes)"
        )
    for job in jobs:
        steps.check(job.method, dataset.points.shape[1], max_queries)
        if not 0 <= job.seed < 2**31:
            raise InputError(f"a seed must be from 0 to {2**31 - 1}, not {job.seed}")
        if isinstance(job.attack, Crafted) and job.attack.seed != job.seed:
            raise InputError(f"the clouds in {job.attack.folder.path} were crafted with seed {job.attack.seed}")


def _check_same_answers(folder: Folder, victim: Victim) -> None:
    """A user's function has no hash, and may have been mended since. It is the same if it answers the same."""
    if not victim.external or not (folder.complete or folder.journal.finished):
        return
    if folder.complete:
        run = Run(folder.path)
        saved: Any = run.clouds
        unstable = run.summary["unstable_answers"]
    else:
        saved = folder.journal.table()
        unstable = saved["unstable"].any()
    then, now = saved["scores"][:_PROBES], victim.ask_all(saved["adversarial"][:_PROBES])
    # Rounding on other hardware can change a neighbour, and so the scores of a cloud or two.
    if then.shape != now.shape or (not unstable and differ(then, now).mean() > 0.25):
        raise InputError(
            f"{folder.path} holds a different run: the target or the defense now answers its clouds differently. "
            "Choose another folder, or delete that one"
        )


def _attack_family(
    jobs: list[Job], folders: list[Folder], asked: list[Victim], screen: Screen, max_queries: int, progress: Progress
) -> None:
    count, first = len(screen.dataset), jobs[0]
    tasks, seeds = crafting.share(folders, count), np.array([job.seed for job in jobs], np.int32)
    crafted = first.attack.of(screen.dataset) if isinstance(first.attack, Crafted) else None
    tools = {v: (Search(v.lane, [job.method for job in jobs]), Grader(v)) for v in dict.fromkeys(asked)}
    workers = [
        iter(Worker(first.method, search, crafted, grader, screen, seeds, max_queries, tasks))
        for search, grader in map(tools.__getitem__, asked)
    ]
    crafting.save(workers, tasks, folders, count, asked[0].lane.clock, progress)


def _write(
    job: Job,
    folder: Folder,
    dataset: Dataset,
    classes: Sequence[str] | None,
    surrogate: Function | None,
    lane: Lane,
    page: Callable[[Run], object] | None,
    table: np.ndarray,
) -> dict[str, Any]:
    """Writes every file but the summary, which it returns."""
    names = list(classes or map(str, range(table["scores"].shape[1])))
    result = {
        **summary.figures(table),
        **summary.provenance(table),
        "settings": {**_settings(folder.identity), "points": dataset.points.shape[1], **(job.settings or {})},
        "identity": folder.identity,
        "classes": names,
        "demo": dataset.demo,
        "labelled": dataset.labels is not None,
    }
    result["notes"] = [*summary.notes(result), *dataset.notes]
    if isinstance(job.attack, Crafted):
        for name in ("seconds_per_cloud", "compile_seconds"):
            result[name] += job.attack.folder.summary[name]

    arrays = summary.clouds(table, dataset, names)
    arrays |= _sensitivity_maps(surrogate, arrays, lane)
    with replacing(folder.path / CLOUDS) as file:
        np.savez(file, allow_pickle=False, **arrays)
    summary.write_samples(folder.path / SAMPLES, arrays, names)
    if page:
        page(Run(folder.path, result))
    return result


def _settings(identity: dict[str, Any]) -> dict[str, Any]:
    """The readable part of the identity. An infinite limit is None."""
    own = {name: None if value == "inf" else value for name, value in identity["attack"].items()}
    return {
        "attack": own.pop("type"),
        "target": _name(identity["target"]),
        "defense": _name(identity["defense"] or "none"),
        **{name: value for name, value in own.items() if not isinstance(value, list | dict)},
        "seed": identity["seed"],
        "max_queries": identity["max_queries"],
    }


def _name(description: Any) -> str:
    if isinstance(description, list):
        return _name(description[0])
    return description["type"] if isinstance(description, dict) else description.partition("@")[0].lstrip("_")


def _sensitivity_maps(surrogate: Function | None, arrays: dict[str, np.ndarray], lane: Lane) -> dict[str, np.ndarray]:
    """Maps for a few clouds: the classes take turns, and within a class flipped clouds come first."""
    labels, clean = arrays["labels"], arrays["clean"]
    if surrogate is None:
        return {"sensitivity": np.zeros((0, clean.shape[1]), np.float32), "sensitivity_rows": np.zeros(0, np.int32)}
    flipped = (arrays["clean_predictions"] == labels) & (arrays["predictions"] != labels)
    order = np.lexsort((~flipped, labels))
    turn = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    shown = np.sort(order[np.argsort(turn, kind="stable")[:_SHOWN]]).astype(np.int32)
    score = lane.map(_sensitivity, surrogate)
    maps = [score(np.arange(1), clean[[row]], labels[[row]]) for row in shown]
    return {"sensitivity": np.concatenate(maps), "sensitivity_rows": shown}


def _sensitivity(surrogate: Function, points: Cloud, label: Any) -> Any:
    return attacks.sensitivity(surrogate, points, label).score
