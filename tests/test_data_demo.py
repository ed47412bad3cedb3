"""The generated shapes."""

import jax
import numpy as np
import pytest

from ggjax import data, zoo


def test_the_default_is_one_shape_in_each_of_16_classes():
    demo = data.load()
    assert demo.demo
    assert demo.classes == data.MODELNET40_CLASSES
    assert (demo.points.shape, demo.points.dtype, len(set(demo.labels))) == ((16, 1024, 3), np.float32, 16)
    np.testing.assert_allclose(np.linalg.norm(demo.points, axis=2).max(axis=1), 1, atol=1e-6)


def test_shapes_depend_on_seed_split_and_place_alone():
    first = data.load().points
    more = data.load(limit=32).points
    np.testing.assert_array_equal(more[:16], first)
    others = [
        more[16:],
        data.load(seed=1).points,
        *(data.load(split=s, limit=16).points for s in ("train", "validation")),
    ]
    for other in others:
        assert (np.ptp(other, axis=1) != np.ptp(first, axis=1)).any(axis=1).all()


@pytest.mark.parametrize("name", zoo.CLASSIFIERS)
def test_shipped_classifiers_know_the_shapes(name):
    demo = data.load(limit=32)
    predict = jax.jit(lambda model, points: model(points).argmax())
    model = zoo.load(name)
    right = np.array([predict(model, points) for points in demo.points]) == demo.labels
    assert right[:16].mean() >= 0.85
    assert right.mean() >= 0.85
