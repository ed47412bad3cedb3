"""Each fast formulation against a plain float64 oracle."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ggjax import geometry
from ggjax.errors import InputError


def cloud(n, seed=0, width=3):
    return np.random.default_rng(seed).uniform(-1, 1, (n, width)).astype(np.float32)


def distances(a, b):
    return ((a.astype(np.float64)[:, None] - b) ** 2).sum(-1)


def plain_farthest(points, count, start=0):
    picked, gap = [start], np.inf
    while len(picked) < count:
        gap = np.minimum(gap, distances(points[picked[-1:]], points)[0])
        picked.append(int(gap.argmax()))
    return picked


@pytest.mark.parametrize(("n", "k"), [(5, 5), (97, 20), (1024, 21), (1001, 3), (2500, 37)])
def test_knn(n, k):
    points = cloud(n, n)
    exact = distances(points, points)
    found = np.asarray(geometry.knn(points, k))
    np.testing.assert_allclose(np.take_along_axis(exact, found, 1), np.sort(exact)[:, :k], rtol=1e-6)
    assert (found[:, 0] == np.arange(n)).all()


def test_knn_of_features_and_of_other_queries():
    points, queries = cloud(300, 1, 64), cloud(50, 2, 64)
    np.testing.assert_array_equal(geometry.knn(points, 8, queries), distances(queries, points).argsort()[:, :8])


def test_knn_far_from_the_origin_tells_close_points_apart():
    points = cloud(97) * 1e-3 + 1
    np.testing.assert_array_equal(geometry.knn(points, 20), distances(points, points).argsort(kind="stable")[:, :20])


def test_knn_of_repeated_points_gives_different_indices():
    found = np.asarray(geometry.knn(np.zeros((97, 3), np.float32), 20))
    assert all(len(set(row)) == 20 for row in found) and found.max() < 97


def test_too_many_neighbours_is_an_error():
    with pytest.raises(InputError, match="20 neighbours"):
        geometry.knn(cloud(10), 20)


@pytest.mark.parametrize(("n", "m"), [(1, 1), (300, 17), (1024, 1024)])
def test_nearest(n, m):
    a, b = cloud(n, 1), cloud(m, 2)
    np.testing.assert_array_equal(geometry.nearest(a, b), distances(a, b).argmin(1))


@pytest.mark.parametrize(("n", "k"), [(10, 16), (333, 16), (1024, 128)])
def test_ball_query_takes_the_lowest_indices(n, k):
    points = cloud(n)
    centres = np.concatenate([points[:9], [[9, 9, 9]]]).astype(np.float32)
    for radius in (0.1, 0.5, 3.0):
        inside = [list(np.flatnonzero(row <= radius**2)) or [0] for row in distances(centres, points)]
        expected = [(row + row[:1] * k)[:k] for row in inside]
        np.testing.assert_array_equal(geometry.ball_query(points, centres, radius, k), expected)


def test_farthest_points_under_vmap():
    clouds = np.stack([cloud(300, 1), cloud(300, 2)])
    found = jax.vmap(lambda points, start: geometry.farthest_points(points, 100, start))(clouds, jnp.array([0, 7]))
    np.testing.assert_array_equal(found, [plain_farthest(clouds[0], 100), plain_farthest(clouds[1], 100, 7)])


def test_farthest_points_of_repeated_points():
    points = np.tile(cloud(4), (2, 1))
    assert sorted(geometry.farthest_points(points, 8).tolist()) == list(range(8))
    assert geometry.farthest_points(points, 9, repeat=True).tolist() == plain_farthest(points, 9)
    with pytest.raises(InputError, match="9 different points"):
        geometry.farthest_points(points, 9)


def test_normals_and_curvature():
    points = cloud(200)
    points[:, 2] = 0.3 * np.sin(2 * points[:, 0]) + 0.02 * points[:, 2]
    groups = points[distances(points, points).argsort()[:, :20]]
    values, vectors = np.linalg.eigh([np.cov(group.T) for group in groups])
    normals, curvature = geometry.surface(points)
    np.testing.assert_allclose(np.abs((normals * vectors[:, :, 0]).sum(1)), 1, atol=1e-4)
    np.testing.assert_allclose(curvature, values[:, 0] / values.sum(1), atol=1e-5)


@pytest.mark.parametrize(
    "spanned", [[[1, 0, 0], [0, 1, 0]], [[1, 2, 0], [0, 1, 1]], [[1, 1, 1]], [[0, 0, 1]], [[0, 0, 0]]], ids=str
)
def test_planes_lines_and_repeated_points_have_orthonormal_frames(spanned):
    points = cloud(200, width=len(spanned)) @ np.float32(spanned)
    normals, curvature = map(np.asarray, geometry.surface(points))
    frame = np.concatenate([geometry.tangent_frame(normals), normals[:, None]], 1)
    np.testing.assert_allclose(frame @ frame.transpose(0, 2, 1), np.tile(np.eye(3), (200, 1, 1)), atol=1e-5)
    np.testing.assert_allclose(normals @ np.float32(spanned).T, 0, atol=1e-2)
    np.testing.assert_allclose(curvature, 0, atol=1e-4)


@pytest.mark.parametrize(("length", "count"), [(7, 7), (100, 49), (1024, 524)])
def test_random_indices_differ_and_are_even_alone_and_in_pairs(length, count):
    keys = jax.random.split(jax.random.key(0), 4000)
    drawn = np.asarray(jax.vmap(lambda key: geometry.random_indices(key, length, count))(keys))
    assert drawn.min() >= 0 and drawn.max() < length and (np.diff(np.sort(drawn)) > 0).all()
    gaps = (drawn[:, 1] - drawn[:, 0]) % length - 1
    for values, kinds in ((drawn[:, 0], length), (drawn[:, -1], length), (gaps, length - 1)):
        counts = np.bincount(values, minlength=kinds)
        chi_square = np.sum((counts - counts.mean()) ** 2) / counts.mean()
        assert abs(chi_square - kinds) < 4 * (2 * kinds) ** 0.5


@pytest.mark.parametrize("size", [1, 5, 256, 257])
def test_first_max_is_argmax_at_every_position_and_in_ties(size):
    ones_from_each_position = np.triu(np.ones((size, size), np.float32))
    for x, axis in ((ones_from_each_position, -1), (ones_from_each_position.T, 0)):
        np.testing.assert_array_equal(jax.jit(geometry.first_max, static_argnums=1)(x, axis), np.arange(size))
