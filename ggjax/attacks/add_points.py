"""Adding adversarial points near the surface (Xiang et al., 2019)."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array
from optax.tree_utils import tree_where

from ggjax import geometry, losses
from ggjax.attacks.interface import Candidate
from ggjax.attacks.presets import Presets, configure
from ggjax.attacks.transfer import Best, Label, Transfer, final, loss_gradient, minimise, strongest
from ggjax.errors import InputError
from ggjax.types import Cloud, Function, Key, Scalar, pytree, static

PRESETS: Presets = {
    "default": {},
    "published": {"epsilon": math.inf},
    "hausdorff": {"epsilon": math.inf, "hausdorff": True, "weight": 200.0, "max_weight": 900.0},
}


@pytree
class Add(Transfer):
    surrogate: Function
    added: int = static(512)
    rounds: int = static(10)
    """Rounds of bisection on the penalty's weight, which rises after a success and falls after a failure."""
    steps: int = static(500)
    learning_rate: Scalar = 0.01
    kappa: Scalar = 0.0
    weight: Scalar = 5e3
    max_weight: Scalar = 4e4
    hausdorff: Array | bool = False
    """Penalise the largest squared distance from an added point to the clean cloud, not the mean."""

    one_to_one: ClassVar[bool] = False

    def craft(self, key: Key, points: Cloud, label: Label) -> Candidate:
        if self.added > len(points):
            raise InputError(f"add cannot start {self.added} new points on {len(points)} points; lower `added`")
        seed_key, round_key = jax.random.split(key)
        seeds = strongest(geometry.safe_norm(loss_gradient(self.surrogate, seed_key, points, label)), self.added)

        def search(index: Array, carry: tuple) -> tuple:
            (low, weight, high), best, _ = carry
            last, found = self._round(jax.random.fold_in(round_key, index), points, label, points[seeds], weight)
            fooled = jnp.isfinite(found.distance)
            low, high = jnp.where(fooled, weight, low), jnp.where(fooled, high, weight)
            best = tree_where(found.distance < best.distance, found, best)
            return (low, (low + high) / 2, high), best, last

        weights = tuple(jnp.float32(value) for value in (0, self.weight, self.max_weight))
        empty = Best.empty(points[seeds])
        _, best, last = jax.lax.fori_loop(0, self.rounds, search, (weights, empty, empty.moves))
        cloud = jnp.concatenate([points, points[seeds] + best.otherwise(last)])
        return final(cloud, jnp.concatenate([jnp.arange(len(points)), seeds]))

    def _round(self, key: Key, points: Cloud, label: Label, start: Cloud, weight: Array) -> tuple[Cloud, Best]:
        def loss(moves: Cloud, best: Best, _: Array, key: Key) -> tuple[Array, Best]:
            scores = self.surrogate(jnp.concatenate([points, start + moves]), key)
            gaps = losses.nearest_squared(start + moves, points)
            distance = jnp.where(self.hausdorff, gaps.max(), gaps.mean())
            value = losses.hinge(scores, label, self.kappa) + weight * distance
            return value, best.offer(moves, distance, losses.margin(scores, label))

        return minimise(
            loss, self.clip, start, Best.empty(start), key, steps=self.steps, learning_rate=self.learning_rate
        )


def add(surrogate: Function, *, preset: str = "default", **settings: Any) -> Add:
    """Adds points, each starting on a clean point of large gradient, which is its source. No clean point moves."""
    return configure(Add, PRESETS, preset, settings, surrogate=surrogate)
