"""Farthest-point and random sampling."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from ggjax.errors import InputError
from ggjax.geometry.numerics import first_max
from ggjax.types import Cloud, Key

_ROUNDS = 32


@partial(jax.jit, static_argnames=("count", "repeat"))
def farthest_points(points: Cloud, count: int, start: Array | int = 0, *, repeat: bool = False) -> Int[Array, "count"]:
    """Indices of `count` points, each the farthest from those before it; ties go to the lowest index.

    The indices are all different. With `repeat`, index 0 is picked again and again once the distinct points run out,
    and `count` may exceed the number of points: the field's networks do so, and their checkpoints depend on it.
    """
    if count > len(points) and not repeat:
        raise InputError(f"cannot sample {count} different points from a cloud of {len(points)}")
    points, first = lax.stop_gradient(points.astype(jnp.float32)), jnp.asarray(start, jnp.int32)
    axes = points.T

    def pick(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        gap, last = carry
        centre = lax.dynamic_index_in_dim(points, last, keepdims=False, allow_negative_indices=False)
        gap = jnp.minimum(gap, sum((axes[i] - centre[i]) ** 2 for i in range(3)))
        if not repeat:
            gap = jnp.where(jnp.arange(len(points)) == last, -1.0, gap)
        return (gap, first_max(gap)), last

    return lax.scan(pick, (jnp.full(len(points), jnp.inf, points.dtype), first), length=count)[1]


def random_indices(key: Key, length: int, count: int) -> Int[Array, "count"]:
    """`count` different indices below `length`, in random order.

    This is the swap-or-not shuffle (Hoang, Morris and Rogaway, 2012). `jax.random.permutation` sorts, which takes a CPU
    ten times as long.
    """
    draws = jax.random.bits(key, (2, _ROUNDS), jnp.uint32)

    def swap_or_not(index: Array, draw: tuple[Array, Array]) -> tuple[Array, None]:
        mirror, salt = draw
        partner = jnp.where(mirror < index, mirror + length, mirror) - index
        mixed = (jnp.maximum(index, partner) ^ salt) * jnp.uint32(0x9E3779B1)  # both of a pair toss the same coin
        coin = ((mixed ^ (mixed >> 15)) * jnp.uint32(0x85EBCA6B)) >> 31
        return jnp.where(coin, partner, index), None

    start = jnp.arange(count, dtype=jnp.uint32)
    return lax.scan(swap_or_not, start, (draws[0] % length, draws[1]), unroll=8)[0].astype(jnp.int32)
