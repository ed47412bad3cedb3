"""Runs per-cloud functions over batches on one device, in the way that suits it."""

import contextlib
import dataclasses
import functools
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from ggjax.errors import InputError

_SLOTS = 256
_SLOT_POINTS = 1024
_MAX_THREADS = 8
_MEMORY = 2e9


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
    memory_gb: float | None = None
    """Working memory for each device; a `vmap` that needs more runs in chunks. Half of what JAX may take, or 2."""

    def __post_init__(self) -> None:
        for name in ("batch_size", "tail_size", "threads"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise InputError(f"{name} must be at least 1, not {value}")
        if self.memory_gb is not None and not self.memory_gb > 0:
            raise InputError(f"memory_gb must be above 0, not {self.memory_gb}")

    def lanes(self, clouds: int, points: int, clock: Clock) -> list[Lane]:
        """One lane for each thread; the threads of a device share theirs."""
        devices = jax.local_devices()
        cpu = devices[0].platform == "cpu"
        vectorize = not cpu if self.vectorize is None else self.vectorize
        share = -(-clouds // (len(devices) * jax.process_count()))
        fitting = _SLOTS // _power_of_two(-(-points // _SLOT_POINTS)) ** 2
        width = self.batch_size or (max(1, min(fitting, _power_of_two(share))) if vectorize else 1)
        tail = min(width, self.tail_size or max(1, width // 4))
        threads = self.threads or (max(1, min(_cores(), _MAX_THREADS) // len(devices)) if cpu else 1)
        limit = (devices[0].memory_stats() or {}).get("bytes_limit") or 2 * _MEMORY
        memory = (self.memory_gb * 1e9 if self.memory_gb else limit / 2) / threads
        return [Lane(device, width, tail, vectorize, memory, clock) for device in devices] * threads


class Clock:
    """Splits the time that passes into working and compiling."""

    def __init__(self) -> None:
        self._compiler, self._books = threading.Lock(), threading.Lock()
        self._seconds, self._compiling, self._since = [0.0, 0.0], False, time.perf_counter()

    @contextlib.contextmanager
    def compile(self) -> Iterator[None]:
        """Lets one thread compile at a time."""
        with self._compiler:
            self._book(compiling=True)
            try:
                yield
            finally:
                self._book(compiling=False)

    def lap(self) -> list[float]:
        """Seconds of work and of compiling since the last lap."""
        self._book()
        with self._books:
            seconds, self._seconds = self._seconds, [0.0, 0.0]
        return seconds

    def _book(self, compiling: bool | None = None) -> None:
        with self._books:
            now = time.perf_counter()
            self._seconds[self._compiling] += now - self._since
            self._since, self._compiling = now, self._compiling if compiling is None else compiling


class Lane:
    """One device, with the width of its batches and the working memory that one call may take."""

    def __init__(self, device: Any, width: int, tail: int, vectorize: bool, memory: float, clock: Clock) -> None:
        self.width, self.tail, self.vectorize, self.memory, self.clock = width, tail, vectorize, memory, clock
        self.sharding = jax.sharding.make_single_device_sharding(device)
        self._pick = self._by_shape(lambda shapes: _jitted(_pick, self.sharding).lower(*shapes).compile(), ())

    def map(self, function: Callable[..., Any], *shared: Any) -> Callable[..., Any]:
        """Turns `function(*shared, *one_cloud)` into `f(live, *batch)`.

        `live` lists the rows that matter; the others are padding. Weights in `shared` go to the device once, and are
        arguments of the compiled code, so other weights of the same shapes reuse it.
        """
        shared = jax.device_put(shared, self.sharding)
        compiled = self._by_shape(functools.partial(self._fitted, function, shared), shared)

        def mapped(live: np.ndarray, *batch: Any) -> Any:
            width = _width(batch)
            if self.vectorize or width == 1:
                return compiled(*batch)
            rows = [compiled(*self.pick([batch], [row])) for row in live]
            return self.pick(rows + rows[:1] * (width - len(rows)), spread(live, width))

        return mapped

    def pick[T](self, batches: Sequence[T], rows: Any) -> T:
        """The given rows of the batches laid end to end, without leaving the device."""
        return self._pick(list(batches), np.asarray(rows, np.int32))

    def _fitted(self, function: Callable[..., Any], shared: tuple[Any, ...], shapes: tuple[Any, ...]) -> Any:
        """The program for a batch. One that would need too much memory goes through the batch in chunks."""
        chunk = width = _width(shapes)
        while True:
            jitted = _jitted(_over_rows(function, len(shared), chunk if self.vectorize else None), self.sharding)
            try:
                program = jitted.lower(*shared, *shapes).compile()
                needed = getattr(program.memory_analysis(), "temp_size_in_bytes", 0)
            except jax.errors.JaxRuntimeError as error:  # A GPU's compiler tries its kernels at full size.
                if chunk == 1 or "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                needed = 4 * self.memory
            if chunk == 1 or needed <= self.memory:
                return program
            most = max(1, int(chunk * self.memory / needed))
            chunk = next(size for size in range(most, 0, -1) if width % size == 0)

    def _by_shape(self, compile_for: Callable[[Any], Any], shared: tuple[Any, ...]) -> Callable[..., Any]:
        """Compiles on the first call with each set of shapes, on the clock."""
        programs: dict[Any, Any] = {}

        def call(*arguments: Any) -> Any:
            leaves, structure = jax.tree.flatten(arguments)
            signature = structure, *((leaf.shape, leaf.dtype) for leaf in leaves)
            if signature not in programs:
                with self.clock.compile():
                    if signature not in programs:  # Another thread may have made it meanwhile.
                        shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]
                        programs[signature] = compile_for(jax.tree.unflatten(structure, shapes))
            return programs[signature](*shared, *arguments)

        return call


def padded[T](batch: T, width: int) -> T:
    """NumPy arrays filled up to `width` rows with copies of their first."""
    return jax.tree.map(lambda rows: np.concatenate([rows, np.repeat(rows[:1], width - len(rows), 0)]), batch)


def spread(live: np.ndarray, width: int) -> np.ndarray:
    """Indices that put results for the `live` rows in their places, and the first of them everywhere else."""
    indices = np.zeros(width, np.int32)
    indices[live] = np.arange(len(live))
    return indices


@functools.cache
def _jitted(function: Callable[..., Any], sharding: jax.sharding.Sharding) -> Any:
    return jax.jit(function, in_shardings=sharding, out_shardings=sharding)


@functools.cache
def _over_rows(function: Callable[..., Any], shared: int, chunk: int | None) -> Callable[..., Any]:
    """`function` under `vmap`, `chunk` rows at a time. None is for a batch of one, where branches stay branches."""

    @functools.wraps(function)
    def batched(*arguments: Any) -> Any:
        one, batch = functools.partial(function, *arguments[:shared]), arguments[shared:]
        if chunk is None:
            return jax.tree.map(lambda leaf: jax.numpy.expand_dims(leaf, 0), one(*jax.tree.map(lambda x: x[0], batch)))
        if chunk == _width(batch):
            return jax.vmap(one)(*batch)
        return jax.lax.map(lambda row: one(*row), batch, batch_size=chunk)

    return batched


def _width(batch: Any) -> int:
    return jax.tree.leaves(batch)[0].shape[0]


def _pick[T](batches: list[T], rows: jax.Array) -> T:
    return jax.tree.map(lambda *leaves: jax.numpy.concatenate(leaves)[rows], *batches)


def _power_of_two(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
