"""Class names, and matching the labels of data to the classes of a model."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from ggjax.errors import InputError

MODELNET40_CLASSES = (
    "airplane", "bathtub", "bed", "bench", "bookshelf", "bottle", "bowl", "car", "chair", "cone", "cup", "curtain",
    "desk", "door", "dresser", "flower_pot", "glass_box", "guitar", "keyboard", "lamp", "laptop", "mantel",
    "monitor", "night_stand", "person", "piano", "plant", "radio", "range_hood", "sink", "sofa", "stairs", "stool",
    "table", "tent", "toilet", "tv_stand", "vase", "wardrobe", "xbox",
)  # fmt: skip


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).strip().casefold())


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:8])) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def number(labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """The place in `classes` of each label. A name matches whatever its case and spaces; a number stands for itself."""
    if labels.dtype.kind != "U":
        if labels.max() >= len(classes):
            raise InputError(f"the data has the label {labels.max()}, but the model has only {len(classes)} classes")
        return labels.astype(np.int32)
    names, inverse = np.unique(labels, return_inverse=True)
    loose = {_plain(name): index for index, name in enumerate(classes)}
    exact = {name: index for index, name in enumerate(classes)}
    places = {name: exact.get(name, loose.get(_plain(name))) for name in names.tolist()}
    if missing := [name for name, place in places.items() if place is None]:
        raise InputError(
            f"the data has classes that the model lacks: {_some(missing)}; the model's classes are {_some(classes)}. "
            "Rename the data's classes, or make a model for them with `ggjax train`"
        )
    return np.array(list(places.values()), np.int32)[inverse]
