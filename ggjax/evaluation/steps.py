"""The rules of an attack on one cloud, as pure functions. `run` and the dataset driver are both made of them."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int
from optax.tree_utils import tree_where

from ggjax import losses
from ggjax.attacks import budget
from ggjax.attacks.interface import Attack
from ggjax.attacks.registry import MAX_QUERIES
from ggjax.errors import InputError
from ggjax.types import Cloud, Function, Key, Scalar, Scores

Count = Int[Array, ""]
Flag = Bool[Array, ""]

NEVER = -1
"""`success_queries` of a cloud that was never misclassified."""

_TINY = float(jnp.finfo(jnp.float32).tiny)


class Trial(NamedTuple):
    """A candidate as the target sees it: within the budget, and in the order of `source`."""

    points: Float[Array, "m 3"]
    source: Int[Array, "m"]
    last: Flag
    repaired: Flag
    """The attack proposed a NaN, which was put back to its clean value."""


class Ledger(NamedTuple):
    """The driver's account of one cloud."""

    clean: Cloud
    label: Count
    confidence: Float[Array, ""]
    refines: Flag
    max_queries: Count
    queries: Count
    success_queries: Count
    reached: Flag
    """The kept trial is misclassified with the confidence asked for."""
    cost: Float[Array, ""]
    """The kept trial's Chamfer distance if it `reached`, else its margin."""
    prediction: Count
    repaired: Flag
    done: Flag


class Outcome(NamedTuple):
    """What `run` returns."""

    adversarial: Float[Array, "m 3"]
    source: Int[Array, "m"]
    success: Flag
    """The target misclassifies `adversarial`."""
    queries: Count
    prediction: Count


def cloud_key(seed: Array | int, index: Array | int) -> Key:
    """The key with which a dataset run attacks the cloud at `index` of its split."""
    return jax.random.fold_in(jax.random.key(seed), index)


def log_probabilities(scores: Array) -> Scores:
    """Logits, log-probabilities or probabilities as finite log-probabilities. NaN and +∞ give NaN."""
    if scores.ndim != 1 or len(scores) < 2:
        raise InputError(f"a target must give one score for each of at least 2 classes, not shape {scores.shape}")
    scores = scores.astype(jnp.float32)
    probabilities = (scores.min() >= 0) & (jnp.abs(scores.sum() - 1) < 1e-2)
    logs = jax.nn.log_softmax(jnp.where(probabilities, jnp.log(jnp.maximum(scores, _TINY)), scores))
    impossible = jnp.isneginf(logs)
    return jnp.where(impossible, jnp.where(impossible, math.log(_TINY), logs).min(), logs)


def check(attack: Attack, points: int, max_queries: Array | int) -> None:
    """Refuses a budget that is meaningless or that the attack cannot keep. Traced values pass."""
    numbers = {name: getattr(attack, name) for name in ("epsilon", "max_chamfer", "max_hausdorff", "confidence")}
    known = {name: float(value) for name, value in numbers.items() if not isinstance(value, jax.core.Tracer)}
    for name, value in known.items():
        if not value >= 0:
            raise InputError(f"{name} must be a number of at least 0, not {value}")
    least = 1 if attack.one_to_one else 2
    if attack.asks and not isinstance(max_queries, jax.core.Tracer) and max_queries < least:
        raise InputError(f"max_queries must be at least {least}, not {max_queries}: the clean cloud is the first query")
    limited = any(math.isfinite(known.get(name, math.inf)) for name in ("max_chamfer", "max_hausdorff"))
    if limited and _size(attack, points) < points:
        raise InputError("an attack that drops points cannot be shrunk to max_chamfer or max_hausdorff")


def propose(attack: Attack, state: Any, clean: Cloud) -> tuple[Any, Trial]:
    """The attack's next candidate, sorted by source and clipped to ε."""
    state, (points, source, last) = attack.propose(state)
    if attack.one_to_one and points.shape != clean.shape:
        raise InputError(f"{type(attack).__name__} makes {len(points)} points of {len(clean)}, so is not one_to_one")
    source, order = jax.lax.sort_key_val(source.astype(jnp.int32), jnp.arange(len(source)))
    points, anchors = points[order], clean[source]
    finite = jnp.isfinite(points)
    points = budget.clip(jnp.where(finite, points, anchors), anchors, attack.epsilon)
    return state, Trial(points, source, jnp.asarray(last), ~finite.all())


def restrict(trial: Trial, clean: Cloud, max_chamfer: Scalar, max_hausdorff: Scalar) -> Trial:
    """The trial within the Chamfer and Hausdorff limits."""
    points = budget.shrink(trial.points, clean[trial.source], clean, max_chamfer, max_hausdorff)
    # A candidate that leaves clean points out can be too far even with no move at all.
    fits = budget.within(points, clean, max_chamfer, max_hausdorff)
    return tree_where(fits, trial._replace(points=points), _unchanged(clean, len(points))._replace(last=trial.last))


