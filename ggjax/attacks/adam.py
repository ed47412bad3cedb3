"""The Adam step that the optimising attacks share."""

from typing import TypeVar

import jax
import optax

from ggjax.types import Scalar

Params = TypeVar("Params")

_ADAM = optax.scale_by_adam()


def adam_init(params: optax.Params) -> optax.OptState:
    """Zero moments for an array, or for any pytree of arrays."""
    return _ADAM.init(params)


def adam_step(
    params: Params, grads: Params, state: optax.OptState, learning_rate: Scalar
) -> tuple[Params, optax.OptState]:
    """One step down the gradient (Kingma and Ba, 2015). The rate may be a tracer, so it can be swept."""
    directions, state = _ADAM.update(grads, state)
    return jax.tree.map(lambda param, direction: param - learning_rate * direction, params, directions), state
