"""Tiny victims, surrogates, attacks and datasets, whose right results can be worked out by hand."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from ggjax.attacks.interface import Attack, Candidate
from ggjax.data import Dataset
from ggjax.types import pytree, static

POINTS = 32


def _network(weights, points, key=None):
    first, second = weights
    return jax.nn.log_softmax(jnp.tanh(points @ first).max(0) @ second)


def network(seed=0, classes=4, width=16):
    """A random one-layer PointNet. All seeds share compiled code."""
    rng = np.random.default_rng(seed)
    first, second = rng.normal(size=(3, width)), 4 * rng.normal(size=(width, classes))
    return Partial(_network, (np.float32(first), np.float32(second - second.mean(0))))


def _threshold(level, points, key=None):
    return jnp.stack([level - points[:, 0].mean(), 0.0])


def threshold(level=0.0):
    """A linear victim: class 0 while the mean x is below `level`, with the gap as its margin, and else class 1."""
    return Partial(_threshold, np.float32(level))


def threshold_numpy(clouds):
    """`threshold()` as a user would hand it in."""
    return np.stack([-clouds[:, :, 0].mean(1), np.zeros(len(clouds))], 1)


def dataset(points, labels, classes=None):
    """A dataset of the given arrays."""
    return Dataset(
        points=np.float32(points),
        labels=None if labels is None else np.int32(labels),
        names=tuple(f"cloud_{row}" for row in range(len(points))),
        classes=classes,
        indices=np.arange(len(points), dtype=np.int32),
        transforms=np.tile(np.eye(3, 4), (len(points), 1, 1)),
    )


def clouds(count, points=POINTS, seed=0):
    """Centred random clouds."""
    cloud = np.random.default_rng(seed).uniform(-0.5, 0.5, (count, points, 3))
    return np.float32(cloud - cloud.mean(1, keepdims=True))


def at_gaps(gaps, labelled=True):
    """Clouds of class 0 that `threshold()` gets wrong once they move further than their gap along x."""
    points = clouds(len(gaps)) - np.outer(gaps, [1, 0, 0])[:, None]
    return dataset(points, np.zeros(len(gaps)) if labelled else None)


def labelled_by(model, count, points=POINTS, seed=0):
    """Random clouds, all of which the model gets right."""
    cloud = clouds(count, points, seed)
    return dataset(cloud, np.argmax(jax.vmap(model)(cloud), 1))


class MarchState(NamedTuple):
    key: jax.Array
    points: jax.Array
    turn: jax.Array


@pytree
class March(Attack):
    """Candidate k is the cloud moved by k strides along x, with random jitter in y and z."""

    stride: float = 0.01
    jitter: float = 0.0
    turns: int = 1000
    queries: bool = static(True)

    @property
    def asks(self):
        return self.queries

    def init(self, key, points, label):
        return MarchState(key, points, jnp.int32(0))

    def propose(self, state):
        turn = state.turn + 1
        noise = jax.random.normal(jax.random.fold_in(state.key, turn), state.points.shape) * jnp.array([0, 1, 1])
        points = state.points + turn * self.stride * jnp.array([1, 0, 0]) + self.jitter * noise
        return state._replace(turn=turn), Candidate(points, jnp.arange(len(points)), turn >= self.turns)
