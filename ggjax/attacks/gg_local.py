"""G&G's local stage: SimBA over the critical points, and the merge of its cloud with the global stage's."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from ggjax import geometry
from ggjax.attacks.sensitivity_maps import sensitivity
from ggjax.geometry import rows, unit
from ggjax.types import Cloud, Function

TOP = 200
"""Points taken from each sensitivity map."""
_IG_STEPS = 8


class Plan(NamedTuple):
    order: Array
    """The points, the most sensitive first. The critical ones are a prefix."""
    critical: Array
    """How many they are."""
    directions: Cloud


def plan(surrogate: Function, points: Cloud, label: Array) -> Plan:
    """Flat places move along the surface, down the gradient and the attributions; bent ones also along the normal."""
    maps = sensitivity(surrogate, points, label, TOP, _IG_STEPS)
    # An attribution is the path's mean gradient times the offset, so this has the signs of that gradient.
    along = unit(maps.gradient) + unit(maps.attributions * (points - points.mean(0)))
    across = maps.normals * jnp.where(jnp.sum(along * maps.normals, 1, keepdims=True) < 0, -1.0, 1.0)
    bent = jnp.clip(3 * maps.curvature, 0.05, 1.0)[:, None]
    directions = -unit((1 - bent) * unit(geometry.tangential(along, maps.normals)) + bent * across)
    return Plan(jnp.argsort(-maps.score)[: 2 * TOP], maps.critical.sum(), directions)


def probe(plan: Plan, turn: Array, size: Array | int) -> Cloud:
    """The directions of the `turn`-th batch of `size` critical points, and zero elsewhere. The batches go round."""
    place = jnp.arange(len(plan.order))
    chosen = (place < plan.critical) & ((place - turn * size) % plan.critical < size)
    return plan.directions * jnp.zeros(len(plan.directions)).at[plan.order].set(chosen)[:, None]


def merge(plan: Plan, whole: Cloud, local: Cloud) -> tuple[Cloud, Array]:
    """Farthest-point sampling of the union down to the cloud's size, and the clean point that each pick came from."""
    source = jnp.concatenate([jnp.arange(len(whole)), plan.order])
    union = jnp.concatenate([whole, rows(local, plan.order)])
    picked = geometry.farthest_points(union, len(whole))
    return rows(union, picked), source[picked]
