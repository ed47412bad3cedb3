"""DGCNN (Wang et al., 2019): each layer finds its neighbours among the features of the one before."""

import flax.linen as nn
import jax.numpy as jnp

from ggjax import geometry
from ggjax.models.grouping import EdgeConv
from ggjax.models.linear import Classifier, Head, dense, max_and_mean
from ggjax.models.softness import leaky
from ggjax.types import Cloud, Key, Scores


class DGCNN(Classifier):
    @nn.compact
    def __call__(self, points: Cloud, key: Key | None = None) -> Scores:
        levels = [points]
        for i, width in enumerate((64, 64, 128, 256), 1):
            levels.append(EdgeConv(width, name=f"conv{i}")(levels[-1], geometry.knn(levels[-1], 20 // self.coarse)))
        x = leaky(dense(jnp.concatenate(levels[1:], 1), 1024, "conv5"))
        return Head(self.classes, activation=leaky, name="head")(max_and_mean(x))
