"""Runs per-cloud functions over batches on one device, and keeps all devices and cores busy."""

import dataclasses
import functools
import os
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np

from ggjax.errors import InputError

T = TypeVar("T")

_SLOTS = 256
_SLOT_POINTS = 1024
_MAX_THREADS = 8


@dataclasses.dataclass(frozen=True)
class Execution:
    """How the work is laid out; `None` chooses by device. On a CPU only `vectorize` can change a result's bits."""

    batch_size: int | None = None
    """Clouds in flight in each thread: 1 on a CPU; on an accelerator 256, and fewer for few or large clouds."""
    tail_size: int | None = None
    """The batch narrows to this, once, when no more clouds than this are left. The default is a quarter."""
    threads: int | None = None
    """Threads for each device: on a CPU they share out the cores, up to 8; on an accelerator 1."""
    vectorize: bool | None = None
    """Whether a batch runs under `vmap` (accelerators) or cloud by cloud through one compiled function (CPUs)."""

    def __post_init__(self) -> None:
        for name in ("batch_size", "tail_size", "threads"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise InputError(f"{name} must be at least 1, not {value}")

    def lanes(self, clouds: int, points: int, clock: "Clock") -> list["Lane"]:
        """One lane for each thread; the threads of a device share theirs."""
        devices = jax.local_devices()
        cpu = devices[0].platform == "cpu"
        vectorize = not cpu if self.vectorize is None else self.vectorize
        share = -(-clouds // (len(devices) * jax.process_count()))
        fitting = _SLOTS // _power_of_two(-(-points // _SLOT_POINTS)) ** 2
        width = self.batch_size or (max(1, min(fitting, _power_of_two(share))) if vectorize else 1)
        tail = min(width, self.tail_size or max(1, width // 4))
        threads = self.threads or (max(1, min(_cores(), _MAX_THREADS) // len(devices)) if cpu else 1)
        return [Lane(device, width, tail, vectorize, clock) for device in devices] * threads


class Clock:
    """Splits the time that passes into compiling and working."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.compiling = 0.0
        self._start, self._given = time.perf_counter(), np.zeros(2)

    def lap(self) -> tuple[float, float]:
        """Seconds of work and of compiling that no earlier lap has given out."""
        totals = np.maximum([time.perf_counter() - self._start - self.compiling, self.compiling], self._given)
        if self.lock.locked():  # Compiling is under way, and is booked as such when it ends.
            totals[0] = self._given[0]
        (work, compiling), self._given = totals - self._given, totals
        return work, compiling


class Lane:
    """One device, with the width of its batches."""

    def __init__(self, device: jax.Device, width: int, tail: int, vectorize: bool, clock: Clock) -> None:
        self.width, self.tail, self.vectorize, self.clock = width, tail, vectorize, clock
        self.sharding = jax.sharding.SingleDeviceSharding(device)
        self._pick = self._compiled(_pick, ())

    def map(self, function: Callable[..., Any], *shared: Any) -> Callable[..., Any]:
        """Turns `function(*shared, *one_cloud)` into `f(live, *batch)`.

        `live` lists the rows that matter; the others are padding. Weights in `shared` go to the device once, and are
        arguments of the compiled code, so other weights of the same shapes reuse it.
        """
        compiled = self._compiled(_over_rows(function, len(shared), self.vectorize), shared)

        def mapped(live: np.ndarray, *batch: Any) -> Any:
            width = len(jax.tree.leaves(batch)[0])
            if self.vectorize or width == 1:
                return compiled(*batch)
            rows = [compiled(*self.pick([batch], [row])) for row in live]
            return self.pick(rows + rows[:1] * (width - len(rows)), spread(live, width))

        return mapped

    def pick(self, batches: Sequence[T], rows: Any) -> T:
        """The given rows of the batches laid end to end, without leaving the device."""
        return self._pick(list(batches), np.asarray(rows, np.int32))

    def _compiled(self, function: Callable[..., Any], shared: tuple[Any, ...]) -> Callable[..., Any]:
        jitted, shared = _jitted(function, self.sharding), jax.device_put(shared, self.sharding)
        programs: dict[Any, Any] = {}

        def call(*arguments: Any) -> Any:
            leaves, structure = jax.tree.flatten(arguments)
            signature = structure, *((leaf.shape, leaf.dtype) for leaf in leaves)
            if signature not in programs:
                with (
                    self.clock.lock
                ):  # Threads that need the same program wait for it, and then find it in JAX's cache.
                    start = time.perf_counter()
                    shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), arguments)
                    programs[signature] = jitted.lower(*shared, *shapes).compile()
                    self.clock.compiling += time.perf_counter() - start
            return programs[signature](*shared, *arguments)

        return call


def padded(batch: T, width: int) -> T:
    """NumPy arrays filled up to `width` rows with copies of their first."""
    return jax.tree.map(lambda rows: np.concatenate([rows, np.repeat(rows[:1], width - len(rows), 0)]), batch)


def spread(live: np.ndarray, width: int) -> np.ndarray:
    """Indices that put results for the `live` rows in their places, and the first of them everywhere else."""
    indices = np.zeros(width, np.int32)
    indices[live] = np.arange(len(live))
    return indices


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


def gather(workers: Sequence[Iterator[T]], tasks: Tasks) -> Generator[T, None, None]:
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


@functools.cache
def _jitted(function: Callable[..., Any], sharding: jax.sharding.Sharding) -> Any:
    return jax.jit(function, in_shardings=sharding, out_shardings=sharding)


@functools.cache
def _over_rows(function: Callable[..., Any], shared: int, vectorize: bool) -> Callable[..., Any]:
    """`function` over a leading axis: any width under `vmap`, else a width of one, so that branches stay branches."""

    @functools.wraps(function)
    def batched(*arguments: Any) -> Any:
        one, batch = functools.partial(function, *arguments[:shared]), arguments[shared:]
        if vectorize:
            return jax.vmap(one)(*batch)
        return jax.tree.map(lambda leaf: jax.numpy.expand_dims(leaf, 0), one(*jax.tree.map(lambda x: x[0], batch)))

    return batched


def _pick(batches: list[T], rows: jax.Array) -> T:
    return jax.tree.map(lambda *leaves: jax.numpy.concatenate(leaves)[rows], *batches)


def _power_of_two(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
