"""A defense of your own.

ggjax attack --target=pointnet --defense=examples/defense.py:voxel_filter
"""

import numpy as np


def voxel_filter(points: np.ndarray) -> np.ndarray:
    """Keeps the first point in each cell of a grid. It takes one cloud (n, 3) and may return any number of points."""
    _, first = np.unique(np.floor(points / 0.03), axis=0, return_index=True)
    # A built-in target compiles once for each number of points, so the survivors are repeated to keep one size.
    return np.resize(points[np.sort(first)], points.shape)
