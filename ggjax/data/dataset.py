"""`load`: from a source to clouds that a model can take."""

import contextlib
import dataclasses
import functools
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ggjax.data import demo, layouts, limits, resample, splits
from ggjax.data.classes import number
from ggjax.data.files import Part, Treatment, printable
from ggjax.data.shape import Shape, reading
from ggjax.errors import InputError, unknown

Progress = Callable[[int, int], None]

UP_AXES = {"y": [0, 1, 2], "z": [0, 2, 1]}
"""The order of columns that puts y up. Swapping y and z is what turns ModelNet's meshes into its HDF5 clouds."""


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    """Clouds of one size, y up, in the unit sphere."""

    points: np.ndarray
    """(count, n, 3) float32."""
    labels: np.ndarray | None
    """(count,) int32 places in `classes`; None for data without labels."""
    names: tuple[str, ...]
    classes: tuple[str, ...] | None
    indices: np.ndarray
    """Each cloud's place in the whole split, whatever the limit. Its random key derives from this."""
    transforms: np.ndarray
    """(count, 3, 4) float64: the way back to the coordinates of the files, for `restore`."""
    demo: bool = False
    notes: tuple[str, ...] = ()
    """What was assumed or passed over while loading, for the user to read."""

    def __len__(self) -> int:
        return len(self.points)

    @functools.cached_property
    def digest(self) -> str:
        """A hash of the points, labels and indices."""
        digest = hashlib.sha256(repr(self.points.shape).encode())
        for array in (self.points, self.labels, self.indices):
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]


def restore(points: np.ndarray, transforms: np.ndarray) -> np.ndarray:
    """Clouds (..., n, 3) in the coordinates of the files they came from, in float64."""
    return np.asarray(points, np.float64) @ transforms[..., :3].swapaxes(-1, -2) + transforms[..., None, :, 3]


def _of_split(parts: list[Part], split: str, source: str, notes: list[str]) -> tuple[list[Part], bool]:
    """The parts that hold a split, and whether they hold the training split with the validation slice still in it."""
    stored = {part.split for part in parts}
    if None in stored and len(stored) > 1:
        stray = next(part.path for part in parts if part.split is None)
        raise InputError(f"{stray} belongs to no split, while other files do; move it to train or test")
    sliced = split != "test" and "validation" not in stored
    if stored == {None}:
        if sliced:
            notes.append(f"{source} has no test split of its own, so testing on it uses the clouds of training too.")
        return parts, sliced
    wanted = "train" if sliced else split
    if wanted not in stored:
        raise InputError(f"{source} has no {wanted} split, only {' and '.join(sorted(map(str, stored)))}")
    return [part for part in parts if part.split == wanted], sliced


def _labels(parts: list[Part]) -> np.ndarray | None:
    """Class names where all files give them, and otherwise class numbers."""
    labelled = [(part.labels, part.classes) for part in parts if part.labels is not None]
    if not labelled:
        return None
    if len(labelled) < len(parts):
        raise InputError(f"{next(part.path for part in parts if part.labels is None)} has no labels, while others do")
    labels = [np.array(names)[each] if names and each.dtype.kind != "U" else each for each, names in labelled]
    return np.concatenate(labels)


def _stored_classes(parts: list[Part]) -> tuple[str, ...] | None:
    """The classes of all splits together, so that one missing from a split shifts no label."""
    labels = _labels([part for part in parts if part.labels is not None])
    if labels is None:
        return None
    if labels.dtype.kind != "U":
        return tuple(map(str, range(labels.max() + 1)))
    listed = [name for classes in dict.fromkeys(part.classes for part in parts) for name in classes or ()]
    return tuple(dict.fromkeys(listed + np.unique(labels).tolist()))


def _prepare(shape: Shape, treatment: Treatment, count: int) -> tuple[np.ndarray, np.ndarray, float]:
    """A model's input before any change of axes, with the centre and the radius that were taken out."""
    if treatment is Treatment.SAVED or shape.saved:
        return shape.points, np.zeros(3), 1.0
    if treatment is not Treatment.RESAMPLE and len(shape.points) < count:
        held = len(shape.points)
        raise InputError(f"it holds {held} points, fewer than the {count} asked for; pass --points={held}")
    if treatment is Treatment.NORMALISED:
        return shape.points[:count], np.zeros(3), 1.0
    points = shape.points[:count] if treatment is Treatment.PREFIX else resample.resample(shape, count)
    centre, radius = resample.frame(points)
    return (points - centre) / radius, centre, radius


def _chosen(parts: list[Part], rows: np.ndarray) -> Iterator[tuple[Part, np.ndarray]]:
    """Splits sorted rows of all parts together into the rows of each."""
    ends = np.cumsum([len(part.names) for part in parts])
    for part, end, own in zip(parts, ends, np.split(rows, np.searchsorted(rows, ends[:-1])), strict=True):
        if len(own):
            yield part, own - (end - len(part.names))


