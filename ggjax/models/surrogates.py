"""Small classifiers that stand in for an unknown target. Each sees local shape in its own way; none is a victim."""

import flax.linen as nn
import jax.numpy as jnp

from ggjax import geometry
from ggjax.models.grouping import EdgeConv, LocalAggregation, Scale, SetAbstraction, pool_in_balls, subkey
from ggjax.models.linear import Classifier, Head, dense, leaky, max_and_mean, pooled_mlp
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
        x = nn.relu(pooled_mlp(jnp.concatenate([points, x], 1), (192, 384), "whole"))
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
