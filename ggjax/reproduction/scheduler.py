"""Runs named jobs on one folder, which any number of processes may share."""

import dataclasses
import fnmatch
import json
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from ggjax.errors import InputError
from ggjax.evaluation.folders import write_json


@dataclasses.dataclass(frozen=True)
class Job:
    name: str
    group: str
    """Jobs of one group share compiled code, so one process takes them in turn."""
    work: Callable[[], object]
    needs: tuple["Job", ...] = ()
    is_short: Callable[[], bool] = lambda: False
    """Whether it ended on a smaller sample than is asked for now, and so has work again."""


def select(jobs: Sequence[Job], patterns: Sequence[str], skipped: Sequence[str] = ()) -> list[Job]:
    """The jobs whose name or group matches a shell pattern, in the order of the patterns. No pattern means all."""

    def matching(pattern: str) -> list[Job]:
        found = [job for job in jobs if any(fnmatch.fnmatchcase(text, pattern) for text in (job.name, job.group))]
        if not found:
            raise InputError(f"no job matches {pattern!r}; --list names them")
        return found

    unwanted = {job.name for pattern in skipped for job in matching(pattern)}
    chosen = {job.name: job for pattern in patterns or ["*"] for job in matching(pattern)}
    return [job for name, job in chosen.items() if name not in unwanted]


class Scheduler:
    """One process's view of the folder. A job is locked while it runs, and leaves a record when it ends."""

    def __init__(self, folder: Path, *, log: Callable[[str], None], release: Callable[[], None] = lambda: None) -> None:
        """`release` is called between jobs of different groups, to free the compiled code of the one before."""
        self._folder, self._log, self._release = folder, log, release
        self._group: str | None = None
        self._started = time.time()

    def run(self, jobs: Sequence[Job]) -> dict[str, str]:
        """Does each job that no process holds or has finished. Returns the failed ones, with their causes."""
        for group in dict.fromkeys(job.group for job in jobs):
            with self._holding(f"groups/{group}", wait=False) as held:
                for job in jobs:
                    if held and job.group == group:
                        self._attempt(job, wait=False)
        # Every group is taken by now. Help with their ends, which their holders would reach last.
        for job in reversed(jobs):
            self._attempt(job, wait=False)
        return {job.name: cause for job in jobs if (cause := self._failure(job))}

    def finished(self, job: Job) -> bool:
        return self._path(job, "done").exists() and not job.is_short()

    def _failure(self, job: Job) -> str | None:
        """Why the job failed in any process since this one started. Older failures are tried again."""
        path = self._path(job, "failed")
        if self.finished(job) or not path.exists():
            return None
        failure = json.loads(path.read_text())
        return failure["cause"] if failure["time"] >= self._started else None

    def _attempt(self, job: Job, *, wait: bool) -> None:
        with self._holding(f"jobs/{job.name}", wait=wait) as held:
            if not held or self.finished(job) or self._failure(job):
                return
            for need in job.needs:
                self._attempt(need, wait=True)
            if self._group not in (None, job.group):
                self._release()
            self._group, start = job.group, time.time()
            try:
                if missing := [need.name for need in job.needs if not self.finished(need)]:
                    raise InputError(f"it needs {', '.join(missing)}, which failed")
                job.work()
            except Exception as error:
                cause = f"{type(error).__name__}: {error}".splitlines()[0]
                self._note(job, "failed", time=time.time(), cause=cause, traceback=traceback.format_exc())
                self._log(f"{job.name} failed: {cause}")
            else:
                self._note(job, "done", seconds=time.time() - start)
                self._log(f"{job.name} took {time.time() - start:.1f} s")

    def _path(self, job: Job, outcome: str) -> Path:
        return self._folder / outcome / f"{job.name}.json"

    def _note(self, job: Job, outcome: str, **record: Any) -> None:
        path = self._path(job, outcome)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, record)

    @contextmanager
    def _holding(self, name: str, *, wait: bool) -> Iterator[bool]:
        lock = filelock.FileLock(self._folder / "locks" / f"{name}.lock")
        try:
            lock.acquire(blocking=wait)
        except filelock.Timeout:
            yield False
            return
        try:
            yield True
        finally:
            lock.release()
