"""Results as they finish: append-only files of checksummed frames, which survive being cut at any byte."""

import io
import struct
import uuid
import zlib
from pathlib import Path

import numpy as np

_HEADER = struct.Struct("<QI")


def records(**columns: np.ndarray) -> np.ndarray:
    """A structured array with one record for each row of the columns, and room for the time they took."""
    fields = [(name, column.dtype, column.shape[1:]) for name, column in columns.items()]
    table = np.zeros(len(columns["task"]), [*fields, ("seconds", float), ("compile_seconds", float)])
    for name, column in columns.items():
        table[name] = column
    return table


class Journal:
    """The records in a folder, by their `task`. Each process of each attempt appends to a file of its own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._own = folder / f"{uuid.uuid4().hex}.journal"
        self._read: dict[Path, int] = {}
        self.finished: dict[int, np.void] = {}

    def append(self, table: np.ndarray) -> None:
        buffer = io.BytesIO()
        np.save(buffer, table, allow_pickle=False)
        body = buffer.getvalue()
        with self._own.open("ab") as file:
            file.write(_HEADER.pack(len(body), zlib.crc32(body)) + body)
        self._note(table)

    def refresh(self) -> None:
        """Takes in the whole frames that others have written."""
        for path in sorted(set(self.folder.glob("*.journal")) - {self._own}):
            with path.open("rb") as file:
                size = file.seek(0, io.SEEK_END)
                file.seek(self._read.get(path, 0))
                while len(header := file.read(_HEADER.size)) == _HEADER.size:
                    length, checksum = _HEADER.unpack(header)
                    if not 0 < length <= size - file.tell() or zlib.crc32(body := file.read(length)) != checksum:
                        break
                    self._note(np.load(io.BytesIO(body), allow_pickle=False))
                    self._read[path] = file.tell()

    def table(self) -> np.ndarray:
        """All records, in the order of their tasks."""
        table = np.empty(len(self.finished), next(iter(self.finished.values())).dtype)
        for row, task in enumerate(sorted(self.finished)):
            table[row] = self.finished[task]
            self.finished[task] = table[row]  # A view, which lets the frame's memory go.
        return table

    def _note(self, table: np.ndarray) -> None:
        self.finished.update(zip(table["task"].tolist(), table, strict=True))
