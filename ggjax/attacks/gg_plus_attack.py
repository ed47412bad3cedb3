"""`gg_plus`: an ensemble of small surrogates, steered by the target's answers inside a growing Chamfer ball."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from optax.tree_utils import tree_where

from ggjax import defenses, losses
from ggjax.attacks import steering
from ggjax.attacks.interface import Attack, Candidate
from ggjax.attacks.presets import Presets, configure
from ggjax.geometry import knn, rows, safe_norm, unit
from ggjax.types import Cloud, Function, Key, Scalar, Scores, pytree, static

PRESETS: Presets = {
    "default": {},
    "subtle": {"start": 1e-4, "growth": 1.12, "least_growth": 1.03, "largest": 0.002, "rounds": 99},
    "robust": {"confidence": 1.0},
}
ABLATIONS: dict[str, dict[str, Any]] = {
    "PointNet alone": {"surrogates": ("pointnet",)},
    "No hedge against outlier removal": {"hedge": 0.0},
    "No learning from the answers": {"trust": 0.0, "hedge_trust": 0.0},
    "A fixed ladder of distances": {"least_growth": 1.4},
}
"""The rows of the ablation table: each label with the settings that take one part away."""


class Sighting(NamedTuple):
    """A cloud, and what the surrogates make of it."""

    cloud: Cloud
    forecast: Array
    """Their scores, without and with outlier removal: (2, surrogates, classes)."""


class PlusState(NamedTuple):
    key: Key
    clean: Cloud
    neighbours: Array
    label: Array
    kept: Sighting
    """The candidate that the next one starts from."""
    trial: Sighting
    answer: Scores
    """The target's scores for the kept candidate."""
    momentum: Cloud
    agreement: Array
    """How well each forecast has foretold the changes in the target's answers: (2, surrogates)."""
    ball: Array
    clean_margin: Array
    refusals: Array
    answers: Array


