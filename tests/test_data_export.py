"""Attack, save, export, and load again."""

import h5py
import numpy as np
import pytest
import toys

from ggjax import data, evaluation
from ggjax.cli import main
from ggjax.data import export

OFFSET, SIZE = np.array([5e6, -3e5, 40]), 20.0


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Four z-up scans far from the origin, with the same names in two classes."""
    folder = tmp_path_factory.mktemp("scans")
    for row, cloud in enumerate(toys.clouds(4)):
        (folder / "ab"[row // 2]).mkdir(exist_ok=True)
        np.savetxt(folder / "ab"[row // 2] / f"é{row % 2}.xyz", cloud * SIZE + OFFSET)
    return folder


@pytest.fixture(scope="module")
def run(scans, tmp_path_factory):
    """Moves class b along -x, past the victim's threshold and out of the unit sphere. Class a is wrong already."""
    dataset = data.load(scans, points=toys.POINTS, up_axis="z")
    attack = toys.March(stride=-0.3, epsilon=0.3)
    return evaluation.attack_dataset(attack, toys.threshold(-0.1), dataset, tmp_path_factory.mktemp("run"))


def exported(run, out, *flags):
    assert main.main(["export", str(run.path), f"--out={out}", *flags]) == 0
    return out


@pytest.mark.parametrize("form", ["run", "hdf5", "ply"])
def test_saved_clouds_load_bit_for_bit(run, tmp_path, form):
    loaded = data.load(run.path if form == "run" else exported(run, tmp_path / "out", f"--format={form}"))
    assert np.linalg.norm(loaded.points, axis=2).max() > 1.05
    np.testing.assert_array_equal(loaded.points, run.clouds["adversarial"])
    assert (loaded.labels.tolist(), loaded.classes) == ([0, 0, 1, 1], ("a", "b"))
    np.testing.assert_array_equal(evaluation.classify(toys.threshold(-0.1), loaded), run.clouds["predictions"])


def test_hdf5_is_read_as_pytorch_loaders_do(run, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_SHARD", 3)
    shards = sorted(exported(run, tmp_path).glob("ply_data_test*.h5"))
    assert [shard.name for shard in shards] == (tmp_path / "test_files.txt").read_text().split()
    points, labels = (np.concatenate([h5py.File(shard)[key][:] for shard in shards]) for key in ("data", "label"))
    assert (points.shape, points.dtype, labels.tolist()) == ((4, toys.POINTS, 3), np.float32, [[0], [0], [1], [1]])
    assert "4 clouds of 32 points made with ggjax, of which the target misclassifies 4" in (
        tmp_path / "README.md"
    ).read_text(encoding="utf-8")


@pytest.mark.parametrize(("form", "file"), [("ply", "b/b_é0.xyz.ply"), ("hdf5", "ply_data_test0.h5")])
def test_results_map_back_to_the_users_coordinates(run, scans, tmp_path, form, file):
    exported(run, tmp_path, f"--format={form}", "--coordinates=original", "--flipped_only")
    points = data.read_points(tmp_path / file).reshape(-1, toys.POINTS, 3)
    scan = data.read_points(scans / "b/é0.xyz")
    radius = np.linalg.norm(scan - scan.mean(axis=0), axis=1).max()
    np.testing.assert_allclose(points[0], scan - [0.3 * radius, 0, 0], rtol=0, atol=1e-5)
    assert len(data.load(tmp_path, points=toys.POINTS)) == 2


def test_names_cannot_leave_the_folder_or_overwrite_each_other(run, tmp_path):
    clouds = run.clouds | {"names": np.array(["../../x", "../../x", "", ".hidden" * 99])}
    export.write(clouds, run.summary | {"classes": ["..", "/b"]}, tmp_path / "out", form="ply")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert len(data.load(tmp_path / "out")) == 4


def test_nothing_is_overwritten_or_left_half_written(run, tmp_path, capsys):
    (tmp_path / "mine.txt").write_text("keep")
    assert main.main(["export", str(run.path), f"--out={tmp_path}"]) == 2
    assert "already exists" in capsys.readouterr().err
    with pytest.raises(KeyError):
        export.write(run.clouds, {"classes": ["a", "b"]}, tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
