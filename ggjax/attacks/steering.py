"""What `gg` and `gg_plus` share: aiming by the target's answers, and spending a Chamfer budget."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ggjax import losses
from ggjax.attacks import budget
from ggjax.errors import InputError
from ggjax.geometry import rows
from ggjax.models import PointNet
from ggjax.types import Cloud, Function, Key, Scalar, Scores
from ggjax.zoo import Model

_SHARPNESS = 3.0
_OWN_SHARPNESS = 1.5
_FEWEST_POINTS = 128


class Spread(NamedTuple):
    """How far random views stray from the cloud."""

    stretch: float
    skew: float
    shift: float
    jitter: float


WIDE = Spread(0.2, 0.08, 0.15, 0.003)
"""Suits PointNet alone."""
NARROW = Spread(0.06, 0.02, 0.03, 0.006)
"""Suits an ensemble, whose members already differ."""


def quick_products[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Lets a GPU use TF32 inside: a surrogate's gradient need not be exact."""

    @functools.wraps(function)
    def wrapped(*arguments: P.args, **keywords: P.kwargs) -> T:
        with jax.default_matmul_precision("default"):
            return function(*arguments, **keywords)

    return wrapped


def seldom(needed: Array, compute: Callable[[], Array], otherwise: Array) -> Array:
    """`lax.cond`, but under `vmap`, where that always computes, this does so only if some cloud needs it."""
    return lax.cond(_anywhere(needed), lambda: jnp.where(needed, compute(), otherwise), lambda: otherwise)


@jax.custom_batching.custom_vmap
def _anywhere(flag: Array) -> Array:
    return flag


@_anywhere.def_vmap
def _(_size: int, _batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return _anywhere(flags.any()), False


def softened(surrogate: Function) -> Function:
    """The surrogate with soft gradients in each of our networks that it holds. Any other function stays as it is."""
    return jax.tree.map(
        lambda part: dataclasses.replace(part, soft=True) if _ours(part) else part, surrogate, is_leaf=_ours
    )


def needs_all_points(surrogate: Function) -> bool:
    """Whether it holds networks of ours, but no PointNet. The others read neighbourhoods, which thinning distorts."""
    modules = [part.module for part in jax.tree.leaves(surrogate, is_leaf=_ours) if _ours(part)]
    return bool(modules) and not any(isinstance(module, PointNet) for module in modules)


def _ours(part: object) -> bool:
    return isinstance(part, Model)


def check_classes(target: Scores, surrogate: Scores) -> None:
    """Aiming needs both to score the same classes."""
    if target.shape != surrogate.shape:
        raise InputError(f"the target scores {len(target)} classes, but the surrogate {len(surrogate)}")


def aim(key: Key, answer: Scores, label: Array, exploration: Scalar) -> Scores:
    """Weights w such that w·scores is the label's lead over the wrong classes that the target favours.

    `exploration` scales Gumbel noise on the answer, so that an attack that is stuck tries other classes.
    """
    return _against_rivals(label, favour(answer) + exploration * jax.random.gumbel(key, answer.shape))


def favour(answer: Scores) -> Scores:
    """How much to aim at each class, as logits: most at those that the target scores highest."""
    return _SHARPNESS * answer


def lead(scores: Scores, label: Array, favoured: Scores) -> Array:
    """The label's lead over the wrong classes that are favoured, and that the surrogate itself is near to."""
    return jnp.sum(scores * _against_rivals(label, favoured + _OWN_SHARPNESS * lax.stop_gradient(scores)))


def _against_rivals(label: Array, logits: Scores) -> Scores:
    """1 at the label, and −1 shared among the other classes by their logits."""
    right = jnp.arange(len(logits)) == label
    return right - jax.nn.softmax(jnp.where(right, -jnp.inf, logits))


def disturbed(key: Key, points: Cloud, thinning: int = 1, spread: Spread = WIDE) -> Cloud:
    """A random view of the cloud. What fools a surrogate in many views is more likely to fool another network.

    It keeps one point in `thinning`. A max-pooling network then rests on other points in each view, so that its
    gradient reaches the whole surface and not only the outermost points.
    """
    axes, noise, pick, skew = jax.random.split(key, 4)
    if (run := min(thinning, len(points) // _FEWEST_POINTS)) > 1:
        count = len(points) // run
        points = rows(points, run * jnp.arange(count) + jax.random.randint(pick, (count,), 0, run))
    stretch, shift = jax.random.uniform(axes, (2, 3), minval=-1.0)
    matrix = jnp.diag(1 + spread.stretch * stretch) + spread.skew * jax.random.normal(skew, (3, 3))
    return points @ matrix + spread.shift * shift + spread.jitter * jax.random.normal(noise, points.shape)


def radius(chamfer: Scalar, clean: Cloud) -> Array:
    """The L2 norm of small moves that amount to this Chamfer distance."""
    return jnp.sqrt(chamfer * len(clean) / 2)


def into_ball(points: Cloud, clean: Cloud, chamfer: Scalar, epsilon: Scalar) -> Cloud:
    """One step toward the clouds within `chamfer` and `epsilon` of the clean one; repeated steps converge.

    It scales the moves by the true Chamfer distance, so those that end near another clean point cost little.
    """
    points = budget.clip(points, clean, epsilon)
    return clean + jnp.sqrt(jnp.minimum(chamfer / (losses.chamfer(points, clean) + 1e-20), 1.0)) * (points - clean)
