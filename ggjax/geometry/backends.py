"""The one place that chooses between a portable formulation and a GPU kernel."""

from collections.abc import Callable
from functools import partial

import jax
from jax import Array

KERNEL_POINTS = 8192
"""The kernels hold a whole cloud in registers, so longer ones take the portable form."""


def dispatch(portable: Callable[..., Array], kernel: str, points: int, *arrays: Array, **static: int | bool) -> Array:
    """Calls the function named `kernel` in `geometry.kernels` on an NVIDIA GPU, and `portable` elsewhere."""
    if jax.default_backend() != "gpu" or points > KERNEL_POINTS:
        return portable(*arrays, **static)
    from ggjax.geometry import kernels  # Pallas is slow to import

    return jax.lax.platform_dependent(
        *arrays, cuda=partial(getattr(kernels, kernel), **static), default=partial(portable, **static)
    )
