"""Times the package, and SI-Adv's PyTorch code beside it in the same run."""

from ggjax.benchmark.cases import CASES
from ggjax.benchmark.commands import time_commands
from ggjax.benchmark.timing import HEADER, matrix_limit, time_case

__all__ = ["CASES", "HEADER", "matrix_limit", "time_case", "time_commands"]
