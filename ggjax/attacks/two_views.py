"""Attacks that fool the surrogate on the cloud and on a simplified view of it, so as to transfer: AdvPC and AOF."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ggjax import geometry, losses
from ggjax.attacks import spectrum
from ggjax.attacks.interface import Candidate
from ggjax.attacks.presets import Presets, configure
from ggjax.attacks.transfer import Best, Label, Transfer, final, minimise
from ggjax.errors import InputError
from ggjax.types import Cloud, Function, Key, Scalar, pytree, static

PRESETS: Presets = {
    "default": {},
    "published": {"epsilon": 0.18, "radius": 0.18, "restarts": 2, "least_distorted": True},
}


@pytree
class TwoViews(Transfer):
    surrogate: Function
    steps: int = static(200)
    restarts: int = static(1)
    learning_rate: Scalar = 0.01
    kappa: Scalar = 30.0
    view_weight: Scalar = 0.25
    """The view's share of the loss."""
    radius: Scalar = math.inf
    """A limit on the Euclidean length of each point's move."""
    least_distorted: Array | bool = False
    """Return the iterate of least L2 that fools the surrogate on both views, if there is one, not the last."""

    def view(self, points: Cloud) -> Callable[[Cloud], Cloud]:
        """The function that simplifies perturbed copies of this clean cloud."""
        raise NotImplementedError

    def craft(self, key: Key, points: Cloud, label: Label) -> Candidate:
        view = self.view(points)

        def loss(moves: Cloud, best: Best, _: Array, key: Key) -> tuple[Array, Best]:
            both = [self.surrogate(cloud, key) for cloud in (points + moves, view(points + moves))]
            whole, simple = (losses.hinge(scores, label, self.kappa) for scores in both)
            margin = jnp.maximum(*(losses.margin(scores, label) for scores in both))
            value = (1 - self.view_weight) * whole + self.view_weight * simple
            return value, best.offer(moves, jnp.square(moves).sum(), margin)

        def project(moves: Cloud) -> Cloud:
            lengths = jnp.maximum(geometry.safe_norm(moves, keepdims=True), 1e-12)
            return self.clip(moves * jnp.minimum(self.radius / lengths, 1))

        def restart(index: Array, carry: tuple[Cloud, Best]) -> tuple[Cloud, Best]:
            own = jax.random.fold_in(key, index)
            return minimise(loss, project, points, carry[1], own, steps=self.steps, learning_rate=self.learning_rate)

        last, best = jax.lax.fori_loop(0, self.restarts, restart, (jnp.zeros_like(points), Best.empty(points)))
        return final(points + jnp.where(self.least_distorted, best.otherwise(last), last))


@pytree
class AdvPC(TwoViews):
    autoencoder: Function

    def view(self, points: Cloud) -> Callable[[Cloud], Cloud]:
        return self.autoencoder


@pytree
class AOF(TwoViews):
    neighbours: int = static(30)
    frequencies: int = static(100)

    def view(self, points: Cloud) -> Callable[[Cloud], Cloud]:
        needed = max(self.neighbours, self.frequencies)
        if needed > len(points):
            raise InputError(f"aof needs {needed} points, not {len(points)}; lower `frequencies` or `neighbours`")
        projector = spectrum.low_pass(spectrum.laplacian(points, self.neighbours), self.frequencies)

        def low_part(cloud: Cloud) -> Cloud:
            # The low part is the variable: the high part is constant within a step, and split off again after it.
            return cloud - jax.lax.stop_gradient(cloud - jnp.matmul(projector, cloud, precision="highest"))

        return low_part


def advpc(surrogate: Function, autoencoder: Function, *, preset: str = "default", **settings: Any) -> AdvPC:
    """Fools the surrogate on the cloud and on an autoencoder's reconstruction of it (Hamdi et al., 2020)."""
    if autoencoder is None:
        raise InputError("advpc needs an autoencoder")
    return configure(AdvPC, PRESETS, preset, settings, surrogate=surrogate, autoencoder=autoencoder)


def aof(surrogate: Function, *, preset: str = "default", **settings: Any) -> AOF:
    """Fools the surrogate on the cloud and on its low graph frequencies (Liu et al., 2022)."""
    return configure(AOF, PRESETS, preset, settings, surrogate=surrogate)
