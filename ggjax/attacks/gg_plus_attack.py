"""`gg_plus`: an ensemble of small surrogates, steered by the target's answers inside a growing Chamfer ball."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ggjax import defenses, losses
from ggjax.attacks import steering
from ggjax.attacks.interface import Attack, Candidate
from ggjax.attacks.presets import Presets, configure
from ggjax.geometry import knn, normals, rows, safe_norm, tangential, unit
from ggjax.types import Cloud, Function, Key, Scalar, Scores, pytree, static

_QUICK = {"rounds": 50, "steps": 16, "fade": 0.1, "start": 4.5e-4, "growth": 1.4, "haste": 0.5}
PRESETS: Presets = {
    "default": {},
    "quick": _QUICK,
    "subtle": {
        "refines": True,
        "rounds": 99,
        "fade": 0.03,
        "start": 4e-4,
        "growth": 1.15,
        "haste": 0.2,
        "largest": 0.0015,
    },
    "robust": {**_QUICK, "confidence": 2.0, "start": 0.001, "largest": 0.02},
}
ABLATIONS: dict[str, dict[str, Any]] = {
    "PointNet alone": {"surrogates": ("pointnet",)},
    "True gradients": {"soft": False},
    "No steering": {"steer": 0.0},
    "No shaping": {"smoothing": 0.0, "lift": 0.0, "focus": 0.0},
    "No hedge": {"hedge": 0.0},
    "A fixed ladder": {"least_growth": 1.1},
    "A quick ladder": _QUICK,
}
"""The rows of the ablation table: each label with the settings that take one part away."""


_NEIGHBOURS = 8
_SURE = 4.0
"""A clean margin below this shrinks the first Chamfer limit in proportion."""
_SHRINK = 0.8
"""The Chamfer limit's factor after a success, if the attack `refines`."""


class Surface(NamedTuple):
    """The clean cloud."""

    points: Cloud
    neighbours: Array
    normals: Cloud


class PlusState(NamedTuple):
    key: Key
    clean: Surface
    label: Array
    points: Cloud
    momentum: Cloud
    answer: Scores
    """The target's latest scores."""
    forecast: Array
    """The surrogates' mean scores for `points`, without and with outlier removal: (2, classes)."""
    foretold: Array
    """How that forecast changed with the latest candidate."""
    evidence: Array
    """How much better the forecasts behind outlier removal have matched the changes in the target's answers."""
    ball: Array
    clean_margin: Array
    answers: Array


