import jax
import numpy as np
import pytest

from ggjax import defenses
from ggjax.errors import InputError

ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)
RING = np.stack([np.cos(ANGLES), np.sin(ANGLES), 0 * ANGLES], 1).astype(np.float32)


def test_sor_on_equal_points_a_ring_and_a_ring_with_outliers():
    strays = RING.copy()
    strays[-3:] = [[5, 0, 0], [0, 5, 0], [0, 0, 5]]
    clouds = np.stack([np.ones_like(RING), RING, strays])
    cleaned = jax.vmap(defenses.sor)(clouds)
    np.testing.assert_array_equal(cleaned, [clouds[0], RING, np.concatenate([RING[:-3], RING[:3]])])
    np.testing.assert_array_equal(cleaned, [defenses.sor(points) for points in clouds])


def test_srs_keeps_different_points_by_key():
    points = np.random.default_rng(0).normal(size=(600, 3)).astype(np.float32)
    first, second = ({*map(tuple, defenses.srs(points, jax.random.key(seed)).tolist())} for seed in (1, 2))
    assert len(first) == len(second) == 100 and first != second and first < {*map(tuple, points.tolist())}
    with pytest.raises(InputError, match="only 64"):
        defenses.srs(RING)
