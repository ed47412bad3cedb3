"""From a mesh or a scan of any size to a fixed number of evenly spread points."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ggjax.data.shape import Shape
from ggjax.errors import InputError

_SPARE = 4
"""Farthest-point sampling chooses among at least this many candidates for each point, where there are as many."""
_MOST_SPARE = 16
_MOST_GRIDDED = 1 << 19


def frame(points: np.ndarray) -> tuple[np.ndarray, float]:
    """The centre and the radius that put points in the unit sphere."""
    centre = points.mean(axis=0)
    radius = float(np.linalg.norm(points - centre, axis=1).max())
    if not np.isfinite(radius):
        raise InputError("its coordinates are too large to be scaled")
    if (points == points[0]).all() or radius == 0:
        raise InputError("all its points are the same")
    return centre, radius


def on_triangles(corners: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Random points on triangles (f, 3, 3), uniform by area."""
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    if not areas.sum() > 0:
        raise InputError("its faces have no area")
    chosen = corners[rng.choice(len(corners), count, p=areas / areas.sum())]
    return np.einsum("pc,pcx->px", rng.dirichlet(np.ones(3), count), chosen)


def _subset(points: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return points[np.sort(rng.choice(len(points), most, replace=False))] if len(points) > most else points


def _one_per_cell(points: np.ndarray, least: int) -> np.ndarray:
    """Thins dense parts only: one point in each cell of the coarsest grid in which `least` cells are occupied."""
    low = points.min(axis=0)
    unit = (points - low) / (np.ptp(points, axis=0).max() or 1)
    cells = least ** (1 / 3)
    while True:
        codes = (unit * cells).astype(np.int64) @ np.array([1, 1 << 21, 1 << 42])
        ordered = np.sort(codes)
        if np.count_nonzero(np.diff(ordered)) >= least or cells > 1 << 20:
            return points[np.unique(codes, return_index=True)[1]]
        cells *= 1.5


@functools.cache
def _farthest_points() -> Callable[..., Any]:
    """Imported late, so that reading prepared data does not start JAX."""
    import jax

    from ggjax import geometry

    return jax.jit(geometry.farthest_points, static_argnums=1)


def resample(shape: Shape, count: int) -> np.ndarray:
    """`count` points in the shape's own coordinates. The result depends on the shape alone.

    A cloud of that size stays as it is, and a smaller one is filled up by repeating its points in turn.
    """
    rng = np.random.default_rng(0)
    points = shape.points
    if shape.faces is not None:
        points = on_triangles(points[shape.faces], _SPARE * count, rng)
    elif len(points) > _MOST_SPARE * count:
        points = _subset(_one_per_cell(_subset(points, _MOST_GRIDDED, rng), _SPARE * count), _MOST_SPARE * count, rng)
    if len(points) <= count:
        return np.resize(points, (count, 3))
    centre, radius = frame(points)
    # Repeats are picked last, so padding with them to a few fixed sizes changes nothing and saves compiling.
    size = count << (-(-len(points) // count) - 1).bit_length()
    candidates = np.resize(((points - centre) / radius).astype(np.float32), (size, 3))
    return points[np.asarray(_farthest_points()(candidates, count)) % len(points)]
