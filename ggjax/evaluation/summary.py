"""From a run's records to its figures and files."""

import csv
import io
import platform
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ggjax import __version__
from ggjax.data import Dataset
from ggjax.evaluation.folders import FORMAT, replacing
from ggjax.evaluation.intervals import wilson

MEANS = ("chamfer", "hausdorff", "l2", "linf", "queries")
_KEPT = ("adversarial", "source", "labels", "clean_predictions", "predictions", "retest_predictions", "scores")

DEMO_NOTE = (
    "These are generated demo shapes, so the figures do not compare with published ones. "
    "For ModelNet40, pass --data=FOLDER with its HDF5, normal_resampled or OFF release."
)
_UNLABELLED_NOTE = "The data has no labels, so the target's clean prediction is each cloud's label."


def clouds(table: np.ndarray, dataset: Dataset, classes: list[str]) -> dict[str, np.ndarray]:
    """The arrays of clouds.npz."""
    columns = {name: table[name] for name in (*_KEPT, *MEANS, "success_queries")}
    places = {"names": np.array(dataset.names), "indices": dataset.indices, "transforms": dataset.transforms}
    return {"clean": dataset.points, **columns, **places, "classes": np.array(classes)}


def figures(table: np.ndarray) -> dict[str, Any]:
    """The rates with their intervals, and the means."""
    right, wrong = table["clean_predictions"] == table["labels"], table["predictions"] != table["labels"]
    return {
        "count": len(table),
        **_rate("clean_accuracy", right),
        **_rate("asr", wrong),
        **_rate("flip_rate", wrong[right]),
        **_rate("retest_asr", table["retest_predictions"] != table["labels"]),
        **{name: _mean(table[name]) for name in MEANS},
        "flipped": {name: _mean(table[name][right & wrong]) for name in MEANS},
        "grading_queries": int(table["grading_queries"].sum()),
        "unstable_answers": int(table["unstable"].sum()),
        "nan_candidates": int(table["repaired"].sum()),
    }


def provenance(table: np.ndarray) -> dict[str, Any]:
    """The time taken, and by what."""
    return {
        "format": FORMAT,
        "seconds_per_cloud": float(table["seconds"].mean()),
        "compile_seconds": float(table["compile_seconds"].sum()),
        "versions": {
            "ggjax": __version__,
            "jax": jax.__version__,
            "numpy": np.__version__,
            "python": platform.python_version(),
        },
        "device": jax.local_devices()[0].device_kind,
        "devices": jax.device_count(),
    }


def notes(summary: dict[str, Any]) -> list[str]:
    """What a reader of the figures must be told."""
    unstable, broken, count = summary["unstable_answers"], summary["nan_candidates"], summary["count"]
    sentences = {
        DEMO_NOTE: summary["demo"],
        _UNLABELLED_NOTE: not summary["labelled"],
        f"The target answered the same cloud differently for {unstable} of {count} clouds. It may be random or in "
        "training mode, so some successes are luck, and a second run will differ.": unstable,
        f"The attack proposed NaN coordinates for {broken} of {count} clouds. They were left unmoved, so the target "
        "may seem more robust than it is. Check the surrogate's gradient.": broken,
    }
    return [sentence for sentence, holds in sentences.items() if holds]


def write_samples(path: Path, arrays: dict[str, np.ndarray], classes: list[str]) -> None:
    """One line a cloud."""
    labels, names = arrays["labels"], np.array([as_text(name) for name in classes])
    columns = {
        "index": arrays["indices"],
        "name": [as_text(name) for name in arrays["names"].tolist()],
        "label": names[labels],
        "clean_prediction": names[arrays["clean_predictions"]],
        "prediction": names[arrays["predictions"]],
        "clean_correct": (arrays["clean_predictions"] == labels).astype(int),
        "success": (arrays["predictions"] != labels).astype(int),
        "retest_success": (arrays["retest_predictions"] != labels).astype(int),
        **{name: np.where(np.isnan(arrays[name]), "", arrays[name].astype(str)) for name in MEANS},
        "success_queries": arrays["success_queries"],
    }
    write_csv(path, [list(columns), *zip(*columns.values(), strict=True)])


def write_csv(path: Path, lines: list[Any]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(lines)
    with replacing(path) as file:
        file.write(text.getvalue().encode(errors="backslashreplace"))


def as_text(cell: str) -> str:
    """The cell, marked so that a spreadsheet does not run it as a formula."""
    return f"'{cell}" if cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _rate(name: str, outcomes: np.ndarray) -> dict[str, Any]:
    if not len(outcomes):
        return {name: None, f"{name}_interval": None}
    return {name: float(outcomes.mean()), f"{name}_interval": list(wilson(outcomes.sum(), len(outcomes)))}


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean(dtype=float)) if len(values) and not np.isnan(values).any() else None
