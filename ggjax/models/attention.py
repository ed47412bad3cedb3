"""Self-attention over points."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from ggjax.models.linear import Layer, dense
from ggjax.models.softness import relu


class OffsetAttention(Layer):
    """PCT's layer: adds a map of what separates each point from the points that attend to it. Keeps the shape.

    Queries and keys share one map, a quarter as wide as the input. The weights are a softmax over keys, then
    renormalised over queries.
    """

    heads: int = 1

    @nn.compact
    def __call__(self, x: Array) -> Array:
        count, width = x.shape
        query = dense(x, width // 4, "query", normed=False, biased=False, gain=0.5).reshape(count, self.heads, -1)
        value = dense(x, width, "value", normed=False).reshape(count, self.heads, -1)
        weights = nn.softmax(jnp.einsum("ihc,jhc->hij", query, query))
        weights /= 1e-9 + weights.sum(1, keepdims=True)
        attended = jnp.einsum("hij,ihc->jhc", weights, value).reshape(count, width)
        return x + relu(dense(x - attended, width, "offset"))
