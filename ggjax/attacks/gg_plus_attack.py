"""`gg_plus`: an ensemble of small surrogates, steered by the target's answers inside a growing Chamfer ball."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ggjax import defenses, geometry, losses
from ggjax.attacks import steering
from ggjax.attacks.interface import Attack, Candidate
from ggjax.attacks.presets import Presets, configure
from ggjax.types import Cloud, Function, Key, Scalar, Scores, pytree

PRESETS: Presets = {
    "default": {},
    "subtle": {"start": 1e-4, "growth": 1.15, "rounds": 99},
    "robust": {"confidence": 1.0},
}
ABLATIONS: dict[str, dict[str, Any]] = {}


class PlusState(NamedTuple):
    key: Key
    clean: Cloud
    label: Array
    kept: Cloud
    """The candidate that the next one starts from."""
    answer: Scores
    """The target's scores for it."""
    forecast: Array
    """Each surrogate's scores for it, without and with outlier removal: (2, surrogates, classes)."""
    trial: Cloud
    trial_forecast: Array
    momentum: Cloud
    agreement: Array
    """How well each forecast has foretold the changes in the target's answers: (2, surrogates)."""
    ball: Array
    clean_margin: Array
    refusals: Array
    answers: Array


@pytree
class GGPlus(Attack):
    surrogates: tuple[Function, ...]
    rounds: int = 60
    steps: int = 8
    rate: Scalar = 0.4
    inertia: Scalar = 0.7
    flatten: Scalar = 0.3
    start: Scalar = 2.5e-4
    growth: Scalar = 1.4
    least_growth: Scalar = 1.1
    largest: Scalar = 0.006
    slide: Scalar = 0.5
    stretch: Scalar = 0.2
    jitter: Scalar = 0.003
    sharpness: Scalar = 3.0
    exploration: Scalar = 1.0
    trust: Scalar = 1.0
    hedge: Scalar = 0.5
    hedge_trust: Scalar = 5.0
    tolerance: Scalar = 0.0

    def init(self, key: Key, points: Cloud, label: Array) -> PlusState:
        forecast = self._forecast(points)
        ball, zero = jnp.float32(self.start), jnp.int32(0)
        agreement = jnp.zeros(forecast.shape[:2])
        return PlusState(
            key,
            points,
            label,
            points,
            forecast[0, 0],
            forecast,
            points,
            forecast,
            0 * points,
            agreement,
            ball,
            0 * ball,
            zero,
            zero,
        )

    def propose(self, state: PlusState) -> tuple[PlusState, Candidate]:
        key, aiming, stepping = jax.random.split(state.key, 3)
        clean = state.clean
        weights = steering.aim(aiming, state.answer, state.label, self.sharpness, self.exploration * state.refusals)
        shares = jax.nn.softmax(self.trust * state.agreement.max(0))
        evidence = jnp.sum(shares * (state.agreement[1] - state.agreement[0]))
        hedge = jax.nn.sigmoid(jax.scipy.special.logit(self.hedge) + self.hedge_trust * evidence)
        ball = jnp.minimum(state.ball, self.max_chamfer)

        def step(index: Array, carry: tuple[Cloud, Cloud]) -> tuple[Cloud, Cloud]:
            points, momentum = carry
            keys = jax.random.split(jax.random.fold_in(stepping, index), 3)

            def view(cloud: Cloud) -> Cloud:
                cloud = jnp.where(jax.random.bernoulli(keys[0], hedge), defenses.sor(cloud), cloud)
                return steering.disturbed(keys[1], cloud, self.stretch, self.jitter)

            seen, back = jax.vjp(view, points)
            gradients = [
                jax.grad(lambda cloud, f=f: jnp.sum(f(cloud, keys[2]) * weights))(seen) for f in self.surrogates
            ]
            (gradient,) = back(sum(share * geometry.unit(g, None) for share, g in zip(shares, gradients, strict=True)))
            gradient *= (geometry.safe_norm(gradient, keepdims=True) + 1e-4) ** -self.flatten
            momentum = self.inertia * momentum + geometry.unit(gradient, None)
            points -= self.rate * jnp.sqrt(ball * len(clean) / 2) * geometry.unit(momentum, None)
            moves = points - clean
            moves *= jnp.minimum(
                jnp.sqrt(self.max_hausdorff / 2) / (geometry.safe_norm(moves, keepdims=True) + 1e-9), 1
            )
            return steering.into_ball(clean + moves, clean, ball, self.epsilon, self.slide), momentum

        with jax.default_matmul_precision("default"):
            trial, momentum = lax.fori_loop(0, self.steps, step, (state.kept, state.momentum))
        state = state._replace(key=key, trial=trial, trial_forecast=self._forecast(trial), momentum=momentum)
        return state, Candidate(trial, jnp.arange(len(clean)), state.answers >= self.rounds)

    def observe(self, state: PlusState, scores: Scores) -> PlusState:
        first = state.answers == 0
        margin = losses.margin(scores, state.label)
        clean_margin = jnp.where(first, margin, state.clean_margin)
        keep = first | (margin < losses.margin(state.answer, state.label) + self.tolerance)
        foretold = _direction(state.trial_forecast - state.forecast) @ _direction(scores - state.answer)
        needed = ((clean_margin + self.confidence) / jnp.maximum(clean_margin - margin, 1e-3)) ** 2
        growth = jnp.where(first, 1.0, jnp.clip(needed, self.least_growth, self.growth))
        return state._replace(
            kept=jnp.where(keep, state.trial, state.kept),
            answer=jnp.where(keep, scores, state.answer),
            forecast=jnp.where(keep, state.trial_forecast, state.forecast),
            momentum=jnp.where(keep, state.momentum, 0.0),
            agreement=state.agreement + foretold,
            ball=jnp.minimum(state.ball * growth, self.largest),
            clean_margin=clean_margin,
            refusals=jnp.where(keep, 0, state.refusals + 1),
            answers=state.answers + 1,
        )

    def _forecast(self, points: Cloud) -> Array:
        with jax.default_matmul_precision("default"):
            views = jnp.stack([points, defenses.sor(points)])
            return lax.map(lambda view: jnp.stack([surrogate(view) for surrogate in self.surrogates]), views)


def _direction(change: Array) -> Array:
    return geometry.unit(change - change.mean(-1, keepdims=True))


def gg_plus(surrogates: Sequence[Function], *, preset: str = "default", **settings: Any) -> GGPlus:
    """The strongest attack here. The settings are the fields of `GGPlus`."""
    return configure(GGPlus, PRESETS, preset, settings, surrogates=tuple(surrogates))
