"""The low frequencies of a cloud's neighbour graph."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ggjax import geometry
from ggjax.types import Cloud

_PURIFICATIONS = 48
_CONVERGED = 0.01


def laplacian(points: Cloud, neighbours: int) -> Float[Array, "n n"]:
    """D - A, where points are joined with weight exp(-d²) if either is among the other's nearest."""
    near = geometry.knn(points, neighbours)
    weights = jnp.exp(-jnp.square(points[near] - points[:, None]).sum(-1))
    rows = jnp.arange(len(points))[:, None]
    directed = jnp.zeros((len(points), len(points)), points.dtype).at[rows, near].set(weights)
    adjacency = jnp.maximum(directed, directed.T)
    return jnp.diag(adjacency.sum(-1)) - adjacency


def low_pass(matrix: Float[Array, "n n"], count: int) -> Float[Array, "n n"]:
    """The projector onto the `count` lowest eigenvectors of a positive semi-definite matrix.

    Trace-correcting purification (Niklasson, 2002) finds it by matrix products alone, which batch well on a GPU
    where an eigendecomposition does not. With the spectrum mapped to [0, 1], X² pushes it down and 2X - X² up.
    Eigenvectors that tie at the cut share its weight.
    """

    def purify(_: Array, x: Array) -> Array:
        square = jnp.matmul(x, x.T, precision="highest")
        purer = jnp.where(jnp.trace(x) > count, square, 2 * x - square)
        # Past convergence, each further step would double the rounding error.
        return jnp.where(jnp.trace(x) - jnp.trace(square) < _CONVERGED, x, purer)

    ceiling = jnp.maximum(jnp.abs(matrix).sum(-1).max(), 1e-12)
    return jax.lax.fori_loop(0, _PURIFICATIONS, purify, jnp.eye(len(matrix), dtype=matrix.dtype) - matrix / ceiling)
