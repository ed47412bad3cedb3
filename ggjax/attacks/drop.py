"""Dropping the most salient points (Zheng et al., 2019)."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ggjax import geometry
from ggjax.attacks.interface import Candidate
from ggjax.attacks.presets import Presets, configure
from ggjax.attacks.transfer import Label, Transfer, final, loss_gradient, strongest
from ggjax.errors import InputError
from ggjax.types import Cloud, Function, Key, pytree, static

PRESETS: Presets = {"default": {}, "published": {}}


@pytree
class Drop(Transfer):
    surrogate: Function
    dropped: int = static(200)
    per_round: int = static(5)
    """How many points go before the saliency is computed again."""

    one_to_one: ClassVar[bool] = False

    def craft(self, key: Key, points: Cloud, label: Label) -> Candidate:
        if self.dropped >= len(points):
            raise InputError(f"saliency cannot drop {self.dropped} of {len(points)} points; lower `dropped`")
        per_round = min(self.per_round, self.dropped)

        def drop(index: Array, alive: Array) -> Array:
            chosen = strongest(self._saliency(jax.random.fold_in(key, index), points, label, alive), per_round)
            return alive.at[chosen].set(index * per_round + jnp.arange(per_round) >= self.dropped)

        alive = jax.lax.fori_loop(0, -(-self.dropped // per_round), drop, jnp.ones(len(points), bool))
        (source,) = jnp.nonzero(alive, size=len(points) - self.dropped)
        return final(points[source], source)

    def _saliency(self, key: Key, points: Cloud, label: Label, alive: Bool[Array, "n"]) -> Array:
        """The map of the survivors; minus infinity for points already gone."""
        count = alive.sum()
        # Shapes are fixed, so survivors are repeated to fill the gaps. That changes nothing under max pooling.
        shown = jnp.nonzero(alive, size=len(points))[0][jnp.arange(len(points)) % count]
        gradient = jnp.zeros_like(points).at[shown].add(loss_gradient(self.surrogate, key, points[shown], label))
        median = jnp.sort(jnp.where(alive[:, None], points, jnp.inf), axis=0)[(count - 1) // 2]
        return jnp.where(alive, saliency_map(points - median, gradient), -jnp.inf)


def saliency_map(offsets: Cloud, gradient: Cloud) -> Float[Array, "n"]:
    """How much the loss would rise if each point went to the centre, given its offset from there."""
    return -geometry.safe_norm(offsets) * (offsets * gradient).sum(-1)


def saliency(surrogate: Function, *, preset: str = "default", **settings: Any) -> Drop:
    """Drops the points whose removal raises the loss most. The target sees only the survivors."""
    return configure(Drop, PRESETS, preset, settings, surrogate=surrogate)
