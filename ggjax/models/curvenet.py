"""CurveNet (Xiang et al., 2021)."""

import flax.linen as nn
from jax import Array

from ggjax import geometry
from ggjax.models.curves import CurveAggregation
from ggjax.models.grouping import LocalAggregation, pool_in_balls, position_code
from ggjax.models.linear import Classifier, Head, Layer, Linear, dense, max_and_mean
from ggjax.models.softness import leaky, neighbour_max, relu
from ggjax.types import Cloud, Key, Scores

_STAGES = ((1024, 0.05, 16), (1024, 0.05, 32), (256, 0.1, 64), (64, 0.2, 128))
"""Points, the radius in which features are pooled down to them, and the inner width of the stage's two blocks."""


class Block(Layer):
    """A residual bottleneck around local aggregation, with or without curves."""

    width: int
    curves: int

    @nn.compact
    def __call__(self, points: Cloud, x: Array, neighbours: Array) -> Array:
        inner = leaky(dense(x, self.width, "conv1"))
        if self.curves:
            inner = CurveAggregation(self.curves, name="curves")(inner, neighbours[:, 1:])
        inner = dense(LocalAggregation(name="local")(points, inner, neighbours[:, :-1]), 4 * self.width, "conv2")
        return leaky(inner + (x if x.shape == inner.shape else dense(x, 4 * self.width, "shortcut")))


class CurveNet(Classifier):
    """A cloud of any other size than 1,024 is resampled after the first layer, as in the reference."""

    @nn.compact
    def __call__(self, points: Cloud, key: Key | None = None) -> Scores:
        k = 20 // self.coarse
        neighbours = geometry.knn(points, k + 1)
        source, centre = position_code(Linear(9, 32, name="stem"), points, neighbours[:, :-1])
        x = leaky(neighbour_max(source, neighbours[:, :-1]) + centre)
        for stage, (count, radius, width) in enumerate(_STAGES, 1):
            if len(points) != count // self.coarse:
                points, x = pool_in_balls(points, x, count // self.coarse, radius, k)
                neighbours = geometry.knn(points, k + 1)
            for i in (1, 2):
                x = Block(width, 100 // self.coarse if stage <= 2 else 0, name=f"cic{stage}{i}")(points, x, neighbours)
        return Head(self.classes, (512,), (0.5,), name="head")(max_and_mean(relu(dense(x, 1024, "conv0"))))
