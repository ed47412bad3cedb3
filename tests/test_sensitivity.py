import chex
import jax
import numpy as np
import toys

from ggjax import attacks, geometry

MODEL, CLOUDS = toys.network(), toys.clouds(3)


def test_attributions_add_up_to_the_change_of_score_under_jit_and_vmap():
    chex.clear_trace_counter()
    attribute = jax.jit(chex.assert_max_traces(attacks.integrated_gradients, n=1))
    each = np.stack([attribute(MODEL, points, label) for label, points in enumerate(CLOUDS)])
    changes = [(MODEL(points) - MODEL(0 * points + points.mean(0)))[label] for label, points in enumerate(CLOUDS)]
    np.testing.assert_allclose(each.sum((1, 2)), changes, rtol=1e-2, atol=1e-3)
    batched = jax.vmap(attacks.integrated_gradients, (None, 0, 0))(MODEL, CLOUDS, np.arange(3))
    np.testing.assert_allclose(batched, each, atol=1e-5)


def test_the_critical_points_are_the_union_of_both_maps():
    points = CLOUDS[0]
    maps = attacks.sensitivity(MODEL, points, 1, top=4)
    share = np.linalg.norm(maps.gradient, axis=1) / np.linalg.norm(maps.gradient)
    bending = geometry.curvature(points) * ((points - points.mean(0)) ** 2).sum(1)
    np.testing.assert_allclose(maps.geometric, np.sqrt(share + bending), rtol=1e-5)
    expected = {*np.argsort(-maps.geometric)[:4].tolist(), *np.argsort(-maps.integrated)[:4].tolist()}
    assert set(np.flatnonzero(maps.critical)) == expected
    assert maps.score[maps.critical].min() > maps.score[~maps.critical].max()
