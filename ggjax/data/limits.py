"""The sizes past which input is refused. Below them, time and memory grow linearly with the input."""

from ggjax.errors import InputError

MAX_FILE_POINTS = 20_000_000
"""Points of one stored cloud, or vertices of one mesh."""
MAX_FILE_BYTES = 4 * 10**9
"""Bytes of a file that is read whole. HDF5 and NPY files are read in parts and may be larger."""
MAX_CLOUDS = 100_000
"""Clouds of one run. A larger dataset can be sampled with `limit`."""
MAX_POINTS = 32_768
"""Points a cloud is resampled to."""
MAX_TOTAL_POINTS = 500_000_000
"""Points of all clouds of one run, after resampling."""


def check(count: int, most: int, unit: str, advice: str = "thin or split it first") -> None:
    """Refuses a count past its limit."""
    if count > most:
        raise InputError(f"{count:,} {unit} are past the limit of {most:,}; {advice}")


def check_points(count: int) -> None:
    """Refuses a stored cloud that is too large."""
    check(count, MAX_FILE_POINTS, "points")
