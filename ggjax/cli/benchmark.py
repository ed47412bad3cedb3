"""Times models, defenses, losses, geometry, attacks and the command line, and prints Markdown tables.

With --peer, a checkout of shikiw/SI-Adv is timed in the same run; that needs PyTorch, scikit-learn and Open3D.
"""

from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from absl import flags as absl

from ggjax.errors import InputError, unknown

_COMMANDS = "commands"


def define(flags: absl.FlagValues) -> None:
    on: dict[str, Any] = {"flag_values": flags}
    absl.DEFINE_list("only", ["*"], "Patterns of the cases to time, such as '*/forward,defense/*,commands'.", **on)
    absl.DEFINE_list("points", ["256", "1024", "8192"], "Cloud sizes.", **on)
    absl.DEFINE_list("batch_sizes", None, "At 1,024 points: 1,16 on a CPU and 1,128 on a GPU; less for more.", **on)
    absl.DEFINE_float("seconds", 1.0, "How long to repeat each measurement.", lower_bound=0, **on)
    absl.DEFINE_string("peer", None, "A checkout of shikiw/SI-Adv.", **on)


def run(flags: absl.FlagValues) -> None:
    import jax

    from ggjax import benchmark, data

    names = [*benchmark.CASES, _COMMANDS]
    for pattern in flags.only:
        if not any(fnmatch(name, pattern) for name in names):
            raise unknown("case", pattern, names)
    chosen = [name for name in names if any(fnmatch(name, pattern) for pattern in flags.only)]
    gpu = jax.default_backend() != "cpu"
    sizes = _counts("points", flags.points)
    batches = _counts("batch_sizes", flags.batch_sizes or ["1", "128" if gpu else "16"])
    peer = _peer(Path(flags.peer), gpu) if flags.peer else None

    limit = benchmark.matrix_limit()
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}; matrix products reach {limit / 1e9:.0f} GFLOP/s\n")
    print(benchmark.HEADER)
    for size in sizes:
        fitted = sorted({max(min(batch, 2), batch * 1024 // max(size, 1024)) for batch in batches})
        clouds = data.load("demo", points=size, limit=max(fitted)).points
        for name in filter(benchmark.CASES.__contains__, chosen):
            print(benchmark.time_case(name, clouds, fitted, flags.seconds, peer).markdown(limit), flush=True)
    if _COMMANDS in chosen:
        print(f"\n{benchmark.time_commands()}")


def _counts(flag: str, words: list[str]) -> list[int]:
    if not all(word.strip().isdecimal() and int(word) for word in words):
        raise InputError(f"--{flag} takes positive whole numbers, not {','.join(words)}")
    return [int(word) for word in words]


def _peer(checkout: Path, gpu: bool) -> Any:
    try:
        from ggjax.benchmark.peer import Peer
    except ImportError as error:
        raise InputError("--peer needs PyTorch: install ggjax with its `torch` extra") from error
    return Peer(checkout, gpu)
