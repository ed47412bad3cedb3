"""Generated shapes in 16 of ModelNet40's classes, so that everything runs without a dataset.

Each function draws its proportions from `u(low, high)` and gives solids in the pose that is most common in
ModelNet40: y up and, for most things that have a front, the front toward -z.
"""

from collections.abc import Callable, Generator
from pathlib import Path

import numpy as np

from ggjax.data.classes import MODELNET40_CLASSES
from ggjax.data.files import Part
from ggjax.data.shape import Shape
from ggjax.data.solids import box, lathe, loft, mirrored, rod, tilted

Draw = Callable[[float, float], float]
Solids = list[np.ndarray]

SIZES = {"test": 16, "validation": 64, "train": 640}
"""Clouds in each split, unless a limit asks for another number."""


def _airplane(u: Draw) -> Solids:
    r, span, sweep, root = u(0.08, 0.11), u(0.8, 1.0), u(0.25, 0.45), u(-0.3, -0.15)

    def section(x: float, y: float, z: float, chord: float) -> np.ndarray:
        return np.array([(x, y, z), (x, y + 0.06 * chord, z + chord / 3), (x, y, z + chord)])

    wing = loft(section(r, -r / 2, root, u(0.35, 0.45)), section(span, 0.03, root + sweep, 0.09))
    tail = loft(section(0, 0.03, 0.72, 0.2), section(u(0.28, 0.36), 0.05, 0.92, 0.07))
    fin = loft(section(r / 2, 0, 0.62, 0.3), section(u(0.35, 0.45), 0, 0.9, 0.1))[..., [1, 0, 2]]
    engine = rod((0.33, -0.1, root - 0.08), (0.33, -0.1, root + 0.16), 0.055, 0.055, 0.03)
    body = rod((0, 0, -1), (0, 0, 1), *(r * np.array([0.1, 0.85, *[1] * 8, 0.9, 0.6, 0.2])))
    return [body, fin, *mirrored(wing, tail, engine)]


def _bed(u: Draw) -> Solids:
    w, low, top = u(0.6, 0.85), u(0.1, 0.18), u(0.4, 0.5)
    head, foot = box((-w, w), (0, u(0.8, 1.0)), (1, 1.06)), box((-w, w), (0, top + u(0, 0.1)), (-1.05, -1))
    pillow = box((0.08, w - 0.1), (top, top + 0.1), (0.6, 0.95))
    return [box((-w, w), (low, top), (-1, 1)), head, foot, *mirrored(pillow)]


def _bookshelf(u: Draw) -> Solids:
    w, d = u(0.4, 0.7), u(0.14, 0.2)
    shelves = [box((-w, w), (y, y + 0.03), (-d, d)) for y in np.linspace(0, 2, int(u(5, 8)))]
    return [*shelves, *mirrored(box((w, w + 0.03), (0, 2.03), (-d, d))), box((-w, w), (0, 2), (d, d + 0.01))]


def _bottle(u: Draw) -> Solids:
    r, shoulder, neck = u(0.24, 0.33), u(1.05, 1.3), u(0.08, 0.11)
    body = [(0, 0), (r, 0), (r, shoulder), (0.8 * r, shoulder + 0.15), (1.15 * neck, shoulder + u(0.28, 0.4))]
    return [lathe(*body, (neck, 2), (0, 2))]


def _bowl(u: Draw) -> Solids:
    depth, angles = u(0.6, 0.9), np.linspace(u(0.3, 0.45), u(1.3, 1.55), 8)
    outside = [(0, -depth * np.cos(angles[0])), *zip(np.sin(angles), -depth * np.cos(angles), strict=True)]
    return [lathe(*outside, *((0.96 * radius, 0.96 * height) for radius, height in reversed(outside)))]


