"""The few clouds that the page lets its reader turn, packed small."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from ggjax.report.page.comparison import Side

_CLOUDS = 24
_PICTURES = 96
"""Clouds times runs, which bounds the size of the page."""
_POINTS = 4096


def _pack(values: np.ndarray) -> dict[str, Any]:
    """16-bit numbers in base 64, and what to multiply them by."""
    values = np.nan_to_num(values.astype(float))
    scale = float(np.abs(values).max(initial=0)) / 32767 or 1.0
    return {"scale": scale, "data": base64.b64encode(np.round(values / scale).astype("<i2").tobytes()).decode()}


def _thinned(count: int) -> slice:
    return slice(None, None, -(-count // _POINTS))


def _chosen(sides: Sequence[Side]) -> np.ndarray:
    """Places among the shared clouds. Those with a sensitivity map come first, then the classes take turns."""
    first = sides[0]
    mapped = np.any([np.isin(side.rows, side.run.clouds["sensitivity_rows"]) for side in sides], axis=0)
    labels = first["labels"]
    order = np.lexsort((~first.flipped, ~mapped, labels))
    turn = np.empty(len(order), int)
    turn[order] = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    chosen = np.lexsort((turn, ~mapped))[: min(_CLOUDS, max(1, _PICTURES // len(sides)))]
    return chosen[np.argsort(~first.flipped[chosen], kind="stable")]


def _result(side: Side, place: int) -> dict[str, Any]:
    clouds, row = side.run.clouds, side.rows[place]
    classes = side.run.summary["classes"]
    clean, adversarial, source = (clouds[key][row] for key in ("clean", "adversarial", "source"))
    kept = _thinned(len(adversarial))
    maps = clouds["sensitivity"][clouds["sensitivity_rows"] == row]
    return {
        "points": _pack(adversarial[kept]),
        "source": _pack(source[kept] // _thinned(len(clean)).step),
        "dropped": np.flatnonzero(~np.isin(np.arange(len(clean)), source)[_thinned(len(clean))]).tolist(),
        "moves": _pack(np.linalg.norm(adversarial - clean[source], axis=1)[kept]),
        "sensitivity": _pack(maps[0][_thinned(len(clean))]) if len(maps) else None,
        "before": classes[clouds["clean_predictions"][row]],
        "after": classes[clouds["predictions"][row]],
        "label": classes[clouds["labels"][row]],
        "figures": f"Chamfer {clouds['chamfer'][row]:.3g}, queries {clouds['queries'][row]}",
    }


def gallery(sides: Sequence[Side]) -> list[dict[str, Any]]:
    """For each cloud shown, its clean points and what each run made of it."""
    clouds = sides[0].run.clouds
    kept = _thinned(clouds["clean"].shape[1])
    return [
        {
            "name": str(clouds["names"][sides[0].rows[place]]),
            "clean": _pack(clouds["clean"][sides[0].rows[place]][kept]),
            "results": [_result(side, place) for side in sides],
        }
        for place in _chosen(sides)
    ]
