"""Small classifiers that stand in for an unknown target. Each sees local shape in its own way; none is a victim."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from ggjax import geometry
from ggjax.models.grouping import EdgeConv, LocalAggregation, Scale, SetAbstraction, pool_in_balls, subkey
from ggjax.models.linear import Classifier, Head, dense, max_and_mean, pooled_mlp
from ggjax.models.softness import leaky, maximum, neighbour_max, relu
from ggjax.types import Cloud, Key, Scores

_K = 20


class EdgeNet(Classifier):
    """Three maxima over one fixed graph of nearest neighbours."""

    @nn.compact
    def __call__(self, points: Cloud, key: Key | None = None) -> Scores:
        neighbours, levels = geometry.knn(points, _K // self.coarse), [points]
        for i, width in enumerate((32, 32, 64)):
            levels.append(EdgeConv(width, name=f"conv{i}")(levels[-1], neighbours))
        x = max_and_mean(leaky(dense(jnp.concatenate(levels[1:], 1), 256, "fuse")))
        return Head(self.classes, (256,), (0.4,), leaky, name="head")(x)


class BallNet(Classifier):
    """Maxima in balls around 256, then 64, centres."""

    @nn.compact
    def __call__(self, points: Cloud, key: Key | None = None) -> Scores:
        points, x = SetAbstraction(256, (Scale(0.18, 24, (32, 64)),), coarse=self.coarse, name="sa1")(
            points, None, subkey(key, 0)
        )
        points, x = SetAbstraction(64, (Scale(0.4, 24, (96, 128)),), coarse=self.coarse, name="sa2")(
            points, x, subkey(key, 1)
        )
        x = relu(pooled_mlp(jnp.concatenate([points, x], 1), (192, 384), "whole"))
        return Head(self.classes, (256,), (0.4,), name="head")(x)


class MeanNet(Classifier):
    """Means over nearest neighbours, on all points and then on 192."""

    @nn.compact
    def __call__(self, points: Cloud, key: Key | None = None) -> Scores:
        neighbours = geometry.knn(points, _K // self.coarse)
        x = EdgeConv(24, name="stem")(points, neighbours)
        x = leaky(dense(jnp.concatenate([x, LocalAggregation(name="fine")(points, x, neighbours)], 1), 64, "widen"))
        points, x = pool_in_balls(points, x, 192 // self.coarse, 0.12, 12 // self.coarse)
        x = jnp.concatenate([x, LocalAggregation(name="coarse")(points, x, geometry.knn(points, 16 // self.coarse))], 1)
        return Head(self.classes, (256,), (0.4,), leaky, name="head")(max_and_mean(leaky(dense(x, 384, "fuse"))))


class MomentNet(Classifier):
    """The mean and the second moments of the offsets to the nearest neighbours, at two ranges."""

    @nn.compact
    def __call__(self, points: Cloud, key: Key | None = None) -> Scores:
        neighbours = geometry.knn(points, _K // self.coarse)
        powers = jnp.concatenate([points, _squares(points)], 1)
        near = geometry.rows(powers, neighbours).mean(1)
        far = geometry.rows(near, neighbours).mean(1)
        shape = [
            part for m in (near, far) for part in (10 * (m[:, :3] - points), 100 * (m[:, 3:] - _squares(m[:, :3])))
        ]
        x = leaky(dense(leaky(dense(jnp.concatenate([points, *shape], 1), 64, "lift")), 64, "mix"))
        return Head(self.classes, (256,), (0.4,), leaky, name="head")(max_and_mean(leaky(dense(x, 256, "fuse"))))


class PatchNet(Classifier):
    """Means and maxima in patches around every fourth point, then maxima over a graph of the patches."""

    @nn.compact
    def __call__(self, points: Cloud, key: Key | None = None) -> Scores:
        centres, offsets = _patches(points, 24 // self.coarse, key)
        edges = leaky(dense(offsets, 32, "lift"))
        x = leaky(dense(jnp.concatenate([centres, maximum(edges), edges.mean(1)], 1), 64, "mix"))
        x = jnp.concatenate([x, EdgeConv(96, name="conv")(x, geometry.knn(centres, 12 // self.coarse))], 1)
        return Head(self.classes, (256,), (0.4,), leaky, name="head")(max_and_mean(leaky(dense(x, 384, "fuse"))))


class ReachNet(Classifier):
    """How far the nearest neighbours reach in each of many directions, and maxima over a few of them."""

    @nn.compact
    def __call__(self, points: Cloud, key: Key | None = None) -> Scores:
        neighbours = geometry.knn(points, 12 // self.coarse)
        along = dense(points, 24, "directions", normed=False, biased=False)
        x = leaky(dense(jnp.concatenate([points, 10 * (neighbour_max(along, neighbours) - along)], 1), 48, "lift"))
        x = leaky(dense(jnp.concatenate([x, geometry.rows(x, neighbours).mean(1)], 1), 96, "mix"))
        return Head(self.classes, (256,), (0.4,), leaky, name="head")(max_and_mean(leaky(dense(x, 256, "fuse"))))


class TallyNet(Classifier):
    """No maximum anywhere: each patch votes by its own shape and its neighbours', and the votes are averaged."""

    @nn.compact
    def __call__(self, points: Cloud, key: Key | None = None) -> Scores:
        centres, offsets = _patches(points, 24 // self.coarse, key)
        x = relu(dense(jnp.concatenate([centres, relu(dense(offsets, 48, "lift")).mean(1)], 1), 64, "mix"))
        neighbours = geometry.knn(centres, 12 // self.coarse)
        x = jnp.concatenate([x, LocalAggregation(name="near")(centres, x, neighbours)], 1)
        x = relu(dense(x, 128, "blend"))
        x = relu(dense(jnp.concatenate([x, geometry.rows(x, neighbours).mean(1)], 1), 256, "fuse"))
        return nn.log_softmax(dense(self.dropout(x.mean(0), 0.2), self.classes, "out", normed=False))


class PollNet(Classifier):
    """Maxima in 192 balls, widened to regions around 48 of them. The regions' votes are averaged."""

    @nn.compact
    def __call__(self, points: Cloud, key: Key | None = None) -> Scores:
        centres, x = SetAbstraction(192, (Scale(0.2, 24, (32, 64)),), coarse=self.coarse, name="balls")(
            points, None, subkey(key, 0)
        )
        regions = centres[: 48 // self.coarse]
        members = geometry.knn(centres, 32 // self.coarse, regions)
        offsets = geometry.rows(centres, members) - regions[:, None]
        x = relu(geometry.rows(dense(x, 128, "send"), members) + dense(offsets, 128, "place"))
        x = relu(dense(jnp.concatenate([regions, maximum(x), x.mean(1)], 1), 192, "mix"))
        x = relu(dense(x, 256, "fuse"))
        return nn.log_softmax(dense(self.dropout(x.mean(0), 0.2), self.classes, "out", normed=False))


def _patches(points: Cloud, k: int, key: Key | None) -> tuple[Cloud, Array]:
    """Every fourth point, and the offsets to its `k` nearest."""
    first = 0 if key is None else jax.random.randint(key, (), 0, 4)
    centres = geometry.rows(points, (4 * jnp.arange(-(-len(points) // 4)) + first) % len(points))
    return centres, geometry.rows(points, geometry.knn(points, k, centres)) - centres[:, None]


def _squares(x: Array) -> Array:
    """The six products of two coordinates."""
    return jnp.concatenate([x * x, x * jnp.roll(x, 1, 1)], 1)
