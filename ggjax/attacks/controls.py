"""The two controls that give an attack's success its meaning: no change at all, and random noise."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ggjax import losses
from ggjax.attacks.interface import Candidate
from ggjax.attacks.presets import Presets, configure
from ggjax.attacks.transfer import Label, Transfer, final
from ggjax.types import Cloud, Key, pytree

NONE_PRESETS: Presets = {"default": {}}
NOISE_PRESETS: Presets = {"default": {"max_chamfer": 0.0014}}

_BISECTIONS = 16


@pytree
class Unchanged(Transfer):
    def craft(self, key: Key, points: Cloud, label: Label) -> Candidate:
        return final(points)


@pytree
class Noise(Transfer):
    def craft(self, key: Key, points: Cloud, label: Label) -> Candidate:
        draw = jax.random.normal(key, points.shape, points.dtype)

        def noisy(sigma: Array) -> Cloud:
            return points + self.clip(sigma * draw)

        def bisect(_: Array, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = bounds
            middle = (low + high) / 2
            fits = losses.chamfer(noisy(middle), points) <= self.max_chamfer
            return jnp.where(fits, middle, low), jnp.where(fits, high, middle)

        return final(noisy(jax.lax.fori_loop(0, _BISECTIONS, bisect, (jnp.float32(0), jnp.float32(1)))[0]))


def none(*, preset: str = "default", **settings: Any) -> Unchanged:
    """Returns the clean cloud, so its success rate is the target's error rate."""
    return configure(Unchanged, NONE_PRESETS, preset, settings)


def noise(*, preset: str = "default", **settings: Any) -> Noise:
    """Gaussian noise, clipped to ε, scaled for each cloud to a Chamfer distance of `max_chamfer` (G&G's, 0.0014)."""
    return configure(Noise, NOISE_PRESETS, preset, settings)
