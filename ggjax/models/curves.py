"""CurveNet's learned walks over a cloud, and the attention of every point to them."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

from ggjax import geometry
from ggjax.geometry import rows
from ggjax.models.linear import Layer, Linear, dense
from ggjax.models.softness import leaky


class CurveAggregation(Layer):
    """Walks `curves` curves of `length` steps along `neighbours` (n, k; without the point itself). Keeps the shape."""

    curves: int = 100
    length: int = 5

    @nn.compact
    def __call__(self, x: Array, neighbours: Array) -> Array:
        def project(inputs: Array, name: str, features: int = x.shape[1] // 2) -> Array:
            return dense(inputs, features, name, normed=False, biased=False)

        gate = nn.sigmoid(project(x, "gate", 1))
        starts = lax.optimization_barrier(lax.top_k(lax.stop_gradient(gate[:, 0]), min(self.curves, len(x))))[1]
        curves = self._walk(x * gate, neighbours, starts)
        weight = project(curves, "weight", 1)
        query = project(x, "query")
        attended = []
        for name, axis in (("along", 0), ("across", 1)):
            summary = project(jnp.sum(curves * nn.softmax(weight, axis), axis), f"{name}_key")
            attended.append(nn.softmax(query @ summary.T) @ project(summary, f"{name}_value"))
        return leaky(x + dense(jnp.concatenate(attended, 1), x.shape[1], "merge"))

    @nn.nowrap
    def _walk(self, x: Array, neighbours: Array, starts: Array) -> Array:
        """The features met on each walk, (length, curves, channels). The norms take their statistics at the start."""
        width = x.shape[1]
        first, around = rows(x, starts), rows(x, rows(neighbours, starts))
        pairs = jnp.concatenate(jnp.broadcast_arrays(around, first[:, None]), -1)
        agent, agent_shift = Linear(2 * width, 1, name="agent").folded(pairs)
        momentum, momentum_shift = Linear(2 * width, 2, name="momentum").folded(pairs)

        def step(carry: tuple[Array, Array, Array], moving: Array) -> tuple[tuple[Array, Array, Array], Array]:
            position, current, memory = carry
            mix = nn.softmax(jnp.concatenate([current, memory], 1) @ momentum + momentum_shift)
            mix = mix.T.reshape(-1, 2)  # the reference reshapes where it means to transpose, and checkpoints rely on it
            memory = jnp.where(moving, mix[:, :1] * current + mix[:, 1:] * memory, memory)
            options = rows(neighbours, position)
            features = rows(x, options)
            score = jnp.sum(features * agent[:width, 0], -1) + memory @ agent[width:] + agent_shift
            score *= jnp.where(moving, _onward(current - memory, features - current[:, None]), 1.0)
            position = jnp.take_along_axis(options, geometry.first_max(score)[:, None], 1)[:, 0]
            soft = nn.softmax(score)
            current = rows(x, position) + jnp.sum((soft - lax.stop_gradient(soft))[..., None] * features, 1)
            return (position, current, memory), current

        return lax.scan(step, (starts, first, first), jnp.arange(self.length) > 0)[1]


def _onward(heading: Array, steps: Array) -> Array:
    """1 for steps that go on in the curve's direction, down to 0 for those that turn back."""
    heading, steps = lax.stop_gradient((heading[:, None], steps))
    lengths = jnp.linalg.norm(heading, axis=-1) * jnp.linalg.norm(steps, axis=-1)
    return jnp.clip(1 + jnp.sum(heading * steps, -1) / jnp.maximum(lengths, 1e-8), 0, 1)
