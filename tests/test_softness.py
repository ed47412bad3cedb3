"""Soft gradients: the values stay, and the gradient also reaches what nearly won."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toys

from ggjax import data, defenses, geometry, zoo
from ggjax.attacks import steering
from ggjax.models import softness

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(40, 6)).astype(np.float32)
NEIGHBOURS = geometry.knn(RNG.normal(size=(40, 3)).astype(np.float32), 5)


def value_and_gradient(function, x, soft):
    with softness.softened(soft):
        value, back = jax.vjp(lambda x: function(x), jnp.asarray(x))
        return value, back(jnp.ones_like(value))[0]


@pytest.mark.parametrize(
    "function",
    [
        softness.maximum,
        lambda x: softness.maximum(x.reshape(4, 10, 6)),
        lambda x: softness.neighbour_max(x, NEIGHBOURS),
    ],
    ids=["cloud", "groups", "neighbours"],
)
def test_a_soft_maximum_keeps_its_value_and_shares_out_its_gradient(function):
    (value, hard), (same, soft) = (value_and_gradient(function, FEATURES, soft) for soft in (False, True))
    np.testing.assert_allclose(same, value, atol=1e-6)
    np.testing.assert_allclose(soft.sum(0), hard.sum(0), rtol=1e-4)
    assert (soft >= 0).all() and (soft > 1e-3).sum() > (hard > 0).sum()
    assert np.corrcoef(soft.ravel(), hard.ravel())[0, 1] > 0.7
    assert np.isfinite(value_and_gradient(function, 0 * FEATURES, True)[1]).all()


def test_a_soft_rectifiers_slope_rises_evenly():
    x = np.float32([-2, -0.5, 0.5, 2])
    np.testing.assert_allclose(value_and_gradient(softness.relu, x, True), [[0, 0, 0.5, 2], [0, 0.25, 0.75, 1]])
    expected = [[-0.4, -0.1, 0.5, 2], [0.2, 0.4, 0.8, 1]]
    np.testing.assert_allclose(value_and_gradient(softness.leaky, x, True), expected, rtol=1e-6)


def test_a_softened_network_scores_alike_and_moves_more_points():
    points, model = data.load("demo", limit=1).points[0], zoo.load("pointnet")
    (scores, hard), (rounded, soft) = (
        value_and_gradient(each, points, False) for each in (model, steering.softened(model))
    )
    np.testing.assert_allclose(rounded, scores, atol=0.1)
    assert np.abs(hard).any(1).mean() < 0.8 < np.abs(soft).any(1).mean()


def test_softening_reaches_behind_a_defense_and_leaves_other_functions_alone():
    softened = steering.softened(defenses.defended(zoo.load("patchnet"), defenses.sor))
    assert softened.args[1].soft
    own = toys.network()
    assert jax.tree.structure(steering.softened(own)) == jax.tree.structure(own)
