"""What every shipped network and every defense must do."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ggjax import data, defenses, losses, zoo
from ggjax.errors import InputError
from ggjax.zoo.loading import SHIPPED

NETWORKS = (*zoo.CLASSIFIERS, *zoo.SURROGATES, "autoencoder", "advpc_autoencoder")
EVERYTHING = (*NETWORKS, "sor", "srs", "dupnet")


@functools.cache
def load(name):
    if name == "dupnet":
        return defenses.dupnet(zoo.load("punet"))
    return getattr(defenses, name) if name in defenses.NAMES else zoo.load(name)


@functools.cache
def clouds(points=1024):
    return data.load("demo", limit=3, points=points).points


def assert_mostly_close(ours, theirs):
    """Rounding may flip a neighbour in one cloud, so the median cloud decides."""
    gaps = np.abs(np.asarray(ours) - np.asarray(theirs)).reshape(len(ours), -1)
    assert np.median(np.quantile(gaps, 0.98, axis=1)) < 1e-3


@pytest.mark.parametrize("name", EVERYTHING)
def test_batched_equals_single_and_is_deterministic(name):
    function = load(name)
    single = np.stack([function(points) for points in clouds()])
    np.testing.assert_array_equal(function(clouds()[0]), single[0])
    assert_mostly_close(jax.vmap(function)(clouds()), single)


@pytest.mark.parametrize("name", EVERYTHING)
def test_compiled_equals_eager(name):
    function = load(name)
    if name in NETWORKS:  # a model compiles itself, but its module does not
        eager = [function.module.apply(function.variables, jnp.asarray(points)) for points in clouds()]
    else:
        eager = [function(points) for points in clouds()]
    compiled = jax.jit(lambda function, points: function(points))
    assert_mostly_close([compiled(function, points) for points in clouds()], eager)


@pytest.mark.parametrize("name", EVERYTHING)
def test_gradients_are_finite_with_a_key_and_on_repeated_points(name):
    gradient = jax.jit(jax.grad(lambda points, function: jnp.sin(function(points, jax.random.key(0))).sum()))
    points = clouds()[0]
    assert np.abs(gradient(points, load(name))).sum() > 0
    for cloud in (points, np.tile(points[:256], (4, 1)), np.zeros_like(points)):
        assert np.isfinite(gradient(cloud, load(name))).all()


@pytest.mark.parametrize("name", zoo.CLASSIFIERS)
@pytest.mark.parametrize("count", [10, 500, 1536, 4096])
def test_other_sizes_give_a_result_or_a_clear_error(name, count):
    points = clouds(4096)[0, :count]
    if count == 10 and name not in ("pointnet", "pointnet2"):
        with pytest.raises(InputError, match="the cloud has 10 points"):
            load(name)(points)
    else:
        np.testing.assert_allclose(np.exp(load(name)(points)).sum(), 1, rtol=1e-4)


def test_a_batch_is_taken_whole_and_channels_first_is_refused():
    model = load("pointnet")
    np.testing.assert_allclose(model(clouds()), [model(points) for points in clouds()], atol=1e-4)
    with pytest.raises(InputError, match=r"\(3, 1024\)"):
        model(clouds()[0].T)


def test_the_upsampler_comes_closer_to_the_dense_cloud(shared):
    dense = data.load(shared / "data" / "modelnet40", limit=8, points=2048).points
    upsampler = zoo.load("punet")
    assert np.mean([losses.chamfer(upsampler(d[:1024]), d) / losses.chamfer(d[:1024], d) for d in dense]) < 1


def test_shipped_weights_are_small_and_have_cards():
    assert sum(file.stat().st_size for file in SHIPPED.rglob("*") if file.is_file()) < 40e6
    for name in zoo.ARCHITECTURES:
        card = zoo.load(name).card
        assert card["classes"] == list(data.MODELNET40_CLASSES) and "academic" in card["terms"] and card["history"]
