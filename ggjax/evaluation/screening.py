"""What the target makes of the clean clouds."""

from collections.abc import Callable, Iterator

import numpy as np

from ggjax.data import Dataset
from ggjax.errors import InputError
from ggjax.evaluation.intervals import wilson
from ggjax.evaluation.lanes import Clock, Execution
from ggjax.evaluation.threads import Tasks, gather
from ggjax.evaluation.victims import Part, Victim, victims

Progress = Callable[[int, int], None]
"""Is told how many clouds are finished, and of how many."""

_FEWEST = 20
_LOOKS = (20, 80, 320)
_NEAR = 0.15
"""Accuracy is near chance when it is less than this share of the way from chance to perfect."""


class Screen:
    """The target's answers about the clean clouds, each asked once."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._known: dict[int, np.ndarray] = {}

    def scores(self, victim: Victim, rows: np.ndarray) -> np.ndarray:
        if missing := [row for row in dict.fromkeys(rows.tolist()) if row not in self._known]:
            scores = victim.ask_all(self.dataset.points[missing])
            self._check_classes(scores.shape[1])
            self._known.update(zip(missing, scores, strict=True))
        return np.stack([self._known[row] for row in rows.tolist()])

    def labels(self, rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The dataset's labels, or the clean predictions where it has none."""
        return (scores.argmax(1) if self.dataset.labels is None else self.dataset.labels[rows]).astype(np.int32)

    def stop_near_chance(self, victim: Victim) -> None:
        """Raises if the target is hardly better than guessing. It looks at more clouds only while in doubt."""
        if self.dataset.labels is None or len(self.dataset) < _FEWEST:
            return
        order = np.random.default_rng(0).permutation(len(self.dataset))
        for look in _LOOKS:
            scores = self.scores(victim, order[:look])
            right, count = int((scores.argmax(1) == self.dataset.labels[order[:look]]).sum()), len(scores)
            if wilson(right, count)[0] > _threshold(scores.shape[1]):
                return
        refuse_near_chance(right, count, scores.shape[1])

    def _check_classes(self, count: int) -> None:
        labels, classes = self.dataset.labels, self.dataset.classes
        expected = len(classes) if classes else max(count, 0 if labels is None else int(labels.max()) + 1)
        if count != expected:
            raise InputError(
                f"the target scores {count} classes, but the data is labelled for {expected}; name the target's "
                "classes in the order of its scores (--classes), and use a surrogate that knows them"
            )


def refuse_near_chance(right: int, count: int, classes: int) -> None:
    """Raises, naming the likely causes, if so few of at least 20 clean clouds are classified right."""
    if count >= _FEWEST and right / count < _threshold(classes):
        raise InputError(
            f"the target is right on only {right} of {count} clean clouds, near chance for {classes} classes. Likely "
            "causes: another up axis (--up_axis), another class order (--classes), untrained or wrong weights, a model "
            "that expects other scaling, or a defense that ruins it. --allow_chance goes on regardless"
        )


def classify(
    target: Part,
    dataset: Dataset,
    *,
    defense: Part | None = None,
    execution: Execution | None = None,
    progress: Progress | None = None,
) -> np.ndarray:
    """The defended target's prediction for each cloud."""
    lanes = (execution or Execution()).lanes(len(dataset), dataset.points.shape[1], Clock())
    screen, tasks = Screen(dataset), Tasks(np.arange(len(dataset)))

    def work(victim: Victim) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        while len(rows := tasks.take(victim.lane.width)):
            yield rows, screen.scores(victim, rows).argmax(1)

    predictions, done = np.zeros(len(dataset), np.int32), 0
    for rows, found in gather([work(victim) for victim in victims(lanes, target, defense)], tasks):
        predictions[rows], done = found, done + len(rows)
        if progress:
            progress(done, len(dataset))
    return predictions


def _threshold(classes: int) -> float:
    return 1 / classes + _NEAR * (1 - 1 / classes)
