"""Turns a named preset and a user's settings into an attack."""

import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from ggjax.attacks.interface import Attack
from ggjax.errors import InputError, choose, unknown

Presets = Mapping[str, Mapping[str, Any]]
"""Preset name -> the settings in which it differs from the attack's class."""


def configure[A: Attack](
    kind: type[A], presets: Presets, preset: str, settings: Mapping[str, Any], **networks: Any
) -> A:
    """The attack with the preset's settings, overridden by `settings`. Bad names and values raise `InputError`."""
    fields = {field.name: field for field in dataclasses.fields(kind) if field.name not in networks}
    chosen = {**choose("preset", preset, presets), **settings}
    for name in chosen:
        if name not in fields:
            raise unknown("setting", name, fields)
    return kind(**networks, **{name: _checked(fields[name], value) for name, value in chosen.items()})


def _checked(field: dataclasses.Field, value: Any) -> Any:
    """The value in the type of the field's default, so that 1 and 1.0 share compiled code."""
    name, default = field.name, field.default
    if isinstance(default, str):
        return value
    if isinstance(value, jax.Array | np.ndarray) and not field.metadata.get("static"):
        return value
    if isinstance(default, bool):
        if not isinstance(value, bool | np.bool_):
            raise InputError(f"{name} must be True or False, not {value!r}")
        return bool(value)
    if isinstance(default, int):
        if not isinstance(value, numbers.Integral) or value < 1:
            raise InputError(f"{name} must be a whole number of at least 1, not {value!r}")
        return int(value)
    if not isinstance(value, numbers.Real) or not float(value) >= 0:
        raise InputError(f"{name} must be a number of at least 0, not {value!r}")
    return float(value)
