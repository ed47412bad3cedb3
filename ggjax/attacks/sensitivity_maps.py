"""Which points a classifier's decision rests on: equations 3 to 5."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from ggjax import geometry, losses
from ggjax.types import Cloud, Function


class Sensitivity(NamedTuple):
    geometric: Float[Array, "n"]
    """S1: the share of the gradient, plus curvature far from the centroid."""
    integrated: Float[Array, "n"]
    """S2: the point's attribution to the label's score."""
    critical: Bool[Array, "n"]
    """S: among the top points of either map."""
    score: Float[Array, "n"]
    """The better of the point's two ranks, from 0 for the last to 1 for the first."""
    gradient: Cloud
    """Of the margin."""
    attributions: Cloud
    normals: Cloud
    curvature: Float[Array, "n"]


def integrated_gradients(model: Function, points: Cloud, label: Array | int, steps: int = 64) -> Cloud:
    """Equation 4: each coordinate's share of the label's score, along the line from the centroid to the cloud.

    The shares add up to `model(points)[label]` less that of the collapsed cloud, as closely as `steps` midpoints allow.
    """
    centroid = points.mean(0)
    gradient = jax.grad(lambda cloud: model(cloud)[label])

    def add(step: Array, total: Array) -> Array:
        return total + gradient(centroid + (step + 0.5) / steps * (points - centroid))

    return (points - centroid) * lax.fori_loop(0, steps, add, jnp.zeros_like(points)) / steps


@partial(jax.jit, static_argnames=("top", "steps"))
def sensitivity(model: Function, points: Cloud, label: Array | int, top: int = 200, steps: int = 16) -> Sensitivity:
    """Both maps, and the union of the `top` points of each. `steps` is that of the integrated gradients."""
    gradient = jax.grad(lambda cloud: losses.margin(model(cloud), label))(points)
    normals, curvature = geometry.surface(points)
    reach = jnp.sum((points - points.mean(0)) ** 2, 1)
    geometric = jnp.sqrt(geometry.safe_norm(geometry.unit(gradient, None)) + curvature * reach)
    attributions = integrated_gradients(model, points, label, steps)
    integrated = attributions.sum(1)
    rank = jnp.argsort(jnp.argsort(-jnp.stack([geometric, integrated]))).min(0)
    score = 1 - rank / max(len(points) - 1, 1)
    return Sensitivity(geometric, integrated, rank < top, score, gradient, attributions, normals, curvature)
