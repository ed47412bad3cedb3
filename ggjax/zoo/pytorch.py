"""Reads the field's PyTorch checkpoints, without running code from them."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from flax import traverse_util

from ggjax.data import MODELNET40_CLASSES
from ggjax.errors import InputError
from ggjax.zoo import catalogue, pytorch_files
from ggjax.zoo.pytorch_keys import OFFSET_FIRST, RULES

_PREFIX = re.compile(r"^(?:(?:module|model|_orig_mod)\.)+")
_NORM_FIELDS = {"scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}


def read(name: str, path: Path) -> tuple[Any, dict[str, Any]]:
    """Variables for the named network, and a card with what the file tells."""
    if name not in RULES:
        raise InputError(f"{name} has no PyTorch counterpart; give a checkpoint folder written by `ggjax train`")
    tensors = pytorch_files.state_dict(path)
    state = _State(name, path, {_PREFIX.sub("", key): value for key, value in tensors.items()})
    settings: dict[str, Any] = {}
    if catalogue.classifies(name):
        settings = {"classes": len(state.tensor(state.keys("out" if name == "pointcnn" else "head/out")[0], "weight"))}
    elif name == "punet":
        branches = {key.split(".")[1] for key in state.tensors if key.startswith("FC_Modules.")}
        settings = {"ratio": max(1, len(branches)), "residual": False}
    shapes = traverse_util.flatten_dict(catalogue.shapes(catalogue.ARCHITECTURES[name](**settings)))
    variables = {at: state.variable(at[1:], shape.shape) for at, shape in shapes.items()}
    if unused := sorted(key for key in state.tensors if key not in state.used and "num_batches_tracked" not in key):
        raise InputError(f"{path}: {name} has no place for {unused[0]!r} ({len(unused)} such keys): another variant?")
    classes = list(MODELNET40_CLASSES) if settings.get("classes") == len(MODELNET40_CLASSES) else None
    card = {"model": name, "settings": settings, "classes": classes, "up_axis": "y", "source": path.name}
    return traverse_util.unflatten_dict(variables), card


class _State:
    """A state dict, which notes the keys that were asked for."""

    def __init__(self, name: str, path: Path, tensors: dict[str, np.ndarray]) -> None:
        self.name, self.path, self.tensors = name, path, tensors
        self.used: set[str] = set()

    def keys(self, layer: str) -> tuple[str, str]:
        """The keys of our layer's linear map and norm."""
        matches = ((re.fullmatch(pattern, layer), linear, norm) for pattern, linear, norm in RULES[self.name])
        return next((match.expand(linear), match.expand(norm)) for match, linear, norm in matches if match)

    def tensor(self, owners: str, field: str, shape: tuple[int, ...] | None = None, default: Any = None) -> np.ndarray:
        """The field of the first of the owners that has it, with a convolution's axes folded into its inputs."""
        keys = [f"{owner}.{field}" for owner in owners.split("|")]
        self.used.update(keys)
        key = next((key for key in keys if key in self.tensors), None)
        if key is None:
            if default is not None:
                return default
            raise InputError(f"{self.path}: the key {keys[0]!r} is missing; is this a checkpoint of {self.name}?")
        stored = self.tensors[key]
        value = stored.reshape(len(stored), -1) if stored.ndim > 2 else stored
        if shape is not None and value.shape != shape:
            hint = ": it was trained with normals, and ggjax gives coordinates only"
            normals = value.shape == (shape[0], shape[-1] + 3)
            raise InputError(f"{self.path}: {key!r} has shape {stored.shape}, where {shape} is needed{hint * normals}")
        if not np.isfinite(value).all():
            raise InputError(f"{self.path}: {key!r} holds values that are not finite")
        return value

    def variable(self, at: tuple[str, ...], shape: tuple[int, ...]) -> np.ndarray:
        """Our variable at this path."""
        *layers, field = at
        in_norm = layers[-1] == "norm"
        layer = "/".join(layers[:-1] if in_norm else layers)
        linear, norm = self.keys(layer)
        if field == "kernel":
            kernel = self.tensor(linear, "weight", shape[::-1]).T
            return np.roll(kernel, -3, 0) if self.name == "punet" and re.fullmatch(OFFSET_FIRST, layer) else kernel
        if not in_norm:
            return self.tensor(linear, "bias", shape)
        value = self.tensor(norm, _NORM_FIELDS[field], shape)
        # A bias before a norm only moves its mean.
        return value - self.tensor(linear, "bias", shape, default=0.0) if field == "mean" else value
