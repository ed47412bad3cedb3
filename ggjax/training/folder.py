"""A training folder: the best weights so far as a checkpoint, and under `state/` all that resuming needs."""

import contextlib
import dataclasses
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import jax

from ggjax.errors import InputError
from ggjax.training.steps import State
from ggjax.zoo import checkpoints

_LOCK = ".lock"


@dataclasses.dataclass
class Progress:
    step: int = 0
    done: float = 0.0
    """The share of the schedule that lies behind."""
    seconds: float = 0.0
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    """The validation figures, each with its epoch."""


@dataclasses.dataclass(frozen=True)
class Folder:
    """On several hosts all processes share it, and process 0 holds its lock."""

    path: Path
    run: dict[str, Any]
    """What identifies the run: another one may not write here."""

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        if jax.process_index():
            yield
            return
        self.path.mkdir(parents=True, exist_ok=True)
        cards = [at for at in (self.path, self.path / "state") if (at / checkpoints.CARD).exists()]
        for at in cards:
            stored = checkpoints.read_card(at).get("run", {})
            if changed := [name for name in self.run if stored.get(name) != self.run[name]]:
                raise InputError(f"{self.path} holds a run with another {changed[0]}; choose another folder")
        if not cards and {entry.name for entry in self.path.iterdir()} - {_LOCK, "state"}:
            raise InputError(f"{self.path} is not empty; choose another folder")
        try:
            lock = filelock.FileLock(self.path / _LOCK).acquire(blocking=False)
        except filelock.Timeout as error:
            raise InputError(f"another run is writing to {self.path}") from error
        with lock:
            yield

    @property
    def finished(self) -> bool:
        return (self.path / checkpoints.CARD).exists() and checkpoints.read_card(self.path)["finished"]

    def resume(self, fresh: State) -> tuple[State, Progress]:
        """The saved state, or else `fresh`."""
        if not (self.path / "state" / checkpoints.CARD).exists():
            return fresh, Progress()
        leaves, card = checkpoints.restore(self.path / "state")
        return jax.tree.unflatten(jax.tree.structure(fresh), leaves["leaves"]), Progress(**card["progress"])

    def save_state(self, state: State, progress: Progress) -> None:
        card = {"run": self.run, "progress": dataclasses.asdict(progress)}
        checkpoints.save(self.path / "state", {"leaves": jax.tree.leaves(state)}, card)

    def save_weights(self, variables: Any, card: dict[str, Any]) -> None:
        checkpoints.save(self.path, variables, {**card, "run": self.run, "finished": False})

    def finish(self, facts: dict[str, Any]) -> None:
        """Adds the facts to the card of the best weights, and removes the state."""
        if not jax.process_index():
            checkpoints.amend(self.path, {**facts, "finished": True})
            shutil.rmtree(self.path / "state")
        checkpoints.wait_for_hosts()
