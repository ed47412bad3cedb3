"""Measures accuracy on clean clouds: overall and for each class, or as a table of several models and defenses.

ggjax evaluate --target=dgcnn --data=modelnet40
ggjax evaluate --target=pointnet,dgcnn --defense=none,sor,srs,dupnet --data=modelnet40
"""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl import flags as absl

from ggjax.cli import options
from ggjax.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from ggjax import data


def define(flags: absl.FlagValues) -> None:
    options.define_target(flags, several=True)
    options.define_data(flags)
    absl.DEFINE_string("out", None, "A new JSON file for the figures.", flag_values=flags)
    options.define_execution(flags)


def run(flags: absl.FlagValues) -> None:
    from ggjax import evaluation
    from ggjax.cli import display, networks
    from ggjax.evaluation import folders, screening, summary

    out = Path(flags.out).expanduser() if flags.out else None
    if out and out.exists():
        raise InputError(f"{out} exists; choose another --out, or delete it")
    if not flags.target or not flags.defense:
        raise InputError("--target and --defense each need at least one name")
    weights = networks.weights_for(flags.target, flags.target_weights, "target_weights")
    models = [networks.target(*pair) for pair in zip(flags.target, weights, strict=True)]
    defenses = {name: networks.defense(name, flags.upsampler_weights) for name in flags.defense}
    load = functools.cache(functools.partial(options.load_data, flags))
    datasets = [load(networks.target_classes(model, flags.classes)) for model in models]
    if datasets[0].labels is None:
        raise InputError(f"{flags.data} has no labels, so there is no accuracy to measure; sort it into class folders")

    table: list[list[dict[str, Any]]] = []
    for name, model, dataset in zip(flags.target, models, datasets, strict=True):
        table.append([])
        for defense_name, defense in defenses.items():
            with display.progress(f"{name}, defense {defense_name}") as progress:
                execution = options.execution(flags)
                found = evaluation.classify(model, dataset, defense=defense, execution=execution, progress=progress)
            names = {"target": name, "weights": getattr(model, "digest", None), "defense": defense_name}
            table[-1].append({**names, **_accuracy(found, dataset)})

    _show(table)
    display.notes([*[summary.DEMO_NOTE] * datasets[0].demo, *datasets[0].notes])
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        folders.write_json(out, [cell for row in table for cell in row])
    if not flags.allow_chance:
        for row, dataset in zip(table, datasets, strict=True):  # A ruinous defense beside a better cell is a finding.
            right = max(cell["right"] for cell in row)
            screening.refuse_near_chance(right, len(dataset), len(dataset.classes or ()))


def _accuracy(predictions: "np.ndarray", dataset: "data.Dataset") -> dict[str, Any]:
    from ggjax.evaluation import wilson

    def tally(hits: "np.ndarray") -> dict[str, Any]:
        right = int(hits.sum())
        return {"count": len(hits), "right": right, "accuracy": right / len(hits), "interval": wilson(right, len(hits))}

    hits, members = predictions == dataset.labels, enumerate(dataset.classes or ())
    classes = {name: tally(own) for label, name in members if len(own := hits[dataset.labels == label])}
    mean = sum(figures["accuracy"] for figures in classes.values()) / len(classes)
    return {"data": dataset.digest, **tally(hits), "mean_class_accuracy": mean, "classes": classes}


def _show(table: list[list[dict[str, Any]]]) -> None:
    from ggjax.cli import display

    def rate(figures: dict[str, Any]) -> str:
        return display.rate(figures["accuracy"], figures["interval"])

    first = table[0][0]
    if len(table) == len(table[0]) == 1:
        rows = [[name, str(figures["count"]), rate(figures)] for name, figures in first["classes"].items()]
        display.show(["class", "clouds", "accuracy % (95%)"], rows)
        mean = display.rate(first["mean_class_accuracy"])
        print(f"{first['target']}, defense {first['defense']}, on {first['count']} clouds: ", end="")
        print(f"accuracy {rate(first)} %, mean over classes {mean} %")
    else:
        print(f"Accuracy % (95% interval) on {first['count']} clouds, by defense")
        headings = ["model", *(cell["defense"] for cell in table[0])]
        display.show(headings, [[row[0]["target"], *map(rate, row)] for row in table])
