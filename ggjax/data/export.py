"""Writes adversarial clouds as a dataset that `load`, PyTorch's loaders and mesh viewers read."""

import contextlib
import json
import re
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ggjax.data.classes import MODELNET40_CLASSES
from ggjax.data.dataset import restore
from ggjax.data.formats import SAVED_MARK
from ggjax.errors import InputError, choose

Clouds = Mapping[str, np.ndarray]
"""The arrays of a run's `clouds.npz`."""

_SHARD = 2048


def _points(clouds: Clouds, rows: int | slice, original: bool) -> np.ndarray:
    points = clouds["adversarial"][rows]
    return restore(points, clouds["transforms"][rows]) if original else points


def _write_lines(path: Path, lines: Sequence[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _write_hdf5(folder: Path, clouds: Clouds, classes: Sequence[str], original: bool) -> str:
    import h5py

    shards = []
    for shard, start in enumerate(range(0, len(clouds["labels"]), _SHARD)):
        rows = slice(start, start + _SHARD)
        shards.append(f"ply_data_test{shard}.h5")
        with h5py.File(folder / shards[-1], "w") as file:
            file["data"] = _points(clouds, rows, original)
            file["label"] = clouds["labels"][rows, None].astype(np.uint8 if len(classes) <= 256 else np.int32)
            file["names"] = clouds["names"][rows].astype(h5py.string_dtype())
            for key in ("predictions", "clean_predictions", "source", *(() if original else ("transforms",))):
                file[key] = clouds[key][rows]
    _write_lines(folder / "test_files.txt", shards)
    _write_lines(folder / "shape_names.txt", classes)
    return (
        "The layout is that of `modelnet40_ply_hdf5_2048`: `data` (clouds, points, 3) and `label` (clouds, 1), whose "
        "numbers are the lines of `shape_names.txt`, from 0. Beside them stand `names`, the target's "
        "`clean_predictions` and `predictions`, and `source`, the clean point that each point came from."
    )


def _file_name(name: str) -> str:
    """A name that stays one visible file on every system."""
    safe = re.sub(r'[\x00-\x1f/\\:*?"<>|]|^[.~ ]|[. ]$', "_", name).encode()[:200].decode(errors="ignore")
    return safe or "_"


def _write_ply(folder: Path, clouds: Clouds, classes: Sequence[str], original: bool) -> str:
    folders = [_file_name(name) for name in classes]
    for row, (name, label) in enumerate(zip(clouds["names"], clouds["labels"], strict=True)):
        path = folder / folders[label] / f"{_file_name(name)}.ply"
        path.parent.mkdir(exist_ok=True)
        while path.exists():
            path = path.with_stem(f"{path.stem}_{row}")
        points = _points(clouds, row, original)
        # trimesh writes float32 only, which cannot hold a scan's offset.
        header = [
            "ply",
            "format binary_little_endian 1.0",
            f"comment {'ggjax adversarial cloud' if original else SAVED_MARK}",
            f"element vertex {len(points)}",
            *(f"property {'double' if original else 'float'} {axis}" for axis in "xyz"),
            "end_header\n",
        ]
        path.write_bytes("\n".join(header).encode() + points.astype("<f8" if original else "<f4").tobytes())
    _write_lines(folder / "shape_names.txt", folders)
    return "Each cloud is a binary PLY file in the folder of its true class."


FORMATS: dict[str, Callable[[Path, Clouds, Sequence[str], bool], str]] = {"hdf5": _write_hdf5, "ply": _write_ply}


def _card(clouds: Clouds, summary: Mapping[str, Any], layout: str, original: bool) -> str:
    count, size, _ = clouds["adversarial"].shape
    fooled = int((clouds["predictions"] != clouds["labels"]).sum())
    paragraphs = [
        "# Adversarial point clouds",
        f"{count:,} clouds of {size:,} points made with ggjax, of which the target misclassifies {fooled:,}. {layout}",
        "The coordinates are those of the files that the clean clouds came from, in float64."
        if original
        else "Y is up, and the clean clouds lay in the unit sphere. Use these as they are: normalising them again, or "
        "taking fewer points, changes the result.",
    ]
    if not summary["labelled"]:
        paragraphs.append("The data had no labels, so these are model-labelled: each is the target's clean prediction.")
    if summary["demo"]:
        paragraphs.append("The clean clouds are ggjax's generated demo shapes, not ModelNet40.")
    elif summary["labelled"] and tuple(summary["classes"]) == MODELNET40_CLASSES:
        paragraphs.append(
            "The classes are those of ModelNet40 (Wu et al., CVPR 2015). Clouds and labels that derive from it are "
            "for academic research only."
        )
    record = json.dumps({key: value for key, value in summary.items() if key != "classes"}, indent=2)
    return "\n\n".join([*paragraphs, "## The whole run", f"```json\n{record}\n```\n"])


@contextlib.contextmanager
def _new_folder(out: Path) -> Iterator[Path]:
    """A folder that appears as `out` only once it is whole."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} already exists and is not an empty folder; choose another --out")
    partial = out.resolve().with_name(f".export-{uuid.uuid4().hex}")
    partial.mkdir(parents=True)
    try:
        yield partial
        partial.replace(out.resolve())
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def write(
    clouds: Clouds,
    summary: Mapping[str, Any],
    out: Path,
    *,
    form: str = "hdf5",
    original: bool = False,
    flipped_only: bool = False,
) -> int:
    """Writes a run's adversarial clouds to a new folder, with a card, and returns their number.

    Args:
        clouds: The run's arrays.
        summary: The run's summary, for the card.
        out: The folder to make.
        form: "hdf5" or "ply".
        original: Map the clouds back to the coordinates of the files that they came from.
        flipped_only: Keep only the clouds that the target got right before the attack and wrong after it.
    """
    writer = choose("format", form, FORMATS)
    if flipped_only:
        flipped = (clouds["clean_predictions"] == clouds["labels"]) & (clouds["predictions"] != clouds["labels"])
        if not flipped.any():
            raise InputError("the attack flipped no cloud, so there is nothing to export")
        keys = ("adversarial", "labels", "names", "predictions", "clean_predictions", "source", "transforms")
        clouds = {key: clouds[key][flipped] for key in keys}
    with _new_folder(out) as folder:
        layout = writer(folder, clouds, summary["classes"], original)
        (folder / "README.md").write_text(_card(clouds, summary, layout, original), encoding="utf-8")
    return len(clouds["labels"])