def _car(u: Draw) -> Solids:
    w, belt, roof, wheel, rear = u(0.37, 0.43), u(0.36, 0.42), u(0.56, 0.66), u(0.14, 0.17), u(0.35, 0.55)

    def section(z: float, top: float, half: float) -> list[tuple[float, float, float]]:
        side = [(half, 0.1), (half, min(belt, top - 0.04)), (0.72 * half, top)]
        return [(x, y, z) for x, y in side] + [(-x, y, z) for x, y in reversed(side)]

    outline = [(-1, belt - 0.12, 0.75), (-0.85, belt - 0.03, 0.97), (-0.42, belt + 0.03, 1), (-0.1, roof, 1)]
    outline += [(rear, roof, 1), (rear + 0.3, belt + 0.04, 1), (0.95, belt + 0.02, 0.95), (1, belt - 0.1, 0.8)]
    wheels = [rod((w - 0.12, wheel, z), (w + 0.01, wheel, z), wheel) for z in (-0.6, 0.58)]
    seat = [box((0.05, w - 0.08), (0.15, 0.22), (-0.15, 0.12)), box((0.05, w - 0.08), (0.2, belt + 0.1), (0.12, 0.18))]
    return [loft(*(section(z, top, share * w) for z, top, share in outline)), *mirrored(*wheels, *seat)]


def _legs(w: float, d: float, height: float, thickness: float) -> Solids:
    return mirrored(*(box((w - thickness, w), (-height, 0), (z, z + thickness)) for z in (-d, d - thickness)))


def _chair(u: Draw) -> Solids:
    w, d = u(0.4, 0.5), u(0.4, 0.5)
    back = tilted(box((-w, w), (0, u(0.9, 1.15)), (-0.08, 0)), u(0.03, 0.22)) + np.array([0, 0, d])
    return [box((-w, w), (0, u(0.06, 0.12)), (-d, d)), back, *_legs(w, d, u(0.75, 0.9), u(0.06, 0.09))]


def _cone(u: Draw) -> Solids:
    r = u(0.65, 1.05)
    return [lathe((0, 0), (r, 0), (u(0, 0.06), 2))]


def _guitar(u: Draw) -> Solids:
    r, thickness = u(0.29, 0.35), u(0.06, 0.1)
    widths = r * np.array([0.3, 0.8, 1, 0.97, u(0.7, 0.8), u(0.6, 0.7), 0.8, 0.75, 0.35])
    stations = zip(np.linspace(-1, u(-0.15, -0.05), len(widths)), widths, strict=True)
    body = loft(*([(x, 0, -w), (x, 0, w), (x, thickness, w), (x, thickness, -w)] for x, w in stations))
    neck = box((-0.2, 0.8), (thickness - 0.025, thickness + 0.02), (-0.05, 0.05))
    return [body, neck, box((0.8, 1.1), (thickness - 0.04, thickness), (-0.08, 0.08))]


def _lamp(u: Draw) -> Solids:
    rim, shade, foot = u(0.5, 0.65), u(1.15, 1.35), u(0.28, 0.38)
    stem = lathe(
        (0, 0), (foot, 0), (foot, 0.06), (0.06, 0.14), (u(0.06, 0.16), 0.5), (0.04, 1.1), (0.04, 1.6), (0, 1.6)
    )
    return [stem, lathe((rim, shade), (rim * u(0.45, 0.8), 2))]


def _laptop(u: Draw) -> Solids:
    d = u(1.3, 1.5)
    return [box((-1, 1), (-u(0.05, 0.09), 0), (-d, 0)), tilted(box((-1, 1), (0, d), (0, 0.04)), u(0.1, 0.5))]


def _monitor(u: Draw) -> Solids:
    low, foot = u(0.25, 0.4), u(0.3, 0.45)
    screen = box((-u(0.05, 0.1), 0), (low, low + u(1.15, 1.45)), (-1, 1))
    return [screen, box((0, 0.08), (0, low + 0.5), (-0.12, 0.12)), box((-0.25, 0.3), (0, 0.04), (-foot, foot))]


