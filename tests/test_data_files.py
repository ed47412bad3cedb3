"""Single files, as people have them."""

import pickle
import struct

import h5py
import numpy as np
import pytest

from ggjax import data
from ggjax.data import limits, text
from ggjax.errors import InputError

POINTS = np.array([[0.5, -1.25, 3], [1234.5, 2, -0.125], [-7.75, 0, 1], [4, 5.5, 6], [0.25, 8, -9.5]])
CORNERS = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n"
FACES = "3 0 1 2\n3 0 1 3\n3 0 2 3\n3 1 2 3\n"
PLY = "ply\nformat ascii 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\n{}end_header\n"
PLY_FACES = "element face 4\nproperty list uchar int vertex_indices\n"
PCD = (
    "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH {}\nHEIGHT {}\n"
    "VIEWPOINT 0 0 0 1 0 0 0\nPOINTS {}\nDATA ascii\n"
)
OBJ = "".join(f"v {line}\n" for line in CORNERS.splitlines())
FACET = "solid a\nfacet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\nendloop\nendfacet\n"


def table(row, points=POINTS):
    return "".join(row.format(*point, i=index, n=index + 1) + "\n" for index, point in enumerate(points))


def save(folder, name, content):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    ("name", "shape", "faces", "extents"),
    [
        ("bathtub_0002.off", (700, 3), 664, (35.2439, 59.4898, 22.75)),
        ("bed_0001.off", (2095, 3), 1807, (63.5, 85.055, 42)),
        ("comments.off", (8, 3), 12, (3.266, 3.266, 2.3094)),
        ("airplane_0627.txt", (10000, 3), None, (1.5782, 0.4993, 1.9531)),
        ("chair_0890_pcl_binary.ply", (1024, 3), None, (1.0281, 1.0573, 1.4282)),
        ("bowl_test.npy", (20, 1024, 3), None, None),
        ("guitar_0156.npy", (1024, 3), None, (1.208, 1.1005, 0.075)),
        ("flower_pot.ply", (2048, 3), None, (0.8557, 1.4871, 0.8604)),
        ("fuze.ply", None, 1000, (0.0726, 0.0735, 0.2151)),
        ("chair_model.obj", None, 12756, (0.531, 0.6638, 0.5267)),
        ("teapot.stl", None, 894, (63.1697, 39.3084, 29.4813)),
        ("points_agisoft.xyz", (100, 3), None, (16.496, 41.3997, 12.3892)),
        ("lamppost.pcd", (1771, 3), None, (1.4062, 0.9688, 5.915)),
        ("milk.pcd", (12575, 3), None, (0.1467, 0.2109, 0.1907)),
        ("clusters_first8.h5", (8, 2048, 3), None, None),
    ],
)
def test_other_peoples_files(shared, name, shape, faces, extents):
    path = shared / "files" / name
    points = data.read_points(path)
    assert points.dtype == np.float64
    assert shape in (None, points.shape)
    if extents:
        np.testing.assert_allclose(np.ptp(points, axis=0), extents, atol=1e-4)
    if faces:
        assert len(data.formats.read_shape(path).faces) == faces
    clouds = data.load(path).points
    assert clouds.shape == (len(points) if points.ndim == 3 else 1, 1024, 3)
    np.testing.assert_allclose(clouds.mean(axis=1), 0, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(clouds, axis=2).max(axis=1), 1, atol=1e-6)


