"""The networks, clouds and attacks that the jobs of one process share."""

import dataclasses
import functools
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import filelock

from ggjax import data, defenses, evaluation, zoo
from ggjax.attacks import Attack, registry
from ggjax.errors import InputError
from ggjax.evaluation import crafting, runs
from ggjax.evaluation.folders import SAMPLES, write_json
from ggjax.evaluation.identity import describe, digest
from ggjax.evaluation.screening import Screen
from ggjax.reproduction import instalments, plan
from ggjax.reproduction.plan import Cell, Row
from ggjax.reproduction.results import Clouds
from ggjax.types import Function


@dataclasses.dataclass(kw_only=True)
class Bench:
    out: Path
    network: Callable[[str], Any]
    """Loads a network by its zoo name."""
    clouds: Callable[[int | None], data.Dataset]
    """Loads a sample of this size. A smaller sample must be part of every larger one."""
    samples: Mapping[str, int | None]
    """The size of each kind of sample: main, dupnet, add, query, ablation, matrix and accuracy. None is all."""
    seed: int = 0
    max_queries: int | None = None
    """Lowers every larger query budget to this."""
    execution: evaluation.Execution = dataclasses.field(default_factory=evaluation.Execution)
    overrides: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    """Attack name -> settings for all its rows."""

    def __post_init__(self) -> None:
        self.network, self.clouds = functools.cache(self.network), functools.cache(self.clouds)
        self._screens: dict[tuple[Cell, str], Screen] = {}

    def claim(self, split: str, command: str) -> None:
        """Refuses a folder with results on other clouds, weights or budgets, and notes the command for the page."""
        first = self.clouds(1)
        setup = {"split": split, "points": first.points.shape[1], "seed": self.seed, "max_queries": self.max_queries}
        setup |= {"demo": first.demo, "data": first.digest}
        setup["weights"] = digest(describe([self.network(name) for name in zoo.ARCHITECTURES]))
        path = self.out / plan.SETUP
        with filelock.FileLock(self.out / "locks" / "setup.lock"):
            stored = json.loads(path.read_text()) if path.exists() else {**setup, "commands": []}
            for name, value in setup.items():
                if stored.get(name) != value:
                    raise InputError(f"{self.out} holds results with other {name}; choose another folder")
            write_json(path, {**setup, "commands": list(dict.fromkeys([*stored["commands"], command]))})

    def sample(self, *kinds: str) -> data.Dataset:
        """The smallest of the main sample and these."""
        sizes = [size for kind in ("main", *kinds) if (size := self.samples[kind])]
        return self.clouds(min(sizes, default=None))

    def defense(self, name: str) -> Function | None:
        if name == "dupnet":
            return defenses.dupnet(self.network("punet"))
        return {"none": None, "sor": defenses.sor, "srs": defenses.srs}[name]

    def attack(self, row: Row) -> Attack:
        surrogates, autoencoder = _networks(row)
        return registry.build(
            row.attack,
            surrogates=[self.network(name) for name in surrogates],
            autoencoder=None if autoencoder in (None, plan.IDENTITY) else self.network(autoencoder),
            preset=row.preset,
            **{**row.settings, **self.overrides.get(row.attack, {})},
        )

    def cell_sample(self, cell: Cell, row: Row) -> data.Dataset:
        return self.sample(row.sample, "dupnet" if cell.defense == "dupnet" else "main")

    def craft(self, row: Row, clouds: data.Dataset | None = None) -> list[tuple[evaluation.Crafted, data.Dataset]]:
        """A transfer attack on these clouds, or on its whole sample, by instalment. No cloud is crafted twice."""
        attack, first, parts = self.attack(row), self.out / "crafted" / row.name, []
        left = self.sample(row.sample) if clouds is None else clouds
        identity = crafting.identity(attack, left, self.seed)
        with filelock.FileLock(self.out / "locks" / "crafted" / f"{row.name}.lock"):
            for folder in instalments.finished(first):
                instalments.check_alike(folder, identity)
                crafted = evaluation.Crafted(attack, folder)
                part, left = instalments.split(left, crafted.indices)
                parts.append((crafted, part))
            if len(left):
                path = instalments.following(first, left)
                parts.append((evaluation.craft(attack, left, path, seed=self.seed, execution=self.execution), left))
        return [(crafted, part) for crafted, part in parts if len(part)]

    def is_short(self, cell: Cell, row: Row) -> bool:
        """Whether the row has fewer clouds in this cell than its sample."""
        return instalments.count(plan.run_folder(self.out, cell, row)) < len(self.cell_sample(cell, row))

    def measure(self, cell: Cell, row: Row) -> None:
        """Attacks the clouds that one row still lacks in one cell."""
        first, left = plan.run_folder(self.out, cell, row), self.cell_sample(cell, row)
        attack, target, defense = self.attack(row), self.network(cell.target), self.defense(cell.defense)
        budget = registry.ATTACKS[row.attack].max_queries(row.preset)
        budget = min(budget, self.max_queries or budget, row.max_queries or budget)
        identity = runs.identity(runs.Job(attack, first, self.seed), target, left, defense, budget)
        for run in instalments.finished(first):
            instalments.check_alike(run, identity)
            _, left = instalments.split(left, Clouds.read(run.path / SAMPLES).index)
        if not len(left):
            return
        surrogates, autoencoder = _networks(row)
        names = {"attack": row.attack, "preset": row.preset, "surrogate": list(surrogates), "autoencoder": autoencoder}
        for method, clouds in [(attack, left)] if row.asks else self.craft(row, left):
            evaluation.attack_dataset(
                method,
                target,
                clouds,
                instalments.following(first, clouds),
                defense=defense,
                seed=self.seed,
                max_queries=budget,
                settings={**names, **cell._asdict()},
                execution=self.execution,
                screen=self._screens.setdefault((cell, clouds.digest), Screen(clouds)),
            )


def _networks(row: Row) -> tuple[tuple[str, ...], Any]:
    entry = registry.ATTACKS[row.attack]
    return row.surrogates or entry.surrogates, row.autoencoder or entry.autoencoder
