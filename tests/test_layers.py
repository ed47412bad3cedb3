"""The public layers under `jit` and `vmap`, and the reformulated ones against their plain definitions."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ggjax import geometry, models
from ggjax.models import grouping
from ggjax.models.grouping import EdgeConv, sample_centres
from ggjax.models.linear import Linear
from ggjax.models.products import small_products, training_product
from ggjax.models.softness import leaky

RNG = np.random.default_rng(0)
POINTS = RNG.uniform(-1, 1, (3, 40, 3)).astype(np.float32)
FEATURES = RNG.normal(size=(3, 40, 8)).astype(np.float32)
NEIGHBOURS = np.stack([geometry.knn(points, 5) for points in POINTS])


def random_variables(module, *inputs, rng=RNG):
    """Half of the norms' scales are negative."""
    shapes = jax.eval_shape(module.init, jax.random.key(0), *(x[0] for x in inputs))
    variables = jax.tree.map(lambda x: rng.normal(size=x.shape).astype(np.float32) / 2, shapes)
    return {**variables, "batch_stats": jax.tree.map(np.abs, variables["batch_stats"])}


@pytest.mark.parametrize(
    ("layer", "inputs"),
    [
        (models.SetAbstraction(8, (models.Scale(0.6, 4, (8, 6)),)), (POINTS, FEATURES)),
        (models.CurveAggregation(6, 3), (FEATURES, NEIGHBOURS[..., 1:])),
        (models.OffsetAttention(2), (FEATURES,)),
    ],
    ids=["set abstraction", "curve aggregation", "attention"],
)
def test_public_layers_trace_once_and_batch(layer, inputs):
    variables = random_variables(layer, *inputs)
    chex.clear_trace_counter()
    single = jax.jit(chex.assert_max_traces(lambda *x: layer.apply(variables, *x), n=1))
    each = [single(*cloud) for cloud in zip(*inputs, strict=True)]
    batched = jax.jit(jax.vmap(lambda *x: layer.apply(variables, *x)))(*inputs)
    chex.assert_trees_all_close(batched, jax.tree.map(lambda *x: np.stack(x), *each), atol=1e-5)


def plain_norm(y, norm):
    axes = tuple(range(y.ndim - 1))
    return (y - y.mean(axes)) / jnp.sqrt(y.var(axes) + 1e-5) * norm["scale"] + norm["bias"]


def plain_edge_conv(params, x, neighbours):
    around = jax.vmap(lambda x, at: x[at])(x, neighbours)
    edges = jnp.concatenate([around - x[:, :, None], jnp.broadcast_to(x[:, :, None], around.shape)], -1)
    return leaky(plain_norm(edges @ params["edge"]["kernel"], params["edge"]["norm"])).max(2)


def plain_set_abstraction(variables, points, features, scale, count):
    centres = points[sample_centres(points, count)]
    groups = geometry.ball_query(points, centres, scale.radius, scale.neighbours)
    x = points[groups] - centres[:, None]
    x = x if features is None else jnp.concatenate([features[groups], x], -1)
    for i in range(len(scale.widths)):
        layer, stats = variables["params"][f"scale0_{i}"], variables["batch_stats"][f"scale0_{i}"]["norm"]
        x = (x @ layer["kernel"] - stats["mean"]) / jnp.sqrt(stats["var"] + 1e-5)
        x = jax.nn.relu(x * layer["norm"]["scale"] + layer["norm"]["bias"])
    return x.max(1)


@pytest.mark.parametrize("inputs", [(POINTS,), (POINTS, FEATURES)], ids=["points", "features"])
@pytest.mark.parametrize("cached", [0, 1 << 20], ids=["in blocks", "whole"])
def test_set_abstraction_has_the_values_and_gradients_of_its_definition(inputs, cached, monkeypatch):
    monkeypatch.setattr(grouping, "_CACHED", cached)
    monkeypatch.setattr(grouping, "_BLOCK", 32)  # 11 groups of 8 leave the third block short
    scale = models.Scale(0.8, 8, (8, 7, 6))
    layer = models.SetAbstraction(11, (scale,))
    variables = random_variables(layer, *inputs, rng=np.random.default_rng(1))
    arguments = variables, POINTS[0], FEATURES[0] if len(inputs) > 1 else None

    def value_and_gradients(f):
        return jax.jit(jax.value_and_grad(lambda *x: jnp.sin(f(*x)).sum(), (0, 1, 2)))(*arguments)

    ours = value_and_gradients(lambda *x: layer.apply(*x)[1])
    plain = value_and_gradients(lambda *x: plain_set_abstraction(*x, scale, 11))
    assert np.abs(plain[1][1]).max() > 0.1
    chex.assert_trees_all_close(ours, plain, rtol=2e-3, atol=2e-3)


class Pooled(nn.Module):
    @nn.compact
    def __call__(self, x):
        return Linear(8, 16, name="map").pooled(x)


def plain_linear(params, x):
    return plain_norm(x @ params["kernel"], params["norm"])


def plain_pooled(params, x):
    return plain_linear(params["map"], x).max(-2)


@pytest.mark.parametrize(
    ("layer", "plain", "inputs"),
    [
        (EdgeConv(6), plain_edge_conv, (FEATURES, NEIGHBOURS)),
        (Linear(8, 16), plain_linear, (FEATURES,)),
        (Pooled(), plain_pooled, (FEATURES,)),
        (Pooled(), plain_pooled, (FEATURES.reshape(3, 5, 8, 8),)),
    ],
    ids=["edge convolution", "thin input", "global maximum", "grouped maximum"],
)
def test_training_equals_batch_norm_over_the_whole_tensor(layer, plain, inputs):
    variables = random_variables(layer, *inputs)

    def ours(params, *inputs):
        def one(*cloud):
            return layer.apply({**variables, "params": params}, *cloud, mutable="batch_stats")[0]

        return jax.vmap(one, axis_name=models.BATCH)(*inputs)

    def value_and_gradients(f):
        return jax.jit(jax.value_and_grad(lambda *x: jnp.sin(f(*x)).sum(), (0, 1)))(variables["params"], *inputs)

    chex.assert_trees_all_close(value_and_gradients(ours), value_and_gradients(plain), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("precision", "width", "rounded"), [("bfloat16", 32, True), ("bfloat16", 3, False), ("highest", 32, False)]
)
def test_training_rounds_products_only_when_asked_and_never_coordinates(precision, width, rounded):
    x, kernel, weights = (RNG.normal(size=s).astype(np.float32) for s in ((3, 40, width), (width, 24), (3, 40, 24)))
    with jax.default_matmul_precision(precision):
        product, back = jax.vjp(jax.vmap(training_product, (0, None)), x, kernel)
        ours = (product, *back(weights))
    for got, exact in zip(ours, (x @ kernel, weights @ kernel.T, np.einsum("bni,bno->io", x, weights)), strict=True):
        error = np.linalg.norm(got - exact) / np.linalg.norm(exact)
        assert error < 1e-2
        assert (error > 1e-4) == rounded or jax.default_backend() != "cpu"


def test_small_products_have_the_derivatives_of_a_product():
    a, b = (RNG.normal(size=shape).astype(np.float32) for shape in ((2, 5, 4, 4), (2, 5, 4, 6)))
    for derivative in (jax.jacfwd, jax.jacrev):
        ours, plain = (derivative(jax.vmap(f), (0, 1))(a, b) for f in (small_products, jnp.matmul))
        chex.assert_trees_all_close(ours, plain, atol=1e-5)
