"""NPY, NPZ and HDF5 files, which hold one cloud or a batch, and perhaps labels."""

import contextlib
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ggjax.data import limits
from ggjax.errors import InputError

HDF5_SUFFIXES = (".h5", ".hdf5")
SUFFIXES = (".npy", ".npz", *HDF5_SUFFIXES)
_CLOUD_KEYS = ("adversarial", "data", "points", "pc", "xyz", "pos", "clouds", "vertices")
_LABEL_KEYS = ("label", "labels")
_BLOCK_VALUES = 1 << 21


@contextlib.contextmanager
def open_arrays(path: Path) -> Iterator[Mapping[str, Any]]:
    """The arrays of a file by name, read when they are used. Pickled objects are refused, since they can run code."""
    if path.suffix.lower() in HDF5_SUFFIXES:
        import h5py

        with h5py.File(path, "r") as file:
            found: dict[str, Any] = {}
            file.visititems(lambda name, item: found.update({name: item} if isinstance(item, h5py.Dataset) else {}))
            yield found
    elif path.suffix.lower() == ".npy":
        yield {"data": np.lib.format.open_memmap(path, mode="r")}
    else:
        with zipfile.ZipFile(path) as archive:
            size = max((member.file_size for member in archive.infolist()), default=0)
        limits.check(size, limits.MAX_FILE_BYTES, "bytes in one array", "save it as HDF5")
        with np.load(path) as file:
            yield file


def _may_be_points(array: Any) -> bool:
    return bool(array.dtype.names) or (array.ndim > 1 and array.shape[-1] > 2)


def cloud_keys(arrays: Mapping[str, Any]) -> dict[str | None, str]:
    """The name of the array of points, by split. Only IF-Defense's `test_pc` and `train_pc` name a split."""
    by_split: dict[str | None, str] = {split: f"{split}_pc" for split in ("test", "train") if f"{split}_pc" in arrays}
    if by_split:
        return by_split
    known = [key for key in _CLOUD_KEYS if key in arrays]
    candidates = known[:1] or [key for key in arrays if _may_be_points(arrays[key])]
    if len(candidates) != 1:
        raise InputError(f"cannot tell which of its arrays ({', '.join(arrays)}) holds the points; name it 'points'")
    return {None: candidates[0]}


def read_labels(arrays: Mapping[str, Any], split: str | None, count: int) -> np.ndarray | None:
    """One class number, or one class name, for each cloud."""
    keys = [key for key in ((f"{split}_label",) if split else _LABEL_KEYS) if key in arrays]
    if not keys:
        return None
    labels = np.asarray(arrays[keys[0]]).reshape(-1)
    if len(labels) != count:
        if count == 1:
            return None  # labels of single points, as segmentation data has them
        raise InputError(f"it holds {len(labels)} labels for {count} clouds")
    if labels.dtype.kind in "SUO":
        return np.array(strings(labels))
    if not ((labels >= 0) & (labels < limits.MAX_CLOUDS) & (labels == np.round(labels))).all():
        raise InputError(f"its labels are not all whole numbers from 0 to {limits.MAX_CLOUDS - 1:,}")
    return labels.astype(np.int32)


def strings(array: Any) -> list[str]:
    """An array of text, which HDF5 gives as bytes."""
    return [item.decode() if isinstance(item, bytes) else str(item) for item in np.asarray(array).reshape(-1)]


class Clouds:
    """An array seen as (count, size, 3). Columns after x, y, z are dropped, and channels may come before points."""

    def __init__(self, array: Any) -> None:
        if {"x", "y", "z"} <= set(array.dtype.names or ()):
            limits.check_points(array.shape[-1])
            array = np.stack([array[axis] for axis in "xyz"], axis=-1)
        shape = array.shape
        self._array = array
        self._channels_first = len(shape) > 1 and shape[-2] in (3, 4, 6) and shape[-1] > 16
        if len(shape) not in (2, 3) or not 3 <= shape[-2 if self._channels_first else -1] <= 16:
            raise InputError(f"its array has shape {shape}, not (points, 3) or (clouds, points, 3)")
        if array.dtype.kind not in "fiu":
            raise InputError(f"its array holds {array.dtype}, not real numbers")
        self.batched = len(shape) == 3
        self.count = shape[0] if self.batched else 1
        self.size = shape[-1 if self._channels_first else -2]
        limits.check_points(self.size)
        if not self.count or not self.size:
            raise InputError("it holds no points")

    def block(self, start: int, stop: int) -> np.ndarray:
        """The clouds from `start` up to `stop`, in float64."""
        block = self._array[start:stop] if self.batched else self._array[:][None]
        return np.array((block.swapaxes(1, 2) if self._channels_first else block)[..., :3], np.float64)

    def take(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The clouds at sorted `rows`, read in blocks of bounded size."""
        groups = rows // max(1, _BLOCK_VALUES // (3 * self.size))
        for group in np.split(rows, np.flatnonzero(np.diff(groups)) + 1):
            block = self.block(group[0], group[-1] + 1)
            yield from (block[row - group[0]] for row in group)

    def fill_unit_sphere(self) -> bool:
        """Whether this is a batch that someone has normalised already, and has perhaps attacked since."""
        if not self.batched:
            return False
        clouds = list(self.take(np.arange(min(self.count, 32))))
        radius = np.median([np.linalg.norm(cloud, axis=1).max() for cloud in clouds])
        offset = np.median([np.linalg.norm(cloud.mean(axis=0)) for cloud in clouds])
        return bool(0.9 < radius < 1.5 and offset < 0.2)