@pytree
class GGPlus(Attack):
    """docs/method.md explains each setting."""

    surrogates: tuple[Function, ...]
    rounds: int = 80
    steps: int = 8
    soft: bool = static(True)
    thinning: int = static(2)
    rate: Scalar = 0.3
    fade: Scalar = 0.04
    inertia: Scalar = 0.8
    focus: Scalar = 0.15
    smoothing: Scalar = 0.5
    lift: Scalar = 0.5
    start: Scalar = 2.5e-4
    growth: Scalar = 1.1
    least_growth: Scalar = 1.01
    haste: Scalar = 0.12
    largest: Scalar = 0.004
    steer: Scalar = 1.0
    hedge: Scalar = 0.3
    hedge_trust: Scalar = 15.0
    forecasts: int = 3

    @steering.quick_products
    def init(self, key: Key, points: Cloud, label: Array) -> PlusState:
        clean = Surface(points, knn(points, _NEIGHBOURS)[:, 1:], normals(points))
        forecast, zero = self._forecast(points), jnp.float32(0)
        return PlusState(
            key=key,
            clean=clean,
            label=label,
            points=points,
            momentum=jnp.zeros_like(points),
            answer=forecast[0],
            forecast=forecast,
            foretold=jnp.zeros_like(forecast),
            evidence=zero,
            ball=jnp.float32(self.start),
            clean_margin=zero,
            answers=jnp.int32(0),
        )

    @steering.quick_products
    def propose(self, state: PlusState) -> tuple[PlusState, Candidate]:
        key, stepping = jax.random.split(state.key)
        favoured = self.steer * steering.favour(state.answer)
        hedge = jax.nn.sigmoid(jax.scipy.special.logit(self.hedge) + self.hedge_trust * state.evidence)
        ball, rate = jnp.minimum(state.ball, self.max_chamfer), self.rate / (1 + self.fade * state.answers)

        def step(index: Array, carry: tuple[Cloud, Cloud]) -> tuple[Cloud, Cloud]:
            points, momentum = carry
            # The turn is the same for all clouds: under `vmap`, one that differed would run every surrogate each step.
            turn = index % len(self.surrogates)
            gradient = self._gradient(jax.random.fold_in(stepping, index), turn, points, state.label, favoured, hedge)
            momentum = self.inertia * momentum + self._shaped(gradient, state.clean)
            return self._moved(points, momentum, state.clean.points, ball, rate), momentum

        steps = self.steps + -self.steps % len(self.surrogates)
        points, momentum = lax.fori_loop(0, steps, step, (state.points, state.momentum))
        forecast = steering.seldom(state.answers <= self.forecasts, partial(self._forecast, points), state.forecast)
        foretold = forecast - state.forecast
        state = state._replace(key=key, points=points, momentum=momentum, forecast=forecast, foretold=foretold)
        return state, Candidate(points, jnp.arange(len(points)), state.answers >= self.rounds)

    def observe(self, state: PlusState, scores: Scores) -> PlusState:
        steering.check_classes(scores, state.answer)
        first, margin = state.answers == 0, losses.margin(scores, state.label)
        plain, hedged = _direction(state.foretold) @ _direction(scores - state.answer)
        # If the margin falls in proportion to the moves, they must grow by this factor to take it to the goal.
        clean_margin = jnp.where(first, margin, state.clean_margin)
        needed = (clean_margin + self.confidence) / jnp.maximum(clean_margin - margin, 1e-3)
        growth = jnp.clip(needed**self.haste, self.least_growth, self.growth)
        growth = jnp.where(margin < -self.confidence, _SHRINK, growth)
        growth = jnp.where(first, jnp.clip((margin + self.confidence) / _SURE, 0.1, 1.0), growth)
        return state._replace(
            answer=scores,
            evidence=state.evidence + hedged - plain,
            ball=jnp.minimum(state.ball * growth, self.largest),
            clean_margin=clean_margin,
            answers=state.answers + 1,
        )

    def _gradient(self, key: Key, turn: Array, points: Cloud, label: Array, favoured: Scores, hedge: Array) -> Cloud:
        """One surrogate's gradient in a random view; with chance `hedge`, behind outlier removal."""
        choice, key = jax.random.split(key)
        hedged = jax.random.bernoulli(choice, hedge)
        seen, back = jax.vjp(lambda cloud: lax.cond(hedged, defenses.sor, lambda same: same, cloud), points)

        def lead(i: int, cloud: Cloud) -> Array:
            view = steering.disturbed(key, cloud, 1 if i else self.thinning, steering.NARROW)
            return steering.lead(self._networks[i](view, key), label, favoured)

        return back(lax.switch(turn, [jax.grad(partial(lead, i)) for i in range(len(self.surrogates))], seen))[0]

    def _shaped(self, gradient: Cloud, clean: Surface) -> Cloud:
        """Moves that neighbours share, and that leave the surface, are the ones that other networks notice too."""
        gradient += self.smoothing * rows(gradient, clean.neighbours).mean(1)
        return unit(gradient + self.lift * (gradient - tangential(gradient, clean.normals)), None)

    def _moved(self, points: Cloud, momentum: Cloud, clean: Cloud, ball: Array, rate: Array) -> Cloud:
        moves = points - clean
        held = (jnp.abs(moves) > 0.9 * self.epsilon) & (moves * momentum < 0)
        direction = jnp.where(held, 0, momentum * (safe_norm(momentum, keepdims=True) + 1e-12) ** self.focus)
        moves -= rate * steering.radius(ball, clean) * unit(direction, None)
        # No move longer than this can break the Hausdorff limit.
        moves *= jnp.minimum(jnp.sqrt(self.max_hausdorff / 2) / (safe_norm(moves, keepdims=True) + 1e-9), 1)
        return steering.into_ball(clean + moves, clean, ball, self.epsilon)

    def _forecast(self, points: Cloud) -> Array:
        views = jnp.stack([points, defenses.sor(points)])
        return lax.map(lambda view: jnp.stack([each(view) for each in self._networks]).mean(0), views)

    @property
    def _networks(self) -> tuple[Function, ...]:
        return tuple(map(steering.softened, self.surrogates)) if self.soft else self.surrogates


def _direction(change: Array) -> Array:
    return unit(change - change.mean(-1, keepdims=True))


def gg_plus(surrogates: Sequence[Function], *, preset: str = "default", **settings: Any) -> GGPlus:
    """The strongest attack here. The first surrogate sees thinned clouds. The settings are the fields of `GGPlus`."""
    return configure(GGPlus, PRESETS, preset, settings, surrogates=tuple(surrogates))
