"""Pallas kernels for the two loops that XLA would run on a GPU as hundreds of separate launches."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton

_ELEMENTS_PER_WARP = 1024


def smallest(distances: Array, k: int, interpret: bool = False) -> Array:
    """The columns of each row's `k` smallest entries, in rising order. A warp keeps its rows in registers."""
    count, length = distances.shape
    width, slots = pl.next_power_of_2(length), pl.next_power_of_2(k)
    height = max(1, 2 * _ELEMENTS_PER_WARP // width)
    padded = jnp.pad(distances, ((0, -count % height), (0, width - length)), constant_values=jnp.inf)

    def kernel(block: jax.Ref, out: jax.Ref) -> None:
        column = lax.broadcasted_iota(jnp.int32, (height, width), 1)
        slot = lax.broadcasted_iota(jnp.int32, (height, slots), 1)

        def take(i: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            left, found = carry
            winner = jnp.where(left == left.min(1)[:, None], column, length - 1).min(1)[:, None]
            return jnp.where(column == winner, jnp.inf, left), jnp.where(slot == i, winner, found)

        out[...] = lax.fori_loop(0, k, take, (block[...], jnp.zeros_like(slot)))[1]

    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((len(padded), slots), jnp.int32),
        grid=(len(padded) // height,),
        in_specs=[pl.BlockSpec((height, width), lambda i: (i, 0))],
        out_specs=pl.BlockSpec((height, slots), lambda i: (i, 0)),
        compiler_params=triton.CompilerParams(num_warps=max(1, width // (2 * _ELEMENTS_PER_WARP)), num_stages=1),
        interpret=interpret,
    )(padded)[:count, :k]


def farthest(points: Array, start: Array, count: int, repeat: bool, interpret: bool = False) -> Array:
    """Farthest-point sampling of one cloud in one thread block."""
    length = len(points)
    width = pl.next_power_of_2(length)

    def kernel(first: jax.Ref, x: jax.Ref, y: jax.Ref, z: jax.Ref, out: jax.Ref) -> None:
        index = lax.broadcasted_iota(jnp.int32, (width,), 0)
        xs, ys, zs = x[...], y[...], z[...]

        def pick(i: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            gap, last = carry
            out[i] = last
            dx, dy, dz = xs - x[last], ys - y[last], zs - z[last]
            gap = jnp.minimum(gap, dx * dx + dy * dy + dz * dz)
            if not repeat:
                gap = jnp.where(index == last, -1.0, gap)
            return gap, jnp.where(gap == gap.max(), index, length - 1).min()

        lax.fori_loop(0, count, pick, (jnp.where(index < length, jnp.inf, -2.0).astype(xs.dtype), first[0]))

    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((pl.next_power_of_2(count),), jnp.int32),
        compiler_params=triton.CompilerParams(num_warps=min(8, max(1, width // 512)), num_stages=1),
        interpret=interpret,
    )(start[None], *jnp.pad(points, ((0, width - length), (0, 0))).T)[:count]
