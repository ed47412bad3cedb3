"""Folders: which files hold clouds, and of which class and split."""

import collections
import dataclasses
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ggjax.data import arrays, files, text
from ggjax.data.files import Part, Treatment
from ggjax.errors import InputError

_SPLIT_WORDS = {
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
}
_NOT_CLOUDS = re.compile(r"(readme|licen[cs]e|notes?|classes|labels|filelist|.*shape_names|.*_files)\.(txt|csv)", re.I)
_COMPANIONS = ("", ".md", ".json", ".mtl", ".png", ".jpg", ".jpeg", ".html", ".db", ".ini", ".txt", ".csv")
"""What lies beside clouds as a matter of course, and is passed over without a word."""


def _natural(path: Path) -> list[str | int]:
    """Orders 2 before 10, on every file system alike."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", path.name))]


def _visible(folder: Path) -> list[Path]:
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise InputError(f"{folder}: cannot be read ({error.strerror})") from error
    return sorted((folder / name for name in names if not name.startswith((".", "__MACOSX", "~$"))), key=_natural)


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """All visible files. Links are followed, except back into a folder on the way here."""
    if (real := folder.resolve()) not in above:
        for path in _visible(folder):
            yield from _walk(path, (*above, real)) if path.is_dir() else [path]


def _holds_clouds(path: Path) -> bool:
    return path.suffix.lower() in files.SUFFIXES and not _NOT_CLOUDS.fullmatch(path.name)


def _shards(folder: Path, paths: list[Path]) -> list[Part]:
    """HDF5 files whose split stands in `test_files.txt` and its like, whatever folder those name, or in their names."""
    listed = {
        re.split(r"[/\\]", line)[-1]: split
        for word, split in _SPLIT_WORDS.items()
        if (listing := folder / f"{word}_files.txt").is_file()
        for line in text.read_lines(listing)
    }
    parts = []
    for path in paths:
        named = [_SPLIT_WORDS[word] for word in re.findall("[a-z]+", path.stem.lower()) if word in _SPLIT_WORDS]
        split = listed.get(path.name, named[0] if named else None)
        parts += [dataclasses.replace(part, split=part.split or split) for part in files.file_parts(path)]
    return parts


def _resampled(class_list: Path) -> list[Part]:
    """`modelnet40_normal_resampled`: lists of shape names, and `class/name.txt`."""
    classes = tuple(text.read_lines(class_list))
    parts = []
    for split in ("test", "train"):
        listing = class_list.with_name(class_list.name.replace("shape_names", split))
        for name in text.read_lines(listing) if listing.is_file() else []:
            label = name.rpartition("_")[0]
            if label not in classes:
                raise InputError(f"{listing}: the class of {name!r} is not in {class_list.name}")
            part = files.shape_part(class_list.parent / label / f"{name}.txt")
            labels = np.array([classes.index(label)])
            parts.append(
                dataclasses.replace(part, labels=labels, classes=classes, split=split, treatment=Treatment.PREFIX)
            )
    return parts


def _tree(folder: Path, notes: list[str]) -> list[Part]:
    """`class/file`, `class/split/file` or `split/class/file`; or the same without classes."""
    placed, passed_over = [], []
    for path in _walk(folder):
        if _holds_clouds(path):
            between = path.parts[len(folder.parts) : -1]
            split = next((_SPLIT_WORDS[name.lower()] for name in between if name.lower() in _SPLIT_WORDS), None)
            placed.append((path, next((name for name in between if name.lower() not in _SPLIT_WORDS), None), split))
        elif path.suffix.lower() not in _COMPANIONS:
            passed_over.append(path)
    if passed_over:
        notes.append(f"Files of unknown types were passed over ({len(passed_over)}), such as {passed_over[0]}.")
    if any(label for _, label, _ in placed) and (loose := [path for path, label, _ in placed if not label]):
        notes.append(f"Files outside the class folders were passed over ({len(loose)}), such as {loose[0]}.")
        placed = [place for place in placed if place[1]]

    stems = collections.Counter(path.stem for path, _, _ in placed)
    class_list = folder / "shape_names.txt"
    classes = tuple(text.read_lines(class_list)) if class_list.is_file() else None
    parts = []
    for path, label, split in placed:
        for part in files.file_parts(path):
            changes: dict[str, Any] = {"split": split or part.split}
            if stems[path.stem] > 1 and part.names[0].startswith(path.stem):
                prefix = "/".join(path.parts[len(folder.parts) :])
                changes["names"] = [prefix + name.removeprefix(path.stem) for name in part.names]
            if label:
                changes |= {"labels": np.full(len(part.names), files.printable(label)), "classes": classes}
            parts.append(dataclasses.replace(part, **changes))
    return parts


def _wraps_dataset(inner: Path) -> bool:
    """Whether a folder's only entry is the dataset itself, as archives unpack, rather than its only class."""
    return inner.is_dir() and any(
        path.name.lower() not in _SPLIT_WORDS if path.is_dir() else path.name.endswith("shape_names.txt")
        for path in _visible(inner)
    )


def find_parts(path: Path, notes: list[str]) -> list[Part]:
    """Lists the clouds of a file or folder, and adds to `notes` what was passed over."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder; data is 'demo', or the path of a file or a folder")
    if not path.is_dir():
        return files.file_parts(path)
    entries = _visible(path)
    if len(entries) == 1 and entries[0].name.lower() not in _SPLIT_WORDS and _wraps_dataset(entries[0]):
        return find_parts(entries[0], notes)
    if (path / "clouds.npz").is_file():
        return files.file_parts(path / "clouds.npz")
    if shards := [entry for entry in entries if entry.suffix.lower() in arrays.HDF5_SUFFIXES]:
        parts = _shards(path, shards)
        if any(part.labels is not None for part in parts):
            return parts
    # The usual download lists ModelNet10 as well; the last in order is ModelNet40.
    class_lists = [entry for entry in entries if entry.name.endswith("_shape_names.txt")]
    parts = (_resampled(class_lists[-1]) if class_lists else []) or _tree(path, notes)
    if not parts:
        raise InputError(f"{path}: holds no finished run and no file of a known type ({', '.join(files.SUFFIXES)})")
    return parts
