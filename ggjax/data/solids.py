"""Simple solids as triangles (f, 3, 3), from which the demo shapes are put together."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def skin(rings: ArrayLike) -> np.ndarray:
    """The surface that joins closed rings (r, k, 3) in turn."""
    here = np.asarray(rings, np.float64)
    beside = np.roll(here, 1, axis=1)
    halves = [(here[:-1], beside[:-1], here[1:]), (beside[:-1], beside[1:], here[1:])]
    return np.concatenate([np.stack(corners, axis=2).reshape(-1, 3, 3) for corners in halves])


def loft(*rings: ArrayLike) -> np.ndarray:
    """The same with both ends closed."""
    first, last = (np.broadcast_to(np.mean(np.asarray(rings[end]), axis=0), np.shape(rings[end])) for end in (0, -1))
    return skin([first, *map(np.asarray, rings), last])


def box(x: Sequence[float], y: Sequence[float], z: Sequence[float]) -> np.ndarray:
    """A box between two bounds on each axis."""
    return loft(*([(x[i], height, z[j]) for i, j in [(0, 0), (0, 1), (1, 1), (1, 0)]] for height in y))


def _circle() -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    return np.stack([np.cos(angles), np.zeros_like(angles), np.sin(angles)], axis=1)


def lathe(*profile: tuple[float, float]) -> np.ndarray:
    """The surface that a line of (radius, height) sweeps about the y axis."""
    return skin([_circle() * radius + (0, height, 0) for radius, height in profile])


def rod(start: ArrayLike, end: ArrayLike, *radii: float) -> np.ndarray:
    """A closed round rod, whose radius passes through `radii` at even steps."""
    along = np.asarray(end) - np.asarray(start)
    across = np.cross(along, np.eye(3)[np.argmin(np.abs(along))])
    basis = np.stack([across, along, np.cross(along, across)])
    ring = _circle() @ (basis / np.linalg.norm(basis, axis=1, keepdims=True))
    radii = radii * 2 if len(radii) == 1 else radii
    steps = np.linspace(0, 1, len(radii))
    return loft(*(ring * radius + start + step * along for radius, step in zip(radii, steps, strict=True)))


def tilted(solid: np.ndarray, angle: float) -> np.ndarray:
    """A solid leant from the y axis toward +z, about the x axis."""
    cos, sin = np.cos(angle), np.sin(angle)
    return solid @ np.array([[1, 0, 0], [0, cos, sin], [0, -sin, cos]])


def mirrored(*solids: np.ndarray) -> list[np.ndarray]:
    """Solids and their mirror images in x."""
    return [solid * (side, 1, 1) for solid, side in itertools.product(solids, (1, -1))]
