"""Every attack by name, with the networks and the query budget that it gets unless told otherwise."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ggjax.attacks import (
    add_points,
    controls,
    drop,
    gg_attack,
    gg_plus_attack,
    gradient,
    local_patches,
    probing,
    two_views,
)
from ggjax.attacks.interface import Attack
from ggjax.attacks.presets import Presets
from ggjax.attacks.transfer import average
from ggjax.errors import InputError, choose, unknown
from ggjax.types import Function

MAX_QUERIES = 250
"""The query budget of a preset that names none."""

_NOT_SETTINGS = {"surrogate", "surrogates", "autoencoder", "preset"}


@dataclasses.dataclass(frozen=True)
class Entry:
    """How to make one attack: `factory([surrogate], [autoencoder], preset=..., **settings)`."""

    factory: Callable[..., Attack]
    presets: Presets
    surrogates: tuple[str, ...] = ("pointnet",)
    """Zoo names of the default surrogates; empty if the attack takes none."""
    autoencoder: str | None = None
    """Zoo name of the default autoencoder; None if the attack takes none."""
    budgets: Mapping[str, int] = dataclasses.field(default_factory=dict)
    """Preset -> queries, where that is not `MAX_QUERIES`."""
    takes_several: bool = False
    """The factory takes the surrogates as a tuple. Otherwise it gets their average."""

    def max_queries(self, preset: str | None = None) -> int:
        """The default query budget."""
        choose("preset", preset or "default", self.presets)
        return self.budgets.get(preset or "default", MAX_QUERIES)


# The published budgets let each plan run to its end on 1,024 points.
_EVERY_COORDINATE = {"default": 1000, "published": 6 * 1024 + 1}
_EVERY_POINT = {"default": 1000, "published": 2 * 1024 + 1}

ATTACKS: Mapping[str, Entry] = {
    "gg": Entry(gg_attack.gg, gg_attack.PRESETS, autoencoder="autoencoder"),
    "gg_plus": Entry(
        gg_plus_attack.gg_plus,
        gg_plus_attack.PRESETS,
        surrogates=("pointnet", "edgenet", "ballnet", "meannet", "momentnet", "patchnet", "pollnet", "tallynet"),
        budgets={"subtle": 100},
        takes_several=True,
    ),
    "none": Entry(controls.none, controls.NONE_PRESETS, surrogates=()),
    "noise": Entry(controls.noise, controls.NOISE_PRESETS, surrogates=()),
    "pgd": Entry(gradient.pgd, gradient.SIGN_PRESETS),
    "ifgsm": Entry(gradient.ifgsm, gradient.SIGN_PRESETS),
    "siadv": Entry(gradient.siadv, gradient.SIADV_PRESETS),
    "saliency": Entry(drop.saliency, drop.PRESETS),
    "add": Entry(add_points.add, add_points.PRESETS),
    "aof": Entry(two_views.aof, two_views.PRESETS),
    "l3a": Entry(local_patches.l3a, local_patches.PRESETS),
    "advpc": Entry(two_views.advpc, two_views.PRESETS, autoencoder="advpc_autoencoder"),
    "simba": Entry(probing.simba, probing.PRESETS, surrogates=(), budgets=_EVERY_COORDINATE),
    "simba_pp": Entry(probing.simba_pp, probing.PRESETS, budgets=_EVERY_COORDINATE),
    "siadv_query": Entry(probing.siadv_query, probing.PRESETS, budgets=_EVERY_POINT),
}


def build(
    name: str,
    *,
    surrogates: Sequence[Function] = (),
    autoencoder: Function | None = None,
    preset: str | None = None,
    **settings: Any,
) -> Attack:
    """The named attack. Networks that it does not take are ignored; an unknown preset or setting is an error."""
    entry = choose("attack", name, ATTACKS)
    preset = preset or "default"
    choose("preset", preset, entry.presets)
    networks: list[Any] = []
    if entry.surrogates:
        if not surrogates:
            raise InputError(f"{name} needs a surrogate")
        networks.append(tuple(surrogates) if entry.takes_several else average(surrogates))
    if entry.autoencoder:
        networks.append(autoencoder)
    known = _settings(entry.factory, entry.factory(*networks, preset=preset))
    for setting in settings:
        if setting not in known:
            raise unknown(f"{name} setting", setting, known)
    return entry.factory(*networks, preset=preset, **settings)


def _settings(factory: Callable[..., Attack], attack: Attack) -> list[str]:
    """The factory's own keywords, and the attack's fields if it passes other keywords on."""
    parameters = inspect.signature(factory).parameters.values()
    names = {parameter.name for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD}
    if len(names) < len(parameters):
        names |= {field.name for field in dataclasses.fields(attack)}
    return sorted(names - _NOT_SETTINGS)
