"""95% intervals for rates."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ggjax.errors import InputError

_Z = 1.959963984540054


def wilson(successes: int, count: int) -> tuple[float, float]:
    """Wilson's score interval for a rate. With no trials it is (0, 1)."""
    successes, count = int(successes), int(count)
    if count == 0:
        return 0.0, 1.0
    centre = (successes + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(successes * (count - successes) / count + _Z**2 / 4) / (count + _Z**2)
    return (centre - half if successes else 0.0), (centre + half if successes < count else 1.0)


def paired(first: ArrayLike, second: ArrayLike) -> tuple[float, float, float]:
    """The first rate less the second, and its interval, from two outcomes on each of the same clouds.

    This is method 10 of Newcombe (1998), which joins the two Wilson intervals through the outcomes' correlation.
    """
    a, b = np.asarray(first, bool), np.asarray(second, bool)
    if a.shape != b.shape or a.ndim != 1 or not len(a):
        raise InputError(f"paired outcomes must be two lists of one length, not of shapes {a.shape} and {b.shape}")
    count, wins_a, wins_b = len(a), int(a.sum()), int(b.sum())
    agreement = int((a & b).sum()) * int((~a & ~b).sum()) - int((a & ~b).sum()) * int((~a & b).sum())
    spread = math.sqrt(wins_a * (count - wins_a) * wins_b * (count - wins_b))
    correlation = (max(agreement - count / 2, 0) if agreement > 0 else agreement) / spread if spread else 0.0

    def joined(x: float, y: float) -> float:
        return math.sqrt(max(x * x - 2 * correlation * x * y + y * y, 0))

    rate_a, rate_b = wins_a / count, wins_b / count
    (low_a, high_a), (low_b, high_b) = wilson(wins_a, count), wilson(wins_b, count)
    difference = rate_a - rate_b
    below, above = joined(rate_a - low_a, high_b - rate_b), joined(high_a - rate_a, rate_b - low_b)
    return difference, difference - below, difference + above
