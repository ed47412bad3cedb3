"""Success as more queries or more distortion are allowed, as coordinates for the page's SVG."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ggjax.report.page.comparison import Side

WIDTH, HEIGHT = 300, 180


def _ticks(largest: float, whole: bool) -> np.ndarray:
    """Round numbers from 0 to just past `largest`, in at most five steps."""
    largest = max(largest, 4) if whole else largest or 1e-3
    power = 10.0 ** math.floor(math.log10(largest / 5))
    step = next(factor * power for factor in (1, 2, 5, 10) if 5 * factor * power >= largest)
    return step * np.arange(math.ceil(largest / step) + 1)


def _staircase(costs: np.ndarray, total: int, end: float) -> str:
    """An SVG path of the share of `total` clouds whose cost is within x, with at most one step for each unit of x."""
    places, counts = np.unique(np.ceil(costs.astype(float) / end * WIDTH - 1e-9), return_counts=True)
    heights = HEIGHT * (1 - np.cumsum(counts) / total)
    return (
        f"M0 {HEIGHT}" + "".join(f"H{abs(x):.0f}V{y:.1f}" for x, y in zip(places, heights, strict=True)) + f"H{WIDTH}"
    )


def charts(sides: Sequence[Side]) -> list[dict[str, Any]]:
    """One chart for each kind of cost, with a line for each run."""
    result = []
    for key, title in [("success_queries", "Queries"), ("chamfer", "Chamfer"), ("hausdorff", "Hausdorff")]:
        costs = [side[key][side.fooled] for side in sides]
        ticks = _ticks(max(float(cost.max(initial=0)) for cost in costs), whole=title == "Queries")
        result.append(
            {
                "title": title,
                "width": WIDTH,
                "height": HEIGHT,
                "ticks": [(round(tick / ticks[-1] * WIDTH), f"{tick:g}") for tick in ticks],
                "paths": [_staircase(cost, len(sides[0].rows), ticks[-1]) for cost in costs],
            }
        )
    return result