@pytree
class GGPlus(Attack):
    """docs/method.md explains each setting."""

    surrogates: tuple[Function, ...]
    rounds: int = 40
    steps: int = 14
    thinning: int = static(2)
    rate: Scalar = 0.25
    inertia: Scalar = 0.8
    focus: Scalar = 0.4
    smoothing: Scalar = 0.5
    tolerance: Scalar = 0.0
    start: Scalar = 2.5e-4
    growth: Scalar = 1.4
    least_growth: Scalar = 1.1
    largest: Scalar = 0.005
    exploration: Scalar = 1.0
    trust: Scalar = 0.5
    hedge: Scalar = 0.3
    hedge_trust: Scalar = 5.0

    @steering.quick_products
    def init(self, key: Key, points: Cloud, label: Array) -> PlusState:
        seen, ball, zero = self._sight(points), jnp.float32(self.start), jnp.int32(0)
        answer, agreement = seen.forecast[0, 0], jnp.zeros(seen.forecast.shape[:2])
        return PlusState(
            key,
            points,
            knn(points, 8)[:, 1:],
            label,
            seen,
            seen,
            answer,
            0 * points,
            agreement,
            ball,
            0 * ball,
            zero,
            zero,
        )

    @steering.quick_products
    def propose(self, state: PlusState) -> tuple[PlusState, Candidate]:
        key, aiming, stepping = jax.random.split(state.key, 3)
        clean, ball = state.clean, jnp.minimum(state.ball, self.max_chamfer)
        favoured = steering.favour(aiming, state.answer, self.exploration * state.refusals)
        shares = jax.nn.softmax(self.trust * state.agreement.max(0))
        evidence = jnp.sum(shares * (state.agreement[1] - state.agreement[0]))
        hedge = jax.nn.sigmoid(jax.scipy.special.logit(self.hedge) + self.hedge_trust * evidence)

        def step(index: Array, carry: tuple[Cloud, Cloud]) -> tuple[Cloud, Cloud]:
            points, momentum = carry
            turn = index % len(self.surrogates)
            gradient = self._gradient(jax.random.fold_in(stepping, index), turn, points, state.label, favoured, hedge)
            gradient += self.smoothing * rows(gradient, state.neighbours).mean(1)
            momentum = self.inertia * momentum + shares[turn] * unit(gradient, None)
            moves = points - clean
            held = (jnp.abs(moves) > 0.9 * self.epsilon) & (moves * momentum < 0)
            direction = jnp.where(held, 0, momentum * (safe_norm(momentum, keepdims=True) + 1e-12) ** self.focus)
            moves -= self.rate * steering.radius(ball, clean) * unit(direction, None)
            # No move longer than this can break the Hausdorff limit.
            moves *= jnp.minimum(jnp.sqrt(self.max_hausdorff / 2) / (safe_norm(moves, keepdims=True) + 1e-9), 1)
            return steering.into_ball(clean + moves, clean, ball, self.epsilon), momentum

        trial, momentum = lax.fori_loop(0, self.steps, step, (state.kept.cloud, state.momentum))
        state = state._replace(key=key, trial=self._sight(trial), momentum=momentum)
        return state, Candidate(trial, jnp.arange(len(clean)), state.answers >= self.rounds)

    def observe(self, state: PlusState, scores: Scores) -> PlusState:
        steering.check_classes(scores, state.answer)
        first, margin = state.answers == 0, losses.margin(scores, state.label)
        keep = first | (margin < losses.margin(state.answer, state.label) + self.tolerance)
        kept, answer = tree_where(keep, (state.trial, scores), (state.kept, state.answer))
        foretold = _direction(state.trial.forecast - state.kept.forecast) @ _direction(scores - state.answer)
        # If the margin falls in proportion to the moves, this much more Chamfer distance takes it to the goal.
        clean_margin = jnp.where(first, margin, state.clean_margin)
        needed = ((clean_margin + self.confidence) / jnp.maximum(clean_margin - margin, 1e-3)) ** 2
        growth = jnp.where(first, 1.0, jnp.clip(needed, self.least_growth, self.growth))
        return state._replace(
            kept=kept,
            answer=answer,
            momentum=jnp.where(keep, state.momentum, 0.0),
            agreement=state.agreement + foretold,
            ball=jnp.minimum(state.ball * growth, self.largest),
            clean_margin=clean_margin,
            refusals=jnp.where(keep, 0, state.refusals + 1),
            answers=state.answers + 1,
        )

    def _gradient(self, key: Key, turn: Array, points: Cloud, label: Array, favoured: Scores, hedge: Array) -> Cloud:
        """One surrogate's soft gradient in a random view; with chance `hedge`, behind outlier removal."""
        choice, key = jax.random.split(key)
        hedged = jax.random.bernoulli(choice, hedge)
        seen, back = jax.vjp(lambda cloud: lax.cond(hedged, defenses.sor, lambda same: same, cloud), points)

        def lead(i: int, cloud: Cloud) -> Array:
            view = steering.disturbed(key, cloud, 1 if i else self.thinning)
            return steering.lead(steering.softened(self.surrogates[i])(view, key), label, favoured)

        return back(lax.switch(turn, [jax.grad(partial(lead, i)) for i in range(len(self.surrogates))], seen))[0]

    def _sight(self, points: Cloud) -> Sighting:
        views = jnp.stack([points, defenses.sor(points)])
        return Sighting(points, lax.map(lambda view: jnp.stack([each(view) for each in self.surrogates]), views))


def _direction(change: Array) -> Array:
    return unit(change - change.mean(-1, keepdims=True))


def gg_plus(surrogates: Sequence[Function], *, preset: str = "default", **settings: Any) -> GGPlus:
    """The strongest attack here. The first surrogate sees thinned clouds. The settings are the fields of `GGPlus`."""
    return configure(GGPlus, PRESETS, preset, settings, surrogates=tuple(surrogates))
