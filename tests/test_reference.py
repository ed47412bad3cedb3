"""Our ports against what the field's PyTorch code gives with the same checkpoints."""

import jax
import numpy as np
import pytest

from ggjax import defenses, losses, zoo

FILES = ["pointnet.pth", "pointnet2.pth", "dgcnn.t7", "curvenet.t7", "pointcnn.pth", "pct.t7"]


@pytest.fixture(scope="module")
def expected(shared):
    return np.load(shared / "reference" / "expected.npz")


@pytest.mark.parametrize("file", FILES)
def test_scores_and_input_gradients(shared, expected, file):
    name = file.split(".")[0]

    def loss(points, model, label):
        scores = model(points)
        return losses.cross_entropy(scores, label), scores

    model, run = zoo.load(name, shared / "reference" / file), jax.jit(jax.grad(loss, has_aux=True))
    results = [run(points, model, label) for points, label in zip(expected["points"], expected["labels"], strict=True)]
    gradients, scores = map(np.stack, zip(*results, strict=True))
    # Rounding flips a neighbour in a cloud or two, hence the medians.
    assert np.median(np.abs(scores - expected[f"{name}_log_probs"]).max(1)) < 1e-3
    theirs = expected[f"{name}_gradient"]
    assert np.median(np.linalg.norm(gradients - theirs, axis=(1, 2)) / np.linalg.norm(theirs, axis=(1, 2))) < 1e-2


def test_sor(expected):
    np.testing.assert_array_equal([defenses.sor(points) for points in expected["noisy"]], expected["sor"])


def test_dupnet_with_the_published_upsampler(shared, expected):
    defense = defenses.dupnet(zoo.load("punet", shared / "reference" / "pu-in_1024-up_4.pth"))
    ours = np.stack([defense(points) for points in expected["noisy"][:2]])
    assert (np.linalg.norm(ours - expected["dupnet"], axis=-1) < 1e-3).mean() >= 0.99


def test_distances(expected):
    pairs = zip(expected["noisy"], expected["points"], strict=True)
    ours = np.array([losses.chamfer_and_hausdorff(a, b, "mean") for a, b in pairs]).T
    np.testing.assert_allclose(ours, [expected["chamfer_mean"], expected["hausdorff_mean"]], rtol=1e-3)


def test_the_published_simple_autoencoder_reconstructs(shared, expected):
    model = zoo.load("advpc_autoencoder", shared / "reference" / "aof_advpc_ae_mn40.pth")
    assert np.median([losses.chamfer(model(points), points) for points in expected["points"]]) < 0.015
