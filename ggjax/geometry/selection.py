"""The k smallest entries of each row, without the sort that makes `top_k` slow on a CPU."""

import jax.numpy as jnp
from jax import Array, lax

from ggjax.geometry.backends import dispatch

_SPARE = 2
_ONE_EXPONENT = 1 << 23
_FAR = 1e30


def smallest(distances: Array, k: int) -> Array:
    """The columns of each row's `k` smallest entries, in rising order. Entries must not be negative.

    The portable form ranks two spare candidates exactly. It can err only where four entries around the k-th agree to
    about one part in 30,000, and then by no more than that.
    """
    return dispatch(_smallest, "smallest", distances.shape[1], distances, k=k)


def _smallest(distances: Array, k: int) -> Array:
    count, length = distances.shape
    columns = _shortlist(jnp.minimum(distances, _FAR), min(k + _SPARE, length))
    columns = jnp.minimum(columns, length - 1).T
    values = distances.at[jnp.arange(count), columns].get(mode="promise_in_bounds", wrap_negative_indices=False)
    columns = columns.astype(jnp.float32)
    before = (values[:, None] < values) | ((values[:, None] == values) & (columns[:, None] < columns))
    rank = before.astype(jnp.float32).sum(0)
    return jnp.where(rank[:, None] == jnp.arange(k)[:, None], columns[:, None], 0.0).max(0).T.astype(jnp.int32)


def _shortlist(values: Array, k: int) -> Array:
    """The k smallest of a row all lie in the k groups of columns whose minima are smallest, so search only those."""
    count, length = values.shape
    size = min(8, 1 << ((length // k).bit_length() // 2))
    if length <= 4 * k:
        return _by_repeated_min(values, k)
    grouped = jnp.pad(values, ((0, 0), (0, -length % size)), constant_values=2 * _FAR).reshape(count, size, -1)
    minima = grouped.min(1)
    groups = minima.shape[1]
    best = _shortlist(minima, k) if groups > 256 else _by_repeated_min(minima, k)
    inside = jnp.take_along_axis(grouped, best[:, None], 2, mode="promise_in_bounds").reshape(count, -1)
    member, group = jnp.divmod(_by_repeated_min(inside, k), k)
    return member * groups + jnp.take_along_axis(best, group, 1, mode="promise_in_bounds")


def _by_repeated_min(values: Array, k: int) -> Array:
    """With the column in the low bits of the mantissa all entries differ, and a plain minimum also says where it is."""
    mask = (1 << (values.shape[1] - 1).bit_length()) - 1
    bits = (lax.bitcast_convert_type(values, jnp.int32) & ~mask) | lax.broadcasted_iota(jnp.int32, values.shape, 1)
    packed = lax.bitcast_convert_type(bits + _ONE_EXPONENT, jnp.float32)  # a CPU would flush denormals to zero

    def take(floor: Array, _: None) -> tuple[Array, Array]:
        floor = jnp.where(packed > floor[:, None], packed, jnp.inf).min(1)
        return floor, floor

    found = lax.scan(take, jnp.zeros_like(packed[:, 0]), length=k)[1]
    return lax.bitcast_convert_type(found.T, jnp.int32) & mask
