"""The clock, and the table of results."""

import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.extend
import numpy as np

from ggjax.benchmark.cases import CASES

if TYPE_CHECKING:
    from ggjax.benchmark.peer import Peer

HEADER = (
    "| Case | Points | Alone, ms | Batched, ms | Peer, ms | Ratio | Of the limit | Compile, s | Memory, MB |\n"
    "|---|---:|---:|---:|---:|---:|---:|---:|---:|"
)


@dataclasses.dataclass
class Row:
    """One case at one size. Times are milliseconds for each cloud, by batch size."""

    case: str
    points: int
    ours: dict[int, float] = dataclasses.field(default_factory=dict)
    peer: dict[int, float] = dataclasses.field(default_factory=dict)
    compile_seconds: float = 0.0
    megabytes: float = 0.0
    """XLA's peak for the smallest batch: arguments, temporaries and results."""
    flops: float = 0.0
    """Those of the matrix products, for each cloud; 0 where a loop's length is not known."""

    def markdown(self, limit: float) -> str:
        """The line under `HEADER`. The ratio sets each side's best batch against the other's."""
        best, peer = min(self.ours.values()), min(self.peer.values(), default=math.nan)
        batched = min((ms for batch, ms in self.ours.items() if batch > 1), default=math.nan)
        used = f"{self.flops / (best / 1e3) / limit:.0%}" if self.flops else ""
        times = [_figure(x) for x in (self.ours.get(1, math.nan), batched, peer, peer / best)]
        cells = [self.case, str(self.points), *times, used, f"{self.compile_seconds:.1f}", f"{self.megabytes:.0f}"]
        return f"| {' | '.join(cells)} |"


def time_case(name: str, clouds: np.ndarray, batches: Sequence[int], seconds: float, peer: Peer | None) -> Row:
    """The best time of ours and of the peer's, each repeated for about `seconds` at each batch size."""
    row = Row(name, clouds.shape[1])
    for batch in (max(batches),) if name.endswith("/training") else sorted(batches, reverse=True):
        function, arguments, units = CASES[name](jax.device_put(clouds[:batch]))
        began = time.perf_counter()
        traced = jax.jit(function).trace(*arguments)
        program = traced.lower().compile()
        row.compile_seconds = time.perf_counter() - began
        memory: Any = program.memory_analysis()
        row.megabytes = (memory.argument_size_in_bytes + memory.temp_size_in_bytes + memory.output_size_in_bytes) / 1e6
        row.flops = max(_flops(traced.jaxpr.jaxpr), 0.0) / batch / units
        share = 1e3 / batch / units
        row.ours[batch] = share * _best(lambda: jax.block_until_ready(program(*arguments)), seconds)  # noqa: B023
        if peer and (theirs := peer.case(name, clouds[:batch])):
            row.peer[batch] = share * _best(theirs, seconds)
    return row


def matrix_limit() -> float:
    """The float32 FLOP/s of one large matrix product."""
    size = 2048 if jax.default_backend() == "cpu" else 8192
    matrix = jax.random.normal(jax.random.key(0), (size, size))
    product = jax.jit(lambda a: jax.numpy.matmul(a, a, precision="highest"))
    return 2 * size**3 / _best(lambda: product(matrix).block_until_ready(), 0.5)


def _figure(x: float) -> str:
    return "" if math.isnan(x) else np.format_float_positional(x, 3, fractional=False, trim="-")


def _best(call: Callable[[], Any], seconds: float) -> float:
    """The least of at least two calls, since the first warms the caches."""
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < seconds:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def _flops(jaxpr: Any) -> float:
    """Of the matrix products. A loop of unknown length gives −∞."""
    total = 0.0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "while":
            return -math.inf
        if equation.primitive.name == "dot_general":
            (contracted, _), _ = equation.params["dimension_numbers"]
            total += 2 * equation.outvars[0].aval.size * math.prod(equation.invars[0].aval.shape[i] for i in contracted)
        inner = sum(map(_flops, jax.extend.core.jaxprs_in_params(equation.params)))
        total += inner * (equation.params["length"] if equation.primitive.name == "scan" else 1)
    return total
