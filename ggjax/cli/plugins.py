"""FILE.py:FUNCTION: a user's own target, defense or surrogate."""

import functools
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp

from ggjax.errors import InputError
from ggjax.evaluation import External, identity
from ggjax.evaluation.steps import log_probabilities
from ggjax.evaluation.victims import cause
from ggjax.types import Cloud, Key, Scores, pytree, static

FORM = "FILE.py:FUNCTION"


@pytree
class Surrogate:
    """A user's JAX function from one cloud to scores."""

    function: Any
    name: str = static()
    digest: str = static()

    def __call__(self, points: Cloud, key: Key | None = None) -> Scores:
        return log_probabilities(self.function(points))


def names_a_file(spec: str) -> bool:
    return ":" in spec or spec.lower().endswith(".py")


def external(spec: str) -> External:
    """A NumPy target or defense."""
    function, name, _ = _find(spec)
    return External(function, name)


def surrogate(spec: str, points: int) -> Surrogate:
    """A JAX surrogate, traced with its gradient once so that a fault shows before any compiling."""
    function, name, path = _find(spec)
    function = jax.tree_util.Partial(function) if jax.tree_util.all_leaves([function]) else function
    try:
        gradient = jax.grad(lambda cloud: log_probabilities(function(cloud))[0])
        weights = jax.make_jaxpr(gradient)(jax.ShapeDtypeStruct((points, 3), jnp.float32)).consts
    except Exception as error:
        wanted = "a differentiable JAX function from one cloud (n, 3) to scores"
        raise InputError(f"the surrogate {name} must be {wanted}, but failed with {cause(error)}") from error
    digest = identity.digest([path.read_bytes().hex(), identity.describe(list(weights))])
    return Surrogate(function=function, name=name, digest=digest)


def _find(spec: str) -> tuple[Callable[..., Any], str, Path]:
    file, _, name = spec.rpartition(":")
    if not file.lower().endswith(".py") or not name:
        raise InputError(f"{spec!r} must have the form {FORM}")
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"no such file: {file}")
    module = _imported(path, path.read_bytes())
    if not callable(function := getattr(module, name, None)):
        own = [key for key, item in vars(module).items() if getattr(item, "__module__", None) == module.__name__]
        raise InputError(f"{file} has no function {name!r}; it defines {', '.join(own) or 'none'}")
    return function, f"{path.name}:{name}", path


@functools.cache
def _imported(path: Path, source: bytes) -> ModuleType:
    """The file runs once, however many flags name it. Like a script, it can import its neighbours."""
    # The folder of a script such as experiments/evaluate.py goes last, so that it hides no module of that name.
    sys.path.sort(key=lambda entry: entry == str(Path(sys.argv[0]).resolve().parent))
    sys.path.insert(0, str(path.parent))
    module = ModuleType(f"ggjax_user_{identity.digest(str(path))}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    try:
        exec(compile(importlib.util.decode_source(source), str(path), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"importing {path} failed with {cause(error)}") from error
    return module
