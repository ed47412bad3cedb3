"""The Adam step that the optimising attacks share."""

import jax
import optax

from ggjax.types import Scalar


def adam_init(params: optax.Params) -> optax.OptState:
    """Zero moments for an array, or for any pytree of arrays."""
    return optax.scale_by_adam().init(params)


def adam_step[Params](
    params: Params,
    grads: Params,
    state: optax.OptState,
    learning_rate: Scalar,
    inertia: Scalar = 0.9,
    damping: Scalar = 1e-8,
) -> tuple[Params, optax.OptState]:
    """One step down the gradient (Kingma and Ba, 2015). `inertia` is β₁ and `damping` ε; all may be tracers."""
    directions, state = optax.scale_by_adam(b1=inertia, eps=damping).update(grads, state)
    return jax.tree.map(lambda param, direction: param - learning_rate * direction, params, directions), state
