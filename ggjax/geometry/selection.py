"""The k smallest entries of each row, without the sort that makes `top_k` slow on a CPU.

Intermediate results hold the rows along their last axis, so that a CPU's vector lanes work on different rows.
"""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ggjax.geometry.numerics import rows

_SPARE = 2
_FOLD = 8
_LARGEST = np.uint32((1 << 31) - 1)


def smallest(distances: Array, k: int) -> Array:
    """The columns of each row's `k` smallest entries, in rising order. Entries must not be negative.

    This ranks approximately, then repairs the order. It can err only where four entries agree to about
    one part in 30,000, and then by no more than that.
    """
    count, length = distances.shape
    columns = jnp.minimum(_shortlist(distances, min(k + _SPARE, length)), length - 1)
    values = distances.at[jnp.arange(count), columns].get(mode="promise_in_bounds", wrap_negative_indices=False)
    places = np.arange(len(columns))

    def swap_neighbours(entries: tuple[Array, Array], partner: Array) -> tuple[tuple[Array, Array], None]:
        values, columns = entries
        other_values, other_columns = rows(values, partner), rows(columns, partner)
        before = (other_values < values) | ((other_values == values) & (other_columns < columns))
        swap = before == (places < partner)[:, None]
        return (jnp.where(swap, other_values, values), jnp.where(swap, other_columns, columns)), None

    parity = np.array([[0], [1], [0]])  # three rounds sort any three
    partners = np.clip(((places + parity) ^ 1) - parity, 0, len(places) - 1)
    return lax.scan(swap_neighbours, (values, columns), jnp.asarray(partners))[0][1][:k].T


def _shortlist(values: Array, k: int) -> Array:
    """The k smallest of a row all lie in the k groups of columns whose minima are smallest, so search only those."""
    count, length = values.shape
    if length <= max(4 * k, 64):
        return _by_repeated_min(values, k)
    size = min(8, 1 << ((length // k).bit_length() // 2))
    grouped = jnp.pad(values, ((0, 0), (0, -length % size)), constant_values=jnp.inf).reshape(count, size, -1)
    minima = grouped.min(1)
    groups = minima.shape[1]
    best = _shortlist(minima, k) if groups > 256 else _by_repeated_min(minima, k)
    inside = jnp.take_along_axis(grouped, best.T[:, None], 2, mode="promise_in_bounds")
    found = _by_repeated_min(inside.reshape(count, -1), k)
    return lax.div(found, k) * groups + jnp.take_along_axis(best, lax.rem(found, k), 0, mode="promise_in_bounds")


def _by_repeated_min(values: Array, k: int) -> Array:
    """With the column in the low bits of the mantissa all entries differ, and a plain minimum also says where it is."""
    count, length = values.shape
    mask = np.uint32((1 << (length - 1).bit_length()) - 1)
    bits = lax.bitcast_convert_type(values.T, jnp.uint32)
    packed = (bits & (_LARGEST - mask)) | lax.broadcasted_iota(jnp.uint32, bits.shape, 0)
    packed = jnp.pad(packed, ((0, -length % _FOLD), (0, 0)), constant_values=_LARGEST).reshape(_FOLD, -1, count)

    def take(floor: Array, _: None) -> tuple[Array, Array]:
        # Entries already taken lie below the floor, so their unsigned difference wraps around to a huge one.
        above = functools.reduce(jnp.minimum, [part - floor for part in packed])
        least = floor + functools.reduce(jnp.minimum, list(above))  # `min(0)` would fuse into a far slower loop
        return least + 1, least

    return (lax.scan(take, jnp.zeros_like(packed[0, 0]), length=k)[1] & mask).astype(jnp.int32)
