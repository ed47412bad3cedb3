"""Process-wide settings. The library never makes them; the command line does, before JAX is imported."""

import ctypes
import os
import platform
import sys
from pathlib import Path

from absl import flags as absl

from ggjax.errors import InputError

_CACHE_BYTES = 4 << 30
# Parameters of mallopt, from glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -2, -4, -8


def define_hosts(flags: absl.FlagValues) -> None:
    """The flags of a command that can run on several hosts. `prepare` acts on them."""
    absl.DEFINE_string("coordinator", None, "HOST:PORT of process 0, to run on several hosts.", flag_values=flags)
    absl.DEFINE_integer("processes", None, "How many processes take part.", lower_bound=1, flag_values=flags)
    absl.DEFINE_integer("process", None, "This process's number, from 0.", lower_bound=0, flag_values=flags)


def prepare(flags: absl.FlagValues) -> None:
    """Tunes the allocator, turns on the compilation cache and joins the other hosts. The user's own variables win."""
    tune_allocator()
    _cache_compiled_code()
    # A user's model in another framework needs its share of the GPU.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if "coordinator" in flags:
        join_hosts(flags.coordinator, flags.processes, flags.process)


def abandon_hosts(status: int) -> None:
    """Ends a failed process of several at once. On an ordinary exit it would wait for the others, and they for it."""
    if "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


def tune_allocator() -> None:
    """Makes glibc keep freed memory. Otherwise each large temporary of XLA is mapped and paged in afresh."""
    if platform.libc_ver()[0] != "glibc" or any(name.startswith("MALLOC_") for name in os.environ):
        return
    mallopt = ctypes.CDLL(None).mallopt
    for parameter, value in {_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: -1, _M_ARENA_MAX: 1, _M_TOP_PAD: 256 << 20}.items():
        mallopt(parameter, value)


def _cache_compiled_code() -> None:
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ggjax"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return  # A read-only home costs compile time and nothing else.
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_CACHE_BYTES))


def join_hosts(coordinator: str | None, processes: int | None, process: int | None) -> None:
    """Connects to the other processes, at the given address only: no cluster is searched for."""
    if coordinator is None and processes is None and process is None:
        return
    if coordinator is None or processes is None or process is None:
        raise InputError("--coordinator, --processes and --process go together")
    if process >= processes:
        raise InputError(f"--process must be below --processes={processes}, not {process}")
    host, _, port = coordinator.rpartition(":")
    if not host or not port.isdecimal():
        raise InputError(f"--coordinator must be HOST:PORT, not {coordinator!r}")

    import jax

    jax.distributed.initialize(
        coordinator,
        processes,
        process,
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator,  # JAX would listen on every interface.
    )
