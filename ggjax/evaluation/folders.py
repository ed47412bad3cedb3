"""Run folders: reading a finished one, and claiming, filling and finishing one safely."""

import contextlib
import functools
import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np

from ggjax.errors import InputError
from ggjax.evaluation.identity import difference
from ggjax.evaluation.journal import Journal

FORMAT = 1
SUMMARY, CLOUDS, SAMPLES, PAGE, UNFINISHED = "summary.json", "clouds.npz", "samples.csv", "report.html", "unfinished"

_POLL_SECONDS = 0.1
_START_SECONDS = 900


class Run:
    """A finished run folder. `summary` is its summary.json; `clouds`, its clouds.npz, is read on first use."""

    def __init__(self, folder: str | os.PathLike[str], summary: dict[str, Any] | None = None) -> None:
        self.path = Path(folder)
        if summary is None and not (self.path / SUMMARY).is_file():
            if (self.path / UNFINISHED).is_dir():
                raise InputError(f"the run in {self.path} is unfinished; the command that began it resumes it")
            raise InputError(f"{self.path} is not a run folder: it has no {SUMMARY}")
        self.summary: dict[str, Any] = _read_json(self.path / SUMMARY) if summary is None else summary
        if (found := self.summary.get("format")) != FORMAT:
            raise InputError(f"{self.path / SUMMARY} has format {found}, but this version reads format {FORMAT}")

    @functools.cached_property
    def clouds(self) -> dict[str, np.ndarray]:
        try:
            with np.load(self.path / CLOUDS, allow_pickle=False) as file:
                return dict(file)
        except Exception as error:
            raise InputError(f"cannot read {self.path / CLOUDS}: {error}") from error

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"


class Folder:
    """A run folder while it is written. Process 0 locks and finishes it; every process adds to its journal."""

    def __init__(self, path: str | os.PathLike[str], identity: dict[str, Any]) -> None:
        self.path, self.identity = Path(path), identity
        self.leads = jax.process_index() == 0
        self.journal = Journal(self.path / UNFINISHED)
        self._claim = self.path / UNFINISHED / "identity.json"

    @property
    def complete(self) -> bool:
        return (self.path / SUMMARY).exists()

    @contextlib.contextmanager
    def held(self) -> Iterator[Folder]:
        """Makes sure that the folder is free or holds this very run, and keeps other runs out."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, not a folder")
        with contextlib.ExitStack() as stack:
            if not self.leads:
                self._await_leader()
            elif not self.complete:
                stack.enter_context(self._locked())
            if self.complete:
                self._must_equal(Run(self.path).summary.get("identity"))
            elif self._claim.exists():
                with contextlib.suppress(*([] if self.leads else [FileNotFoundError])):  # Process 0 may be done.
                    self.journal.refresh()
                if self.journal.finished and self.leads:
                    self._must_equal(_read_json(self._claim))
            elif self.leads and (taken := [name for name in (CLOUDS, SAMPLES, PAGE) if (self.path / name).exists()]):
                raise InputError(f"{self.path} holds a {taken[0]} that is not this run's; choose another folder")
            yield self

    def begin(self) -> None:
        """Marks the folder as this run's, which lets the other processes start."""
        if self.leads and not self.journal.finished:
            with _saving(self.path):
                self.journal.folder.mkdir(exist_ok=True)
                write_json(self._claim, self.identity)

    def add(self, table: np.ndarray) -> None:
        with _saving(self.path):
            self.journal.append(table)

    def finish(self, count: int, write: Callable[[np.ndarray], dict[str, Any]]) -> Run:
        """Waits for all `count` records. `write` saves them and returns the summary, which is written last."""
        while not (len(self.journal.finished) == count if self.leads else self.complete):
            time.sleep(_POLL_SECONDS)
            if self.leads:
                self.journal.refresh()
        if self.leads:
            with _saving(self.path):
                write_json(self.path / SUMMARY, write(self.journal.table()))
        return Run(self.path)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        made = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"another run is writing {self.path}") from None
        try:
            yield
        finally:
            journals = list(self.journal.folder.glob("*.journal"))
            if self.complete or not journals:
                for file in *journals, self._claim, Path(lock.lock_file):
                    file.unlink(missing_ok=True)
                for folder in [self.journal.folder, self.path][: 1 + made]:
                    with contextlib.suppress(OSError):  # Only an empty folder goes.
                        folder.rmdir()
            lock.release()

    def _must_equal(self, stored: Any) -> None:
        if stored != self.identity:
            cause = difference(stored, self.identity)
            raise InputError(f"{self.path} holds a different run: {cause}. Choose another folder, or delete that one")

    def _await_leader(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not self.complete:
            with contextlib.suppress(FileNotFoundError):
                if _read_json(self._claim) == self.identity:
                    return
            if time.monotonic() > deadline:
                raise InputError(f"process 0 began no such run in {self.path}; all need the same flags and one folder")
            time.sleep(_POLL_SECONDS)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Any]:
    """A binary file that takes the place of `path` only once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(content, indent=2, allow_nan=False).encode() + b"\n")


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"cannot read {path}: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} is not a run's: it holds no JSON object")
    return content


@contextlib.contextmanager
def _saving(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "What was saved is kept, and the same command goes on from there"
        raise OSError(error.errno, f"cannot write to {path}: {error.strerror or error}. {advice}") from error
