"""How long and how hard to train."""

import dataclasses
from typing import Any

from ggjax.errors import InputError


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """Muon and AdamW, with a warm-up and a cosine schedule that ends after `epochs` or after `minutes`."""

    epochs: int | None = None
    minutes: float | None = None
    """Time on the clock, compilation included."""
    batch_size: int = 32
    learning_rate: float = 2e-3
    weight_decay: float = 0.05
    points: int = 1024
    """Points that the network sees. Where the data holds more, each epoch samples them anew."""
    progressive: bool = False
    """A classifier spends 45% of the schedule on a quarter of the points and 25% on half, which is far cheaper."""
    seed: int = 0

    def __post_init__(self) -> None:
        if (self.epochs is None) == (self.minutes is None):
            raise InputError("give either epochs or minutes")
        for name in ("epochs", "minutes", "batch_size", "learning_rate", "points"):
            value = getattr(self, name)
            if value is not None and not 0 < value < float("inf"):
                raise InputError(f"{name} must be a positive number, not {value}")

    def coarseness(self, done: float) -> int:
        """By how much the points are divided once this share of the schedule is done."""
        return 1 if not self.progressive or done >= 0.7 else 2 if done >= 0.45 else 4


_DEFAULTS: dict[str, dict[str, Any]] = {
    "pointnet2": {"batch_size": 16},  # a CPU needs 0.3 GB for each cloud
    "punet": {"weight_decay": 0.0},
    "advpc_autoencoder": {"weight_decay": 0.0},
}


def recipe_for(name: str, **settings: Any) -> Recipe:
    """The named network's recipe, changed by the settings that are not None. It lasts 100 epochs unless told."""
    given = {key: value for key, value in settings.items() if value is not None}
    length = {} if "minutes" in given else {"epochs": 100}
    return Recipe(**{**length, **_DEFAULTS.get(name, {}), **given})
