"""Folders, splits, samples and resampling."""

import subprocess
import sys

import h5py
import numpy as np
import pytest

from ggjax import data
from ggjax.data import resample, splits
from ggjax.data.shape import Shape
from ggjax.errors import InputError


def cloud(seed, size=16):
    return np.random.default_rng(seed).normal(size=(size, 3))


def unit(points):
    points = points - points.mean(axis=0)
    return points / np.linalg.norm(points, axis=1).max()


def tree(root, *paths):
    for seed, path in enumerate(paths):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(root / path, cloud(seed))
    return root


def named(dataset):
    return {name: dataset.classes[label] for name, label in zip(dataset.names, dataset.labels, strict=True)}


def gap(a, b):
    """The distance from each point of `a` to the nearest of `b`."""
    return np.linalg.norm(a[:, None] - b[None], axis=2).min(axis=1)


@pytest.fixture(scope="module")
def modelnet(shared):
    return shared / "data" / "modelnet40"


def test_modelnet40_is_used_as_stored(modelnet):
    test = data.load(modelnet)
    with h5py.File(modelnet / "ply_data_test0.h5") as file:
        np.testing.assert_array_equal(test.points[:2048], file["data"][:, :1024])
    assert test.points.shape == (2468, 1024, 3)
    assert test.classes == data.MODELNET40_CLASSES
    assert all(name.rpartition("_")[0] == label for name, label in named(test).items())
    with pytest.raises(InputError, match="holds 2048 points"):
        data.load(modelnet, points=4096)


def test_the_validation_slice_is_the_one_that_the_shipped_weights_never_saw(modelnet):
    validation, train = data.load(modelnet, split="validation"), data.load(modelnet, split="train", points=2)
    assert validation.digest == "a072464d650202a1"
    assert len(set(validation.labels)) == 40
    assert len(validation) + len(train) == len({*validation.names, *train.names}) == 9843


@pytest.mark.parametrize(("file", "split"), [("bed_0001.off", "train"), ("airplane_0627.txt", "test")])
def test_modelnet40_has_one_pose_in_all_its_forms(shared, modelnet, file, split):
    stored = data.load(modelnet, split=split, points=512)
    ours = data.load(shared / "files" / file)
    assert gap(unit(stored.points[stored.names.index(ours.names[0])]), ours.points[0]).mean() < 0.05


def test_a_limit_samples_all_classes_and_nests():
    labels = np.repeat(np.arange(40), [100, 20] * 20)
    few, more = splits.sample(labels, 120, seed=0), splits.sample(labels, 240, seed=0)
    assert np.bincount(labels[few]).tolist() == [5, 1] * 20
    assert set(few) < set(more)
    assert set(few) != set(splits.sample(labels, 120, seed=1))


def test_a_sample_keeps_each_clouds_index_and_points(tmp_path):
    tree(tmp_path, *(f"{label}/{label}{i}.xyz" for label in "ab" for i in range(6)))
    whole, part = data.load(tmp_path, points=16), data.load(tmp_path, points=16, limit=4, classes=["b", "c", "a"])
    np.testing.assert_array_equal(part.points, whole.points[part.indices])
    assert part.labels.tolist() == [2, 2, 0, 0]
    assert data.load(tmp_path, points=16, limit=99).digest == whole.digest != part.digest


