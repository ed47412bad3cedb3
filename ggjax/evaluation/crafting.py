"""A transfer attack's clouds, made once and graded on any number of targets."""

import contextlib
import dataclasses
import os
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from ggjax.attacks.interface import Attack
from ggjax.data import Dataset
from ggjax.errors import InputError
from ggjax.evaluation import steps, summary
from ggjax.evaluation.folders import CLOUDS, Folder, Run, replacing
from ggjax.evaluation.identity import describe
from ggjax.evaluation.journal import records
from ggjax.evaluation.lanes import Clock, Execution
from ggjax.evaluation.screening import Progress
from ggjax.evaluation.search import Search, Start
from ggjax.evaluation.threads import Tasks, gather

_MADE = ("adversarial", "source", "repaired")


@dataclasses.dataclass(frozen=True, eq=False)
class Crafted:
    """What `craft` made. `attack_dataset` takes it in place of the attack, and gives the same results."""

    attack: Attack
    folder: Run

    @property
    def seed(self) -> int:
        return self.folder.summary["identity"]["seed"]

    @property
    def indices(self) -> np.ndarray:
        """The places in their split of the clouds that it was made from."""
        return self.folder.clouds["marks"] >> 32

    def of(self, dataset: Dataset) -> dict[str, np.ndarray]:
        """The crafted arrays for a dataset: the one they were made from, or any part of it."""
        places = {mark: row for row, mark in enumerate(self.folder.clouds["marks"].tolist())}
        marks = [] if dataset.labels is None else _marks(dataset, dataset.labels).tolist()
        if not marks or not places.keys() >= set(marks):
            raise InputError(f"the clouds in {self.folder.path} were crafted from other data")
        return {name: self.folder.clouds[name][[places[mark] for mark in marks]] for name in _MADE}


def craft(
    attack: Attack,
    dataset: Dataset,
    folder: str | os.PathLike[str],
    *,
    seed: int = 0,
    execution: Execution | None = None,
    progress: Progress | None = None,
) -> Crafted:
    """Runs a transfer attack on every cloud, with no target. The folder keeps the work, and resumes it."""
    labels = dataset.labels
    if attack.asks:
        raise InputError(f"{type(attack).__name__} queries its target, so it cannot be crafted without one")
    if labels is None:
        raise InputError("crafting without a target needs labels")
    steps.check(attack, dataset.points.shape[1], 0)
    with Folder(folder, identity(attack, dataset, seed)).held() as held:
        if held.complete:
            return Crafted(attack, Run(folder))
        held.begin()
        clock = Clock()
        lanes = (execution or Execution()).lanes(len(dataset), dataset.points.shape[1], clock)
        searches = {lane: Search(lane, [attack]) for lane in dict.fromkeys(lanes)}
        tasks = share([held], len(dataset))

        def work(search: Search) -> Iterator[np.ndarray]:
            while len(rows := tasks.take(search.lane.width)):
                seeds, places = np.full(len(rows), seed, np.int32), dataset.indices[rows].astype(np.int32)
                own = [np.repeat(setting, len(rows), 0) for setting in search.own]
                found = search.transfer(Start(rows, own, seeds, places, dataset.points[rows], labels[rows], None))
                yield records(task=rows, adversarial=found.points, source=found.source, repaired=found.repaired)

        def write(table: np.ndarray) -> dict[str, Any]:
            with replacing(held.path / CLOUDS) as file:
                np.savez(
                    file, marks=_marks(dataset, labels), allow_pickle=False, **{name: table[name] for name in _MADE}
                )
            return {"identity": held.identity, **summary.provenance(table)}

        save([work(searches[lane]) for lane in lanes], tasks, [held], len(dataset), clock, progress)
        return Crafted(attack, held.finish(len(dataset), write))


def identity(attack: Attack, dataset: Dataset, seed: int) -> dict[str, Any]:
    """All that decides the crafted clouds."""
    return {"crafted": describe(attack), "data": dataset.digest, "seed": seed}


def _marks(dataset: Dataset, labels: np.ndarray) -> np.ndarray:
    """A number for each cloud that joins its index to a checksum of its points and label."""
    sums = [zlib.crc32(cloud.tobytes(), label) for cloud, label in zip(dataset.points, labels.tolist(), strict=True)]
    return dataset.indices.astype(np.int64) << 32 | np.array(sums)


def share(folders: Sequence[Folder], count: int) -> Tasks:
    """This process's part of the unfinished work. Task `f * count + row` is that row in folder f."""
    mine = np.arange(jax.process_index(), len(folders) * count, jax.process_count())
    finished = [f * count + row for f, folder in enumerate(folders) for row in folder.journal.finished]
    return Tasks(np.setdiff1d(mine, finished))


def save(
    workers: Sequence[Iterator[np.ndarray]],
    tasks: Tasks,
    folders: Sequence[Folder],
    count: int,
    clock: Clock,
    progress: Progress | None,
) -> None:
    """Runs the workers, and adds their records to the folders' journals as they come."""

    def report() -> None:
        if progress:
            if jax.process_count() > 1 and jax.process_index() == 0:
                for folder in folders:
                    folder.journal.refresh()
            progress(sum(len(folder.journal.finished) for folder in folders), count * len(folders))

    report()
    with contextlib.closing(gather(workers, tasks)) as results:
        for table in results:
            work, compiling = np.divide(clock.lap(), len(table) * jax.process_count())
            table["seconds"], table["compile_seconds"] = work, compiling
            owners, table["task"] = np.divmod(table["task"], count)
            for owner in np.unique(owners):
                folders[owner].add(table[owners == owner])
            report()