def open_ledger(attack: Attack, clean: Cloud, label: Count, scores: Scores, max_queries: Array | int) -> Ledger:
    """The account after the clean cloud's query."""
    prediction = jnp.argmax(scores)
    return Ledger(
        clean=clean,
        label=label,
        confidence=jnp.asarray(attack.confidence, jnp.float32),
        refines=jnp.asarray(attack.refines, bool),
        max_queries=jnp.asarray(max_queries, jnp.int32),
        queries=jnp.int32(1),
        success_queries=jnp.int32(NEVER),
        reached=jnp.array(False),
        cost=jnp.float32(jnp.inf),
        prediction=prediction,
        repaired=jnp.array(False),
        done=jnp.asarray(spared(attack.one_to_one, prediction, label) | (max_queries <= 1)),
    )


def spared(one_to_one: bool, clean_prediction: Any, label: Any) -> Any:
    """A cloud that is wrong from the start stays as it is, unless the attack's results have another size."""
    return (clean_prediction != label) & one_to_one


def judge(ledger: Ledger, kept: Trial, trial: Trial, scores: Scores) -> tuple[Ledger, Trial]:
    """Counts the query, and keeps the least distorted success or else the lowest margin."""
    prediction, margin = jnp.argmax(scores), losses.margin(scores, ledger.label)
    fooled = prediction != ledger.label
    reached = fooled & ((margin < -ledger.confidence) | (ledger.confidence == 0))
    cost = jax.lax.cond(reached & ledger.refines, lambda: losses.chamfer(trial.points, ledger.clean), lambda: margin)
    better = (ledger.queries == 1) | jnp.where(reached == ledger.reached, cost < ledger.cost, reached)
    queries = ledger.queries + 1
    ledger = ledger._replace(
        queries=queries,
        success_queries=jnp.where(fooled & (ledger.success_queries == NEVER), queries, ledger.success_queries),
        reached=ledger.reached | reached,
        cost=jnp.where(better, cost, ledger.cost),
        prediction=jnp.where(better, prediction, ledger.prediction),
        repaired=ledger.repaired | trial.repaired,
        done=trial.last | (reached & ~ledger.refines) | (queries >= ledger.max_queries),
    )
    return ledger, tree_where(better, trial, kept)


def run(
    attack: Attack,
    target: Function,
    key: Key,
    points: Cloud,
    label: Array | int,
    max_queries: Array | int = MAX_QUERIES,
) -> Outcome:
    """Attacks one cloud. It works under `jit` and `vmap`, so the target must be a JAX function of one cloud."""
    clean, label = jnp.asarray(points, jnp.float32), jnp.asarray(label, jnp.int32)
    check(attack, len(clean), max_queries)

    def ask(cloud: Cloud) -> Scores:
        return log_probabilities(target(cloud))

    def next_trial(state: Any) -> tuple[Any, Trial]:
        state, trial = propose(attack, state, clean)
        limits = attack.max_chamfer, attack.max_hausdorff
        return state, budget.limited(*limits, lambda: restrict(trial, clean, *limits), trial)

    def step(carry: tuple[Ledger, Trial, Any, Scores]) -> tuple[Ledger, Trial, Any, Scores]:
        ledger, kept, state, scores = carry
        state, trial = next_trial(attack.observe(state, scores) if attack.asks else state)
        scores = ask(trial.points)
        return *judge(ledger, kept, trial, scores), state, scores

    scores = ask(clean)
    # A transfer attack takes the same path for one step; its two queries are the driver's own.
    ledger = open_ledger(attack, clean, label, scores, max_queries if attack.asks else 2)
    start = ledger, _unchanged(clean, _size(attack, len(clean))), attack.init(key, clean, label), scores
    ledger, kept, _, _ = jax.lax.while_loop(lambda carry: ~carry[0].done, step, start)
    return Outcome(
        kept.points, kept.source, ledger.prediction != label, ledger.queries * attack.asks, ledger.prediction
    )


def _size(attack: Attack, points: int) -> int:
    """The number of points in the attack's candidates."""
    if attack.one_to_one:
        return points
    shape = jax.eval_shape(lambda: attack.propose(attack.init(jax.random.key(0), jnp.zeros((points, 3)), jnp.int32(0))))
    return shape[1].points.shape[0]


def _unchanged(clean: Cloud, size: int) -> Trial:
    source = jnp.arange(size) * len(clean) // size if size != len(clean) else jnp.arange(size)
    return Trial(clean[source], source, jnp.array(False), jnp.array(False))
