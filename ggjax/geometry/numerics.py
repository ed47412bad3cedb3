"""Guards against NaN, and the quick forms of a few array operations."""

from contextlib import AbstractContextManager

import jax
import jax.numpy as jnp
from jax import Array, lax


def safe_sqrt(x: Array) -> Array:
    """The square root, with value and gradient 0 where `x <= 0`."""
    positive = x > 0
    return jnp.where(positive, jnp.sqrt(jnp.where(positive, x, 1.0)), 0.0)


def safe_norm(x: Array, axis: int | None = -1, keepdims: bool = False) -> Array:
    """The Euclidean norm, with gradient 0 at the origin."""
    return safe_sqrt(jnp.sum(x * x, axis, keepdims=keepdims))


def unit(x: Array, axis: int | None = -1) -> Array:
    """`x` scaled to length 1; a zero vector stays zero."""
    norm = safe_norm(x, axis, keepdims=True)
    return x / jnp.where(norm > 0, norm, 1.0)


def rows(x: Array, indices: Array) -> Array:
    """`x[indices]` for indices known to be in range, without the checks that slow the gather and its gradient."""
    return jnp.asarray(x).at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def first_max(x: Array, axis: int = -1) -> Array:
    """`argmax` as two plain reductions, which XLA's CPU backend runs many times faster."""
    axis %= x.ndim
    x = lax.stop_gradient(x)
    # Bytes are the quickest to reduce, and floats the next.
    position = lax.broadcasted_iota(jnp.uint8 if x.shape[axis] <= 256 else jnp.float32, x.shape, axis)
    return jnp.where(x == x.max(axis, keepdims=True), position, x.shape[axis] - 1).min(axis).astype(jnp.int32)


def float32_products() -> AbstractContextManager[None]:
    """Keeps a GPU from rounding matrix products to TF32, unless the caller has chosen a precision."""
    return jax.default_matmul_precision(jax.config.values["jax_default_matmul_precision"] or "highest")
