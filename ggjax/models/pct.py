"""The Point Cloud Transformer (Guo et al., 2021), without position embedding."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from ggjax import geometry
from ggjax.geometry import rows
from ggjax.models.attention import OffsetAttention
from ggjax.models.grouping import sample_centres, split_edge_map, subkey
from ggjax.models.linear import Classifier, Head, Layer, Linear, dense, pooled_mlp
from ggjax.models.softness import leaky, relu
from ggjax.types import Cloud, Key, Scores


class NeighbourEmbedding(Layer):
    """Two layers over [fⱼ − fᵢ, fᵢ] for the `k` points nearest to each sampled centre, then the maximum."""

    centres: int
    k: int

    @nn.compact
    def __call__(self, points: Cloud, x: Array, key: Key | None) -> tuple[Cloud, Array]:
        width = 2 * x.shape[1]
        picked = sample_centres(points, self.centres, key)
        centres = rows(points, picked)
        first = Linear(width, width, name="conv1")
        source, centre = split_edge_map(first, x, rows(x, picked))
        edges = first.finish(self.narrow(rows(source, geometry.knn(points, self.k, centres)) + centre[:, None]))
        return centres, relu(pooled_mlp(relu(edges), (width,), "conv", first=2))


class PCT(Classifier):
    @nn.compact
    def __call__(self, points: Cloud, key: Key | None = None) -> Scores:
        x = relu(dense(relu(dense(points, 64, "conv1")), 64, "conv2"))
        for i, centres in enumerate((512, 256)):
            points, x = NeighbourEmbedding(centres // self.coarse, 32 // self.coarse, name=f"local{i}")(
                points, x, subkey(key, i)
            )
        levels = [relu(dense(relu(dense(x, 256, "embed1")), 256, "embed2"))]
        for i in range(1, 5):
            levels.append(OffsetAttention(name=f"sa{i}")(levels[-1]))
        x = leaky(pooled_mlp(jnp.concatenate([*levels[1:], x], 1), (1024,), "fuse"))
        return Head(self.classes, activation=leaky, name="head")(x)
