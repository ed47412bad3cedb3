"""The jobs that are not attack runs. Each saves one small file, which is all that its table or figure needs."""

import itertools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ggjax import attacks, evaluation, geometry
from ggjax.attacks.drop import saliency_map
from ggjax.attacks.transfer import Label, loss_gradient
from ggjax.evaluation.folders import replacing, write_json
from ggjax.reproduction import plan
from ggjax.reproduction.bench import Bench
from ggjax.reproduction.plan import Cell
from ggjax.reproduction.results import Results
from ggjax.types import Cloud, Function

_SHOWN = 7
_FAMILIAR = ("airplane", "chair", "table", "guitar", "lamp", "car", "person", "toilet", "sofa", "vase", "bottle")
_CRITICAL = 0.3
_PAPER_SHARED = {2: 0.62, 3: 0.34}
_MAPS = ("Gradient norm", "Saliency")


def accuracy(bench: Bench, cell: Cell) -> None:
    """How many clean clouds a defended model gets right."""
    clouds, defense = bench.clouds(bench.samples["accuracy"]), bench.defense(cell.defense)
    predictions = evaluation.classify(bench.network(cell.target), clouds, defense=defense, execution=bench.execution)
    record = {"count": len(clouds), "right": int((predictions == clouds.labels).sum())}
    write_json(_file(bench, f"accuracy/{cell.name}.json"), record)


def accuracy_is_short(bench: Bench, cell: Cell) -> bool:
    found = Results(bench.out).study(f"accuracy/{cell.name}.json")
    return not found or found["count"] < len(bench.clouds(bench.samples["accuracy"]))


def overlap_is_short(bench: Bench) -> bool:
    found = Results(bench.out).study("overlap.json")
    return not found or found[0]["count"] < len(bench.sample())


def history(bench: Bench) -> None:
    """The autoencoders' training curves, from their cards."""
    write_json(_file(bench, "history.json"), {name: bench.network(name).card["history"] for name in plan.AUTOENCODERS})


def gallery(bench: Bench) -> None:
    """A few clouds that the target gets right, and what each attack made of them."""
    runs = {row.name: evaluation.Run(plan.run_folder(bench.out, plan.GALLERY_CELL, row)).clouds for row in plan.GALLERY}
    smallest = min(runs.values(), key=lambda clouds: len(clouds["indices"]))
    classes = smallest["classes"]
    shown = _varied(classes[smallest["labels"]], smallest["clean_predictions"] == smallest["labels"])
    saved = {"clean": smallest["clean"][shown], "labels": classes[smallest["labels"][shown]]}
    for name, clouds in runs.items():
        rows = [clouds["indices"].tolist().index(index) for index in smallest["indices"][shown]]
        saved |= {name: clouds["adversarial"][rows], f"{name}_predictions": classes[clouds["predictions"][rows]]}
    _save(bench, "gallery.npz", saved)


def sensitivity(bench: Bench) -> None:
    """PointNet's sensitivity maps for a few clouds."""
    clouds = bench.sample()
    labels: Any = clouds.labels
    names = np.array(clouds.classes)[labels]
    shown = _varied(names, np.ones(len(clouds), bool))
    maps = [attacks.sensitivity(bench.network("pointnet"), clouds.points[row], labels[row]) for row in shown]
    saved = {
        name: np.stack([getattr(found, name) for found in maps]) for name in ("geometric", "integrated", "critical")
    }
    _save(bench, "sensitivity.npz", {"clean": clouds.points[shown], "labels": names[shown], **saved})


def overlap(bench: Bench) -> None:
    """The share of a cloud's critical points that two models, and three, have in common."""
    clouds = bench.sample()
    labels: Any = clouds.labels
    count = round(_CRITICAL * clouds.points.shape[1])
    critical: dict[str, np.ndarray] = {}
    for name in plan.MATRIX_MODELS:
        scores = np.array([_maps(bench.network(name), *cloud) for cloud in zip(clouds.points, labels, strict=True)])
        # Max pooling leaves many points at exactly 0. Each model breaks such ties its own way, or they would agree.
        ties = np.random.default_rng([bench.seed, len(critical)]).random(scores.shape)
        critical[name] = np.argsort(np.lexsort(np.stack([ties, -scores])), axis=-1) < count
    records = []
    for (index, kind), size in itertools.product(enumerate(_MAPS), _PAPER_SHARED):
        for models in itertools.combinations(plan.MATRIX_MODELS, size):
            shares = np.all([critical[name][:, index] for name in models], axis=0).sum(-1) / count
            mean, half = shares.mean(), 1.96 * shares.std() / max(len(shares) - 1, 1) ** 0.5
            records.append(
                {"map": kind, "models": " ".join(models), "count": len(shares)}
                | {"shared": mean, "shared_low": mean - half, "shared_high": mean + half}
                | {"paper_shared": _PAPER_SHARED[size], "chance": _CRITICAL ** (size - 1)}
            )
    write_json(_file(bench, "overlap.json"), records)


@jax.jit
def _maps(model: Function, points: Cloud, label: Label) -> jax.Array:
    gradient = loss_gradient(model, None, points, label)
    return jnp.stack([geometry.safe_norm(gradient), saliency_map(points - jnp.median(points, axis=0), gradient)])


def _varied(classes: np.ndarray, eligible: np.ndarray) -> list[int]:
    """The first eligible cloud of several classes, those that are easy to recognise first."""
    firsts: dict[str, int] = {}
    for row in np.flatnonzero(eligible) if eligible.any() else range(len(classes)):
        firsts.setdefault(classes[row], int(row))
    return [firsts[name] for name in dict.fromkeys([*_FAMILIAR, *firsts]) if name in firsts][:_SHOWN]


def _file(bench: Bench, name: str) -> Path:
    path = plan.study_file(bench.out, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _save(bench: Bench, name: str, arrays: dict[str, Any]) -> None:
    with replacing(_file(bench, name)) as file:
        np.savez(file, **arrays)
