"""Shares work out among threads. JAX releases the interpreter while it computes, so they run side by side."""

import queue
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np


class Tasks:
    """Work that threads draw from. After `cancel` there is none left, and they stop at their next step."""

    def __init__(self, tasks: np.ndarray) -> None:
        self._tasks, self._lock, self.cancelled = tasks, threading.Lock(), False

    def take(self, count: int) -> np.ndarray:
        with self._lock:
            taken, self._tasks = self._tasks[:count], self._tasks[count:]
        return taken[:0] if self.cancelled else taken

    def cancel(self) -> None:
        self.cancelled = True


def gather[T](workers: Sequence[Iterator[T]], tasks: Tasks) -> Generator[T]:
    """Runs each generator in a thread and yields their results as they come. A single one runs in this thread."""
    if len(workers) == 1:
        yield from workers[0]
        return
    results: queue.SimpleQueue[T | None] = queue.SimpleQueue()

    def drain(worker: Iterator[T]) -> None:
        try:
            for result in worker:
                results.put(result)
        except BaseException:
            tasks.cancel()
            raise
        finally:
            results.put(None)

    with ThreadPoolExecutor(len(workers)) as pool:
        try:
            futures = [pool.submit(drain, worker) for worker in workers]
            for _ in workers:
                while (result := results.get()) is not None:
                    yield result
        finally:
            tasks.cancel()
    for future in futures:
        future.result()
