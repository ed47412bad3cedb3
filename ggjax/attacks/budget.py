"""Projection onto an attack's budget. The driver applies it to every candidate; attacks may use it as they go."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ggjax import geometry, losses
from ggjax.types import Cloud, Scalar

Points = Float[Array, "m 3"]

_BISECTIONS = 10
_ROUNDING = 2.0**-23


def clip(points: Points, anchors: Points, epsilon: Scalar) -> Points:
    """Keeps each coordinate within `epsilon` of its anchor's, even after rounding to float32."""
    reach = jnp.maximum(epsilon * (1 - 2 * _ROUNDING) - jnp.abs(anchors) * _ROUNDING, 0)
    return jnp.clip(points, anchors - reach, anchors + reach)


def limited[T](max_chamfer: Scalar, max_hausdorff: Scalar, then: Callable[[], T], otherwise: T) -> T:
    """`then()` if a limit is finite. If none is, it is not run, and for Python numbers not even compiled."""
    if all(isinstance(limit, float) and math.isinf(limit) for limit in (max_chamfer, max_hausdorff)):
        return otherwise
    return jax.lax.cond(jnp.isfinite(max_chamfer) | jnp.isfinite(max_hausdorff), then, lambda: otherwise)


def within(points: Points, clean: Cloud, max_chamfer: Scalar, max_hausdorff: Scalar) -> Array:
    """Whether both distances from the clean cloud are within their limits."""
    chamfer, hausdorff = losses.chamfer_and_hausdorff(points, clean)
    return (chamfer <= max_chamfer) & (hausdorff <= max_hausdorff)


def shrink(
    points: Points, anchors: Points, clean: Cloud, max_chamfer: Scalar = math.inf, max_hausdorff: Scalar = math.inf
) -> Points:
    """Draws points toward their anchors until the cloud is within both limits of `clean`.

    Only the longest moves are cut to meet the Hausdorff limit; then all are scaled alike to meet the Chamfer limit.
    A cloud within the limits keeps its bits. Where no shrinking is enough, the result is `anchors`.
    """

    def shrunk() -> Points:
        moves = points - anchors
        lengths = geometry.safe_norm(moves, keepdims=True)
        cut = _largest(
            points,
            lambda share: anchors + moves * jnp.minimum(share * lengths.max() / jnp.maximum(lengths, 1e-30), 1),
            lambda cloud: within(cloud, clean, math.inf, max_hausdorff),
        )
        return _largest(
            cut,
            lambda share: anchors + share * (cut - anchors),
            lambda cloud: within(cloud, clean, max_chamfer, max_hausdorff),
        )

    return limited(max_chamfer, max_hausdorff, shrunk, points)


def _largest(whole: Points, part: Callable[[Array], Points], fits: Callable[[Points], Array]) -> Points:
    """`whole` if it fits, else the largest `part(share)` that bisection finds to fit, else `part(0)`."""

    def halve(carry: tuple[Array, Array, Points]) -> tuple[Array, Array, Points]:
        low, step, best = carry
        cloud = jnp.where(step == 1, whole, part(low + step))
        good = fits(cloud)
        return jnp.where(good, low + step, low), step / 2, jnp.where(good, cloud, best)

    start = jnp.float32(0), jnp.float32(1), part(jnp.float32(0))
    return jax.lax.while_loop(lambda carry: (carry[0] < 1) & (carry[1] >= 2.0**-_BISECTIONS), halve, start)[2]
