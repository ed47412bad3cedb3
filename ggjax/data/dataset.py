"""`load`: from a source to clouds that a model can take."""

import dataclasses
import functools
import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from ggjax.data import splits
from ggjax.data.classes import MODELNET40_CLASSES
from ggjax.errors import InputError, unknown


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    """Clouds of one size, y up, in the unit sphere."""

    points: np.ndarray
    labels: np.ndarray | None
    names: tuple[str, ...]
    classes: tuple[str, ...] | None
    indices: np.ndarray
    demo: bool = False

    def __len__(self) -> int:
        return len(self.points)

    @functools.cached_property
    def digest(self) -> str:
        """A hash of the points, labels and indices."""
        digest = hashlib.sha256(repr(self.points.shape).encode())
        for array in (self.points, self.labels, self.indices):
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]


def load(
    source: str | os.PathLike[str] = "demo",
    *,
    split: str = "test",
    points: int = 1024,
    limit: int | None = None,
    seed: int = 0,
    up_axis: str | None = None,
    classes: Sequence[str] | None = None,
) -> Dataset:
    """Reads one split of a folder in the layout of ModelNet40's HDF5 release."""
    if split not in splits.SPLITS:
        raise unknown("split", split, splits.SPLITS)
    stored = "test" if split == "test" else "train"
    shards = sorted(Path(source).glob(f"*{stored}*.h5"))
    if not shards:
        raise InputError(f"{source} holds no {stored} shards")
    clouds, shard_labels, names = [], [], []
    for shard in shards:
        with h5py.File(shard) as file:
            if points > file["data"].shape[1]:
                raise InputError(f"{shard} holds {file['data'].shape[1]} points a cloud, not {points}")
            clouds.append(file["data"][:, :points].astype(np.float32))
            shard_labels.append(file["label"][:].reshape(-1).astype(np.int32))
        listing = shard.with_name(shard.stem.replace(stored, stored + "_") + "_id2file.json")
        if listing.exists():
            names += [Path(name).stem for name in json.loads(listing.read_text())]
        else:
            names += [f"{shard.stem}_{row}" for row in range(len(clouds[-1]))]
    labels = np.concatenate(shard_labels)
    rows = np.arange(len(labels))
    if stored == "train":
        rows = rows[splits.held_out(labels) == (split == "validation")]
    indices = splits.sample(labels[rows], limit or len(rows), seed)
    rows = rows[indices]
    return Dataset(
        points=np.concatenate(clouds)[rows],
        labels=labels[rows],
        names=tuple(names[row] for row in rows),
        classes=MODELNET40_CLASSES,
        indices=indices.astype(np.int32),
    )