def _person(u: Draw) -> Solids:
    hand, foot = (u(0.28, 0.45), u(0.85, 0.95), u(-0.1, 0)), u(0.1, 0.2)
    trunk = rod((0, 0.92, 0), (0, 1.66, 0), 0.19, 0.19, 0.16, 0.18, 0.21, 0.21, 0.07) * (1, 1, u(0.6, 0.75))
    head = rod((0, 1.64, -0.01), (0, 1.95, -0.02), 0.055, 0.07, 0.1, 0.105, 0.09, 0.03)
    arm = rod((0.22, 1.56, 0), hand, 0.065, 0.055, 0.05, 0.035, 0.04)
    leg = rod((0.1, 1, 0), (foot, 0.05, 0.03), 0.1, 0.09, 0.065, 0.07, 0.045)
    return [trunk, head, *mirrored(arm, leg, box((foot - 0.05, foot + 0.05), (0, 0.07), (-0.17, 0.08)))]


def _sofa(u: Draw) -> Solids:
    d, seat, arm = u(0.38, 0.46), u(0.32, 0.4), u(0.14, 0.2)
    back = box((d - 0.2, d), (0, u(0.68, 0.8)), (-1, 1))
    height = seat + u(0.14, 0.22)
    arms = [box((-d, d - 0.2), (0, height), ends) for ends in ((-1, arm - 1), (1 - arm, 1))]
    return [box((-d, d - 0.2), (0.03, seat), (arm - 1, 1 - arm)), back, *arms]


def _table(u: Draw) -> Solids:
    w, inset = u(0.5, 0.75), u(0.05, 0.15)
    return [box((-w, w), (0, u(0.04, 0.07)), (-1, 1)), *_legs(w - inset, 1 - inset, u(0.7, 0.95), u(0.07, 0.11))]


def _toilet(u: Draw) -> Solids:
    r, seat, w = u(0.42, 0.48), u(0.85, 1.0), u(0.45, 0.55)
    outside = [(0, 0), (0.65 * r, 0), (0.55 * r, 0.35 * seat), (0.9 * r, 0.7 * seat), (r, seat)]
    pan = lathe(*outside, (0.72 * r, seat), (0.55 * r, 0.65 * seat), (0, 0.5 * seat)) * (1, 1, u(1.25, 1.4))
    tank = box((-w, w), (seat, seat + u(0.7, 0.9)), (0.58, u(0.95, 1.05)))
    return [pan, tank, box((-0.22, 0.22), (0, seat), (0.3, 0.85))]


SHAPES: dict[str, Callable[[Draw], Solids]] = {
    "airplane": _airplane,
    "chair": _chair,
    "guitar": _guitar,
    "lamp": _lamp,
    "car": _car,
    "table": _table,
    "bottle": _bottle,
    "person": _person,
    "sofa": _sofa,
    "monitor": _monitor,
    "toilet": _toilet,
    "bed": _bed,
    "laptop": _laptop,
    "bookshelf": _bookshelf,
    "bowl": _bowl,
    "cone": _cone,
}


def parts(split: str, limit: int | None, seed: int) -> list[Part]:
    """All three splits. Each goes through the classes in turn, and a shape depends on the seed and its place alone."""

    def part(name: str, count: int) -> Part:
        kinds = np.resize(list(SHAPES), count)

        def read(rows: np.ndarray) -> Generator[Shape]:
            for row in rows:
                rng = np.random.default_rng([seed, list(SIZES).index(name), row])
                corners = np.concatenate(SHAPES[kinds[row]](rng.uniform)).reshape(-1, 3)
                yield Shape(corners, np.arange(len(corners)).reshape(-1, 3))

        names = [f"demo_{kind}_{row:04d}" for row, kind in enumerate(kinds)]
        return Part(path=Path("demo"), names=names, read=read, labels=kinds, classes=MODELNET40_CLASSES, split=name)

    return [part(name, limit if limit and name == split else size) for name, size in SIZES.items()]
