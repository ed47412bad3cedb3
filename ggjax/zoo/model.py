"""A network with its weights, as the rest of the package sees it."""

import dataclasses
import hashlib
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ggjax import geometry
from ggjax.errors import InputError
from ggjax.models.softness import softened
from ggjax.types import Key, pytree, static


@dataclasses.dataclass(frozen=True)
class About:
    """Facts about weights. All compare equal, so that models of one architecture share their compiled code."""

    name: str = dataclasses.field(compare=False)
    card: dict[str, Any] = dataclasses.field(compare=False)


@pytree
class Model:
    """A callable pytree: `model(points)` gives log-probabilities, or points for an autoencoder or an upsampler.

    `points` is one cloud (n, 3) or a batch (..., n, 3). Without a key the result is deterministic.
    """

    variables: Any
    module: nn.Module = static()
    about: About = static()
    soft: bool = static(False)
    """Whether its gradients are the soft ones that transfer better. Wide products are then rounded to bfloat16."""

    def __call__(self, points: Array | np.ndarray, key: Key | None = None) -> Array:
        if points.ndim < 2 or points.shape[-1] != 3 or not points.shape[-2]:
            raise InputError(f"{self.name} takes points of shape (..., n, 3), not {points.shape}")
        return _apply(self.module, self.soft, self.variables, points, key)

    @property
    def name(self) -> str:
        return self.about.name

    @property
    def card(self) -> dict[str, Any]:
        """The data, recipe, accuracy and terms of the weights, as far as they are known."""
        return self.about.card

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The class names in the order of the scores, if they are known."""
        return tuple(self.card["classes"]) if self.card.get("classes") else None

    @property
    def up_axis(self) -> str:
        return self.card.get("up_axis", "y")

    @property
    def digest(self) -> str:
        """A hash of the weights."""
        state = hashlib.sha256()
        for leaf in jax.tree.leaves(self.variables):
            state.update(np.asarray(leaf).tobytes())
        return state.hexdigest()[:16]


@partial(jax.jit, static_argnums=(0, 1))
def _apply(module: nn.Module, soft: bool, variables: Any, points: Array, key: Key | None) -> Array:
    if points.ndim == 2:
        with geometry.float32_products(), softened(soft):
            return jnp.asarray(module.apply(variables, points.astype(jnp.float32), key))
    keys = None if key is None else jax.random.split(key, len(points))
    if jax.default_backend() == "cpu":  # one cloud at a time stays in the cache
        return jax.lax.map(lambda pair: _apply(module, soft, variables, *pair), (points, keys))
    return jax.vmap(partial(_apply, module, soft, variables))(points, keys)
