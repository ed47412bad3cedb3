"""Files of `torch.save`, in both of its formats, against PyTorch's own tensors."""

import argparse
import collections
import os
import pickle
import zipfile

import numpy as np
import pytest

from ggjax.errors import InputError
from ggjax.zoo.pytorch_files import state_dict

torch = pytest.importorskip("torch", reason="writing PyTorch checkpoints needs the `torch` extra")


@pytest.fixture(params=[True, False], ids=["zipped", "before 1.6"])
def save(request, tmp_path):
    def write(contents):
        torch.save(contents, tmp_path / "theirs.pth", _use_new_zipfile_serialization=request.param)
        return tmp_path / "theirs.pth"

    return write


def test_tensors_of_any_type_and_layout_keep_their_values(save):
    whole = torch.arange(24.0).reshape(4, 6) / 7
    kinds = (torch.double, torch.half, torch.bfloat16, torch.long, torch.int, torch.uint8, torch.bool)
    state = {str(kind): whole.to(kind) for kind in kinds}
    state |= {"whole": whole, "view": whole[1:, ::2].T, "scalar": whole[2, 3], "empty": torch.zeros(0, 3)}
    state["parameter"] = torch.nn.Parameter(whole)
    found = state_dict(save(state))
    assert list(found) == list(state)
    for key, value in state.items():
        np.testing.assert_array_equal(found[key], value.detach().float().numpy(), strict=True)


def test_what_a_script_saves_beside_the_weights_is_ignored(save):
    model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
    others = [argparse.Namespace(rate=0.1), np.ones(3), collections.Counter([1]), collections.deque([1, 2]), {1, 2}]
    found = state_dict(save({"model_state": model.state_dict(), "others": others, "device": torch.device("cpu")}))
    assert list(found) == list(model.state_dict())


def test_a_whole_model_is_named_as_such(save):
    with pytest.raises(InputError, match=r"holds a torch\.nn.*Linear, not a state_dict"):
        state_dict(save(torch.nn.Linear(3, 2)))


def test_a_checkpoint_never_runs_code(save, tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(InputError, match=r"holds a .*mkdir"):
        state_dict(save({"model_state": Maker()}))
    assert list(state_dict(save({"weight": torch.ones(2), "other": Maker()}))) == ["weight"]
    (tmp_path / "bare.pth").write_bytes(pickle.dumps(Maker()))
    with pytest.raises(InputError, match="of another kind"):
        state_dict(tmp_path / "bare.pth")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("kept", [0, 40, -4])
def test_a_truncated_file_is_refused(save, kept):
    path = save({"weight": torch.ones(50)})
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="damaged"):
        state_dict(path)


@pytest.mark.parametrize("layout", [(-1, (2,), (1,)), (3, (2,), (1,)), (0, (2,), (-1,)), (0, (10**12,), (0,))], ids=str)
@pytest.mark.parametrize("length", [0, 4])
def test_a_tensor_cannot_reach_outside_its_storage(save, layout, length):
    class Stray:
        def __reduce__(self):
            rebuild, (storage, *_) = torch.ones(length).__reduce_ex__(2)
            return rebuild, (storage, *layout, False, {})

    with pytest.raises(InputError, match="damaged"):
        state_dict(save({"weight": Stray()}))


def test_another_zip_file_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "other.pth", "w") as archive:
        archive.writestr("notes.txt", "no weights")
    with pytest.raises(InputError, match="of another kind"):
        state_dict(tmp_path / "other.pth")
