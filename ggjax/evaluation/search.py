"""Attacks many clouds on one device. A finished cloud's slot is refilled at once, and states stay on the device."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from ggjax.attacks.interface import Attack
from ggjax.evaluation import steps
from ggjax.evaluation.lanes import Lane, padded
from ggjax.evaluation.threads import Tasks
from ggjax.evaluation.victims import Victim
from ggjax.types import pytree, static

_SETTING_SIZE = 64
"""A leaf with more numbers than this counts as weights, which the members of a family must share."""


@pytree
class Family:
    """Attacks that differ only in numeric settings, so that clouds under different ones share a batch."""

    shared: list[Any]
    """The attacks' leaves; None where they differ."""
    structure: Any = static()
    kinds: tuple[type, ...] = static()

    def member(self, own: list[Any]) -> Attack:
        values = iter(own)
        return self.structure.unflatten(next(values) if leaf is None else leaf for leaf in self.shared)


def kinship(attack: Attack) -> Any:
    """A key that is equal for attacks of one family."""
    leaves, structure = jax.tree.flatten(attack)
    return (
        structure,
        _kinds(structure),
        *(id(leaf) if np.size(leaf) > _SETTING_SIZE else np.shape(leaf) for leaf in leaves),
    )


def family(attacks: Sequence[Attack], vectorize: bool) -> tuple[Family, list[np.ndarray]]:
    """What the attacks share, and the leaves in which they differ, stacked.

    Under `vmap` a setting is shared if it can be, so that a branch on it stays a branch. Otherwise none is, so that
    single runs and all sweeps use one program.
    """
    shared, own = [], []
    for first, *others in zip(*map(jax.tree.leaves, attacks), strict=True):
        same = all(other is first or np.array_equal(other, first) for other in others)
        same = same and (vectorize or np.ndim(first) > 0)
        shared.append(first if same else None)
        if not same:
            stacked = np.array([first, *others])
            own.append(stacked.astype(jax.dtypes.canonicalize_dtype(stacked.dtype)))
    structure = jax.tree.structure(attacks[0])
    return Family(shared=shared, structure=structure, kinds=_kinds(structure)), own


def _kinds(structure: Any) -> tuple[type, ...]:
    """The type of every node. JAX takes the structures of two dataclasses as equal when only their types differ."""
    if (node := structure.node_data()) is None:
        return ()
    return node[0], *(kind for child in structure.children() for kind in _kinds(child))


class Start(NamedTuple):
    """Clouds to attack, one a row."""

    task: np.ndarray
    own: list[np.ndarray]
    seed: np.ndarray
    place: np.ndarray
    """The index in the split."""
    clean: np.ndarray
    label: np.ndarray
    scores: Any
    """The target's answers about the clean clouds; None where there is no target."""


class Found(NamedTuple):
    """Attacked clouds, one a row, not yet graded."""

    task: np.ndarray
    points: np.ndarray
    source: np.ndarray
    queries: np.ndarray
    success_queries: np.ndarray
    repaired: np.ndarray


class _Slots(NamedTuple):
    own: list[Any]
    state: Any
    ledger: steps.Ledger
    scores: Any


def rows(batch: Any, chosen: Any) -> Any:
    """Some rows of a tree of NumPy arrays."""
    return jax.tree.map(lambda leaf: leaf[chosen], batch)


