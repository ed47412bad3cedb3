import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ggjax import losses
from ggjax.errors import InputError

RNG = np.random.default_rng(0)
A, B = RNG.uniform(-1, 1, (2, 60, 3)).astype(np.float32)
SCORES = jnp.array([1.0, 3.0, 0.5])


@pytest.mark.parametrize(("form", "expected"), [("sum", (4.5, 9)), ("mean", (2.25, 4.5)), ("root", (1.5, 3))])
def test_the_three_forms(form, expected):
    a, b = jnp.zeros((1, 3)), jnp.array([[0.0, 0, 0], [3, 0, 0]])
    assert (losses.chamfer(a, b, form), losses.hausdorff(a, b, form)) == expected


def test_value_and_gradient_equal_the_dense_form_under_vmap():
    def dense(a, b):
        squared = ((a[:, None] - b) ** 2).sum(-1)
        forth, back = squared.min(1), squared.min(0)
        return forth.mean() + back.mean() + 0.1 * (forth.max() + back.max())

    pairs = np.stack([A, B]), np.stack([B[:41], A[:41]])
    ours, theirs = (jax.jit(jax.vmap(jax.value_and_grad(f, (0, 1))))(*pairs) for f in (losses.distance_loss, dense))
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=1e-6), ours, theirs)


def test_a_small_shift_is_exact():
    shifted = A + np.float32(1e-3)
    expected = 2 * ((shifted.astype(np.float64) - A) ** 2).sum(1).mean()
    np.testing.assert_allclose(losses.chamfer(shifted, A), expected, rtol=1e-5)


def test_gradients_are_finite_at_the_clean_cloud_and_on_equal_points():
    def every_loss(a, b):
        distances = sum(sum(losses.chamfer_and_hausdorff(a, b, form)) for form in ("sum", "mean", "root"))
        return distances + losses.l2(a, b) + losses.linf(a, b) + losses.objective(a[0], 1, a, b)

    points = np.concatenate([A[:1], A])
    assert np.isfinite(jax.jit(jax.grad(every_loss))(points, points)).all()


def test_scores():
    assert (losses.margin(SCORES, 1), losses.margin(SCORES, 0)) == (2, -2)
    assert (losses.hinge(SCORES, 0), losses.hinge(SCORES, 0, kappa=5)) == (0, 3)
    assert np.isnan(losses.margin(SCORES, 3))
    expected = 2 + 10 * losses.chamfer(A, B) - 0.5 * np.log(np.exp(SCORES).sum() / np.exp(3))
    np.testing.assert_allclose(losses.objective(SCORES, 1, A, B, weight=10, beta=0, omega=0.5), expected, rtol=1e-6)


def test_moves():
    np.testing.assert_allclose([losses.l2(A, B), losses.linf(A, B)], [np.linalg.norm(A - B), abs(A - B).max()], 1e-6)


def test_bad_shapes_and_forms_are_named():
    with pytest.raises(InputError, match="vmap"):
        losses.chamfer(A[None], B[None])
    with pytest.raises(InputError, match="corresponding"):
        losses.l2(A, B[:1])
    with pytest.raises(InputError, match="sum, mean, root"):
        losses.chamfer(A, B, "squared")


def test_large_clouds_need_little_memory():
    large = jax.ShapeDtypeStruct((100_000, 3), jnp.float32)
    compiled = jax.jit(jax.value_and_grad(losses.chamfer)).lower(large, large).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 200e6


def test_blocks_of_queries_give_the_same_result():
    points = RNG.uniform(-1, 1, (9001, 3)).astype(np.float32)
    np.testing.assert_allclose(losses.chamfer(points[::-1] + np.float32(1e-4), points), 6e-8, rtol=1e-2)


def test_import_is_light():
    code = "import sys, ggjax.losses; print(*{'flax', 'optax', 'orbax', 'h5py', 'torch', 'chex'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
