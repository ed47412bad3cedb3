"""What `attack` and `sweep` share: their flags, loaded into a target, a dataset and a way to build the attack."""

import ast
import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
from absl import flags as absl

from ggjax import defenses, evaluation
from ggjax.attacks import Attack, registry
from ggjax.cli import display, networks, options
from ggjax.errors import InputError, choose
from ggjax.evaluation import identity, runs

_NOT_SETTINGS = ("name", "preset", "surrogate", "surrogates", "autoencoder", "seed", "max_queries")


class Scenario:
    """Everything is checked and loaded here, before anything is compiled."""

    def __init__(self, flags: absl.FlagValues) -> None:
        self.flags = flags
        entry = choose("attack", flags.attack, registry.ATTACKS)
        default_queries = entry.max_queries(flags.preset)
        self.max_queries = flags.max_queries or default_queries
        self.target = networks.target(flags.target, flags.target_weights)
        self.defense = networks.defense(flags.defense, flags.upsampler_weights)
        hedge = networks.built_in_defense(flags.surrogate_defense, flags.upsampler_weights)
        self.autoencoder = networks.autoencoder(entry.autoencoder, flags.autoencoder_weights)
        names = list(flags.surrogate or entry.surrogates) if entry.surrogates else []
        weights = networks.weights_for(names, flags.surrogate_weights if names else None, "surrogate_weights")
        models: list[Any] = [networks.surrogate(*pair, flags.points) for pair in zip(names, weights, strict=True)]

        named = networks.target_classes(self.target, flags.classes)
        assumed = next((model.classes for model in models if getattr(model, "classes", None)), None)
        try:
            self.dataset = options.load_data(flags, named or assumed)
        except InputError as error:
            if named or not assumed or "classes" not in str(error):
                raise
            raise InputError(f"{error}. Without --classes, the target's are taken to be the surrogate's") from error
        aligned = [networks.aligned(model, self.dataset.classes, flags.points) for model in models]
        self.surrogates = [defenses.defended(model, hedge) for model in aligned]
        self.sensitivity = aligned[0] if aligned and flags.report else None

        self.notes = []
        if not named and self.dataset.classes:
            order = networks.some(self.dataset.classes)
            self.notes.append(
                f"The target's scores are taken to be for {order}, in that order; --classes names others."
            )
        if getattr(self.target, "digest", None) in [model.digest for model in models]:
            self.notes.append("The target is also a surrogate, so this is a white-box attack.")
        unused = ["surrogate", "surrogate_weights", "surrogate_defense"] * (not names)
        unused += ["autoencoder_weights"] * (not entry.autoencoder)
        unused += ["upsampler_weights"] * ("dupnet" not in (flags.defense, flags.surrogate_defense))
        self.notes += [f"--{name} has no effect on this run." for name in unused if flags[name].present]
        self.names = {
            "attack": flags.attack,
            "preset": flags.preset or "default",
            "target": getattr(self.target, "name", flags.target),
            "defense": getattr(self.defense, "name", flags.defense),
            "surrogate": [model.name for model in models],
            "surrogate_defense": flags.surrogate_defense,
            **{name: flags[name].value for name in ("data", "split", "limit", "up_axis")},
        }

    def attack(self, settings: dict[str, Any]) -> Attack:
        networks: dict[str, Any] = {"surrogates": self.surrogates, "autoencoder": self.autoencoder}
        return registry.build(self.flags.attack, preset=self.flags.preset, **networks, **settings)

    def folder(self, attacks: list[Attack], seeds: list[int], prefix: str = "") -> Path:
        """--out, or a folder named for what decides the results: the same command finds it, and no other does."""
        if self.flags.out:
            return Path(self.flags.out).expanduser()
        jobs = [evaluation.Job(attack, "", seed) for attack, seed in zip(attacks, seeds, strict=True)]
        mark = identity.digest(
            [runs.identity(j, self.target, self.dataset, self.defense, self.max_queries) for j in jobs]
        )
        words = "-".join(self.names[part].replace(".py:", "_") for part in ("attack", "target", "defense"))
        return Path("runs") / f"{prefix}{words}-{mark[:8]}"

    def run(self, jobs: list[evaluation.Job], *, pages: bool) -> list[evaluation.Run]:
        with display.progress(self.title) as progress:
            return evaluation.sweep(
                jobs,
                self.target,
                self.dataset,
                defense=self.defense,
                max_queries=self.max_queries,
                execution=options.execution(self.flags),
                progress=progress,
                stop_near_chance=not self.flags.allow_chance,
                sensitivity=self.sensitivity if pages else None,
                page=(lambda run: write_page([run], run.path)) if pages else None,
            )

    @property
    def title(self) -> str:
        behind = "" if self.defense is None else f" behind {self.names['defense']}"
        return f"{self.names['attack']} against {self.names['target']}{behind}"

    @property
    def leads(self) -> bool:
        return jax.process_index() == 0


def write_page(runs: list[evaluation.Run], folder: Path) -> None:
    from ggjax.report import page

    page.write(runs, folder / "report.html")


def given_settings(flags: absl.FlagValues, names: Iterable[str]) -> dict[str, Any]:
    """The values of the named flags that were given, and the text after each NAME= of --set."""
    settings = {name: flags[name].value for name in names if flags[name].value is not None}
    for pair in flags.set:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not (name and equals and text):
            raise InputError(f"--set takes NAME=VALUE, not {pair!r}")
        if name in _NOT_SETTINGS:
            raise InputError(f"--set cannot change {name}; --help lists the flag that does")
        if name in settings:
            raise InputError(f"{name} is set twice")
        settings[name] = text
    return settings


def value(text: Any) -> Any:
    """A setting as typed: a truth value in any case, a number, a Python literal, or else a word."""
    if not isinstance(text, str):
        return text
    if text.strip().lower() in ("true", "false"):
        return text.strip().lower() == "true"
    for parse in (int, float, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError):
            return parse(text)
    return text
