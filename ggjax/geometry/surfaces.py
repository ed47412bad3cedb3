"""Normals, curvature and tangent planes, from the principal axes of each point's neighbourhood."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from ggjax.geometry.neighbours import knn
from ggjax.geometry.numerics import first_max, rows, unit
from ggjax.types import Cloud


@partial(jax.jit, static_argnames="k")
def surface(points: Cloud, k: int = 20) -> tuple[Cloud, Float[Array, "n"]]:
    """Unit normals, of either sign, and the surface variation λ₀/Σλ of each point's `k` nearest points."""
    points = lax.stop_gradient(points)
    offsets = rows(points, knn(points, min(k, len(points))).T).transpose(2, 0, 1) - points.T[:, None]
    offsets -= offsets.mean(1, keepdims=True)
    covariance = jnp.sum(offsets[:, None] * offsets, 2).transpose(2, 0, 1)
    trace = jnp.trace(covariance, axis1=1, axis2=2)
    value, vector = _least_eigenpair(covariance / jnp.where(trace > 0, trace, 1.0)[:, None, None])
    return vector, jnp.maximum(value, 0.0)


def normals(points: Cloud, k: int = 20) -> Cloud:
    """Unit normals, of either sign."""
    return surface(points, k)[0]


def curvature(points: Cloud, k: int = 20) -> Float[Array, "n"]:
    """The surface variation: 0 on a plane, 1/3 where the neighbours spread evenly in space."""
    return surface(points, k)[1]


def tangent_frame(normals: Cloud) -> Float[Array, "n 2 3"]:
    """Two unit vectors that make a right-handed orthonormal frame with each unit normal."""
    first = _perpendicular(normals)
    return jnp.stack([first, jnp.cross(normals, first)], 1)


def tangential(vectors: Cloud, normals: Cloud) -> Cloud:
    """The vectors without their components along the unit normals."""
    return vectors - jnp.sum(vectors * normals, -1, keepdims=True) * normals


def _perpendicular(directions: Cloud) -> Cloud:
    """A unit vector at right angles to each unit direction; the z axis for a zero one."""
    axis = jnp.where(jnp.abs(directions[:, 2:]) < 0.7, jnp.array([0.0, 0.0, 1.0]), jnp.array([1.0, 0.0, 0.0]))
    return unit(tangential(axis, directions))


def _least_eigenpair(matrices: Float[Array, "n 3 3"]) -> tuple[Array, Array]:
    """In closed form, for symmetric matrices of trace at most 1: batched `eigh` is slow on every backend."""
    identity = jnp.eye(3)
    mean = jnp.trace(matrices, axis1=1, axis2=2) / 3
    centred = matrices - mean[:, None, None] * identity
    spread = jnp.sqrt(jnp.sum(centred**2, (1, 2)) / 6)
    determinant = jnp.sum(centred[:, 0] * jnp.cross(centred[:, 1], centred[:, 2]), -1)
    angle = jnp.arccos(jnp.clip(determinant / jnp.maximum(2 * spread**3, 1e-30), -1, 1)) / 3
    value = lax.optimization_barrier(mean + 2 * spread * jnp.cos(angle + 2 * jnp.pi / 3))
    singular = matrices - value[:, None, None] * identity
    vector = _longest(jnp.cross(singular, jnp.roll(singular, 1, 1)))
    on_a_line = jnp.sum(vector**2, -1, keepdims=True) < 1e-10
    vector = jnp.where(on_a_line, _perpendicular(unit(_longest(singular))), unit(vector))
    return jnp.sum(vector[:, :, None] * matrices * vector[:, None], (1, 2)), vector


def _longest(vectors: Float[Array, "n 3 3"]) -> Cloud:
    return jnp.take_along_axis(vectors, first_max(jnp.sum(vectors**2, -1))[:, None, None], 1)[:, 0]
