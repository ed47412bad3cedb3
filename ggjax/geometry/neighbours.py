"""Neighbour searches. Memory is linear in the number of points."""

import functools
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from ggjax.errors import InputError
from ggjax.geometry.numerics import float32_products
from ggjax.geometry.selection import smallest
from ggjax.types import Cloud, Scalar

_BLOCK = 1 << 22
"""The most distances held at once."""
_WORD = 32


def squared_distances(a: Float[Array, "n d"], b: Float[Array, "m d"]) -> Float[Array, "n m"]:
    """All squared distances. Coordinates are subtracted directly, which keeps small distances exact."""
    if a.shape[1] <= 3:
        axes = zip(lax.optimization_barrier(a.T), lax.optimization_barrier(b.T), strict=True)
        return functools.reduce(jnp.add, [(own[:, None] - other) ** 2 for own, other in axes])
    with float32_products():
        return jnp.maximum(jnp.sum(a * a, 1)[:, None] + jnp.sum(b * b, 1) - 2 * (a @ b.T), 0.0)


@partial(jax.jit, static_argnames="k")
def knn(points: Float[Array, "n d"], k: int, queries: Float[Array, "q d"] | None = None) -> Int[Array, "q k"]:
    """Each query's `k` nearest points, nearest first. The queries default to the points, each its own neighbour."""
    if not 0 < k <= len(points):
        raise InputError(f"{k} neighbours are needed, but the cloud has {len(points)} points")
    points = _constant(points)
    queries = points if queries is None else _constant(queries)
    return _in_blocks(lambda block: smallest(squared_distances(block, points), k), queries, len(points))


def nearest(queries: Float[Array, "q 3"], points: Cloud) -> Int[Array, "q"]:
    """Each query's nearest point."""
    if not len(points):
        raise InputError("the cloud has no points")
    return knn(points, 1, queries)[:, 0]


@partial(jax.jit, static_argnames="k")
def ball_query(points: Cloud, centres: Float[Array, "c 3"], radius: Scalar, k: int) -> Int[Array, "c k"]:
    """The `k` lowest indices within `radius` of each centre. A short group repeats its first; an empty one is all 0."""
    padded = jnp.pad(_constant(points), ((0, -len(points) % _WORD), (0, 0)), constant_values=jnp.inf)
    by_bit = padded.reshape(-1, _WORD, 3).transpose(1, 0, 2).reshape(-1, 3)

    def search(block: Array) -> Array:
        inside = (squared_distances(block, by_bit) <= radius**2).reshape(len(block), _WORD, -1)
        words = jnp.sum(inside.astype(jnp.uint32) << jnp.arange(_WORD, dtype=jnp.uint32)[:, None], 1, jnp.uint32)
        return _set_bits(words, k)

    return _in_blocks(search, _constant(centres), len(points))


def _set_bits(words: Array, k: int) -> Array:
    """The positions of the first `k` set bits in each row of words."""
    counts = lax.population_count(words).astype(jnp.int32)
    ends = jnp.cumsum(counts, 1)
    rank = jnp.where(jnp.arange(k) < ends[:, -1:], jnp.arange(k), 0)
    which = jnp.sum((ends[:, :-1, None] <= rank[:, None]).astype(jnp.float32), 1).astype(jnp.int32)
    word = jnp.take_along_axis(words, which, 1, mode="promise_in_bounds")
    rank -= jnp.take_along_axis(ends - counts, which, 1, mode="promise_in_bounds")
    bit = jnp.zeros_like(word)
    for step in (16, 8, 4, 2, 1):
        below = lax.population_count(word & ((jnp.uint32(1) << (bit + step)) - 1)).astype(jnp.int32)
        bit = jnp.where(below <= rank, bit + step, bit)
    return jnp.where(ends[:, -1:] > 0, which * _WORD + bit.astype(jnp.int32), 0)


def _constant(x: Array) -> Array:
    return lax.stop_gradient(x.astype(jnp.float32))


def _in_blocks(search: Callable[[Array], Array], queries: Array, width: int) -> Array:
    blocks = -(-len(queries) * width // _BLOCK)
    if blocks <= 1:
        return search(queries)
    padded = jnp.pad(queries, ((0, -len(queries) % blocks), (0, 0)))
    found = lax.map(search, padded.reshape(blocks, -1, queries.shape[1]))
    return found.reshape(-1, *found.shape[2:])[: len(queries)]
