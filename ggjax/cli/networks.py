"""From the names in flags to targets, defenses and surrogates that agree on their classes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ggjax import data, defenses, zoo
from ggjax.cli import plugins
from ggjax.data.classes import number
from ggjax.errors import InputError, unknown
from ggjax.evaluation.victims import Part
from ggjax.types import Cloud, Function, Key, Scores

Classes = tuple[str, ...]


def target(spec: str, weights: str | None) -> Part:
    if _is_own("target", spec, zoo.CLASSIFIERS + zoo.SURROGATES, weights):
        return plugins.external(spec)
    return zoo.load(spec, weights)


def surrogate(spec: str, weights: str | None, points: int) -> Function:
    if _is_own("surrogate", spec, zoo.CLASSIFIERS + zoo.SURROGATES, weights):
        return plugins.surrogate(spec, points)
    return zoo.load(spec, weights)


def defense(spec: str, upsampler_weights: str | None) -> Part | None:
    if _is_own("defense", spec, defenses.NAMES, None):
        return plugins.external(spec)
    return built_in_defense(spec, upsampler_weights)


def built_in_defense(name: str, upsampler_weights: str | None) -> Function | None:
    if name not in defenses.NAMES:
        raise unknown("defense", name, defenses.NAMES)
    if name == "dupnet":
        return defenses.dupnet(zoo.load("punet", upsampler_weights))
    return None if name == "none" else getattr(defenses, name)


def autoencoder(default: str | None, weights: str | None) -> Function | None:
    """`weights` is a path, the name of other shipped weights, or `none` for the identity."""
    if default is None or weights == "none":
        return None
    if weights in zoo.ARCHITECTURES and zoo.ARCHITECTURES[weights] is zoo.ARCHITECTURES[default]:
        if Path(weights).exists():
            raise InputError(f"{weights} names shipped weights and a path; write ./{weights} for the path")
        return zoo.load(weights)
    return zoo.load(default, weights)


def weights_for(names: Sequence[str], paths: str | None, flag: str) -> list[str | None]:
    """One path for each name, from a flag that lists them in order. An empty place means the shipped weights."""
    if paths is None or len(names) == 1:
        return [paths or None] * len(names)
    if len(listed := paths.split(",")) != len(names):
        raise InputError(f"--{flag} needs a path for each of {', '.join(names)}, but has {len(listed)}")
    return [path.strip() or None for path in listed]


def target_classes(model: Part, listing: str | None) -> Classes | None:
    """The names of the target's scores: from --classes, else from its weights, if either tells."""
    if listing is None:
        return getattr(model, "classes", None)
    if listing.lower() == "modelnet40":
        return data.MODELNET40_CLASSES
    if "," in listing:
        names = listing.split(",")
    else:
        try:
            names = Path(listing).expanduser().read_text("utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"--classes takes `modelnet40`, NAME,NAME,... or a UTF-8 file of names: {error}"
            ) from error
    classes = tuple(name.strip() for name in names if name.strip())
    if len(classes) < 2 or len(set(classes)) < len(classes):
        raise InputError(f"--classes must name at least two classes, each once, not {', '.join(classes)}")
    if (own := getattr(model, "classes", None)) and own != classes:
        raise InputError(f"--classes differs from the classes in the target's weights: {', '.join(own)}")
    return classes


def aligned(model: Any, classes: Classes | None, points: int) -> Function:
    """The surrogate with its scores in the order of `classes`. Any other classes that it knows are left out."""
    own = getattr(model, "classes", None)
    if classes is None or own == classes:
        return model
    advice = (
        "make one for them with `ggjax train` and pass --surrogate_weights, or use --attack=simba, which needs none"
    )
    if own is None:
        (count,) = jax.eval_shape(lambda cloud: model(cloud), jax.ShapeDtypeStruct((points, 3), jnp.float32)).shape
        if count != len(classes):
            raise InputError(f"the surrogate {model.name} scores {count} classes, the target {len(classes)}; {advice}")
        return model
    try:
        order = number(np.array(classes), own)
    except InputError:
        raise InputError(
            f"the surrogate {model.name} knows the classes {some(own)}, but the target has {some(classes)}; {advice}"
        ) from None
    return jax.tree_util.Partial(_reordered, model, order)


def some(classes: Classes) -> str:
    return ", ".join(classes[:4]) + (f" and {len(classes) - 4} more" if len(classes) > 4 else "")


def _reordered(model: Function, order: Any, points: Cloud, key: Key | None = None) -> Scores:
    return jax.nn.log_softmax(model(points, key)[order])


def _is_own(kind: str, spec: str, names: Sequence[str], weights: str | None) -> bool:
    if not plugins.names_a_file(spec):
        if spec not in names:
            raise unknown(kind, spec, [*names, f"or {plugins.FORM}"])
        return False
    if weights:
        raise InputError(f"--{kind}_weights is for a named model; {spec} must load its own")
    return True
