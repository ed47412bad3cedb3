"""Types shared by every floor of the package."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Protocol, dataclass_transform

import jax
from jaxtyping import Array, Float

Cloud = Float[Array, "n 3"]
Scores = Float[Array, "classes"]
Key = Array
Scalar = Array | float
"""A numeric setting: a Python number, or a tracer when it is swept under `vmap`."""


class Function(Protocol):
    """A callable pytree on one cloud: a classifier gives scores; a defense or an autoencoder gives points.

    Without a key the result is deterministic. `jax.tree_util.Partial(f, weights)` is the simplest such pytree.
    """

    def __call__(self, points: Cloud, key: Key | None = None) -> Array: ...


def static(default: Any = dataclasses.MISSING) -> Any:
    """Marks a field of a `pytree` that fixes shapes or control flow, so that changing it recompiles."""
    return dataclasses.field(default=default, metadata={"static": True})


@dataclass_transform(frozen_default=True, kw_only_default=True)
def pytree[T](cls: type[T]) -> type[T]:
    """Makes a frozen, keyword-only dataclass whose fields are pytree children unless marked `static`."""
    cls = dataclasses.dataclass(frozen=True, kw_only=True)(cls)
    fields = dataclasses.fields(cls)  # type: ignore[arg-type]
    fixed = [field.name for field in fields if field.metadata.get("static")]
    children = [field.name for field in fields if field.name not in fixed]

    # The class is part of the static data: `register_dataclass` lets two classes of one shape share compiled code.
    def flatten(self: T) -> tuple[list[tuple[Any, Any]], tuple[Any, ...]]:
        keyed = [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in children]
        return keyed, (cls, *(getattr(self, name) for name in fixed))

    def unflatten(statics: Any, values: Iterable[Any]) -> T:
        return cls(**dict(zip(fixed + children, (*statics[1:], *values), strict=True)))

    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
    return cls