class Search:
    """One family's compiled code on one lane. It holds no target, so every target reuses it."""

    def __init__(self, lane: Lane, attacks: Sequence[Attack]) -> None:
        self.lane = lane
        shared, self.own = family(attacks, lane.vectorize)
        self._craft, self._begin, self._advance = (lane.map(step, shared) for step in (_craft, _begin, _advance))
        self._judge, self._restrict = lane.map(steps.judge), lane.map(steps.restrict)
        self._limited = any(math.isfinite(a.max_chamfer) or math.isfinite(a.max_hausdorff) for a in attacks)

    def transfer(self, start: Start) -> Found:
        """The one candidate of a transfer attack, for a batch."""
        count = len(start.task)
        live, full = np.arange(count), padded(start, self.lane.width)
        trial, limits = self._craft(live, full.own, full.seed, full.place, full.clean, full.label)
        trial = rows(jax.device_get(self._restricted(live, trial, full.clean, limits)), live)
        queries = np.zeros(count, np.int32)
        return Found(start.task, trial.points, trial.source, queries, queries + steps.NEVER, trial.repaired)

    def query(
        self, draw: Callable[[], Start | None], victim: Victim, max_queries: int, tasks: Tasks
    ) -> Iterator[Found | None]:
        """Attacks the batches that `draw` gives until it gives None. Yields after every query what it finished."""
        lane = self.lane
        owner = np.full(lane.width, -1)  # The task in each slot; -1 in a free one.
        waiting, taken = owner[:0], 0  # The tasks of the reserve, a batch that was initialised ahead.
        slots: Any = None
        reserve: Any = None
        kept: Any = None
        drained = False
        while not tasks.cancelled:
            while len(free := np.flatnonzero(owner < 0)) and not drained:
                if taken == len(waiting):
                    start = draw()
                    drained = start is None
                    if start is None or not len(start.task):
                        yield None
                        continue
                    waiting, taken, reserve = start.task, 0, self._initialised(start, max_queries)
                count = min(len(free), len(waiting) - taken)
                if len(free) == len(owner) and not taken:
                    slots = reserve
                else:
                    picks = np.arange(len(owner))
                    picks[free[:count]] = len(owner) + taken + np.arange(count)
                    slots = lane.pick([slots, reserve], picks)
                owner[free[:count]] = waiting[taken : taken + count]
                taken += count

            live = np.flatnonzero(owner >= 0)
            if not len(live):
                return
            if len(live) < len(owner):
                # Free slots mirror a live one: left alone they would run past the attack's end, perhaps slowly.
                picks = np.where(owner >= 0, np.arange(len(owner)), live[0])
                if len(live) <= lane.tail:
                    picks, owner = padded(live, lane.tail), np.append(owner[live], [-1] * (lane.tail - len(live)))
                    live, owner = np.arange(len(live)), owner.astype(int)
                slots, kept = lane.pick([(slots, kept)], picks)

            state, trial, limits = self._advance(live, slots.own, slots.state, slots.ledger.clean, slots.scores)
            trial = self._restricted(live, trial, slots.ledger.clean, limits)
            scores = victim.ask(live, trial.points)
            ledger, kept = self._judge(live, slots.ledger, trial if kept is None else kept, trial, scores)
            slots = _Slots(slots.own, state, ledger, scores)

            done = live[np.asarray(ledger.done)[live]]
            if not len(done):
                yield None
                continue
            results = kept.points, kept.source, ledger.queries, ledger.success_queries, ledger.repaired
            yield Found(owner[done], *rows(jax.device_get(results), done))
            owner[done] = -1

    def _initialised(self, start: Start, max_queries: int) -> _Slots:
        full = padded(start, self.lane.width)
        budget = np.full(self.lane.width, max_queries, np.int32)
        return self._begin(np.arange(len(start.task)), *full[1:], budget)

    def _restricted(self, live: np.ndarray, trial: steps.Trial, clean: Any, limits: tuple[Any, Any]) -> steps.Trial:
        return self._restrict(live, trial, clean, *limits) if self._limited else trial


def _limits(attack: Attack) -> tuple[Any, Any]:
    return jax.numpy.float32(attack.max_chamfer), jax.numpy.float32(attack.max_hausdorff)


def _craft(shared: Family, own: list[Any], seed: Any, place: Any, clean: Any, label: Any) -> tuple[steps.Trial, Any]:
    attack = shared.member(own)
    return steps.propose(attack, attack.init(steps.cloud_key(seed, place), clean, label), clean)[1], _limits(attack)


def _begin(
    shared: Family, own: list[Any], seed: Any, place: Any, clean: Any, label: Any, scores: Any, max_queries: Any
) -> _Slots:
    attack = shared.member(own)
    state = attack.init(steps.cloud_key(seed, place), clean, label)
    return _Slots(own, state, steps.open_ledger(attack, clean, label, scores, max_queries), scores)


def _advance(shared: Family, own: list[Any], state: Any, clean: Any, scores: Any) -> tuple[Any, steps.Trial, Any]:
    attack = shared.member(own)
    return *steps.propose(attack, attack.observe(state, scores), clean), _limits(attack)
