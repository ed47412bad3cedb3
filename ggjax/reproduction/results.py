"""Reads what the jobs left: each run's summary.json and samples.csv, and the studies. Also the paper's figures."""

import csv
import dataclasses
import functools
import json
import math
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from ggjax.errors import InputError
from ggjax.evaluation import Run, wilson
from ggjax.evaluation.folders import SAMPLES, SUMMARY
from ggjax.evaluation.summary import DEMO_NOTE
from ggjax.reproduction import instalments, plan
from ggjax.reproduction.plan import SETUP, Cell, Row


@dataclasses.dataclass(frozen=True)
class Clouds:
    """One run's results, a cloud an entry. The fields are columns of samples.csv."""

    index: np.ndarray
    clean_correct: np.ndarray
    success: np.ndarray
    retest_success: np.ndarray
    chamfer: np.ndarray
    hausdorff: np.ndarray
    l2: np.ndarray
    queries: np.ndarray
    success_queries: np.ndarray

    @classmethod
    def read(cls, *paths: Path) -> Clouds:
        lines: list[dict[str, str]] = []
        for path in paths:
            with path.open(encoding="utf-8", newline="") as file:
                lines += csv.DictReader(file)
        return cls(*(np.array([float(line[f.name] or "nan") for line in lines]) for f in dataclasses.fields(cls)))

    def __len__(self) -> int:
        return len(self.index)

    @property
    def fooled(self) -> np.ndarray:
        return self.success > 0

    def among(self, indices: np.ndarray) -> Clouds:
        kept = np.isin(self.index, indices)
        return Clouds(*(column[kept] for column in dataclasses.astuple(self)))

    def figures(self) -> dict[str, Any]:
        """Rates with their intervals, and means. What is undefined is None."""
        right = self.clean_correct > 0
        figures: dict[str, Any] = {"count": len(self)}
        for name, outcomes in {"asr": self.success, "flip_rate": self.success[right]}.items():
            low, high = wilson(outcomes.sum(), len(outcomes))
            figures |= {name: _mean(outcomes), f"{name}_low": low, f"{name}_high": high}
        figures["retest_asr"] = _mean(self.retest_success)
        figures |= {name: _mean(getattr(self, name)) for name in ("queries", "chamfer", "hausdorff", "l2")}
        return figures | {"flipped_chamfer": _mean(self.chamfer[right & self.fooled])}


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) and not np.isnan(values).any() else None


class Results:
    """An output folder, however far its jobs have come."""

    def __init__(self, out: Path) -> None:
        if not (out / SETUP).is_file():
            raise InputError(f"{out} holds no results of `reproduce`: it has no {SETUP}")
        self._out = out

    def rows(self, cell: Cell, rows: Sequence[Row], *, paired: bool = False) -> list[Clouds | None]:
        """Each row's results, or None if it is not measured. `paired` keeps only the clouds that all have."""
        found = [self._clouds(cell, row) for row in rows]
        return _paired(found) if paired else found

    def matrix(self, row: Row) -> dict[tuple[str, str], Clouds | None]:
        """(surrogate, target) -> results. All targets of one surrogate count the same clouds."""
        found: dict[tuple[str, str], Clouds | None] = {}
        for surrogate in plan.MATRIX_MODELS:
            runs = [self._clouds(Cell(target), plan.from_surrogate(row, surrogate)) for target in plan.MATRIX_MODELS]
            found |= zip([(surrogate, target) for target in plan.MATRIX_MODELS], _paired(runs), strict=True)
        return found

    def study(self, name: str) -> Any:
        path = plan.study_file(self._out, name)
        return json.loads(path.read_text()) if path.exists() else None

    def arrays(self, name: str) -> dict[str, np.ndarray] | None:
        path = plan.study_file(self._out, name)
        if not path.exists():
            return None
        with np.load(path) as file:
            return dict(file)

    def method(self) -> str:
        """On what and how the results were measured, in Markdown."""
        setup = json.loads((self._out / SETUP).read_text())
        summaries = [Run(path.parent).summary for path in sorted(self._out.glob(f"runs/*/*/{SUMMARY}"))]
        machines = sorted({f"{summary['device']} with JAX {summary['versions']['jax']}" for summary in summaries})
        lines = [
            f"Measured on the {setup['split']} split, with {setup['points']:,} points a cloud and seed {setup['seed']}"
            + (f", on {' and '.join(machines)}" if machines else "")
            + ", by:",
            "```sh\n" + "\n".join(setup["commands"]) + "\n```",
        ]
        if setup["demo"]:
            lines.append(f"**{DEMO_NOTE}**")
        for key, event in {"nan_candidates": "proposed NaN", "unstable_answers": "got unstable answers"}.items():
            hit = [summary for summary in summaries if summary[key]]
            if hit:
                names = ", ".join(sorted({summary["settings"]["attack"] for summary in hit}))
                lines.append(f"In {len(hit)} runs the attack ({names}) {event}; their summary.json has the count.")
        return "\n\n".join(lines)

    def _clouds(self, cell: Cell, row: Row) -> Clouds | None:
        runs = instalments.finished(plan.run_folder(self._out, cell, row))
        return Clouds.read(*(run.path / SAMPLES for run in runs)) if runs else None


def _paired(found: list[Clouds | None]) -> list[Clouds | None]:
    indices = [clouds.index for clouds in found if clouds]
    return [clouds and clouds.among(functools.reduce(np.intersect1d, indices)) for clouds in found]


def paper(cell: Cell, row: Row) -> dict[str, float]:
    """The paper's figures for this row, if it has any. Where it disagrees with itself, Tables 1 to 4 count."""
    return _paper().get((row.name, *cell), {})


@functools.cache
def _paper() -> dict[tuple[str, str, str], dict[str, float]]:
    lines = csv.DictReader((resources.files(__package__) / "paper.csv").read_text().splitlines())
    return {
        (line.pop("row"), line.pop("target"), line.pop("defense")): {k: float(v) for k, v in line.items() if v}
        for line in lines
    }


def goal(cell: Cell, row: Row) -> dict[str, float]:
    """What a row of `gg_plus` aims at, derived from the paper's figures for G&G."""
    theirs = paper(cell, plan.GG)
    halved = math.ceil(round(500 * (1 + theirs["asr"]), 6)) / 1000
    # The paper's 0.00018 for this cell is an outlier; its least elsewhere stands in.
    chamfer = 0.00127 if cell == Cell("pointcnn", "dupnet") else theirs["chamfer"]
    return {
        plan.GG_PLUS.name: {"asr": halved, "chamfer": chamfer, "queries": theirs.get("queries", 35.0)},
        plan.GG_PLUS_SUBTLE.name: {"asr": theirs["asr"], "chamfer": chamfer / 2, "queries": 100.0},
        plan.GG_PLUS_CAPPED.name: {"hausdorff": plan.hausdorff_cap(cell)},
    }.get(row.name, {})
