"""The page's tables: the figures of each run, on the clouds that all the runs share."""

import collections
import dataclasses
import functools
import hashlib
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ggjax.errors import InputError
from ggjax.evaluation import Run, paired, wilson

_CONFUSIONS = 10


class Rate(NamedTuple):
    """A share of clouds, with its 95% interval. Of no clouds, the value is None."""

    value: float | None
    low: float
    high: float
    hits: int
    total: int


def rate(outcomes: np.ndarray) -> Rate:
    hits, total = int(outcomes.sum()), len(outcomes)
    return Rate(hits / total if total else None, *wilson(hits, total), hits, total)


@dataclasses.dataclass(frozen=True, eq=False)
class Side:
    """One run, seen at the shared clouds only."""

    run: Run
    rows: np.ndarray
    title: str

    def __getitem__(self, key: str) -> np.ndarray:
        return self.run.clouds[key][self.rows]

    def names(self, key: str) -> np.ndarray:
        """Labels or predictions as class names."""
        return np.array(self.run.summary["classes"])[self[key]]

    @property
    def victim(self) -> str:
        settings = self.run.summary["settings"]
        return str(settings["target"]) + ("" if settings["defense"] == "none" else f" behind {settings['defense']}")

    @functools.cached_property
    def right(self) -> np.ndarray:
        return self["clean_predictions"] == self["labels"]

    @functools.cached_property
    def fooled(self) -> np.ndarray:
        return self["predictions"] != self["labels"]

    @functools.cached_property
    def flipped(self) -> np.ndarray:
        return self.right & self.fooled

    @functools.cached_property
    def rates(self) -> dict[str, Rate]:
        return {
            "clean_accuracy": rate(self.right),
            "clean_error": rate(~self.right),
            "accuracy": rate(~self.fooled),
            "asr": rate(self.fooled),
            "flip_rate": rate(self.fooled[self.right]),
            "retest_asr": rate(self["retest_predictions"] != self["labels"]),
        }

    def mean(self, key: str, flipped: bool = False) -> float | None:
        values = self[key][self.flipped] if flipped else self[key]
        return float(values.mean(dtype=float)) if len(values) and np.isfinite(values).all() else None

    def confusions(self) -> list[tuple[tuple[str, str], int]]:
        """The most common pairs of true class and new prediction among the flipped clouds."""
        pairs = zip(*(self.names(key)[self.flipped].tolist() for key in ("labels", "predictions")), strict=True)
        return collections.Counter(pairs).most_common(_CONFUSIONS)


def _identities(run: Run) -> dict[Hashable, int]:
    """Each cloud's row, by its name and its clean points, which hold whatever the limit or the order of classes."""
    seen: collections.Counter[Hashable] = collections.Counter()
    rows: dict[Hashable, int] = {}
    for row, (name, points) in enumerate(zip(run.clouds["names"].tolist(), run.clouds["clean"], strict=True)):
        identity = name, hashlib.sha256(points.tobytes()).digest()
        seen[identity] += 1
        rows[identity, seen[identity]] = row
    return rows


def _titles(runs: Sequence[Run]) -> list[str]:
    """The attack's name, and those settings that tell a run from the other runs of that attack."""
    all_settings = [run.summary["settings"] for run in runs]
    titles = []
    for own in all_settings:
        victim = own["target"], own["defense"]
        alike = [s for s in all_settings if s["attack"] == own["attack"] and (s["target"], s["defense"]) == victim]
        keys = [key for key in own if key not in ("limit", "out") and any(s.get(key) != own[key] for s in alike)]
        details = ", ".join(f"{key}={own[key]}" for key in keys[:2])
        titles.append(str(own["attack"]) + (f" ({details})" if details else ""))
    return titles


def sides(runs: Sequence[Run]) -> list[Side]:
    """The runs, with their shared clouds in one order."""
    if not runs:
        raise InputError("a report needs at least one run folder")
    identities = [_identities(run) for run in runs]
    shared = list(identities[0])
    for run, rows in zip(runs, identities, strict=True):
        if not (shared := [identity for identity in shared if identity in rows]):
            raise InputError(
                f"{run.path} shares no cloud with the runs named before it; "
                "runs compare only on the same --data, --split, --points and --up_axis, and the demo on one --seed"
            )
    return [
        Side(run, np.array([rows[identity] for identity in shared]), title)
        for run, rows, title in zip(runs, identities, _titles(runs), strict=True)
    ]


def unattacked(sides: Sequence[Side]) -> list[Side]:
    """The first run against each victim, whose clean predictions give that victim's no-attack row."""
    first: dict[Hashable, Side] = {}
    for side in sides:
        first.setdefault((side.victim, side.right.tobytes()), side)
    return list(first.values())


def differences(sides: Sequence[Side]) -> list[dict[str, Any]]:
    """Each later run's success less the first's, cloud by cloud."""
    first = sides[0]
    return [
        {
            "side": side,
            "paired": paired(side.fooled, first.fooled),
            "only_this": int((side.fooled & ~first.fooled).sum()),
            "only_first": int((first.fooled & ~side.fooled).sum()),
        }
        for side in sides[1:]
    ]


def by_class(sides: Sequence[Side]) -> list[dict[str, Any]]:
    """Success in each class of the first run, the most often fooled first."""
    labels = sides[0].names("labels")
    table = [
        {
            "name": name,
            "clean_errors": [rate(~side.right[labels == name]) for side in sides],
            "rates": [rate(side.fooled[labels == name]) for side in sides],
        }
        for name in np.unique(labels).tolist()
    ]
    return sorted(table, key=lambda row: -row["rates"][0].value)


def settings(sides: Sequence[Side]) -> dict[str, list[Any]]:
    """What made each run, by name."""
    records = [
        {
            "folder": side.run.path.resolve().name,
            "clouds in the run": (summary := side.run.summary)["count"],
            **summary["settings"],
            "data digest": summary["identity"]["data"],
            "seconds a cloud": f"{summary['seconds_per_cloud']:.3g}",
            "device": summary["device"],
            **summary["versions"],
        }
        for side in sides
    ]
    return {key: [record.get(key) for record in records] for record in records for key in record}
