"""The G&G attack: Adam through an autoencoder over the whole cloud, then SimBA on its critical points."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from optax.tree_utils import tree_where

from ggjax import losses
from ggjax.attacks import budget, gg_local, steering
from ggjax.attacks.adam import adam_init, adam_step
from ggjax.attacks.interface import Attack, Candidate
from ggjax.attacks.presets import Presets, configure
from ggjax.geometry import safe_norm, unit
from ggjax.types import Cloud, Function, Key, Scalar, Scores, pytree, static

PRESETS: Presets = {"default": {}, "literal": {"steered": False, "rounds": 100}}
_UNTHINNED: Presets = {**PRESETS, "default": {"views": 1, "thinning": 1}}


class Iterate(NamedTuple):
    """A cloud of the global stage."""

    delta: Cloud
    moments: optax.OptState
    cloud: Cloud
    """A = G(P + Δ), within the budget."""


class Attempt(NamedTuple):
    """What a candidate is made from."""

    iterate: Iterate
    moves: Cloud
    """B − A: the local stage's moves."""


class GGState(NamedTuple):
    key: Key
    clean: Cloud
    label: Array
    plan: gg_local.Plan | None
    kept: Attempt
    trial: Attempt
    answer: Scores
    """The target's scores for the kept attempt; without queries, the surrogate's for the clean cloud."""
    answered: Array
    refusals: Array
    """Candidates in a row that did not lower the target's margin."""
    steps: Array
    probes: Array
    """Twice the local round, plus 1 when its step is tried backward. It is −1 until that stage begins."""