@pytest.mark.parametrize("form", ["{label}/{split}/{name}", "{split}/{label}/{name}", "zip/{label}/{split}/{name}"])
def test_labels_follow_class_names(tmp_path, form):
    files = [("mug", "Test", "m.XYZ"), ("mug", "train", "n.xyz"), ("axe", "train", "a.xyz"), ("saw", "test", "s.txt")]
    tree(tmp_path, *(form.format(label=label, split=split, name=name) for label, split, name in files))
    for folder in [tmp_path, *tmp_path.rglob("*/")]:
        (folder / ".DS_Store").write_bytes(b"\0\1")
        (folder / "._m.xyz").write_bytes(b"\0\1")
    test, train = (data.load(tmp_path, points=16, split=split) for split in ("test", "train"))
    assert test.classes == train.classes == ("axe", "mug", "saw")
    assert (named(test), named(train)) == ({"m": "mug", "s": "saw"}, {"a": "axe", "n": "mug"})
    assert data.load(tmp_path, points=16, classes=["Saw", "MUG"]).labels.tolist() == [1, 0]
    with pytest.raises(InputError, match="classes that the model lacks: 'mug', 'saw'"):
        data.load(tmp_path, classes=data.MODELNET40_CLASSES)


def test_a_stored_validation_split_is_used(tmp_path):
    tree(tmp_path, "a/train/1.xyz", "a/train/2.xyz", "a/val/3.xyz")
    assert data.load(tmp_path, split="train", points=16).names == ("1", "2")
    assert data.load(tmp_path, split="validation", points=16).names == ("3",)
    with pytest.raises(InputError, match="no test split"):
        data.load(tmp_path)


def test_what_is_passed_over_is_said_and_equal_names_are_told_apart(tmp_path):
    tree(tmp_path, "a/1.xyz", "b/1.xyz", "b/2.las", "b/README.txt", "loose.xyz")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    dataset = data.load(tmp_path, points=16)
    assert dataset.names == ("a/1.xyz", "b/1.xyz")
    assert "2.las" in dataset.notes[0]
    assert "loose.xyz" in dataset.notes[1]


def test_a_flat_folder_has_no_labels(tmp_path):
    np.save(tree(tmp_path, "10.xyz", "9.xyz") / "more.npy", [cloud(5), cloud(6)])
    told = []
    dataset = data.load(tmp_path, points=16, progress=lambda *counts: told.append(counts))
    assert told == [(1, 4), (2, 4), (3, 4), (4, 4)]
    assert (dataset.labels, dataset.classes, dataset.names) == (None, None, ("9", "10", "more_0", "more_1"))
    np.testing.assert_allclose(dataset.points[3], unit(cloud(6)), atol=1e-6)


def test_normal_resampled_takes_the_first_rows_and_the_listed_order_of_classes(tmp_path):
    (tmp_path / "night_stand").mkdir()
    np.savetxt(tmp_path / "night_stand/night_stand_0001.txt", np.hstack([cloud(0, 40)] * 2), delimiter=",")
    (tmp_path / "modelnet10_shape_names.txt").write_text("bed\n")
    (tmp_path / "modelnet40_shape_names.txt").write_text("sofa\r\nnight_stand\r\n\r\n")
    (tmp_path / "modelnet40_test.txt").write_text("night_stand_0001\n")
    dataset = data.load(tmp_path, points=16)
    assert (dataset.labels.tolist(), dataset.classes) == ([1], ("sofa", "night_stand"))
    np.testing.assert_allclose(dataset.points[0], unit(cloud(0, 40)[:16]), atol=1e-6)


def test_an_off_tree_is_turned_to_y_up(tmp_path):
    (tmp_path / "door/test").mkdir(parents=True)
    (tmp_path / "door/test/a.off").write_text("OFF4 1 0\n0 0 0\n1 0 0\n1 0 3\n0 0 3\n4 0 1 2 3\n")
    dataset = data.load(tmp_path, classes=data.MODELNET40_CLASSES)
    assert named(dataset) == {"a": "door"}
    np.testing.assert_allclose(np.ptp(dataset.points[0], axis=0), [0.63, 1.9, 0], atol=0.05)
    np.testing.assert_allclose(np.ptp(data.restore(dataset.points, dataset.transforms)[0], 0), [1, 0, 3], atol=0.05)