TABLES = {
    "spaces.XYZ": table("  {}   {} {}  "),
    "count.pts": "5\n" + table("{} {} {} -1024 255 0 0"),
    "two_scans.pts": "2\n" + table("{} {} {}", POINTS[:2]) + "3\n" + table("{} {} {}", POINTS[2:]),
    "title.xyz": "Scan 12 of 14, 3 May 2024\n\n" + table("{} {} {}") + "# end\n\n",
    "molecule.xyz": "5\nno comment\n" + table("C {} {} {}"),
    "cloudcompare.txt": "//X,Y,Z,R,G,B\n5\n" + table("{},{},{},1,2,3"),
    "other_order.csv": "id,Z (m),X (m),Y (m),nx\n" + table("{i},{2},{0},{1},0.5"),
    "survey.csv": "Point,Northing,Easting,Elevation,Code\n" + table("{n},{1},{0},{2},tree"),
    "numbered.csv": table("{n},{},{},{}"),
    "units.csv": "x,y,z\nm,m,m\n" + table("{},{},{}"),
    "pandas.csv": ",0,1,2\n" + table("{i},{},{},{}"),
    "pandas_no_index.csv": "0,1,2\n" + table("{},{},{}"),
    "r.txt": '"x" "y" "z"\n' + table('"{n}" {} {} {}'),
    "paraview.csv": '"a","Points:0","Points:1","Points:2"\n' + table("9.5,{},{},{}"),
    "comma_space.txt": table("{}, {}, {}"),
    "comma_words.csv": table("{},{},{},seen at 1 2 3"),
    "german.csv": ("Höhe;;\r\nx;y;z\r\n" + table("{};{};{}\r").replace(".", ",") + ";;\r\n").encode("cp1252"),
    "german.xyz": table("{} {} {}").replace(".", ","),
    "quoted_commas.csv": table('"{}";"{}";"{}"').replace(".", ",").replace(";", ","),
    "thousands.csv": table('"{:,.3f}","{:,.3f}","{:,.3f}"'),
    "excel.txt": ("x\ty\tz\r\n" + table("{}\t{}\t{}\r")).encode("utf-16"),
    "mark.csv": table("{},{},{}").encode("utf-8-sig"),
    "old_mac.txt": table("{:E}|{:+}|{}").replace("\n", "\r"),
}


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("block", [30, 1 << 21])
def test_text_reads_like_the_clean_form(tmp_path, monkeypatch, name, block):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", block)
    np.testing.assert_array_equal(data.read_points(save(tmp_path, name, TABLES[name])), POINTS)


def test_a_grid_of_whole_numbers_is_not_taken_for_numbered_points(tmp_path):
    grid = np.array([(x, y, 7) for y in range(2) for x in range(300)])
    np.testing.assert_array_equal(data.read_points(save(tmp_path, "grid.xyz", table("{} {} {} 9", grid))), grid)


MESHES = {
    "clean.off": f"OFF\n4 4 0\n{CORNERS}{FACES}",
    "glued.off": f"OFF4 4 0\n{CORNERS}{FACES}",
    "comments.OFF": f"# made OFF line\r\nOFF\n# 9 9 9\n\n4 4 0 # counts\n{CORNERS}\n{FACES}",
    "text.ply": PLY.format(4, PLY_FACES) + CORNERS + FACES,
    "seams.obj": f"mtllib gone.mtl\n{OBJ}vt 0 0\nvt 1 1\nf 1/1 2/1 3/1\nusemtl b\nf 1/2 2/2 4/2\nf 1 3 4\nf -3 -2 -1\n",
}


@pytest.mark.parametrize("name", MESHES)
def test_meshes_read_like_the_clean_form(tmp_path, name):
    shape = data.formats.read_shape(save(tmp_path, name, MESHES[name]))
    np.testing.assert_array_equal(shape.points, np.loadtxt(CORNERS.splitlines()))
    assert sorted(shape.faces.tolist()) == np.loadtxt(FACES.splitlines())[:, 1:].tolist()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("mixed.off", "OFF\n6 2 0\n0 0 0\n2 0 0\n2 1 0\n1 2 0\n0 1 0\n0 0 1\n5 0 1 2 3 4\n3 0 1 5\n"),
        ("mixed.obj", "v 0 0 0\nv 2 0 0\nv 2 1 0\nv 1 2 0\nv 0 1 0\nv 0 0 1\nf 1 2 3 4 5\nf 1 2 6\n"),
    ],
)
def test_polygons_keep_their_area(tmp_path, name, content):
    shape = data.formats.read_shape(save(tmp_path, name, content))
    a, b, c = shape.points[shape.faces].swapaxes(0, 1)
    assert np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2 == pytest.approx(4)


