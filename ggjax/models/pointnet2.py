"""PointNet++ with multi-scale grouping (Qi et al., 2017)."""

import flax.linen as nn
import jax.numpy as jnp

from ggjax.models.grouping import Scale, SetAbstraction, subkey
from ggjax.models.linear import Classifier, Head, pooled_mlp
from ggjax.models.softness import relu
from ggjax.types import Cloud, Key, Scores

_FINE = (Scale(0.1, 16, (32, 32, 64)), Scale(0.2, 32, (64, 64, 128)), Scale(0.4, 128, (64, 96, 128)))
_COARSE = (Scale(0.2, 32, (64, 64, 128)), Scale(0.4, 64, (128, 128, 256)), Scale(0.8, 128, (128, 128, 256)))


class PointNet2(Classifier):
    @nn.compact
    def __call__(self, points: Cloud, key: Key | None = None) -> Scores:
        points, x = SetAbstraction(512, _FINE, coarse=self.coarse, name="sa1")(points, None, subkey(key, 0))
        points, x = SetAbstraction(128, _COARSE, coarse=self.coarse, name="sa2")(points, x, subkey(key, 1))
        x = relu(pooled_mlp(jnp.concatenate([points, x], 1), (256, 512, 1024), "whole"))
        return Head(self.classes, rates=(0.4, 0.5), name="head")(x)
