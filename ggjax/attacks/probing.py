"""Query attacks that move one point at a time: SimBA, SimBA++ and the query form of SI-Adv.

They share one loop. For each probe of a plan: try a step forwards, then backwards, and keep the first that lowers
the target's margin. They differ only in the plan.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from ggjax import geometry, losses
from ggjax.attacks.interface import Attack, Candidate
from ggjax.attacks.presets import Presets, configure
from ggjax.attacks.transfer import Label
from ggjax.types import Cloud, Function, Key, Scalar, Scores, pytree

PRESETS: Presets = {"default": {}, "published": {"epsilon": math.inf}}


class Plan(NamedTuple):
    point: Int[Array, "probes"]
    direction: Float[Array, "probes 3"]
    lengths: Float[Array, "probes 2"]
    """The signed step of the first trial and of the second."""


class ProbingState(NamedTuple):
    clean: Cloud
    label: Label
    plan: Plan
    kept: Cloud
    """The moves that have given the lowest margin."""
    margin: Float[Array, ""]
    trial: Int[Array, ""]
    """Twice the probe, plus one for its second trial; -1 until the clean cloud's answer has come."""
    move: Float[Array, "3"]
    """The whole move of the trial's point."""


@pytree
class Probing(Attack):
    step_size: Scalar = 0.32

    def plan(self, key: Key, points: Cloud, label: Label) -> Plan:
        raise NotImplementedError

    def init(self, key: Key, points: Cloud, label: Label) -> ProbingState:
        still = jnp.zeros_like(points)
        plan = self.plan(key, points, label)
        return ProbingState(points, label, plan, still, jnp.float32(jnp.inf), jnp.int32(-1), still[0])

    def propose(self, state: ProbingState) -> tuple[ProbingState, Candidate]:
        plan, probe = state.plan, state.trial // 2
        before = state.kept[plan.point[probe]]
        moves = jnp.clip(before + plan.lengths[probe][:, None] * plan.direction[probe], -self.epsilon, self.epsilon)
        # A point that already rests against ε cannot go further that way, so that trial would waste a query.
        trial = state.trial | (moves[0] == before).all()
        state = state._replace(trial=trial, move=moves[trial % 2])
        last = trial == _last_trial(plan)
        return state, Candidate(state.clean + _moves(state, True), jnp.arange(len(state.clean)), last)

    def observe(self, state: ProbingState, scores: Scores) -> ProbingState:
        margin = losses.margin(scores, state.label)
        better = margin < state.margin
        following = jnp.where(better, state.trial | 1, state.trial) + 1
        return state._replace(
            kept=_moves(state, better),
            margin=jnp.where(better, margin, state.margin),
            trial=jnp.minimum(following, _last_trial(state.plan)),
        )

    def _both_ways(self, probes: int) -> Float[Array, "probes 2"]:
        return jnp.broadcast_to(self.step_size * jnp.array([1, -1], jnp.float32), (probes, 2))

    def _along_axes(self, coordinates: Int[Array, "probes"]) -> Plan:
        return Plan(coordinates // 3, jax.nn.one_hot(coordinates % 3, 3), self._both_ways(len(coordinates)))


def _last_trial(plan: Plan) -> int:
    return 2 * len(plan.point) - 1


def _moves(state: ProbingState, with_trial: Bool[Array, ""] | bool) -> Cloud:
    point = state.plan.point[state.trial // 2]
    return state.kept.at[point].set(jnp.where(with_trial, state.move, state.kept[point]))


def _descent(surrogate: Function, key: Key, points: Cloud, label: Label) -> Cloud:
    return -jax.grad(lambda cloud: losses.margin(surrogate(cloud, key), label))(points)


@pytree
class SimBA(Probing):
    def plan(self, key: Key, points: Cloud, label: Label) -> Plan:
        return self._along_axes(jax.random.permutation(key, points.size))


@pytree
class SimBAPlusPlus(Probing):
    surrogate: Function
    step_noise: Scalar = 0.1
    """The standard deviation of what is added to each step."""

    def plan(self, key: Key, points: Cloud, label: Label) -> Plan:
        model_key, choice_key, noise_key = jax.random.split(key, 3)
        weights = jnp.abs(_descent(self.surrogate, model_key, points, label)).ravel() + 1e-20
        plan = self._along_axes(jax.random.choice(choice_key, points.size, (points.size,), p=weights / weights.sum()))
        return plan._replace(lengths=plan.lengths + self.step_noise * jax.random.normal(noise_key, plan.lengths.shape))


@pytree
class TangentProbing(Probing):
    surrogate: Function

    def plan(self, key: Key, points: Cloud, label: Label) -> Plan:
        normals = geometry.normals(points)
        descent = geometry.tangential(_descent(self.surrogate, key, points, label), normals)
        sizes = geometry.safe_norm(descent)
        # Max pooling leaves many points without a gradient. They still get a direction, so that their queries count.
        directions = jnp.where(sizes[:, None] > 1e-9, geometry.unit(descent), geometry.tangent_frame(normals)[:, 0])
        order = jnp.argsort(-sizes)
        return Plan(order, directions[order], self._both_ways(len(points)))


def simba(*, preset: str = "default", **settings: Any) -> SimBA:
    """Every coordinate once, in random order (Guo et al., 2019). At most 6n + 1 queries."""
    return configure(SimBA, PRESETS, preset, settings)


def simba_pp(surrogate: Function, *, preset: str = "default", **settings: Any) -> SimBAPlusPlus:
    """Coordinates drawn in proportion to the surrogate's gradient (Yang et al., 2020). At most 6n + 1 queries."""
    return configure(SimBAPlusPlus, PRESETS, preset, settings, surrogate=surrogate)


def siadv_query(surrogate: Function, *, preset: str = "default", **settings: Any) -> TangentProbing:
    """Every point once, along its tangential gradient, largest first (Huang et al., 2022). At most 2n + 1 queries."""
    return configure(TangentProbing, PRESETS, preset, settings, surrogate=surrogate)
