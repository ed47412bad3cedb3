"""L3A, the local aggressive attack (Sun et al., 2021): only patches around salient points move."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ggjax import geometry, losses
from ggjax.attacks.interface import Candidate
from ggjax.attacks.presets import Presets, configure
from ggjax.attacks.transfer import Label, Transfer, final, loss_gradient, minimise, strongest
from ggjax.errors import InputError
from ggjax.types import Cloud, Function, Key, Scalar, pytree, static

PRESETS: Presets = {"default": {}, "published": {"epsilon": math.inf, "probabilities": True}}


@pytree
class L3A(Transfer):
    surrogate: Function
    patches: int = static(50)
    patch_points: int = static(50)
    patch_radius: Scalar = 0.25
    steps: int = static(200)
    learning_rate: Scalar = 1e-3
    weight_decay: Scalar = 1e-4
    free_distance: Scalar = 4e-4
    """The mean squared move of a point that goes unpenalised."""
    kappa: Scalar = 5.0
    probabilities: Array | bool = False
    """Use the authors' loss on probabilities, not the hinge. It stalls on networks trained with smoothed labels."""
    aim_after: Scalar = 40.0
    """After this step that loss also raises the wrong class that was strongest then."""

    def craft(self, key: Key, points: Cloud, label: Label) -> Candidate:
        needed = max(self.patches, self.patch_points)
        if needed > len(points):
            raise InputError(f"l3a needs {needed} points, not {len(points)}; lower `patches` or `patch_points`")
        patch_key, step_key = jax.random.split(key)
        centres = strongest(geometry.safe_norm(loss_gradient(self.surrogate, patch_key, points, label)), self.patches)
        members = geometry.ball_query(points, points[centres], self.patch_radius, self.patch_points)
        movable = jnp.zeros((len(points), 1), points.dtype).at[members].set(1)

        def loss(moves: Cloud, rival: Label, step: Array, key: Key) -> tuple[Array, Label]:
            scores = self.surrogate(points + moves, key)
            probabilities = jax.nn.softmax(scores)
            aiming = step > self.aim_after
            rival = jnp.where(aiming, rival, probabilities.at[label].set(-1).argmax())
            squared = jnp.square(moves).sum()
            penalty = jnp.maximum(squared / len(points), self.free_distance) + self.weight_decay / 2 * squared
            published = probabilities[label] + aiming * (1 - probabilities[rival])
            return jnp.where(self.probabilities, published, losses.hinge(scores, label, self.kappa)) + penalty, rival

        def project(moves: Cloud) -> Cloud:
            return movable * self.clip(moves)

        rival = jnp.int32(0)
        moves, _ = minimise(loss, project, points, rival, step_key, steps=self.steps, learning_rate=self.learning_rate)
        return final(points + moves)


def l3a(surrogate: Function, *, preset: str = "default", **settings: Any) -> L3A:
    """Lowers the true class's lead by moving patches around the points of largest gradient."""
    return configure(L3A, PRESETS, preset, settings, surrogate=surrogate)
