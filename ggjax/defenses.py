"""Input defenses. Each is a callable pytree from a cloud to a cloud, and deterministic without a key."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array, Bool

from ggjax import geometry
from ggjax.errors import InputError
from ggjax.types import Cloud, Function, Key, Scalar

NAMES = ("none", "sor", "srs", "dupnet")


def inliers(points: Cloud, k: int = 2, alpha: Scalar = 1.1) -> Bool[Array, "n"]:
    """The points whose mean squared distance to their `k` nearest others is within α standard deviations."""
    points = lax.stop_gradient(points)
    spacing = jnp.sum((geometry.rows(points, geometry.knn(points, k + 1)) - points[:, None]) ** 2, (1, 2)) / k
    # The slack keeps rounding from thinning a cloud whose spacings are all equal.
    return spacing <= spacing.mean() + jnp.maximum(alpha * spacing.std(ddof=1), 1e-3 * spacing.mean())


@partial(jax.jit, static_argnames="k")
def _sor(points: Cloud, key: Key | None = None, *, k: int = 2, alpha: Scalar = 1.1) -> Cloud:
    """Statistical outlier removal. The survivors keep their order, and repeat from the first to keep the shape."""
    keep = inliers(points, k, alpha)
    (survivors,) = jnp.nonzero(keep, size=len(points))
    return geometry.rows(points, survivors[jnp.arange(len(points)) % jnp.maximum(keep.sum(), 1)])


@partial(jax.jit, static_argnames="drop")
def _srs(points: Cloud, key: Key | None = None, *, drop: int = 500) -> Cloud:
    """Simple random sampling: drops `drop` points and shuffles the rest. Without a key the draw is a fixed one."""
    if drop >= len(points):
        raise InputError(f"SRS drops {drop} points, but the cloud has only {len(points)}")
    key = jax.random.key(0) if key is None else key
    return geometry.rows(points, geometry.random_indices(key, len(points), len(points) - drop))


sor = Partial(_sor)
srs = Partial(_srs)


def dupnet(upsampler: Function) -> Function:
    """DUP-Net: outlier removal, then an upsampler such as `zoo.load("punet")`."""
    return Partial(_in_turn, sor, upsampler)


def defended(model: Function, defense: Function | None) -> Function:
    """The model behind the defense. Gradients pass through both."""
    return model if defense is None else Partial(_in_turn, defense, model)


def _in_turn(first: Function, second: Function, points: Cloud, key: Key | None = None) -> Array:
    keys = (None, None) if key is None else jax.random.split(key)
    return second(first(points, keys[0]), keys[1])
