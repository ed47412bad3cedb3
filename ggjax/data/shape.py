"""One cloud or mesh as a file stores it."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator

import numpy as np

from ggjax.errors import InputError


@dataclasses.dataclass(frozen=True, eq=False)
class Shape:
    """Finite points (n, 3) in float64 and, for a mesh, triangles (f, 3) that index them."""

    points: np.ndarray
    faces: np.ndarray | None = None
    saved: bool = False
    """An adversarial cloud that `export` wrote, which must load bit for bit."""

    def __post_init__(self) -> None:
        if len(self.points) == 0:
            raise InputError("it holds no points")
        if not np.isfinite(self.points).all():
            row = np.flatnonzero(~np.isfinite(self.points).all(axis=1))[0]
            raise InputError(f"point {row + 1} has a NaN or infinite coordinate")
        if self.faces is not None and (self.faces.min() < 0 or self.faces.max() >= len(self.points)):
            raise InputError(f"a face index is out of range for its {len(self.points)} vertices")


@contextlib.contextmanager
def reading(name: str | os.PathLike[str]) -> Iterator[None]:
    """Turns whatever goes wrong with a file into one line that names it. Parsers raise errors of every type."""
    try:
        yield
    except MemoryError:
        raise
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        denied = isinstance(error, ImportError | PermissionError | FileNotFoundError)
        raise InputError(f"{name}: {'cannot be read' if denied else 'truncated or malformed'} ({cause})") from error