def test_if_defense_files_are_not_renormalised(tmp_path):
    clouds = np.float32([1.05 * unit(cloud(seed)) for seed in range(3)])
    np.savez(tmp_path / "a.npz", test_pc=clouds, test_label=np.uint8([8, 0, 39]), target_label=np.uint8([1, 2, 3]))
    dataset = data.load(tmp_path / "a.npz", points=16)
    np.testing.assert_array_equal(dataset.points, clouds)
    assert list(named(dataset).values()) == ["chair", "airplane", "xbox"]


def test_some_shards_in_half_precision(tmp_path):
    clouds = np.float16([unit(cloud(seed)) for seed in range(3)])
    with h5py.File(tmp_path / "ply_data_test1.h5", "w") as file:
        file.update(data=clouds, label=np.uint8([[2], [0], [1]]))
    (tmp_path / "test_files.txt").write_text("stale/ply_data_test0.h5\nstale/ply_data_test1.h5\n")
    dataset = data.load(tmp_path, points=16)
    assert dataset.points.dtype == np.float32
    np.testing.assert_array_equal(dataset.points, clouds)
    (tmp_path / "shape_names.txt").write_text("xbox\nbed\nairplane\n")
    assert data.load(tmp_path, points=16, classes=data.MODELNET40_CLASSES).labels.tolist() == [0, 39, 2]


def test_too_many_clouds_are_refused_unread_and_can_be_sampled(tmp_path):
    with h5py.File(tmp_path / "many.h5", "w") as file:
        file.create_dataset("data", (100_001, 16, 3), "f4", fillvalue=np.nan, chunks=True)
    with pytest.raises(InputError, match=r"100,001 clouds are past the limit of 100,000.*--limit"):
        data.load(tmp_path / "many.h5")
    with pytest.raises(InputError, match=r"many\.h5, cloud \d+: point 1 has a NaN"):
        data.load(tmp_path / "many.h5", limit=1)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"source": "no/such/place"}, "no such file or folder"),
        ({"source": ""}, "path is empty"),
        ({"split": "dev"}, "choose from test, validation, train"),
        ({"up_axis": "x"}, "choose from y, z"),
        ({"limit": 0}, "at least 1"),
        ({"limit": 10**9}, "past the limit"),
        ({"points": 0}, "points must be"),
        ({"seed": -1}, "negative"),
    ],
)
def test_bad_requests(request_, cause):
    with pytest.raises(InputError, match=cause):
        data.load(**request_)


def test_meshes_are_sampled_by_area_not_by_face():
    corners = np.array([[[0, 0, 0], [3, 0, 0], [0, 3, 0]]] + [[[0, 0, 5], [0.1, 0, 5], [0, 0.1, 5]]] * 100, float)
    points = resample.on_triangles(corners, 10_000, np.random.default_rng(0))
    assert (points[:, 2] > 1).mean() == pytest.approx(0.1, abs=0.01)
    np.testing.assert_allclose(points[points[:, 2] < 1].mean(axis=0), [1, 1, 0], atol=0.03)


@pytest.mark.parametrize("size", [10_000, 1_000_000])
def test_uneven_scans_are_resampled_evenly(size):
    points = np.random.default_rng(0).random((size, 3)) * [1, 1, 0]
    points[size // 5 :] *= 0.1  # four points in five lie on a hundredth of the square
    chosen = resample.resample(Shape(points), 1024)
    assert len(np.unique(chosen, axis=0)) == 1024
    assert (chosen[:, :2] < 0.1).all(axis=1).mean() < 0.03
    assert gap(points[:2000], chosen).max() < 0.04


def test_small_clouds_are_filled_up_with_a_note(tmp_path):
    dataset = data.load(tree(tmp_path, "a.xyz"), points=40)
    assert len(np.unique(dataset.points[0], axis=0)) == 16
    assert "repeated" in dataset.notes[0]


def test_importing_loads_no_library_of_one_format():
    code = "import sys, ggjax.data; print({'jax', 'h5py', 'trimesh', 'pypcd4'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
