"""Distances between clouds, classification losses, and the objective of the G&G attack.

Each takes one cloud or one score vector, works under `jit`, `vmap` and `grad`, and has a finite gradient everywhere.
Chamfer and Hausdorff take clouds of any two sizes, in memory linear in the points, and come in three forms:

- `"sum"`: squared distances, the two directions added. The paper's tables fit this form.
- `"mean"`: squared distances, the two directions averaged, as SI-Adv reports them.
- `"root"`: plain distances, the two directions added, as in the paper's equations 17 and 18.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ggjax import geometry
from ggjax.errors import InputError, choose
from ggjax.types import Cloud, Scalar, Scores

Label = Array | int

_FORMS: dict[str, Callable[[Array], Array]] = {"sum": lambda d: d, "mean": lambda d: d / 2, "root": geometry.safe_sqrt}


def nearest_squared(a: Cloud, b: Float[Array, "m 3"]) -> Float[Array, "n"]:
    """The squared distance from each point of `a` to its nearest in `b`. Only those pairs are differentiated."""
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != 3 or b.shape[1] != 3:
        raise InputError(f"expected two clouds of shape (n, 3), got {a.shape} and {b.shape}; use vmap for batches")
    return jnp.sum((a - geometry.rows(b, geometry.nearest(a, b))) ** 2, -1)


@partial(jax.jit, static_argnames="form")
def chamfer_and_hausdorff(a: Cloud, b: Float[Array, "m 3"], form: str = "sum") -> tuple[Array, Array]:
    """Both distances, from one search."""
    shape = choose("form", form, _FORMS)
    forth, back = shape(nearest_squared(a, b)), shape(nearest_squared(b, a))
    return forth.mean() + back.mean(), forth.max() + back.max()


def chamfer(a: Cloud, b: Float[Array, "m 3"], form: str = "sum") -> Array:
    """The mean distance from a point to the other cloud."""
    return chamfer_and_hausdorff(a, b, form)[0]


def hausdorff(a: Cloud, b: Float[Array, "m 3"], form: str = "sum") -> Array:
    """The largest distance from a point to the other cloud."""
    return chamfer_and_hausdorff(a, b, form)[1]


def l2(a: Cloud, b: Cloud) -> Array:
    """The Frobenius norm of the moves between corresponding points."""
    return geometry.safe_norm(_moves(a, b), axis=None)


def linf(a: Cloud, b: Cloud) -> Array:
    """The largest move of any coordinate."""
    return jnp.abs(_moves(a, b)).max()


def margin(scores: Scores, label: Label) -> Array:
    """The label's score less the best other score: negative when the cloud is misclassified."""
    return _score(scores, label) - jnp.where(jnp.arange(len(scores)) == label, -jnp.inf, scores).max()


def hinge(scores: Scores, label: Label, kappa: Scalar = 0.0) -> Array:
    """max(margin + κ, 0)."""
    return jnp.maximum(margin(scores, label) + kappa, 0.0)


def cross_entropy(scores: Scores, label: Label) -> Array:
    """The negative log-probability of the label, from logits or log-probabilities."""
    return -_score(jax.nn.log_softmax(scores), label)


def distance_loss(adversarial: Cloud, clean: Float[Array, "m 3"], alpha: Scalar = 1.0, beta: Scalar = 0.1) -> Array:
    """Equation 14: α·Chamfer + β·Hausdorff."""
    mean, worst = chamfer_and_hausdorff(adversarial, clean)
    return alpha * mean + beta * worst


def objective(
    scores: Scores,
    label: Label,
    adversarial: Cloud,
    clean: Float[Array, "m 3"],
    *,
    weight: Scalar = 1000.0,
    alpha: Scalar = 1.0,
    beta: Scalar = 0.1,
    omega: Scalar = 0.1,
    kappa: Scalar = 0.0,
) -> Array:
    """Equation 15, to be minimised: max(margin + κ, 0) + λ·(α·Chamfer + β·Hausdorff) − ω·cross-entropy.

    `weight` is λ. The signs of the two classification terms are turned: as printed, they would defend the label.
    """
    fooling = hinge(scores, label, kappa) - omega * cross_entropy(scores, label)
    return fooling + weight * distance_loss(adversarial, clean, alpha, beta)


def _moves(a: Cloud, b: Cloud) -> Array:
    if a.shape != b.shape:
        raise InputError(f"moves need corresponding points, but the clouds have shapes {a.shape} and {b.shape}")
    return jnp.asarray(a) - b


def _score(scores: Scores, label: Label) -> Array:
    """NaN for a label past the last class, which plain indexing would clamp in silence."""
    return jnp.asarray(scores).at[label].get(mode="fill", fill_value=jnp.nan, wrap_negative_indices=False)
