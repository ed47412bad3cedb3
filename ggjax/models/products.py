"""Matrix products whose gradients stay on XLA's quick paths."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.layout import Layout, with_layout_constraint

THIN = 16
"""Narrower inputs are coordinates, which are not rounded."""
_WIDE = 64


@jax.custom_jvp
def small_products(a: Array, b: Array) -> Array:
    """`a @ b` for a stack of small matrices `a`."""
    return a @ b


@small_products.defjvp
def _(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    (a, b), (da, db) = primals, tangents
    return a @ b, da @ b + jnp.einsum("nji,njc->nic", transposed(a), db)


def plain_product(x: Array, kernel: Array) -> Array:
    """`x @ kernel`. A single row gets a second, since XLA's loop for one row takes a CPU several times as long."""
    return x @ kernel if len(x) > 1 else lax.optimization_barrier(jnp.pad(x, ((0, 1), (0, 0))) @ kernel)[: len(x)]


def training_product(x: Array, kernel: Array) -> Array:
    """`x @ kernel` for the rows of one cloud, under `vmap` over clouds inside `grad`.

    XLA ignores a matmul precision of "bfloat16" on a CPU. This honours it, which doubles the speed of wide products.
    """
    if jax.default_backend() != "cpu":
        return _product(x, kernel.astype(x.dtype))
    return _over_all_clouds(x, kernel)


def rough_product(x: Array, kernel: Array) -> Array:
    """`x @ kernel` from factors rounded to bfloat16, where they are large enough for that to save time."""
    return (_rounded_product if min(*x.shape, kernel.shape[1]) >= _WIDE else plain_product)(x, kernel)


@jax.custom_vjp
def _product(x: Array, kernel: Array) -> Array:
    """Forms the kernel's gradient cloud by cloud. JAX's own would transpose the wide cotangent, at a higher cost."""
    return x @ kernel


_product.defvjp(
    lambda x, kernel: (x @ kernel, (x, kernel)),
    lambda saved, cotangent: (cotangent @ saved[1].T, jnp.einsum("ni,no->io", saved[0], cotangent)),
)


@jax.custom_batching.custom_vmap
def _over_all_clouds(x: Array, kernel: Array) -> Array:
    return x @ kernel


@_over_all_clouds.def_vmap
def _(_size: int, batched: list[bool], x: Array, kernel: Array) -> tuple[Array, bool]:
    rounds = jax.config.values["jax_default_matmul_precision"] == "bfloat16" and x.shape[-1] >= THIN
    if batched[1] or not rounds:
        return jax.vmap(_product, [0 if each else None for each in batched])(x, kernel), True
    return _rounded_product(x.reshape(-1, x.shape[-1]), kernel).reshape(*x.shape[:-1], -1), True


def _contract(pattern: str, a: Array, b: Array) -> Array:
    return jnp.einsum(pattern, a.astype(jnp.bfloat16), b.astype(jnp.bfloat16), preferred_element_type=jnp.float32)


def transposed(x: Array) -> Array:
    """On a CPU a copy: XLA would otherwise fold the transpose into the product, and run that far more slowly."""
    return with_layout_constraint(x.mT, Layout(tuple(range(x.ndim)))) if jax.default_backend() == "cpu" else x.mT


@jax.custom_vjp
def _rounded_product(x: Array, kernel: Array) -> Array:
    return _contract("ni,io->no", x, kernel)


_rounded_product.defvjp(
    lambda x, kernel: (_rounded_product(x, kernel), (x.astype(jnp.bfloat16), kernel)),
    lambda saved, cotangent: (
        _contract("no,io->ni", cotangent, saved[1]),
        _contract("in,no->io", transposed(saved[0]), cotangent),
    ),
)
