"""Our checkpoints, and PyTorch's as they come."""

import json

import jax
import numpy as np
import pytest

from ggjax import zoo
from ggjax.errors import InputError
from ggjax.zoo import checkpoints


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="writing PyTorch checkpoints needs the `torch` extra")


@pytest.fixture
def state(torch, shared):
    return torch.load(shared / "reference" / "pointcnn.pth")


@pytest.fixture
def load(torch, tmp_path):
    def save_and_load(contents, name="pointcnn", **options):
        torch.save(contents, tmp_path / "theirs.tar", **options)
        return zoo.load(name, tmp_path / "theirs.tar")

    return save_and_load


def test_bare_prefixed_wrapped_and_old_files_give_the_same_weights(state, load):
    prefixed = {f"module.{key}": value for key, value in state.items()}
    forms = [prefixed, {"model_state": prefixed, "acc": np.float32(0.9), "epoch": np.int64(3)}, {"state_dict": state}]
    digests = {load(form).digest for form in forms} | {load(state, _use_new_zipfile_serialization=False).digest}
    assert digests == {load(state).digest}


def test_half_precision_is_widened(state, load):
    halved = load({key: value.half() for key, value in state.items()})
    for ours, theirs in zip(*map(jax.tree.leaves, (halved.variables, load(state).variables)), strict=True):
        assert ours.dtype == np.float32
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)


def test_other_classes_are_counted_but_not_named(state, load):
    model = load({key: value[:15] if key.startswith("fcn.2") else value for key, value in state.items()})
    assert model.module.classes == 15 and model.classes is None


def test_a_mismatch_names_the_key_and_the_cause(torch, state, load):
    first = "pcnn1.pointcnn.dense.linear.weight"
    cases = {
        f"'{first}' is missing": {key: value for key, value in state.items() if key != first},
        f"'{first}' has shape .* normals": state | {first: torch.zeros(16, 6)},
        f"'{first}' holds values that are not finite": state | {first: state[first] / 0},
        "no place for 'extra.weight'": state | {"extra.weight": torch.zeros(1)},
        "holds a list": [1],
    }
    for message, contents in cases.items():
        with pytest.raises(InputError, match=message):
            load(contents)
    with pytest.raises(InputError, match="is this a checkpoint of dgcnn"):
        load(state, "dgcnn")


def test_unknown_names_and_wrong_folders(tmp_path):
    with pytest.raises(InputError, match="choose from pointnet, "):
        zoo.load("resnet")
    with pytest.raises(InputError, match="no weights"):
        zoo.load("dgcnn", tmp_path / "absent")
    with pytest.raises(InputError, match="not a ggjax checkpoint"):
        zoo.load("dgcnn", tmp_path)
    checkpoints.save(tmp_path, {"a": np.ones(2)}, {"model": "pct"})
    with pytest.raises(InputError, match="for pct, not for dgcnn"):
        zoo.load("dgcnn", tmp_path)
    (tmp_path / "card.json").write_text(json.dumps(checkpoints.read_card(tmp_path) | {"format": 99}))
    with pytest.raises(InputError, match="newer ggjax"):
        zoo.load("pct", tmp_path)


def test_a_save_that_fails_leaves_the_last_one_whole(tmp_path):
    checkpoints.save(tmp_path, {"a": np.ones(2)}, {"step": 1})
    with pytest.raises(TypeError):
        checkpoints.save(tmp_path, {"a": np.zeros(2)}, {"step": object()})
    arrays, card = checkpoints.restore(tmp_path)
    assert arrays["a"].tolist() == [1, 1] and card["step"] == 1
