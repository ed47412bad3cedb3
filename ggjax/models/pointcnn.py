"""PointCNN (Li et al., 2018), in the small PyTorch port that attack papers use."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from ggjax import geometry
from ggjax.geometry import rows
from ggjax.models.linear import Classifier, Layer, Linear, Norm, dense
from ggjax.models.products import small_products
from ggjax.types import Cloud, Key, Scores

_SAMPLED = 120


def _layer(x: Array, features: int, name: str) -> Array:
    return nn.relu(dense(x, features, name, normed=False, gain=2**0.5))


def _dilated(points: Cloud, k: int, centres: Cloud, step: int = 3) -> Array:
    """Neighbours of rank 1, 4, 7…: the port's dilation is always 3."""
    return geometry.knn(points, step * (k - 1) + 2, centres)[:, 1::step]


class XConv(Layer):
    """Mixes each neighbourhood by a matrix predicted from its offsets, then applies a separable convolution."""

    features: int
    multiplier: int = 2

    @nn.compact
    def __call__(self, points: Cloud, x: Array, centres: Cloud, neighbours: Array) -> Array:
        count, k = neighbours.shape
        offsets = rows(points, neighbours) - centres[:, None]
        lifted = _layer(_layer(offsets, self.features // 4, "lift1"), self.features // 4, "lift2")
        around = jnp.concatenate([lifted, rows(_layer(x, self.features // 2, "dense"), neighbours)], -1)
        mixer = _layer(_layer(offsets.transpose(0, 2, 1).reshape(count, -1), k * k, "mix0"), k * k, "mix1")
        mixed = small_products(dense(mixer, k * k, "mix2", normed=False).reshape(count, k, k), around)

        # The depthwise and the pointwise convolution multiply out to one matrix.
        width = around.shape[-1] * self.multiplier
        depthwise = Linear(k, width, normed=False, name="depthwise")
        pointwise = Linear(width, self.features, normed=False, biased=False, name="pointwise").kernel
        kernel = (depthwise.kernel[..., None] * pointwise).reshape(-1, self.multiplier, self.features).sum(1)
        convolved = self.times(mixed.reshape(count, -1), kernel) + depthwise.bias @ pointwise
        return Norm(self.features, name="norm")(nn.relu(convolved))


class PointCNN(Classifier):
    """Keeps 120 points after three layers: drawn at random with a key, and evenly spaced in the order without."""

    @nn.compact
    def __call__(self, points: Cloud, key: Key | None = None) -> Scores:
        step = -(-3 // self.coarse)
        x, neighbours = points, _dilated(points, 8, points, step)
        for i, width in enumerate((32, 64, 96)):
            x = XConv(width, 2 if i else 4, name=f"xconv{i}")(points, x, points, neighbours)
        order = points if key is None else jax.random.permutation(key, points)
        centres = order[jnp.arange(_SAMPLED) * len(points) // _SAMPLED]
        x = XConv(128, name="xconv3")(points, x, centres, _dilated(points, 12, centres, step))
        x = XConv(160, name="xconv4")(centres, x, centres, _dilated(centres, 12, centres))
        x = self.dropout(_layer(_layer(x, 128, "fc0"), 64, "fc1"), 0.5)
        return nn.log_softmax(dense(x.mean(0), self.classes, "out", normed=False))
