"""The defended target as the driver asks it. Either part may be a JAX pytree or a user's NumPy function."""

import dataclasses
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ggjax.errors import InputError
from ggjax.evaluation import steps
from ggjax.evaluation.lanes import Lane, padded, spread
from ggjax.types import Cloud, Function, Key, Scores


class TargetError(InputError):
    """A target or a defense raised an exception, or gave an answer that cannot be used."""


@dataclasses.dataclass(frozen=True, eq=False)
class External:
    """A function on NumPy arrays, in any framework. It is called from one thread, and never on padding.

    A target maps clouds `(b, n, 3)` to logits, log-probabilities or probabilities `(b, classes)`.
    A defense maps one cloud `(n, 3)` to one cloud `(m, 3)`, for any m.
    """

    function: Callable[[np.ndarray], Any]
    name: str

    def __call__(self, points: Any) -> np.ndarray:
        if isinstance(points, jax.core.Tracer):
            raise InputError(f"{self.name} is a NumPy function, which JAX cannot trace; use evaluation.attack_dataset")
        try:
            # The copy is the function's own: it may write to it.
            return np.array(self.function(np.array(points, np.float32)), np.float32)
        except Exception as error:
            raise TargetError(f"{self.name} failed with {cause(error)}") from error


Part = Function | External | Callable[[np.ndarray], Any]
"""A target or a defense. A callable that is not a pytree counts as `External`."""


def cause(error: BaseException) -> str:
    """An exception in one line, with the last place in the user's own code that it passed."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not _library(frame.filename)]
    place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())}{place}"


def recognised(part: Any) -> Any:
    """The part, wrapped if it is a plain function."""
    if isinstance(part, External) or not jax.tree_util.all_leaves([part]):
        return part
    if not callable(part):
        raise InputError(f"a target or a defense must be callable, not {part!r}")
    return External(part, getattr(part, "__name__", type(part).__name__))


class Victim:
    """Asks a defended target about batches. The two parts compile apart, so each serves every pairing."""

    def __init__(self, lane: Lane, target: Part, defense: Part | None) -> None:
        self.lane, self.target, self.defense = lane, recognised(target), recognised(defense)
        self.external = isinstance(self.target, External) or isinstance(self.defense, External)
        self._classes: int | None = None
        if isinstance(self.target, External):
            self._normalise = lane.map(steps.log_probabilities)
        else:
            self._score = lane.map(_score, self.target)
        if self.defense is not None and not isinstance(self.defense, External):
            self._defend = lane.map(_defend, self.defense)

    def ask(self, live: np.ndarray, points: Any, keys: Any = None) -> np.ndarray:
        """Log-probabilities for a batch, of which only the `live` rows mean anything."""
        if isinstance(self.defense, External):
            return self._ask_ragged(live, [self._defended(cloud) for cloud in np.asarray(points)[live]], points, keys)
        if self.defense is not None:
            points = self._defend(live, points, keys)
        return self._ask_target(live, points, keys)

    def ask_all(self, clouds: np.ndarray) -> np.ndarray:
        """Log-probabilities for any number of clouds."""
        width = self.lane.width
        batches = [clouds[start : start + width] for start in range(0, len(clouds), width)]
        return np.concatenate([self.ask(np.arange(len(b)), padded(b, width))[: len(b)] for b in batches])

    def _ask_ragged(self, live: np.ndarray, clouds: list[np.ndarray], points: Any, keys: Any) -> np.ndarray:
        places = spread(live, len(points))
        if len({len(cloud) for cloud in clouds}) == 1:
            return self._ask_target(live, np.stack(clouds)[places], keys)
        rows = [
            self._ask_target(np.arange(1), cloud[None], None if keys is None else self.lane.pick([keys], [row]))
            for row, cloud in zip(live, clouds, strict=True)
        ]
        return np.concatenate(rows)[places]

    def _defended(self, cloud: np.ndarray) -> np.ndarray:
        result, name = self.defense(cloud), self.defense.name
        if result.ndim != 2 or result.shape[1] != 3 or not len(result):
            raise TargetError(f"{name} must map one cloud {cloud.shape} to one cloud (m, 3), but gave {result.shape}")
        if not np.isfinite(result).all():
            raise TargetError(f"{name} gave NaN or infinite points")
        return result

    def _ask_target(self, live: np.ndarray, points: Any, keys: Any) -> np.ndarray:
        name = getattr(self.target, "name", "the target")
        if isinstance(self.target, External):
            clouds = np.asarray(points)[live]
            answer = self.target(clouds)
            if answer.ndim != 2 or len(answer) != len(clouds) or answer.shape[1] != (self._classes or answer.shape[1]):
                wanted = f"({len(clouds)}, {self._classes or 'classes'})"
                raise TargetError(f"{name} must map clouds {clouds.shape} to scores {wanted}, but gave {answer.shape}")
            self._classes = answer.shape[1]
            scores = np.asarray(self._normalise(live, answer[spread(live, len(points))]))
        else:
            scores = np.asarray(self._score(live, points, keys))
        if not np.isfinite(scores[live]).all():
            raise TargetError(f"{name} gave NaN or infinite scores")
        return scores


def victims(lanes: list[Lane], target: Part, defense: Part | None) -> list[Victim]:
    """One victim for each thread. A user's function gets the calling thread alone: it need not be thread-safe."""
    first = Victim(lanes[0], target, defense)
    if first.external:
        return [first]
    made = {lane: first if lane is lanes[0] else Victim(lane, target, defense) for lane in dict.fromkeys(lanes)}
    return [made[lane] for lane in lanes]


def _defend(defense: Function, points: Cloud, key: Key | None) -> Cloud:
    return defense(points) if key is None else defense(points, jax.random.fold_in(key, 0))


def _score(target: Function, points: Cloud, key: Key | None) -> Scores:
    return steps.log_probabilities(target(points) if key is None else target(points, jax.random.fold_in(key, 1)))


def _library(filename: str) -> bool:
    path = Path(filename)
    return filename.startswith("<") or "site-packages" in path.parts or path.is_relative_to(Path(__file__).parents[1])