def _read(
    parts: list[Part], rows: np.ndarray, count: int, up_axis: str | None, notes: list[str], progress: Progress | None
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """The points, transforms and names at sorted rows."""
    points, transforms = np.empty((0, count, 3), np.float32), np.empty((len(rows), 3, 4))
    names: list[str] = []
    short, turned = [], []
    for part, own in _chosen(parts, rows):
        axes = UP_AXES[up_axis or part.up_axis]
        with contextlib.closing(part.read(own)) as shapes:
            for row in own:
                with reading(part.path if len(part.names) == 1 else f"{part.path}, cloud {row}"):
                    shape = next(shapes)
                    cloud, centre, radius = _prepare(shape, part.treatment, count)
                    if not names:
                        points = np.empty((len(rows), len(cloud), 3), np.float32)
                    if len(cloud) != points.shape[1]:
                        raise InputError(f"it has {len(cloud)} points where others have {points.shape[1]}")
                points[len(names)] = cloud[:, axes]
                back = (
                    np.column_stack([radius * np.eye(3), centre]) if part.transforms is None else part.transforms[row]
                )
                transforms[len(names)] = back[:, [*axes, 3]]
                names.append(printable(part.names[row]))
                if progress:
                    progress(len(names), len(rows))
                if shape.faces is None and len(shape.points) < len(cloud):
                    short.append(names[-1])
        if up_axis is None and part.up_axis != "y":
            turned.append(part.path.name)
    if short:
        notes.append(f"Points are repeated in clouds of fewer than {count} ({len(short)}), such as {short[0]}.")
    if turned:
        notes.append(f"Files such as {turned[0]} are taken as z up and turned to y up; --up_axis=y leaves them be.")
    if points.shape[1] != count:
        notes.append(f"Saved results keep their own {points.shape[1]} points a cloud.")
    return points, transforms, tuple(names)


def _check_request(split: str, points: int, limit: int | None, seed: int, up_axis: str | None) -> None:
    if split not in splits.SPLITS:
        raise unknown("split", split, splits.SPLITS)
    if up_axis is not None and up_axis not in UP_AXES:
        raise unknown("up axis", up_axis, UP_AXES)
    if not 2 <= points <= limits.MAX_POINTS:
        raise InputError(f"points must be from 2 to {limits.MAX_POINTS:,}, not {points}")
    if limit is not None and limit < 1:
        raise InputError(f"limit must be at least 1, not {limit}")
    if seed < 0:
        raise InputError(f"seed must not be negative, but is {seed}")


def _check_size(count: int, points: int) -> None:
    limits.check(count, limits.MAX_CLOUDS, "clouds", "take a sample with --limit")
    limits.check(count * points, limits.MAX_TOTAL_POINTS, "points in all", "lower --limit or --points")


def load(
    source: str | os.PathLike[str] = "demo",
    *,
    split: str = "test",
    points: int = 1024,
    limit: int | None = None,
    seed: int = 0,
    up_axis: str | None = None,
    classes: Sequence[str] | None = None,
    progress: Progress | None = None,
) -> Dataset:
    """Reads one split of a dataset, a run folder or a file.

    Args:
        source: "demo" for generated shapes, or a path.
        split: "test", "validation" or "train". Unless the source has a validation split of its own, that is a fixed
            slice of about 5% of each class of the training split, and "train" leaves it out.
        points: Points a cloud. Saved results keep their own number.
        limit: Take a seeded sample of this many clouds, from all classes. A smaller limit gives a subset of it.
        seed: Chooses the sample, and the demo's shapes.
        up_axis: The axis that points up in the files, "y" or "z". By default z for ModelNet's meshes and KITTI's scans,
            and y, which changes nothing, for all else.
        classes: The class names of a model. Labels are renumbered to match them by name.
        progress: Is told the clouds read so far, and their total.
    """
    _check_request(split, points, limit, seed, up_axis)
    notes: list[str] = []
    is_demo = source == "demo"
    if is_demo:
        _check_size(limit or 0, points)
        parts = demo.parts(split, limit, seed)
    elif not str(source).strip():
        raise InputError("the data's path is empty; data is 'demo', or the path of a file or a folder")
    else:
        parts = layouts.find_parts(Path(source).expanduser(), notes)
    stored_classes = _stored_classes(parts)
    parts, sliced = _of_split(parts, split, str(source), notes)

    stored = _labels(parts)
    # Selection goes by the source's own class numbers, so that every model gets the same clouds.
    own = None if stored is None or stored_classes is None else number(stored, stored_classes)
    strata = np.zeros(sum(len(part.names) for part in parts), np.int32) if own is None else own
    rows = np.arange(len(strata))
    if sliced:
        rows = rows[splits.held_out(strata) == (split == "validation")]
    if not len(rows):
        raise InputError(f"{source} has too few clouds for a validation slice, which needs two of one class")
    _check_size(min(limit or len(rows), len(rows)), points)
    indices = splits.sample(strata[rows], limit or len(rows), seed)
    rows = rows[indices]

    labels = own
    if classes is not None and stored is not None:
        labels = number(stored, classes)
        if stored.dtype.kind != "U":
            notes.append("The data's labels have no names, so they are taken to be in the model's order of classes.")
    clouds, transforms, names = _read(parts, rows, points, up_axis, notes, progress)
    return Dataset(
        points=clouds,
        labels=None if labels is None else labels[rows],
        names=names,
        classes=stored_classes if classes is None else tuple(classes),
        indices=indices.astype(np.int32),
        transforms=transforms,
        demo=is_demo,
        notes=tuple(map(printable, notes)),
    )
