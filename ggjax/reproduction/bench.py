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
from ggjax.evaluation.folders import write_json
from ggjax.evaluation.identity import describe, digest
from ggjax.evaluation.screening import Screen
from ggjax.reproduction import plan
from ggjax.reproduction.plan import Cell, Row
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
        self._screens: dict[tuple[Cell, int], Screen] = {}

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

    def craft(self, row: Row) -> evaluation.Crafted:
        """A transfer attack's clouds, made on the first call in any process and read back after that."""
        clouds = self.sample(row.sample)
        folder = self.out / "crafted" / f"{row.name}-{len(clouds)}"
        return evaluation.craft(self.attack(row), clouds, folder, seed=self.seed, execution=self.execution)

    def measure(self, cell: Cell, row: Row) -> evaluation.Run:
        """Fills the run folder of one row in one cell."""
        budget = registry.ATTACKS[row.attack].max_queries(row.preset)
        surrogates, autoencoder = _networks(row)
        names = {"attack": row.attack, "preset": row.preset, "surrogate": list(surrogates), "autoencoder": autoencoder}
        clouds = self.sample(row.sample, "dupnet" if cell.defense == "dupnet" else "main")
        return evaluation.attack_dataset(
            self.attack(row) if row.asks else self.craft(row),
            self.network(cell.target),
            clouds,
            plan.run_folder(self.out, cell, row),
            defense=self.defense(cell.defense),
            seed=self.seed,
            max_queries=min(budget, self.max_queries or budget),
            settings={**names, **cell._asdict()},
            execution=self.execution,
            screen=self._screens.setdefault((cell, len(clouds)), Screen(clouds)),
        )


def _networks(row: Row) -> tuple[tuple[str, ...], Any]:
    entry = registry.ATTACKS[row.attack]
    return row.surrogates or entry.surrogates, row.autoencoder or entry.autoencoder
