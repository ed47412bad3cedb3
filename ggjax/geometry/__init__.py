"""Neighbours, sampling, normals and curvature of one cloud. Indices and normals carry no gradient."""

from ggjax.geometry.neighbours import ball_query, knn, nearest, squared_distances
from ggjax.geometry.numerics import first_max, float32_products, rows, safe_norm, safe_sqrt, unit
from ggjax.geometry.sampling import farthest_points, random_indices
from ggjax.geometry.surfaces import curvature, normals, surface, tangent_frame, tangential

__all__ = [
    "ball_query",
    "curvature",
    "farthest_points",
    "first_max",
    "float32_products",
    "knn",
    "nearest",
    "normals",
    "random_indices",
    "rows",
    "safe_norm",
    "safe_sqrt",
    "squared_distances",
    "surface",
    "tangent_frame",
    "tangential",
    "unit",
]
