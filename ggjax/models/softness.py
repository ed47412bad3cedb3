"""Maxima and rectifiers, and the soft gradients that they have inside `softened`.

A maximum's true gradient reaches only the winner, and a rectifier's only the units that are on. Another network has
other winners and other units. A soft gradient also reaches those that nearly are, and so says more about that network.
"""

import contextlib
import contextvars
import functools
import math
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
from jax import Array, lax

from ggjax import geometry
from ggjax.geometry import rows
from ggjax.models.products import transposed

_SOFT = contextvars.ContextVar("soft", default=False)

# Temperatures, as shares of the mean gap between the winner and the others.
_OVER_CLOUD = 0.08
_OVER_GROUP = 0.3
_LEAK = 0.2
_EXPONENTS = 60
"""The widest range of exponents that is safe in float32."""


@contextlib.contextmanager
def softened(soft: bool = True) -> Iterator[None]:
    """Networks traced inside get soft gradients."""
    token = _SOFT.set(soft)
    try:
        yield
    finally:
        _SOFT.reset(token)


def is_soft() -> bool:
    return _SOFT.get()


def relu(x: Array) -> Array:
    return _soft_rectifier(x, 0.0) if is_soft() else jax.nn.relu(x)


def leaky(x: Array) -> Array:
    """Leaky ReLU with the field's slope."""
    return _soft_rectifier(x, _LEAK) if is_soft() else jax.nn.leaky_relu(x, _LEAK)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _soft_rectifier(x: Array, leak: float) -> Array:
    return jnp.maximum(x, leak * x)


@_soft_rectifier.defjvp
def _(leak: float, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """The slope rises evenly from −1 to 1, which after a batch norm is a standard deviation each way."""
    (x,), (change,) = primals, tangents
    return _soft_rectifier(x, leak), change * (leak + (1 - leak) * jnp.clip((x + 1) / 2, 0, 1))


def maximum(x: Array) -> Array:
    """Each channel's maximum over the last axis but one: over a cloud's points, or over each group's."""
    if not is_soft():
        return x.max(-2)
    fixed = lax.stop_gradient(x)
    best = fixed.max(-2, keepdims=True)
    temperature = (_OVER_CLOUD if x.ndim == 2 else _OVER_GROUP) * (best - fixed.mean(-2, keepdims=True))
    weights = jnp.exp((fixed - best) * (1 / (jnp.abs(temperature) + 1e-6)))
    return _with_gradient(best[..., 0, :], x, weights)


@jax.custom_jvp
def _with_gradient(best: Array, x: Array, weights: Array) -> Array:
    return best


@_with_gradient.defjvp
def _(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    best, _, weights = primals
    return best, jnp.sum(weights * tangents[1], -2) / weights.sum(-2)


def neighbour_max(features: Array, neighbours: Array) -> Array:
    """Each channel's maximum over each neighbourhood."""
    return (_soft_neighbour_max if is_soft() else _neighbour_max)(features, neighbours)


def _over_neighbours(combine: Callable[[Array, Array], Array], features: Array, neighbours: Array) -> Array:
    return functools.reduce(combine, [rows(features, column) for column in neighbours.T])  # stores no edge


@jax.custom_jvp
def _neighbour_max(features: Array, neighbours: Array) -> Array:
    return _over_neighbours(jnp.maximum, features, neighbours)


@_neighbour_max.defjvp
def _(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    features, neighbours = primals

    def challenge(leaders: tuple[Array, Array], column: Array) -> tuple[tuple[Array, Array], None]:
        (best, index), values = leaders, rows(features, column)
        return (jnp.maximum(best, values), jnp.where(values > best, column[:, None], index)), None

    shape = len(neighbours), features.shape[1]
    start = jnp.full(shape, -jnp.inf, features.dtype), jnp.zeros(shape, neighbours.dtype)
    best, index = lax.scan(challenge, start, neighbours.T)[0]
    return best, jnp.take_along_axis(tangents[0], index, 0, mode="promise_in_bounds")


def _soft_neighbour_max(features: Array, neighbours: Array) -> Array:
    """One temperature for each channel makes the weights a ratio of per-point terms, so no edge needs its own."""
    fixed = lax.stop_gradient(features)
    best = _over_neighbours(jnp.maximum, fixed, neighbours)
    top, gap = fixed.max(0), jnp.mean(best - rows(fixed, neighbours[:, 0]), 0)
    temperature = jnp.maximum(_OVER_GROUP * gap, (top - fixed.min(0)) / _EXPONENTS) + 1e-6
    weights = jnp.exp((fixed - top) / temperature + _EXPONENTS / 2)
    return best + rows(weights * (features - fixed), neighbours).sum(1) / _over_neighbours(jnp.add, weights, neighbours)


@jax.custom_jvp
def sparse_max(product: Array, x: Array, kernel: Array, scale: Array) -> Array:
    """`maximum(product)`, where `product` is `x @ kernel * scale`. Only each channel's winning point has a gradient."""
    return product.max(-2)


@sparse_max.defjvp
def _(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    product = primals[0]
    *groups, size, _ = product.shape
    winners = geometry.first_max(product, -2) + size * jnp.arange(math.prod(groups)).reshape(*groups, 1)

    def winning(x: Array, kernel: Array, scale: Array) -> Array:
        return jnp.sum(rows(x.reshape(-1, len(kernel)), winners) * transposed(kernel), -1) * scale

    return product.max(-2), jax.jvp(winning, primals[1:], tangents[1:])[1]
