"""The compiled parts of training. Batches are spread over all devices; weights and data are copied to each."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ggjax import zoo
from ggjax.models import BATCH
from ggjax.training import augmentation
from ggjax.training.tasks import Example, Task
from ggjax.types import Cloud, Key


def _hidden(params: Any) -> Any:
    """Marks the matrices that Muon updates: not the thin or the last ones, nor the huge, on which it is slow."""

    def mark(path: Any, x: Array) -> optax.contrib.MuonDimensionNumbers | None:
        suits = x.ndim == 2 and min(x.shape) >= 16 and min(x.shape) * x.size <= 1 << 28 and path[-2].key != "out"
        return optax.contrib.MuonDimensionNumbers() if suits else None

    return jax.tree_util.tree_map_with_path(mark, params)


_OPTIMIZER = optax.chain(
    optax.clip_by_global_norm(5.0),
    optax.contrib.muon(
        1.0, ns_steps=3, beta=0.9, adam_b2=0.99, muon_weight_dimension_numbers=_hidden, consistent_rms=0.3
    ),
)


class State(NamedTuple):
    model: zoo.Model
    moments: optax.OptState


def start(model: zoo.Model) -> State:
    """The state before the first step."""
    return State(model, jax.jit(_OPTIMIZER.init)(model.variables["params"]))


def everywhere(tree: Any) -> Any:
    """A copy of the arrays on every device."""
    sharding = _sharding()
    return jax.tree.map(lambda x: jax.make_array_from_process_local_data(sharding, np.array(x), np.shape(x)), tree)


@partial(jax.jit, donate_argnums=0, static_argnames="coarse")
def update(
    state: State,
    task: Task,
    examples: Example,
    batch: Array,
    seed: int,
    step: int,
    rate: float,
    decay: float,
    coarse: int = 1,
) -> tuple[State, Array]:
    """One optimiser step on the examples at the indices `batch`. Returns the mean loss too."""
    model = state.model
    module = model.module if coarse == 1 else model.module.clone(coarse=coarse)
    examples = examples._replace(points=examples.points[:, : examples.points.shape[1] // coarse])
    keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), step), len(batch))
    chosen = jax.lax.with_sharding_constraint(jax.tree.map(lambda x: x[batch], examples), _sharding(BATCH))

    def mean_loss(params: Any) -> tuple[Array, Any]:
        each = partial(_loss, module, {**model.variables, "params": params}, model, task)
        values, statistics = jax.vmap(each, axis_name=BATCH, out_axes=(0, None))(keys, chosen)
        return values.mean(), statistics

    with jax.default_matmul_precision("bfloat16"):
        (loss, statistics), grads = jax.value_and_grad(mean_loss, has_aux=True)(model.variables["params"])
    directions, moments = _OPTIMIZER.update(grads, state.moments, model.variables["params"])
    params = jax.tree.map(lambda p, d: p + rate * (d - decay * (p.ndim > 1) * p), model.variables["params"], directions)
    return State(dataclasses.replace(model, variables={**statistics, "params": params}), moments), loss


def _loss(module: nn.Module, variables: Any, frozen: zoo.Model, task: Task, key: Key, example: Example) -> Any:
    sampling, dropout, key = jax.random.split(key, 3)
    changed: dict[str, Any] = {}

    def network(points: Cloud) -> Array:
        mutable = ["batch_stats", "penalties"]
        output, collections = module.apply(variables, points, sampling, mutable=mutable, rngs={"dropout": dropout})
        changed.update(collections)
        return output

    loss = task.loss(network, frozen, key, example)
    return loss + sum(jax.tree.leaves(changed.pop("penalties", {}))), changed


@jax.jit
def measure(model: zoo.Model, task: Task, examples: Example) -> dict[str, Array]:
    """The means of the task's figures."""
    padded, width = _padded(examples, 32)
    with jax.default_matmul_precision("default"):
        figures = jax.lax.map(partial(task.measure, model), padded, batch_size=width)
    return {name: values[: len(examples.label)].mean(dtype=jnp.float32) for name, values in figures.items()}


@partial(jax.jit, static_argnames="count")
def resampled(pools: Array, seed: int, epoch: int, count: int) -> Array:
    """A fresh even sample of `count` points from each pool."""
    padded, width = _padded(pools, 1024)
    keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), ~epoch), len(padded))
    return jax.lax.map(lambda pair: augmentation.resample(pair[0], pair[1], count), (keys, padded), batch_size=width)[
        : len(pools)
    ]


def _padded(tree: Any, gpu_width: int) -> tuple[Any, int | None]:
    """The arrays filled up to whole batches, so that no remainder is compiled, and the batch size for `lax.map`."""
    if jax.default_backend() == "cpu":
        return tree, None
    return jax.tree.map(lambda x: jnp.resize(x, (len(x) + -len(x) % gpu_width, *x.shape[1:])), tree), gpu_width


def _sharding(*axes: str) -> NamedSharding:
    return NamedSharding(Mesh(np.array(jax.devices()), (BATCH,)), PartitionSpec(*axes))
