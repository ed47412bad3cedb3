"""One thread's part of a run: it screens clean clouds, attacks them and grades the results."""

import dataclasses
import time
from collections.abc import Iterator

import jax
import numpy as np

from ggjax.attacks.interface import Attack
from ggjax.evaluation import steps
from ggjax.evaluation.grading import Grader
from ggjax.evaluation.screening import Screen
from ggjax.evaluation.search import Found, Search, Start, rows
from ggjax.evaluation.threads import Tasks

_PATIENCE = 10.0
"""Seconds for which finished clouds wait to fill a batch before they are graded and saved anyway."""


@dataclasses.dataclass
class Worker:
    """Iterating gives graded records. Task `job * len(dataset) + row` is that cloud under that job's settings."""

    attack: Attack
    """Any member of the family."""
    search: Search
    crafted: dict[str, np.ndarray] | None
    """A transfer attack's clouds, if they were made beforehand."""
    grader: Grader
    screen: Screen
    seeds: np.ndarray
    max_queries: int
    tasks: Tasks
    _finished: list[Found] = dataclasses.field(default_factory=list)

    def __iter__(self) -> Iterator[np.ndarray]:
        victim, last = self.grader.victim, time.monotonic()
        asking = self.search.query(self._draw, victim, self.max_queries, self.tasks)
        for found in asking if self.attack.asks else self._transfer():
            self._finished += [] if found is None else [found]
            # A user's function may fail at any call, and is not asked about padding, so nothing waits for it.
            hurry = victim.external or time.monotonic() - last > _PATIENCE
            for table in self._graded(1 if hurry else victim.lane.width):
                last = time.monotonic()
                yield table
        yield from self._graded(1)

    def _transfer(self) -> Iterator[Found | None]:
        while (start := self._draw()) is not None:
            if not len(start.task):
                yield None
            elif self.crafted is None:
                yield self.search.transfer(start)
            else:
                made, zero = rows(self.crafted, start.task), np.zeros_like(start.label)
                yield Found(start.task, made["adversarial"], made["source"], zero, zero + steps.NEVER, made["repaired"])

    def _draw(self) -> Start | None:
        """The next clouds to attack. Those that stay as they are go straight to grading."""
        if not len(tasks := self.tasks.take(self.search.lane.width)):
            return None
        start = self._start(tasks)
        unchanged = steps.spared(self.attack.one_to_one, start.scores.argmax(1), start.label)
        unchanged |= self.attack.asks and self.max_queries == 1
        if count := int(unchanged.sum()):
            source = np.tile(np.arange(start.clean.shape[1], dtype=np.int32), (count, 1))
            queries, never = np.full(count, self.attack.asks, np.int32), np.full(count, steps.NEVER, np.int32)
            repaired = np.zeros(count, bool)
            self._finished.append(Found(tasks[unchanged], start.clean[unchanged], source, queries, never, repaired))
        return rows(start, ~unchanged)

    def _start(self, tasks: np.ndarray) -> Start:
        dataset = self.screen.dataset
        jobs, clouds = np.divmod(tasks, len(dataset))
        scores = self.screen.scores(self.grader.victim, clouds)
        places, labels = dataset.indices[clouds].astype(np.int32), self.screen.labels(clouds, scores)
        return Start(
            tasks, rows(self.search.own, jobs), self.seeds[jobs], places, dataset.points[clouds], labels, scores
        )

    def _graded(self, least: int) -> Iterator[np.ndarray]:
        """Grades batches while at least this many clouds are waiting."""
        width = self.search.lane.width
        while sum(len(found.task) for found in self._finished) >= least:
            joined = jax.tree.map(lambda *parts: np.concatenate(parts), *self._finished)
            found, self._finished = rows(joined, slice(width)), [rows(joined, slice(width, None))]
            if not len(self._finished[0].task):
                self._finished = []
            yield self.grader(self._start(found.task), found, asks=self.attack.asks, one_to_one=self.attack.one_to_one)
