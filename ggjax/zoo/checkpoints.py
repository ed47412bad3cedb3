"""Our checkpoints: a folder with `card.json` and an Orbax tree. Orbax is used nowhere else."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from ggjax.errors import InputError

FORMAT = 1
CARD = "card.json"


def save(folder: Path, tree: Any, card: dict[str, Any]) -> None:
    """Writes arrays and their card. The card names its arrays and is replaced last, so a kill leaves a whole pair.

    On several hosts all processes call it, with one folder that they share.
    """
    leads = jax.process_index() == 0
    old = read_card(folder)["arrays"] if (folder / CARD).exists() else None
    new = "arrays_b" if old == "arrays_a" else "arrays_a"
    if leads:
        folder.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(folder / new, ignore_errors=True)
    wait_for_hosts()
    _orbax().save((folder / new).resolve(), jax.tree.map(np.asarray, tree))
    if leads:
        (folder / new / "commit_success.txt").write_text("")  # Orbax notes the absolute path there
        _write_card(folder, {**card, "format": FORMAT, "arrays": new})
        if old:
            shutil.rmtree(folder / old)
    wait_for_hosts()


def wait_for_hosts() -> None:
    """Returns once every process has come here."""
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices("checkpoint")


def amend(folder: Path, facts: dict[str, Any]) -> None:
    """Adds facts to the card."""
    _write_card(folder, read_card(folder) | facts)


def read_card(folder: Path) -> dict[str, Any]:
    """The card of a checkpoint."""
    try:
        card = json.loads((folder / CARD).read_text())
        version, arrays = card["format"], card["arrays"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} is not a ggjax checkpoint: its {CARD} is missing or damaged ({error})") from error
    if version > FORMAT or arrays not in ("arrays_a", "arrays_b"):
        raise InputError(f"{folder} has checkpoint format {version}, which needs a newer ggjax")
    return card


def restore(folder: Path) -> tuple[Any, dict[str, Any]]:
    """The arrays, as NumPy's whichever device wrote them, and the card."""
    card = read_card(folder)
    try:
        return _orbax().load((folder / card["arrays"]).resolve()), card
    except Exception as error:  # Orbax and TensorStore raise many kinds
        raise InputError(f"the arrays in {folder} cannot be read: {str(error).splitlines()[0]}") from error


def halved(variables: Any) -> Any:
    """Weights as they are stored: parameters in half precision, batch-norm statistics in single."""
    return {**variables, "params": jax.tree.map(lambda x: np.asarray(x, np.float16), variables["params"])}


def _write_card(folder: Path, card: dict[str, Any]) -> None:
    partial = folder / f"{CARD}.partial"
    partial.write_text(json.dumps(card, indent=1) + "\n")
    os.replace(partial, folder / CARD)


def _orbax() -> Any:
    from orbax.checkpoint import v1  # slow to import, and not needed for PyTorch files

    return v1
