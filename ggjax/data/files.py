"""Any one file: what it holds, and its points."""

import dataclasses
import enum
import json
import os
import re
from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ggjax.data import arrays, formats, text
from ggjax.data.classes import MODELNET40_CLASSES
from ggjax.data.shape import Shape, reading
from ggjax.errors import InputError

SUFFIXES = (*formats.READERS, *arrays.SUFFIXES)


class Treatment(enum.Enum):
    """How stored points become a model's input."""

    RESAMPLE = enum.auto()
    """Resampled evenly, centred and scaled."""
    PREFIX = enum.auto()
    """The first points, centred and scaled, as the field reads `normal_resampled`."""
    NORMALISED = enum.auto()
    """The first points as they are, as the field reads HDF5."""
    SAVED = enum.auto()
    """All points as they are: the result of a run."""


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Part:
    """The clouds of one split in one file, listed but not yet read."""

    path: Path
    names: list[str]
    read: Callable[[np.ndarray], Generator[Shape]]
    """Gives the shapes at sorted rows."""
    labels: np.ndarray | None = None
    """Class numbers or class names."""
    classes: tuple[str, ...] | None = None
    """What the class numbers stand for, if that is known."""
    split: str | None = None
    treatment: Treatment = Treatment.RESAMPLE
    up_axis: str = "y"
    transforms: np.ndarray | None = None
    """A saved run's way back to the coordinates of its own source."""


def printable(name: str) -> str:
    """A file's name without the bytes that are not text, which archives from other systems leave in it."""
    return name.encode(errors="replace").decode()


def _check_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path}: {'is a folder, not a file' if path.is_dir() else 'no such file'}")
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: unknown file type {path.suffix!r}; choose from {', '.join(SUFFIXES)}")


def read_points(path: str | os.PathLike[str]) -> np.ndarray:
    """The points of a file as stored, in float64: (n, 3), or (clouds, n, 3) for a batch. A mesh gives its vertices."""
    path = Path(path).expanduser()
    _check_file(path)
    with reading(path):
        if path.suffix.lower() in formats.READERS:
            return formats.read_shape(path).points
        with arrays.open_arrays(path) as found:
            clouds = arrays.Clouds(found[next(iter(arrays.cloud_keys(found).values()))])
            points = clouds.block(0, clouds.count)
        Shape(points.reshape(-1, 3))
        return points if clouds.batched else points[0]


def _known_up_axis(path: Path) -> str:
    """KITTI's scans and ModelNet's meshes have z up. Of other files nothing is known, so they stay as they are."""
    if path.suffix.lower() != ".off":
        return "z" if path.suffix.lower() == ".bin" else "y"
    hints = (re.sub(r"_\d{4}$", "", path.stem), *path.absolute().parts[-3:-1])
    return "z" if any(hint in MODELNET40_CLASSES for hint in hints) else "y"


def shape_part(path: Path) -> Part:
    """A file of one mesh or scan, which is not opened until it is read."""

    def read(rows: np.ndarray) -> Generator[Shape]:
        yield formats.read_shape(path)

    return Part(path=path, names=[path.stem], read=read, up_axis=_known_up_axis(path))


def _row_names(path: Path, clouds: arrays.Clouds) -> list[str]:
    listing = path.with_name(re.sub(r"_?(\d+)$", r"_\1", path.stem) + "_id2file.json")
    if listing.is_file():
        names = [Path(name).stem for name in json.loads(text.decode(listing.read_bytes()))]
        if len(names) == clouds.count:
            return names
    return [f"{path.stem}_{row}" for row in range(clouds.count)] if clouds.batched else [path.stem]


def _class_names(path: Path, split: str | None, labels: np.ndarray | None) -> tuple[str, ...] | None:
    if labels is None or labels.dtype.kind == "U":
        return None
    if (listing := path.with_name("shape_names.txt")).is_file():
        return tuple(text.read_lines(listing))
    modelnet = split is not None or path.name.startswith("ply_data_")
    return MODELNET40_CLASSES if modelnet and labels.max() < len(MODELNET40_CLASSES) else None


def _array_part(path: Path, found: Mapping[str, Any], split: str | None, key: str) -> Part:
    def read(rows: np.ndarray) -> Generator[Shape]:
        with arrays.open_arrays(path) as again:
            yield from map(Shape, arrays.Clouds(again[key]).take(rows))

    clouds = arrays.Clouds(found[key])
    labels = arrays.read_labels(found, split, clouds.count)
    names = arrays.strings(found["names"]) if "names" in found else _row_names(path, clouds)
    if len(names) != clouds.count:
        raise InputError(f"it holds {len(names)} names for {clouds.count} clouds")
    classes = tuple(arrays.strings(found["classes"])) if "classes" in found else _class_names(path, split, labels)
    if classes and labels is not None and labels.dtype.kind != "U" and labels.max() >= len(classes):
        raise InputError(f"it has the label {labels.max()}, but only {len(classes)} class names")
    saved = key == "adversarial" or {"source", "transforms"} <= set(found)
    normalised = not saved and path.suffix.lower() != ".npy" and clouds.fill_unit_sphere()
    return Part(
        path=path,
        names=names,
        read=read,
        labels=labels,
        classes=classes or None,
        split=split,
        treatment=Treatment.SAVED if saved else Treatment.NORMALISED if normalised else Treatment.RESAMPLE,
        transforms=np.asarray(found["transforms"]) if saved and "transforms" in found else None,
    )


def file_parts(path: Path) -> list[Part]:
    """What a file holds."""
    _check_file(path)
    if path.suffix.lower() in formats.READERS:
        return [shape_part(path)]
    with reading(path), arrays.open_arrays(path) as found:
        return [_array_part(path, found, split, key) for split, key in arrays.cloud_keys(found).items()]
