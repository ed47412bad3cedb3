"""Files of one mesh or scan. The libraries parse; this adds the limits, and the checks that they leave out."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np

from ggjax.data import limits, text
from ggjax.data.shape import Shape
from ggjax.errors import InputError

SAVED_MARK = "ggjax adversarial cloud, normalised"
"""The comment by which an exported file asks to be loaded as it is."""


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1 << 16)


def _declared(pattern: bytes, header: bytes) -> int:
    match = re.search(pattern, header)
    return int(match[1]) if match else 0


def _check_whole(held: int, declared: int, unit: str) -> None:
    if held < declared:
        raise InputError(f"it is truncated: it declares {declared:,} {unit} and holds {held:,}")


def _clean_text(path: Path) -> io.BytesIO:
    return io.BytesIO(text.decode(path.read_bytes()).encode())


def _joined(loaded: dict[str, Any]) -> Shape:
    """One shape from what a loader of trimesh returns, which may be several bodies."""
    from trimesh.geometry import triangulate_quads

    points, faces = [np.empty((0, 3))], [np.empty((0, 3), np.int64)]
    for body in loaded["geometry"].values() if "geometry" in loaded else [loaded]:
        vertices = np.asarray(body["vertices"], np.float64)
        if body.get("faces") is not None and len(body["faces"]):
            triangles = triangulate_quads(body["faces"]).reshape(-1, 3)
            faces.append(triangles + sum(map(len, points)))
        points.append(vertices)
    triangles = np.concatenate(faces)
    return Shape(np.concatenate(points), triangles if len(triangles) else None)


def _returns(points: np.ndarray) -> np.ndarray:
    """An organised scan without the NaN rows that mark its missing returns."""
    return points[~np.isnan(points).any(axis=1)]


def read_off(path: Path) -> Shape:
    """Not by trimesh's loader, which takes a truncated file for whole and fails on faces of five corners."""
    limits.check_points(_declared(rb"OFF\s*(?:#.*\s+)*(\d+)", _head(path)))
    content = re.sub(r"#.*", "", text.decode(path.read_bytes()))
    header = re.match(r"\s*[CN]*OFF\s*(\d+)\s+(\d+).*", content)
    if not header or not int(header[1]):
        raise InputError("it does not start with OFF and the counts of vertices and faces")
    vertices, faces = int(header[1]), int(header[2])
    lines = [line for line in content[header.end() :].split("\n") if line.strip()]
    _check_whole(len(lines), vertices + faces, "vertices and faces")
    points = np.loadtxt(lines[:vertices], usecols=range(3), ndmin=2)
    lines = lines[vertices : vertices + faces]
    if lines and all(line.startswith("3 ") for line in lines):
        return Shape(points, np.loadtxt(lines, np.int64, usecols=range(1, 4), ndmin=2))
    polygons = [[int(row[1 + corner]) for corner in range(int(row[0]))] for row in map(str.split, lines)]
    return _joined({"vertices": points, "faces": polygons})


def _load_ply(content: bytes) -> dict[str, Any]:
    from trimesh.exchange.ply import load_ply

    loaded: dict[str, Any] = load_ply(io.BytesIO(content), fix_texture=False, skip_materials=True)
    return loaded


def _load_text_ply(path: Path) -> dict[str, Any]:
    header, end, body = _clean_text(path).getvalue().partition(b"end_header")
    counts = [int(count) for count in re.findall(rb"element\s+\S+\s+(\d+)", header)]
    _check_whole(body.rstrip().count(b"\n"), sum(counts), "rows")
    columns = re.findall(rb"property\s+\S+\s+(\S+)", header)
    if columns[:3] == [b"x", b"y", b"z"] and 0 < counts[0] == sum(counts):
        # A bare scan, for which trimesh would make one array a row: several times the time and the memory.
        return {"vertices": np.loadtxt(io.BytesIO(body), usecols=range(3), ndmin=2)[: counts[0]]}
    # Text keeps more digits than its declared float32, and a scan at a large offset needs them.
    return _load_ply(re.sub(rb"property\s+float(32)?\s", b"property double ", header) + end + body)