@pytree
class GG(Attack):
    """docs/method.md explains each setting, and how the paper is read."""

    surrogate: Function
    autoencoder: Function | None
    global_stage: bool = static(True)
    local_stage: bool = static(True)
    merge: bool = static(True)
    queries: bool = static(True)
    steered: bool = static(True)
    steps: int = 150
    steps_per_query: int = 5
    rate: Scalar = 0.02
    # Equation 15, when not steered
    weight: Scalar = 1000.0
    alpha: Scalar = 1.0
    beta: Scalar = 0.1
    omega: Scalar = 0.1
    kappa: Scalar = 5.0
    # When steered
    start: Scalar = 3e-4
    growth: Scalar = 1.16
    largest: Scalar = 0.005
    stride: Scalar = 1.1
    damping: Scalar = 10.0
    share: Scalar = 0.3
    views: int = static(3)
    thinning: int = static(4)
    exploration: Scalar = 1.0
    # The local stage
    rounds: int = 10
    local_step: Scalar = 0.16
    local_batch: int = 16
    # Table 6
    gaussian_noise: Scalar = 0.0
    uniform_noise: Scalar = 0.0

    @property
    def asks(self) -> bool:
        return self.queries

    @property
    def _probes(self) -> bool:
        return self.local_stage and self.queries

    @steering.quick_products
    def init(self, key: Key, points: Cloud, label: Array) -> GGState:
        still, zero = jnp.zeros_like(points), jnp.int32(0)
        attempt = Attempt(Iterate(still, adam_init(still), points), still)
        plan = gg_local.plan(self.surrogate, points, label) if self._probes else None
        answer = self.surrogate(points)
        return GGState(key, points, label, plan, attempt, attempt, answer, jnp.array(False), zero, zero, zero - 1)

    @steering.quick_products
    def propose(self, state: GGState) -> tuple[GGState, Candidate]:
        key, draw = jax.random.split(state.key)
        state = state._replace(key=key)
        if not self._probes:
            return self._propose_global(state, draw)
        if not self.global_stage:
            return self._propose_local(state, draw)
        return lax.cond(state.steps < self.steps, self._propose_global, self._propose_local, state, draw)

    def observe(self, state: GGState, scores: Scores) -> GGState:
        steering.check_classes(scores, state.answer)
        keep = ~state.answered | (losses.margin(scores, state.label) < losses.margin(state.answer, state.label))
        kept, answer = tree_where(keep, (state.trial, scores), (state.kept, state.answer))
        return state._replace(
            kept=kept,
            answer=answer,
            answered=jnp.array(True),
            refusals=jnp.where(keep, 0, state.refusals + 1),
            probes=jnp.where(state.probes < 0, -1, (state.probes | keep) + 1),
        )

    def _propose_global(self, state: GGState, key: Key) -> tuple[GGState, Candidate]:
        aiming, stepping = jax.random.split(key)
        aim = steering.aim(aiming, state.answer, state.label, self.exploration * state.refusals)
        left = (self.steps - state.steps) * self.global_stage

        def step(carry: tuple[Array, Array, Iterate]) -> tuple[Array, Array, Iterate]:
            index, _, iterate = carry
            ball = self._ball((state.steps + index) // self.steps_per_query)
            return index + 1, *self._step(state, iterate, jax.random.fold_in(stepping, index), aim, ball)

        def going(carry: tuple[Array, Array, Iterate]) -> Array:
            index, fooled, _ = carry
            ready = (index >= self.steps_per_query) & (fooled | self.steered) & self.queries
            return (index < left) & ~ready

        taken, _, iterate = lax.while_loop(going, step, (jnp.int32(0), jnp.array(False), state.kept.iterate))
        state = state._replace(trial=state.kept._replace(iterate=iterate), steps=state.steps + taken)
        return state, Candidate(iterate.cloud, jnp.arange(len(state.clean)), (taken >= left) & (not self._probes))

    def _ball(self, stage: Array) -> Array:
        """The Chamfer distance allowed. Without answers to grow it by, it ends at the paper's figure."""
        largest = self.largest if self.queries else jnp.minimum(self.largest, 0.0014)
        return jnp.minimum(self.start * self.growth**stage, jnp.minimum(largest, self.max_chamfer))

    def _step(self, state: GGState, iterate: Iterate, key: Key, aim: Scores, ball: Array) -> tuple[Array, Iterate]:
        """One Adam step on Δ, and whether the surrogate was fooled before it."""
        clean, label = state.clean, state.label
        noise, *views = jax.random.split(key, 1 + self.views)

        def loss(delta: Cloud) -> tuple[Array, tuple[Cloud, Cloud, Array]]:
            moved = clean + delta + self._noise(noise, clean)
            change = jnp.zeros_like(clean) if self.autoencoder is None else self.autoencoder(moved) - moved
            if self.steered:
                room = self.share * steering.radius(ball, clean) / (safe_norm(change, None) + 1e-9)
                change *= lax.stop_gradient(jnp.minimum(room, 1.0))
            cloud = moved + change
            cloud += lax.stop_gradient(budget.clip(cloud, clean, self.epsilon) - cloud)
            if self.steered:
                scores = jax.vmap(lambda view: self.surrogate(steering.disturbed(view, cloud, self.thinning), view))
                return jnp.sum(scores(jnp.stack(views)) * aim), (cloud, change, jnp.array(False))
            answer = self.surrogate(cloud)
            weights = {name: getattr(self, name) for name in ("weight", "alpha", "beta", "omega", "kappa")}
            fooled = losses.margin(answer, label) < 0
            return losses.objective(answer, label, cloud, clean, **weights), (cloud, change, fooled)

        gradient, (cloud, change, fooled) = jax.grad(loss, has_aux=True)(iterate.delta)
        settings: tuple[Scalar, ...] = (self.rate,)
        if self.steered:
            # Plain Adam moves every coordinate alike; damped, it spends the distance where the gradient is.
            gradient = unit(gradient, None) * len(clean) ** 0.5
            settings = self.stride * self.damping * jnp.sqrt(ball / 2), 0.7, self.damping
        stepped, moments = adam_step(iterate.delta, gradient, iterate.moments, *settings)
        free = budget.clip(cloud + stepped - iterate.delta, clean, self.epsilon)
        cloud = steering.into_ball(free, clean, ball, self.epsilon) if self.steered else free
        # The projection shrinks Δ and the autoencoder's change alike; otherwise Δ would learn to cancel that change.
        shrunk = safe_norm(cloud - clean, None) / (safe_norm(free - clean, None) + 1e-9)
        return fooled, Iterate(cloud - clean - shrunk * change, moments, cloud)

    def _propose_local(self, state: GGState, key: Key) -> tuple[GGState, Candidate]:
        assert state.plan is not None
        whole, clean, probes = state.kept.iterate.cloud, state.clean, jnp.maximum(state.probes, 0)
        turn, backward = jnp.divmod(probes, 2)
        step = (1 - 2 * backward) * self.local_step * gg_local.probe(state.plan, turn, self.local_batch)
        moves = budget.clip(whole + state.kept.moves + step, clean, self.epsilon) - whole
        noise = self._noise(key, clean)
        whole, local = (budget.clip(cloud + noise, clean, self.epsilon) for cloud in (whole, whole + moves))
        points, source = gg_local.merge(state.plan, whole, local) if self.merge else (local, jnp.arange(len(clean)))
        state = state._replace(trial=state.kept._replace(moves=moves), probes=probes)
        return state, Candidate(points, source, probes >= 2 * self.rounds - 1)

    def _noise(self, key: Key, like: Cloud) -> Cloud:
        """Table 6's noise: Gaussian with σ, and uniform within ±η·ε."""
        normal, uniform = jax.random.split(key)
        spread = self.uniform_noise * jnp.minimum(self.epsilon, 1.0)
        gaussian = self.gaussian_noise * jax.random.normal(normal, like.shape)
        return gaussian + spread * jax.random.uniform(uniform, like.shape, minval=-1.0)


def gg(
    surrogate: Function, autoencoder: Function | None, *, preset: str = "default", asks: bool = True, **settings: Any
) -> GG:
    """The paper's attack. Without an autoencoder the identity stands in. The settings are the fields of `GG`."""
    presets = _UNTHINNED if steering.needs_all_points(surrogate) else PRESETS
    return configure(GG, presets, preset, {"queries": asks, **settings}, surrogate=surrogate, autoencoder=autoencoder)
