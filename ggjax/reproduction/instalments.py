"""A sample grows by instalments: each is a folder of its own, and holds only clouds that the earlier ones lack."""

import dataclasses
import glob
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ggjax.data import Dataset
from ggjax.errors import InputError
from ggjax.evaluation import Run
from ggjax.evaluation.folders import SUMMARY
from ggjax.evaluation.identity import difference


def finished(first: Path) -> list[Run]:
    """The folder `first` and those that continue it."""
    folders = [first, *sorted(first.parent.glob(f"{glob.escape(first.name)}-*"))]
    return [Run(folder) for folder in folders if (folder / SUMMARY).exists()]


def count(first: Path) -> int:
    """The clouds in all instalments of a run."""
    return sum(run.summary["count"] for run in finished(first))


def following(first: Path, clouds: Dataset) -> Path:
    """The folder for these clouds. It is named after them, so that an interrupted instalment resumes."""
    return first.with_name(f"{first.name}-{clouds.digest[:8]}") if finished(first) else first


def check_alike(run: Run, identity: Mapping[str, Any]) -> None:
    """Refuses to continue an instalment that differs in more than its clouds."""
    stored, new = ({**each, "data": None} for each in (run.summary["identity"], identity))
    if stored != new:
        raise InputError(
            f"{run.path} cannot take more clouds: {difference(stored, new)}. Choose another folder, or delete that one"
        )


def split(clouds: Dataset, indices: np.ndarray) -> tuple[Dataset, Dataset]:
    """The clouds with these indices, and the rest."""
    among = np.isin(clouds.indices, indices)
    return _rows(clouds, np.flatnonzero(among)), _rows(clouds, np.flatnonzero(~among))


def _rows(clouds: Dataset, rows: np.ndarray) -> Dataset:
    return dataclasses.replace(
        clouds,
        points=clouds.points[rows],
        labels=None if clouds.labels is None else clouds.labels[rows],
        names=tuple(clouds.names[row] for row in rows),
        indices=clouds.indices[rows],
        transforms=clouds.transforms[rows],
    )
