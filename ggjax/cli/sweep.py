"""Repeats an attack for every combination of the listed values, with one compiled program for all of them.

Each combination gets a run folder inside --out, beside sweep.csv. The same command resumes.

  ggjax sweep --target=pointnet2 --gaussian_noise=0.01,0.05,0.1
  ggjax sweep --target=dgcnn --attack=pgd --epsilon=0.01,0.03,0.07 --seeds=0,1,2
"""

import itertools
import math
from typing import Any

from absl import flags as absl

from ggjax.cli import options
from ggjax.errors import InputError

_AXES = {
    **options.LIMITS,
    "gaussian_noise": "σ of the Gaussian noise that gg adds at each iteration.",
    "uniform_noise": "η of the uniform noise that gg adds at each iteration.",
}
_MAX_RUNS = 500
_FIGURES = (
    "count",
    "clean_accuracy",
    "asr",
    "flip_rate",
    "retest_asr",
    "chamfer",
    "hausdorff",
    "l2",
    "linf",
    "queries",
)


def define(flags: absl.FlagValues) -> None:
    on: dict[str, Any] = {"flag_values": flags}
    options.define_attack(flags)
    for name, meaning in _AXES.items():
        absl.DEFINE_string(name, None, f"X,Y,...: {meaning}", **on)
    absl.DEFINE_string("seeds", None, "N,M,...: seeds of the attack. --seed alone chooses the clouds.", **on)
    absl.DEFINE_multi_string("set", [], "NAME=X,Y,...: values for any other setting of the attack.", **on)


def run(flags: absl.FlagValues) -> None:
    from ggjax import evaluation
    from ggjax.cli import display, scenario
    from ggjax.evaluation import folders
    from ggjax.evaluation.summary import write_csv

    listed = {**scenario.given_settings(flags, _AXES), "seed": flags.seeds or str(flags.seed)}
    axes = {name: list(dict.fromkeys(map(scenario.value, text.split(",")))) for name, text in listed.items()}
    varied = [name for name, values in axes.items() if len(values) > 1]
    if not varied:
        raise InputError(f"nothing to sweep: give several values to --{', --'.join(_AXES)}, --seeds or --set")
    if not all(type(seed) is int for seed in axes["seed"]):
        raise InputError(f"--seeds takes whole numbers, not {flags.seeds!r}")
    if (count := math.prod(map(len, axes.values()))) > _MAX_RUNS:
        raise InputError(f"{count} combinations are past the limit of {_MAX_RUNS} a sweep")

    scene = scenario.Scenario(flags)
    grid = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    attacks = [scene.attack({name: value for name, value in point.items() if name != "seed"}) for point in grid]
    out = scene.folder(attacks, [point["seed"] for point in grid], "sweep-")
    if (out / folders.SUMMARY).exists() or (out / folders.UNFINISHED).exists():
        raise InputError(f"{out} holds a single run; choose another folder")
    labels = [",".join(f"{name}={point[name]}" for name in varied) for point in grid]
    jobs = [
        evaluation.Job(attack, out / label, point["seed"], scene.names)
        for attack, label, point in zip(attacks, labels, grid, strict=True)
    ]
    results = scene.run(jobs, pages=False)
    if not scene.leads:
        return

    summaries = [result.summary for result in results]
    lines = [
        [*(point[name] for name in varied), *(summary[name] for name in _FIGURES), *summary["asr_interval"]]
        for point, summary in zip(grid, summaries, strict=True)
    ]
    write_csv(out / "sweep.csv", [[*varied, *_FIGURES, "asr_low", "asr_high"], *lines])
    if flags.report:
        scenario.write_page(results, out)
    print(f"{scene.title}: {len(scene.dataset)} clouds")
    rows = [[label, *display.result_cells(summary)] for label, summary in zip(labels, summaries, strict=True)]
    display.show(["setting", *display.HEADINGS], [["no attack", *display.clean_cells(summaries[0])], *rows])
    display.notes([*(note for summary in summaries for note in summary["notes"]), *scene.notes])
    print(f"Results are in {out}")
