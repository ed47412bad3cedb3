"""What makes two runs the same run, as plain JSON that is equal on every machine."""

import dataclasses
import functools
import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from ggjax.evaluation.victims import External

_LONGEST = 2000


def describe(value: Any) -> Any:
    """An attack, a model or a defense: settings by value, weights by hash, and functions by name."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, External):
        return value.name
    if isinstance(getattr(value, "digest", None), str):
        return f"{getattr(value, 'name', type(value).__name__)}@{value.digest}"
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: describe(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return {"type": type(value).__name__, **fields}
    if isinstance(value, functools.partial):
        parts = [value.func, *value.args, *([value.keywords] if value.keywords else [])]
        return describe(parts if len(parts) > 1 else value.func)
    if isinstance(value, Mapping):
        return _brief({str(key): describe(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return _brief([describe(item) for item in value])
    if isinstance(value, bool | int | float | np.generic | np.ndarray | jax.Array):
        return _numbers(value)
    leaves = [] if jax.tree_util.all_leaves([value]) else jax.tree.leaves(value)
    name = getattr(value, "__name__", type(value).__name__)
    return [name, describe(leaves)] if leaves else name


def digest(description: Any) -> str:
    """A short hash of JSON data."""
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()[:16]


def difference(old: Any, new: Any, name: str = "run") -> str:
    """The first thing in which two descriptions differ, in words."""
    if isinstance(old, dict) and isinstance(new, dict):
        key = next(key for key in {**old, **new} if old.get(key, ...) != new.get(key, ...))
        return difference(old.get(key), new.get(key), name if key == "type" else key)
    return f"its {name} is {json.dumps(old)}, not {json.dumps(new)}"


def _numbers(value: Any) -> Any:
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    array = np.asarray(value)
    if array.ndim:
        return hashlib.sha256(array.tobytes()).hexdigest()[:16]
    if array.dtype.kind != "f":
        return array.item()
    number = float(str(np.float32(array)))  # 0.07 is 0.07 whether it came as a Python number or as a float32.
    return number if math.isfinite(number) else str(number)


def _brief(description: Any) -> Any:
    return description if len(json.dumps(description)) <= _LONGEST else digest(description)