def read_ply(path: Path) -> Shape:
    header, end, _ = _head(path).replace(b"\0", b"").partition(b"end_header")
    if not end:
        raise InputError("it is truncated or no PLY file: 'end_header' is missing")
    limits.check_points(_declared(rb"element\s+vertex\s+(\d+)", header))
    loaded = _load_ply(path.read_bytes()) if b"format binary" in header else _load_text_ply(path)
    # PCL gives the height of an organised scan in the header, or as the viewport of a camera.
    camera = loaded.get("metadata", {}).get("_ply_raw", {}).get("camera", {})
    height = np.max(camera["data"]["viewporty"]) if "viewporty" in camera.get("properties", ()) else 0
    if max(height, _declared(rb"num_rows\s+(\d+)", header)) > 1 and "faces" not in loaded:
        loaded["vertices"] = _returns(loaded["vertices"])
    shape = _joined(loaded)
    return Shape(shape.points, saved=True) if SAVED_MARK.encode() in header else shape


def read_obj(path: Path) -> Shape:
    from trimesh.exchange.obj import load_obj

    content = _clean_text(path).getvalue().replace(b"\t", b" ").replace(b"\\\n", b" ")
    limits.check_points(content.count(b"\nv "))
    # Only vertices and faces: with textures and normals, trimesh would split vertices at seams.
    content = re.sub(rb"/\S*", b"", b"\n".join(re.findall(rb"(?m)^ *([vf] [^#\n]*)", content))) + b"\n"
    if b"v " not in content:
        raise InputError("it holds no points")
    try:
        return _joined(load_obj(io.BytesIO(content), skip_materials=True, group_material=False, maintain_order=True))
    except IndexError:
        raise InputError("a face index is out of range") from None


def read_stl(path: Path) -> Shape:
    from trimesh.exchange.stl import load_stl_ascii, load_stl_binary

    head = _head(path)
    triangles, held = int.from_bytes(head[80:84], "little"), (path.stat().st_size - 84) // 50
    if triangles != held and re.search(rb"facet\s+normal", head.replace(b"\0", b""), re.IGNORECASE):
        content = _clean_text(path)
        if b"endsolid" not in content.getvalue()[-1024:].lower():
            raise InputError("it is truncated: 'endsolid' is missing")
        return _joined(load_stl_ascii(content))
    _check_whole(max(held, 0), triangles, "triangles")
    limits.check(triangles, 2 * limits.MAX_FILE_POINTS, "triangles")
    with path.open("rb") as file:
        return _joined(load_stl_binary(file))


def read_pcd(path: Path) -> Shape:
    from pypcd4 import PointCloud

    head = _head(path)
    declared = _declared(rb"\nPOINTS\s+(\d+)", head)
    limits.check_points(declared)
    if b"DATA binary" in head:
        cloud = PointCloud.from_path(path)
    else:
        # pypcd4 takes single spaces only; SIZE 8 keeps all the digits of a scan at a large offset.
        content = re.sub(rb"(?m)^ | $", b"", re.sub(rb"[ \t]{2,}|\t", b" ", _clean_text(path).getvalue()))
        content = re.sub(rb"(?m)^SIZE .*", lambda line: line[0].replace(b"4", b"8"), content, count=1)
        cloud = PointCloud.from_fileobj(io.BytesIO(content))  # type: ignore[arg-type]
    if not {"x", "y", "z"} <= set(cloud.fields):
        raise InputError(f"its fields are {', '.join(cloud.fields)}, without x, y and z")
    points = np.column_stack([cloud.pc_data[axis] for axis in "xyz"]).astype(np.float64)
    _check_whole(len(points), declared, "points")
    return Shape(_returns(points) if cloud.metadata.height > 1 else points)


def read_kitti(path: Path) -> Shape:
    """Rows of float32 x, y, z and reflectance, with no header."""
    count, rest = divmod(path.stat().st_size, 16)
    limits.check_points(count)
    if rest:
        raise InputError("it is truncated, or not KITTI's rows of four float32 numbers")
    rows = np.fromfile(path, "<f4").reshape(-1, 4)
    if (rows[:, 3] < 0).any():
        raise InputError("its fourth column has negative values, so it is not KITTI's rows of x, y, z, reflectance")
    return Shape(rows[:, :3].astype(np.float64))


def read_text(path: Path) -> Shape:
    return Shape(text.read_table(path))


READERS = {
    ".off": read_off,
    ".ply": read_ply,
    ".obj": read_obj,
    ".stl": read_stl,
    ".pcd": read_pcd,
    ".bin": read_kitti,
    **dict.fromkeys((".xyz", ".xyzn", ".xyzrgb", ".pts", ".txt", ".csv", ".tsv", ".asc"), read_text),
}


def read_shape(path: Path) -> Shape:
    """Reads a file by its extension, in any case."""
    size = path.stat().st_size
    if size == 0:
        raise InputError("it is empty")
    limits.check(size, limits.MAX_FILE_BYTES, "bytes")
    return READERS[path.suffix.lower()](path)
