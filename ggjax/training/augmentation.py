"""Random changes to a training cloud that keep its class."""

import jax
import jax.numpy as jnp
from jax import Array

from ggjax import geometry
from ggjax.types import Cloud, Key


def resample(key: Key, pool: Cloud, count: int) -> Cloud:
    """An even sample of the pool, from a random first point."""
    return geometry.rows(pool, geometry.farthest_points(pool, count, jax.random.randint(key, (), 0, len(pool))))


def patch(points: Cloud, centre: Array, count: int) -> Cloud:
    """The `count` points nearest to the centre, in their own order."""
    return points[jnp.sort(jnp.argsort(jnp.sum((points - centre) ** 2, 1))[:count])]


def stretch(key: Key, points: Cloud, strength: float = 1.0) -> Cloud:
    """At full strength, DGCNN's augmentation: each axis scaled by 2/3 to 3/2 and shifted by up to 0.2."""
    scale, shift = jax.random.uniform(key, (2, 3))
    return points * (1 + strength * (scale * 5 / 6 - 1 / 3)) + strength * (0.4 * shift - 0.2)


def zoom(key: Key, points: Cloud) -> Cloud:
    """PointNet's augmentation: the whole cloud scaled by 0.8 to 1.25 and shifted by up to 0.1."""
    draws = jax.random.uniform(key, (4,))
    return points * (0.8 + 0.45 * draws[0]) + 0.2 * draws[1:] - 0.1


def shuffle(key: Key, points: Cloud) -> Cloud:
    """Shuffles every other cloud, so that a network that depends on order learns both kinds."""
    choice, order = jax.random.split(key)
    return jnp.where(jax.random.bernoulli(choice), jax.random.permutation(order, points), points)


def thin(key: Key, points: Cloud) -> Cloud:
    """In every other cloud, points are replaced by the first, down to 128 that differ: up to 87.5% of 1,024."""
    draws = jax.random.uniform(key, (len(points) + 1, 1))
    most = max(0.0, 1 - 128 / len(points))
    return jnp.where(draws[1:] < most * (2 * draws[0] - 1), points[0], points)


def jitter(key: Key, points: Cloud, most: float) -> Cloud:
    """Gaussian noise whose σ is drawn between 0 and `most`."""
    level, noise = jax.random.split(key)
    return points + most * jax.random.uniform(level) * jax.random.normal(noise, points.shape)