@pytest.mark.parametrize("form", ["{}", PLY.format(5, "") + "{}", PCD.format(5, 1, 5) + "{}", "OFF\n5 0 0\n{}"])
def test_a_scan_far_from_the_origin_keeps_its_detail(tmp_path, form):
    name = "far." + {"{}": "xyz", "pl": "ply", "VE": "pcd", "OF": "off"}[form[:2]]
    small = POINTS / 1000
    far = data.load(save(tmp_path, name, form.format(table("{} {} {}", small + 5e6))), points=5)
    near = data.load(save(tmp_path, "near.xyz", table("{} {} {}", small)), points=5)
    np.testing.assert_allclose(far.points, near.points, atol=1e-6)
    np.testing.assert_allclose(data.restore(far.points, far.transforms)[0] - 5e6, small, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "header", "end"),
    [
        ("a.pcd", PCD.format(3, 2, 6), ""),
        ("a.ply", PLY.format(6, "obj_info num_rows 2\n"), ""),
        ("a.ply", PLY.format(6, "element camera 1\nproperty int viewportx\nproperty int viewporty\n"), "3 2\n"),
    ],
)
def test_organised_scans_lose_their_missing_returns(tmp_path, name, header, end):
    path = save(tmp_path, name, header + "nan nan nan\n" + table("{} {} {}") + end)
    np.testing.assert_array_equal(data.read_points(path), POINTS)


def test_kitti_is_turned_to_y_up(tmp_path):
    path = save(tmp_path, "000001.bin", np.column_stack([POINTS, np.ones(5)]).astype("<f4").tobytes())
    np.testing.assert_array_equal(data.read_points(path), POINTS)
    turned, kept = data.load(path, points=5), data.load(path, points=5, up_axis="y")
    np.testing.assert_array_equal(turned.points, kept.points[..., [0, 2, 1]])
    np.testing.assert_allclose(data.restore(turned.points, turned.transforms)[0], POINTS, atol=1e-3)


def test_arrays_in_their_usual_shapes(tmp_path):
    cloud = np.random.default_rng(0).normal(size=(20, 3))
    forms = [np.hstack([cloud, cloud]), cloud.T, np.rec.fromarrays([cloud[:, 0] * 0, *cloud.T], names="t,x,y,z")]
    for form in forms:
        np.save(tmp_path / "a.npy", form)
        np.savez(tmp_path / "a.npz", scan=form, time=np.arange(3))
        with h5py.File(tmp_path / "a.H5", "w") as file:
            file["group/scan"] = form
        for name in ("a.npy", "a.npz", "a.H5"):
            np.testing.assert_array_equal(data.read_points(tmp_path / name), cloud)


