"""The G&G attack: Adam through an autoencoder over the whole cloud, then SimBA on its critical points."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from ggjax import geometry, losses
from ggjax.attacks import budget, gg_local, steering
from ggjax.attacks.adam import adam_init, adam_step
from ggjax.attacks.interface import Attack, Candidate
from ggjax.attacks.presets import Presets, configure
from ggjax.types import Cloud, Function, Key, Scalar, Scores, pytree, static

PRESETS: Presets = {"default": {}, "literal": {"steered": False, "rounds": 100}}


class Iterate(NamedTuple):
    """A cloud of the global stage."""

    delta: Cloud
    moments: optax.OptState
    cloud: Cloud
    """A = G(P + Δ), within the budget."""


class GGState(NamedTuple):
    key: Key
    clean: Cloud
    label: Array
    plan: gg_local.Plan | None
    kept: Iterate
    trial: Iterate
    moves: Cloud
    """B − A: the local stage's moves that lowered the target's margin."""
    trial_moves: Cloud
    answer: Scores
    """The target's scores for the kept cloud."""
    answers: Array
    refusals: Array
    steps: Array
    probes: Array
    """Twice the local round, plus 1 when the step is tried backward."""
    probing: Array


@pytree
class GG(Attack):
    surrogate: Function
    autoencoder: Function | None
    global_stage: bool = static(True)
    local_stage: bool = static(True)
    merge: bool = static(True)
    queries: bool = static(True)
    steered: Array | bool = True
    steps: int = 150
    steps_per_query: int = 6
    rate: Scalar = 0.02
    weight: Scalar = 1000.0
    alpha: Scalar = 1.0
    beta: Scalar = 0.1
    omega: Scalar = 0.1
    kappa: Scalar = 5.0
    start: Scalar = 2e-4
    growth: Scalar = 1.3
    largest: Scalar = 0.005
    slide: Scalar = 0.5
    stretch: Scalar = 0.2
    jitter: Scalar = 0.003
    rounds: int = 25
    local_step: Scalar = 0.16
    local_batch: int = 16
    gaussian_noise: Scalar = 0.0
    uniform_noise: Scalar = 0.0
    share: Scalar = 0.5
    sharpness: Scalar = 3.0
    exploration: Scalar = 1.0

    @property
    def asks(self) -> bool:
        return self.queries

    def init(self, key: Key, points: Cloud, label: Array) -> GGState:
        still, zero = jnp.zeros_like(points), jnp.int32(0)
        iterate = Iterate(still, adam_init(still), points)
        with jax.default_matmul_precision("default"):
            plan = gg_local.plan(self.surrogate, points, label) if self._probes else None
            answer = self.surrogate(points)
        return GGState(
            key, points, label, plan, iterate, iterate, still, still, answer, zero, zero, zero, zero, jnp.array(False)
        )

    def propose(self, state: GGState) -> tuple[GGState, Candidate]:
        key, draw = jax.random.split(state.key)
        state = state._replace(key=key)
        with jax.default_matmul_precision("default"):
            if not self._probes:
                return self._propose_global(state, draw)
            if not self.global_stage:
                return self._propose_local(state, draw)
            return lax.cond(state.steps < self.steps, self._propose_global, self._propose_local, state, draw)

    def observe(self, state: GGState, scores: Scores) -> GGState:
        keep = (state.answers == 0) | (losses.margin(scores, state.label) < losses.margin(state.answer, state.label))
        kept, moves, answer = jax.tree.map(
            lambda new, old: jnp.where(keep, new, old),
            (state.trial, state.trial_moves, scores),
            (state.kept, state.moves, state.answer),
        )
        return state._replace(
            kept=kept,
            moves=moves,
            answer=answer,
            answers=state.answers + 1,
            refusals=jnp.where(keep, 0, state.refusals + 1),
            probes=jnp.where(state.probing, jnp.where(keep, state.probes | 1, state.probes) + 1, state.probes),
        )

    @property
    def _probes(self) -> bool:
        return self.local_stage and self.queries

    def _propose_global(self, state: GGState, key: Key) -> tuple[GGState, Candidate]:
        clean, label = state.clean, state.label
        aiming, stepping = jax.random.split(key)
        steered = jnp.asarray(self.steered)
        aim = steering.aim(aiming, state.answer, label, self.sharpness, self.exploration * state.refusals)
        left = self.steps - state.steps

        def step(carry: tuple[Array, Array, Iterate]) -> tuple[Array, Array, Iterate]:
            index, _, (delta, moments, _) = carry
            noise, view = jax.random.split(jax.random.fold_in(stepping, index))
            stage = (state.steps + index) // self.steps_per_query
            ball = jnp.minimum(self.start * self.growth**stage, jnp.minimum(self.largest, self.max_chamfer))

            def reconstruct(delta: Cloud) -> tuple[Cloud, Cloud]:
                moved = clean + delta + self._noise(noise, clean)
                change = 0 * clean if self.autoencoder is None else self.autoencoder(moved) - moved
                room = self.share * jnp.sqrt(ball * len(clean) / 2) / (geometry.safe_norm(change, None) + 1e-9)
                change *= jnp.where(steered, lax.stop_gradient(jnp.minimum(room, 1.0)), 1.0)
                return moved + change, change

            def loss(delta: Cloud) -> tuple[Array, tuple[Cloud, Cloud, Array]]:
                cloud, change = reconstruct(delta)
                cloud += lax.stop_gradient(budget.clip(cloud, clean, self.epsilon) - cloud)
                scores = self.surrogate(steering.disturbed(view, cloud, steered * self.stretch, steered * self.jitter))
                printed = losses.objective(
                    scores,
                    label,
                    cloud,
                    clean,
                    weight=self.weight,
                    alpha=self.alpha,
                    beta=self.beta,
                    omega=self.omega,
                    kappa=self.kappa,
                )
                return jnp.where(steered, scores @ aim, printed), (cloud, change, losses.margin(scores, label))

            gradient, (cloud, change, margin) = jax.grad(loss, has_aux=True)(delta)
            rate = self.rate * jnp.where(steered, jnp.sqrt(ball / self.largest), 1.0)
            stepped, moments = adam_step(delta, gradient, moments, rate)
            free = budget.clip(cloud + stepped - delta, clean, self.epsilon)
            cloud = steering.into_ball(
                free, clean, jnp.where(steered, ball, self.max_chamfer), self.epsilon, self.slide
            )
            kept = geometry.safe_norm(cloud - clean, None) / (geometry.safe_norm(free - clean, None) + 1e-9)
            return index + 1, margin < 0, Iterate(cloud - clean - kept * change, moments, cloud)

        def going(carry: tuple[Array, Array, Iterate]) -> Array:
            index, fooled, _ = carry
            return (index < left) & ((index < self.steps_per_query) | ~(fooled | steered) | (not self.queries))

        taken, _, trial = lax.while_loop(going, step, (jnp.int32(0), jnp.array(False), state.kept))
        last = (taken >= left) & (not self._probes)
        state = state._replace(trial=trial, steps=state.steps + taken)
        return state, Candidate(trial.cloud, jnp.arange(len(clean)), last)

    def _propose_local(self, state: GGState, key: Key) -> tuple[GGState, Candidate]:
        assert state.plan is not None
        whole, clean = state.kept.cloud, state.clean
        turn, backward = jnp.divmod(state.probes, 2)
        moves = state.moves + (1 - 2 * backward) * self.local_step * gg_local.probe(state.plan, turn, self.local_batch)
        moves = budget.clip(whole + moves, clean, self.epsilon) - whole
        noise = self._noise(key, clean)
        whole, local = (budget.clip(cloud + noise, clean, self.epsilon) for cloud in (whole, whole + moves))
        points, source = gg_local.merge(state.plan, whole, local) if self.merge else (local, jnp.arange(len(clean)))
        state = state._replace(trial=state.kept, trial_moves=moves, probing=jnp.array(True))
        return state, Candidate(points, source, state.probes >= 2 * self.rounds - 1)

    def _noise(self, key: Key, like: Cloud) -> Cloud:
        """Table 6's noise: Gaussian with σ, and uniform within ±η·ε."""
        normal, uniform = jax.random.split(key)
        spread = self.uniform_noise * jnp.minimum(self.epsilon, 1.0)
        return self.gaussian_noise * jax.random.normal(normal, like.shape) + spread * jax.random.uniform(
            uniform, like.shape, minval=-1.0
        )


def gg(
    surrogate: Function, autoencoder: Function | None, *, preset: str = "default", asks: bool = True, **settings: Any
) -> GG:
    """The paper's attack. Without an autoencoder the identity stands in. The settings are the fields of `GG`."""
    return configure(GG, PRESETS, preset, {"queries": asks, **settings}, surrogate=surrogate, autoencoder=autoencoder)
