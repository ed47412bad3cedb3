"""From a name and a path to a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from ggjax.errors import InputError, choose
from ggjax.types import Key
from ggjax.zoo import catalogue, checkpoints, pytorch
from ggjax.zoo.model import About, Model

_PACKAGE = Path(__file__).resolve().parents[1]
SHIPPED = _PACKAGE / "weights" if (_PACKAGE / "weights").is_dir() else _PACKAGE.parent / "weights"
"""Inside the package in a wheel, and beside it in a checkout."""


def load(name: str, weights: str | Path | None = None) -> Model:
    """The named network with its shipped weights, or those in a checkpoint folder or a PyTorch file."""
    architecture = choose("model", name, catalogue.ARCHITECTURES)
    path = SHIPPED / name if weights is None else Path(weights).expanduser()
    if not path.exists():
        raise InputError(f"no weights for {name} at {path}")
    if path.is_dir():
        variables, card = checkpoints.restore(path)
        if catalogue.ARCHITECTURES.get(card.get("model", "")) is not architecture:
            raise InputError(f"{path} holds weights for {card.get('model', 'no model')}, not for {name}")
    else:
        variables, card = pytorch.read(name, path)
    variables = jax.device_put(jax.tree.map(lambda x: np.asarray(x, np.float32), variables))
    return Model(variables=variables, module=architecture(**card["settings"]), about=About(name, card))


def initialize(name: str, key: Key, classes: Sequence[str] | int = 40, **settings: Any) -> Model:
    """The named network, untrained. `classes` gives the class names or their number; `settings` go to its module."""
    names, count = (None, classes) if isinstance(classes, int) else (list(classes), len(classes))
    settings |= {"classes": count} if catalogue.classifies(name) else {}
    module = choose("model", name, catalogue.ARCHITECTURES)(**settings)
    card = {"model": name, "settings": settings, "classes": names, "up_axis": "y"}
    return Model(variables=_init(module, key), module=module, about=About(name, card))


def _init(module: nn.Module, key: Key) -> Any:
    """Drawn by the `rbg` generator: compiling the default one for every array takes many seconds."""
    key = jax.random.wrap_key_data(jax.random.bits(key, (4,)), impl="rbg")
    return jax.jit(lambda key: module.init(key, jnp.zeros((1024, 3))))(key)