BROKEN = {
    "empty.ply": ("", "empty"),
    "bare.off": ("OFF\n", "counts of vertices"),
    "few_vertices.off": ("OFF\n4 4 0\n0 0 0\n", "truncated"),
    "few_faces.off": (f"OFF\n4 4 0\n{CORNERS}3 0 1 2\n", "truncated"),
    "cut_face.off": (f"OFF\n4 4 0\n{CORNERS}{FACES[:-3]}", "truncated"),
    "index.off": (f"OFF\n4 1 0\n{CORNERS}3 0 1 4\n", "face index"),
    "index.obj": (f"{OBJ}f 1 2 5\n", "face index"),
    "index.ply": (PLY.format(4, PLY_FACES) + CORNERS + FACES.replace("1 2 3", "1 2 -1"), "face index"),
    "flat.off": ("OFF\n3 1 0\n0 0 0\n1 0 0\n2 0 0\n3 0 1 2\n", "no area"),
    "nan.off": (f"OFF\n4 4 0\n{CORNERS.replace('1 0 0', 'nan 0 0')}{FACES}", "point 2 has a NaN"),
    "nan.pcd": (PCD.format(5, 1, 5) + CORNERS + "nan nan nan\n", "point 5 has a NaN"),
    "nan.xyz": (CORNERS + "nan nan nan\n", "line 5 has a NaN"),
    "cut.ply": (PLY.format(9, "") + CORNERS, "truncated"),
    "cut_binary.ply": (PLY.format(9, "").replace("ascii", "binary_little_endian") + "x" * 24, "truncated"),
    "cut.pcd": (PCD.format(9, 1, 9) + CORNERS, "truncated"),
    "cut.pts": ("9\n" + CORNERS, "announces 9 points and holds 4"),
    "cut.stl": (b"solid" + bytes(75) + struct.pack("<I", 3) + bytes(100), "truncated"),
    "cut_text.stl": (FACET, "truncated"),
    "cut.bin": (bytes(20), "truncated"),
    "shifted.xyz": (table("{} {} {} 1 2 3") + "1.5 2.5 1 2 3\n", "line 6"),
    "first_row.csv": ("n/a,1.5,2.5\n" + table("{},{},{}"), "line 1"),
    "formula.csv": (table("{},{},{}") + "#DIV/0!,1.5,2.5\n", "line 6"),
    "gap.csv": (table("{},{},{}") + "1.5,,2.5\n", "line 6"),
    "total.csv": ("name,x,y,z\n" + table("P{i},{},{},{}") + "Total,1,2,3\n", "totals"),
    "two_columns.csv": (table("{},{}"), "no row of three numbers"),
    "no_z.csv": ("x,y,intensity\n" + table("{},{},{}"), "only two"),
    "commas.csv": (table("{},{},{}").replace(".", ","), "columns or mark decimals"),
    "thousands.csv": ("1,234;987;12\n2,500;3;14\n", "decimals or thousands"),
    "same.xyz": ("1.1 2 3\n" * 9, "all its points are the same"),
    "noise.h5": (b"\x00\x01" * 99, "malformed"),
    "pickle.npy": (pickle.dumps([1]), "malformed"),
    "scan.las": (b"LASF", "unknown file type"),
    "huge.off": ("OFF\n900000000 0 0\n", "limit of 20,000,000"),
    "huge.ply": (PLY.format(900_000_000, ""), "limit of 20,000,000"),
    "huge.pcd": (PCD.format(900_000_000, 1, 900_000_000), "limit of 20,000,000"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_errors_name_the_file_and_the_cause(tmp_path, name):
    content, cause = BROKEN[name]
    with pytest.raises(InputError, match=f"{name}: .*{cause}") as error:
        data.load(save(tmp_path, name, content))
    assert "\n" not in str(error.value)


def test_too_many_rows_are_refused_before_any_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_POINTS", 100)
    with pytest.raises(InputError, match="limit of 100 points"):
        data.read_points(save(tmp_path, "a.xyz", "not even numbers\n" * 1000))


def test_arrays_that_are_no_clouds_are_refused(tmp_path):
    for arrays, cause in [
        ({"a": np.ones((9, 3)), "b": np.ones((9, 3))}, r"which of its arrays \(a, b\)"),
        ({"points": np.ones((90, 2))}, r"shape \(90, 2\)"),
        ({"points": np.array([{}], object)}, "allow_pickle"),
        ({"points": np.ones((2, 9, 3)), "labels": np.array([0.5, 1])}, "whole numbers"),
        ({"points": np.ones((2, 9, 3)), "labels": np.arange(3)}, "3 labels for 2 clouds"),
    ]:
        np.savez(tmp_path / "a.npz", **arrays)
        with pytest.raises(InputError, match=cause):
            data.load(tmp_path / "a.npz")
