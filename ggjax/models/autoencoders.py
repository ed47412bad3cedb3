"""The joint autoencoder of G&G, and the simple one of AdvPC that the paper compares it with."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from ggjax import geometry
from ggjax.models.attention import OffsetAttention
from ggjax.models.curves import CurveAggregation
from ggjax.models.grouping import EdgeConv, Scale, SetAbstraction, interpolate
from ggjax.models.linear import Layer, dense, pooled_mlp
from ggjax.models.softness import leaky, relu
from ggjax.types import Cloud, Key


class JointAutoencoder(Layer):
    """Equations 6 to 12: curve aggregation, set abstraction and attention, decoded point by point.

    Output i is input i, moved by at most `reach` along each axis.
    """

    reach: float = 0.07

    @nn.compact
    def __call__(self, points: Cloud, key: Key | None = None) -> Cloud:
        neighbours = geometry.knn(points, 13)
        local = CurveAggregation(32, name="curves")(EdgeConv(32, name="embed")(points, neighbours), neighbours[:, 1:])
        scales = (Scale(0.2, 16, (32, 32)), Scale(0.4, 32, (32, 32)))
        centres, regions = SetAbstraction(64, scales, name="regions")(points, local)
        first = OffsetAttention(4, name="attention1")(regions)
        context = jnp.concatenate([regions, first, OffsetAttention(4, name="attention2")(first)], 1)
        context = jnp.concatenate([context, jnp.broadcast_to(context.max(0), context.shape)], 1)
        context = interpolate(points, centres, leaky(dense(context, 64, "fuse")))
        x = self.dropout(leaky(dense(jnp.concatenate([points, local, context], 1), 128, "decode0")), 0.4)
        x = dense(leaky(dense(x, 64, "decode1")), 3, "decode2", normed=False)
        return points + self.reach * jnp.tanh(x)


class SimpleAutoencoder(Layer):
    """A PointNet encoder and a fully connected decoder. It gives 1,024 points in an order of its own."""

    @nn.compact
    def __call__(self, points: Cloud, key: Key | None = None) -> Float[Array, "1024 3"]:
        x = relu(pooled_mlp(points, (64, 128, 128, 256, 128), "encode"))
        for i in range(2):
            x = relu(dense(x, 256, f"decode{i}", normed=False))
        return dense(x, 3 * 1024, "decode2", normed=False, gain=0.1).reshape(3, 1024).T
