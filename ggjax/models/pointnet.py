"""PointNet (Qi et al., 2017), with both T-Nets."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from ggjax import geometry
from ggjax.models.linear import Classifier, Head, Layer, dense, pooled_mlp
from ggjax.models.softness import relu
from ggjax.types import Cloud, Key, Scores


class TNet(Layer):
    """Predicts a matrix by which to multiply the points' features."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        size = x.shape[1]
        x = relu(pooled_mlp(x, (64, 128, 1024), "conv", first=1))
        x = relu(dense(relu(dense(x, 512, "fc1")), 256, "fc2"))
        return dense(x, size * size, "out", normed=False, gain=0.0).reshape(size, size) + jnp.eye(size)


class PointNet(Classifier):
    @nn.compact
    def __call__(self, points: Cloud, key: Key | None = None) -> Scores:
        x = relu(dense(points @ TNet(name="stn")(points), 64, "conv1"))
        turn = TNet(name="fstn")(x)
        if self.training:
            self.sow("penalties", "orthogonality", 1e-3 * geometry.safe_norm(turn @ turn.T - jnp.eye(64), None))
        return Head(self.classes, rates=(0.0, 0.4), name="head")(pooled_mlp(x @ turn, (128, 1024), "conv", first=2))
