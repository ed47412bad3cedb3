"""What the transfer attacks share: they craft one cloud on a surrogate and never ask the target."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ggjax import losses
from ggjax.attacks.adam import adam_init, adam_step
from ggjax.attacks.interface import Attack, Candidate
from ggjax.types import Cloud, Function, Key, Scalar, Scores, pytree

Label = Int[Array, ""]

START_NOISE = 1e-7
"""Optimisation starts this far from the clean cloud, as in IF-Defense, which breaks ties between equal points."""

SLACK = 0.01
"""An iterate counts as fooling the surrogate only below this negative margin. The least distorted of thousands of
iterates would otherwise lie so near the boundary that rounding alone undoes it."""


class TransferState(NamedTuple):
    key: Key
    points: Cloud
    label: Label


@pytree
class Transfer(Attack):
    """An attack that is one call of `craft`."""

    @property
    def asks(self) -> bool:
        return False

    def init(self, key: Key, points: Cloud, label: Label) -> TransferState:
        return TransferState(key, points, label)

    def propose(self, state: TransferState) -> tuple[TransferState, Candidate]:
        return state, self.craft(*state)

    def craft(self, key: Key, points: Cloud, label: Label) -> Candidate:
        """The adversarial cloud."""
        raise NotImplementedError

    def clip(self, moves: Cloud) -> Cloud:
        """The moves within ε."""
        return jnp.clip(moves, -self.epsilon, self.epsilon)


def final(points: Cloud, source: Int[Array, "m"] | None = None) -> Candidate:
    """An attack's only candidate. By default point i came from clean point i."""
    return Candidate(points, jnp.arange(len(points)) if source is None else source, jnp.array(True))


@pytree
class Average:
    """Several classifiers as one: the mean of their log-probabilities, normalised again."""

    members: tuple[Function, ...]

    def __call__(self, points: Cloud, key: Key | None = None) -> Scores:
        scores = [jax.nn.log_softmax(member(points, key)) for member in self.members]
        return jax.nn.log_softmax(jnp.mean(jnp.stack(scores), axis=0))


def average(surrogates: Sequence[Function]) -> Function:
    """One surrogate that stands for all of these."""
    return surrogates[0] if len(surrogates) == 1 else Average(members=tuple(surrogates))


def loss_gradient(surrogate: Function, key: Key | None, points: Cloud, label: Label) -> Cloud:
    """The gradient of the surrogate's cross-entropy."""
    return jax.grad(lambda cloud: losses.cross_entropy(surrogate(cloud, key), label))(points)


def strongest(values: Float[Array, "n"], count: int) -> Int[Array, "count"]:
    """The indices of the largest values, largest first."""
    return jax.lax.optimization_barrier(jax.lax.top_k(values, count))[1]


class Best(NamedTuple):
    """The least distorted iterate that has fooled the surrogate. The distance is infinite while there is none."""

    moves: Cloud
    distance: Float[Array, ""]

    @classmethod
    def empty(cls, like: Cloud) -> Best:
        return cls(jnp.zeros_like(like), jnp.array(jnp.inf, like.dtype))

    def offer(self, moves: Cloud, distance: Array, margin: Array) -> Best:
        better = (margin < -SLACK) & (distance < self.distance)
        return Best(jnp.where(better, moves, self.moves), jnp.where(better, distance, self.distance))

    def otherwise(self, moves: Cloud) -> Cloud:
        return jnp.where(jnp.isfinite(self.distance), self.moves, moves)


def minimise[Memo](
    loss: Callable[[Cloud, Memo, Array, Key], tuple[Array, Memo]],
    project: Callable[[Cloud], Cloud],
    like: Cloud,
    memo: Memo,
    key: Key,
    *,
    steps: int,
    learning_rate: Scalar,
) -> tuple[Cloud, Memo]:
    """Projected Adam on moves of the shape of `like`, from almost zero. Returns the last moves and memo.

    `loss(moves, memo, step, key)` returns its value and whatever it wants to remember for the next step.
    """

    def advance(step: Array, carry: tuple) -> tuple:
        moves, adam, memo = carry
        gradient, memo = jax.grad(loss, has_aux=True)(moves, memo, step, jax.random.fold_in(step_key, step))
        moves, adam = adam_step(moves, gradient, adam, learning_rate)
        return project(moves), adam, memo

    start_key, step_key = jax.random.split(key)
    start = project(START_NOISE * jax.random.normal(start_key, like.shape, like.dtype))
    moves, _, memo = jax.lax.fori_loop(0, steps, advance, (start, adam_init(start), memo))
    return moves, memo
