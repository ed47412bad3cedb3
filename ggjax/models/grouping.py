"""Layers over neighbourhoods. A linear map of [xⱼ − xᵢ, xᵢ] is a sum of two per-point maps, so they multiply first."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from ggjax import geometry
from ggjax.geometry import rows
from ggjax.models.linear import Layer, Linear
from ggjax.models.softness import leaky, neighbour_max, relu
from ggjax.types import Cloud, Key

_CACHED = 1 << 20
"""The most edge features that a CPU handles at once. Below it, blocks gain too little to pay for their compilation."""
_BLOCK = 4096
"""Edges in a block."""


def sample_centres(points: Cloud, count: int, key: Key | None = None) -> Array:
    """Farthest-point sampling as the field's networks do it, from a random point or, without a key, the first."""
    start = 0 if key is None else jax.random.randint(key, (), 0, len(points))
    return geometry.farthest_points(points, count, start, repeat=True)


def subkey(key: Key | None, index: int) -> Key | None:
    """An independent key, if there is one."""
    return None if key is None else jax.random.fold_in(key, index)


def interpolate(points: Cloud, centres: Cloud, features: Array) -> Array:
    """The centres' features at each point: those of the three nearest, weighted by inverse squared distance."""
    near = geometry.knn(centres, 3, points)
    weights = 1 / (jnp.sum((rows(centres, near) - points[:, None]) ** 2, -1, keepdims=True) + 1e-8)
    weights /= weights.sum(1, keepdims=True)
    return sum((weights[:, i] * rows(features, near[:, i]) for i in range(3)), jnp.zeros(()))


class Scale(NamedTuple):
    """One ball size of a set abstraction, and the widths of its MLP."""

    radius: float
    neighbours: int
    widths: tuple[int, ...]


class SetAbstraction(Layer):
    """PointNet++'s layer: an MLP over [features, offset] in balls around sampled centres, then the maximum.

    Returns the centres and their features, the scales joined.
    """

    centres: int
    scales: tuple[Scale, ...]
    normed: bool = True
    coarse: int = 1
    """Divides the numbers of centres and neighbours."""

    @nn.compact
    def __call__(self, points: Cloud, features: Array | None = None, key: Key | None = None) -> tuple[Cloud, Array]:
        centres = rows(points, sample_centres(points, self.centres // self.coarse, key))
        pooled = [self._pool(f"scale{i}_", scale, points, features, centres) for i, scale in enumerate(self.scales)]
        return centres, relu(jnp.concatenate(pooled, 1))

    @nn.nowrap
    def _pool(self, name: str, scale: Scale, points: Cloud, features: Array | None, centres: Cloud) -> Array:
        groups = geometry.ball_query(points, centres, scale.radius, scale.neighbours // self.coarse)
        inputs = 3 if features is None else features.shape[1] + 3
        first = Linear(inputs, scale.widths[0], self.normed, name=f"{name}0")
        layers = [Linear(*pair, self.normed, name=f"{name}{i}") for i, pair in enumerate(pairwise(scale.widths), 1)]
        source = points
        if features is not None:
            source = self.times(features, first.kernel[:-3]) + points @ first.kernel[-3:]
            centres = centres @ first.kernel[-3:]

        def pool(layers: list[Linear], groups: Array, centres: Array) -> Array:
            first, *middle, last = layers
            edges = self.narrow(rows(source, groups) - centres[:, None])
            x = relu(first(edges) if features is None else first.finish(edges))
            for layer in middle:
                x = relu(layer(x))
            return last.pooled(x)

        if self.inferring_on_cpu and groups.size * max(scale.widths) > _CACHED:
            return _in_blocks(pool, [first, *layers], groups, centres)
        return pool([first, *layers], groups, centres)


def _in_blocks(pool: Callable[..., Array], layers: list[Linear], groups: Array, centres: Array) -> Array:
    """`pool(layers, groups, centres)` a few groups at a time, so that their edges stay in a CPU's cache."""
    count, size = len(groups), _BLOCK // groups.shape[1] or 1
    blocks = [jnp.pad(x, ((0, -count % size), (0, 0))).reshape(-1, size, x.shape[1]) for x in (groups, centres)]
    unbound = [layer.unbind() for layer in layers]
    pooled = jax.lax.map(lambda block: pool([layer.bind(weights) for layer, weights in unbound], *block), blocks)
    return pooled.reshape(-1, pooled.shape[-1])[:count]


def split_edge_map(edge: Linear, features: Array, centres: Array) -> tuple[Array, Array]:
    """Per-point maps whose sum, `source[j] + centre[i]`, is [xⱼ − cᵢ, cᵢ] @ `edge.kernel`."""
    relative, absolute = jnp.split(edge.kernel, 2)
    return edge.times(features, relative), edge.times(centres, absolute - relative)


class EdgeConv(Layer):
    """DGCNN's layer: a linear map of [xⱼ − xᵢ, xᵢ], norm, leaky ReLU, and the maximum over the neighbours j."""

    features: int

    @nn.compact
    def __call__(self, x: Array, neighbours: Array) -> Array:
        edge = Linear(2 * x.shape[1], self.features, name="edge")
        source, centre = split_edge_map(edge, x, x)

        def moments() -> tuple[Array, Array]:
            share = jnp.zeros(len(x)).at[neighbours].add(1 / neighbours.size)[:, None]
            around = self.times(rows(x, neighbours).mean(1), edge.kernel[: x.shape[1]])
            square = jnp.sum(share * source**2, 0) + jnp.mean(centre * (2 * around + centre), 0)
            return jnp.mean(around + centre, 0), square

        scale, shift = edge.norm.affine(moments)
        return leaky(neighbour_max(source * scale, neighbours) + centre * scale + shift)


def position_code(linear: Linear, points: Cloud, neighbours: Array) -> tuple[Array, Array]:
    """Per-point maps whose sum, `source[j] + centre[i]`, is `linear` of CurveNet's [pᵢ, pⱼ, pⱼ − pᵢ]."""
    around, own = jnp.broadcast_arrays(rows(points, neighbours), points[:, None])
    kernel, shift = linear.folded(jnp.concatenate([own, around, around - own], -1))
    return points @ (kernel[3:6] + kernel[6:]), points @ (kernel[:3] - kernel[6:]) + shift


class LocalAggregation(Layer):
    """CurveNet's layer: the mean over neighbours of an MLP of fⱼ − fᵢ plus a code of the two positions."""

    @nn.compact
    def __call__(self, points: Cloud, x: Array, neighbours: Array) -> Array:
        width = x.shape[1]
        source, centre = position_code(Linear(9, width, name="position"), points, neighbours)
        edges = self.narrow(leaky(rows(source + x, neighbours) + (centre - x)[:, None]))
        return leaky(Linear(width, width, name="edge")(edges)).mean(1, jnp.float32)


def pool_in_balls(points: Cloud, x: Array, count: int, radius: float, k: int) -> tuple[Cloud, Array]:
    """`count` sampled centres, each with the maximum of the features in its ball."""
    centres = rows(points, sample_centres(points, count))
    return centres, neighbour_max(x, geometry.ball_query(points, centres, radius, k))
