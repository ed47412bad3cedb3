"""What is timed. A case takes a batch of clouds and gives a function with its arguments."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ggjax import defenses, evaluation, geometry, losses, training, zoo
from ggjax.attacks import registry
from ggjax.training import steps
from ggjax.training.tasks import Example
from ggjax.types import Cloud, Function

QUERIES = 32
"""Queries over which a query attack's cost is averaged."""


class Work(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    units: int = 1
    """What the time of one cloud is divided by."""


Case = Callable[[Array], Work]


def _each(function: Callable[..., Any], *shared: Callable[[], Any], units: int = 1) -> Case:
    """`function(cloud, *shared)` over the batch, in the way that suits the device."""

    def batched(clouds: Array, *loaded: Any) -> Any:
        def one(points: Cloud) -> Any:
            return function(points, *loaded)

        if len(clouds) == 1:
            return one(clouds[0])
        return jax.lax.map(one, clouds) if jax.default_backend() == "cpu" else jax.vmap(one)(clouds)

    return lambda clouds: Work(batched, (clouds, *(load() for load in shared)), units)


def _apply(points: Cloud, function: Function) -> Array:
    return function(points)


def _gradient(points: Cloud, model: Function) -> Array:
    return jax.grad(lambda cloud: losses.cross_entropy(model(cloud), 0))(points)


def _random_half(points: Cloud) -> Cloud:
    """The key depends on the cloud, or a batch would share one draw."""
    key = jax.random.key(jax.lax.bitcast_convert_type(points[0, 0], jnp.uint32))
    return defenses.srs(points, key, drop=len(points) // 2)


def _distances(points: Cloud) -> Any:
    return jax.value_and_grad(losses.distance_loss)(points, points[::-1] + 0.01)


def _training(name: str) -> Case:
    def work(clouds: Array) -> Work:
        state, task = steps.start(zoo.load(name)), training.task_for(name, partial(zoo.load, "pointnet"))
        examples = Example(clouds, clouds, jnp.zeros(len(clouds), jnp.int32))
        return Work(steps.update, (state, task, examples, np.arange(len(clouds)), 0, 0, 1e-3, 0.05))

    return work


def _attack(name: str) -> Any:
    entry = registry.ATTACKS[name]
    autoencoder = zoo.load(entry.autoencoder) if entry.autoencoder else None
    surrogates = [zoo.load(each) for each in entry.surrogates]
    preset = "published" if name == "siadv" else None  # the peer's steps
    return registry.build(name, surrogates=surrogates, autoencoder=autoencoder, preset=preset)


def _first_candidate(points: Cloud, attack: Any) -> Array:
    """All of a transfer attack; a query attack's set-up and first proposal."""
    state = attack.init(jax.random.key(0), points, jnp.int32(0))
    return attack.propose(attack.observe(state, jnp.zeros(40)))[1].points


def _queries(points: Cloud, attack: Any, model: Function) -> Array:
    def never_fooled(points: Cloud, key: Array | None = None) -> Array:
        return model(points).at[0].add(100.0)

    return evaluation.run(attack, never_fooled, jax.random.key(0), points, 0, QUERIES).adversarial


def _upsampler() -> Function:
    """The peer's ×4 layout. Its time does not depend on the weights."""
    return defenses.dupnet(zoo.initialize("punet", jax.random.key(0), ratio=4, residual=False))


CASES: dict[str, Case] = {
    **{f"{name}/forward": _each(_apply, partial(zoo.load, name)) for name in zoo.CLASSIFIERS},
    **{f"{name}/gradient": _each(_gradient, partial(zoo.load, name)) for name in zoo.CLASSIFIERS},
    **{f"{name}/training": _training(name) for name in zoo.CLASSIFIERS},
    "defense/sor": _each(defenses.sor),
    "defense/srs": _each(_random_half),
    "defense/dupnet": _each(_apply, _upsampler),
    "loss/distances": _each(_distances),
    "geometry/knn": _each(partial(geometry.knn, k=20)),
    "geometry/ball_query": _each(lambda points: geometry.ball_query(points, points[::2], 0.2, 32)),
    "geometry/farthest_points": _each(lambda points: geometry.farthest_points(points, len(points) // 2)),
    "geometry/normals": _each(geometry.normals),
    **{f"attack/{name}": _each(_first_candidate, partial(_attack, name)) for name in registry.ATTACKS},
    **{
        f"query/{name}": _each(_queries, partial(_attack, "siadv_query"), partial(zoo.load, name), units=QUERIES)
        for name in ("dgcnn", "curvenet")
    },
}
