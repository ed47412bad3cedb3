"""A Flax classifier as a target, as a surrogate, or as both for a white-box test.

    MODEL_WEIGHTS=my_weights.msgpack ggjax attack --attack=pgd \
        --target=examples/flax_model.py:scores --surrogate=examples/flax_model.py:scores

Put your own module in place of `Classifier`.
"""

import os
from pathlib import Path

import flax.linen as nn
import jax
from flax import serialization


class Classifier(nn.Module):
    """A small PointNet."""

    classes: int = 40

    @nn.compact
    def __call__(self, points: jax.Array) -> jax.Array:
        features = nn.relu(nn.Dense(64)(points)).max(axis=-2)
        return nn.Dense(self.classes)(features)


variables = serialization.msgpack_restore(Path(os.environ["MODEL_WEIGHTS"]).read_bytes())


@jax.jit
def scores(points: jax.Array) -> jax.Array:
    """Logits. A target is given a batch (b, n, 3) and a surrogate one cloud (n, 3); this takes either."""
    return jax.numpy.asarray(Classifier().apply(variables, points))
