"""The arrays in a file of `torch.save`, without running code from it.

PyTorch's own restricted loader refuses files from before its version 1.6, and many of the field's are that old.
Here the pickle can import nothing, and NumPy checks that each tensor lies within its storage.
"""

import collections
import dataclasses
import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import jax.numpy as jnp
import numpy as np

from ggjax.errors import InputError

_WRAPPERS = ("model_state_dict", "model_state", "state_dict", "model")
_FLOATS: dict[str, Any] = {"Double": "f8", "Float": "f4", "Half": "f2", "BFloat16": jnp.bfloat16}
_INTEGERS = {"Long": "i8", "Int": "i4", "Short": "i2", "Char": "i1", "Byte": "u1", "Bool": "?"}
_DTYPES = {f"{name}Storage": np.dtype(kind) for name, kind in (_FLOATS | _INTEGERS).items()}


@dataclasses.dataclass(frozen=True)
class _Tensor:
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def array(self, dtype: np.dtype, stored: bytes) -> np.ndarray:
        strides = [stride * dtype.itemsize for stride in self.strides]
        view: np.ndarray = np.ndarray(self.shape, dtype, stored, self.offset * dtype.itemsize, strides)
        if view.nbytes > len(stored):
            raise ValueError("a tensor is larger than its storage")
        return view.astype(np.float32)


class _Inert:
    """Stands in for all else that a pickle names, such as a script's arguments or its scheduler."""

    def _ignore(self, *_: Any, **__: Any) -> None:
        pass

    __init__ = __setstate__ = __setitem__ = extend = _ignore


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.dtypes: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return collections.OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *fields: _Tensor(*fields[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch" | "torch.cuda", _ if name in _DTYPES:
                return name
        return type(f"{module}.{name}", (_Inert,), {})

    def persistent_load(self, reference: Any) -> Any:
        if reference[0] == "module":  # Old files name the class of a whole pickled model this way.
            return reference[1]
        _, kind, key, *_ = reference
        self.dtypes[key] = _DTYPES[kind]
        return key


def state_dict(path: Path) -> dict[str, np.ndarray]:
    """The tensors of a bare or wrapped state dict, as float32."""
    try:
        state, dtypes, stored = _zipped(path) if zipfile.is_zipfile(path) else _concatenated(path)
        if isinstance(state, Mapping):
            wrapped = (state.get(key) for key in _WRAPPERS)
            state = next((inner for inner in wrapped if isinstance(inner, Mapping | _Inert)), state)
        if isinstance(state, Mapping):
            tensors = {str(key): value for key, value in state.items() if isinstance(value, _Tensor)}
            return {key: value.array(dtypes[value.storage], stored[value.storage]) for key, value in tensors.items()}
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(f"{path} cannot be read as a PyTorch checkpoint: it is damaged or of another kind") from error
    raise InputError(f"{path} holds a {type(state).__name__}, not a state_dict; save the state_dict alone")


def _zipped(path: Path) -> tuple[Any, dict[str, np.dtype], dict[str, bytes]]:
    with zipfile.ZipFile(path) as archive:
        members = {name.partition("/")[2]: name for name in archive.namelist()}
        if "byteorder" in members and archive.read(members["byteorder"]) != b"little":
            raise ValueError("the file is big-endian")
        with archive.open(members["data.pkl"]) as file:
            reader = _Unpickler(file)
            state = reader.load()
        return state, reader.dtypes, {key: archive.read(members[f"data/{key}"]) for key in reader.dtypes}


def _concatenated(path: Path) -> tuple[Any, dict[str, np.dtype], dict[str, bytes]]:
    """Three pickles of header, the contents, the order of the storages, and then each storage after its length."""
    with path.open("rb") as file:
        for _ in range(3):
            _Unpickler(file).load()
        reader = _Unpickler(file)
        state, stored = reader.load(), {}
        for key in _Unpickler(file).load():
            stored[key] = file.read(int.from_bytes(file.read(8), "little") * reader.dtypes[key].itemsize)
        return state, reader.dtypes, stored
