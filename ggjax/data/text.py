"""Tables of points in text, as scanners, CloudCompare and spreadsheets write them."""

import collections
import csv
import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ggjax.data import limits
from ggjax.errors import InputError

_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 1 << 20
_BLOCK_CHARACTERS = 1 << 21
_DELIMITERS = (";", "|", "\t", None, ",")
"""In order of trial; None is any white space. The comma comes last because it may be the decimal mark."""
_COMMENT = re.compile(r"\s*(?:#(?!DIV/0!|N/A|VALUE!|REF!|NUM!|NAME\?)|//|%)")
"""A spreadsheet's error cell starts like a comment, but its row must not vanish."""
_NUMBER = re.compile(r"[-+−]?(?:(?:\d[\d.,'’\s]*\d|\d+|[.,]\d+)\.?(?:e[-+−]?\d+)?|nan|inf(?:inity)?)", re.IGNORECASE)
_TOTAL = re.compile(r'\n"?(?:(?:grand )?totals?|sum|mean|average)\b[^\n]*\s*\Z', re.IGNORECASE)
_AXES = [
    re.compile(
        rf"(?:(?:pos|position|points?|coords?|coordinates?)\W?_?)?{axis}(?:\W?_?(?:coord\w*|pos\w*|[cm]?m))?|{alias}"
    )
    for axis, alias in [
        ("x", r"east(?:ing)?|points[:_]0"),
        ("y", r"north(?:ing)?|points[:_]1"),
        ("z", r"elev(?:ation)?|height|alt(?:itude)?|points[:_]2"),
    ]
]


def decode(data: bytes) -> str:
    """Text with plain line ends, whichever system saved it."""
    import charset_normalizer

    best = charset_normalizer.from_bytes(data, threshold=1, cp_isolation=["utf_8", "utf_16", "latin_1"]).best()
    return str(best).replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: Path) -> list[str]:
    """The lines of a list file that are not blank."""
    return [line.strip() for line in decode(path.read_bytes()).split("\n") if line.strip()]


@dataclasses.dataclass(frozen=True)
class _Dialect:
    delimiter: str | None
    decimal: str
    columns: tuple[int, ...]
    """Those of x, y and z; or four, where the first may number the points."""
    width: int
    """The fields that a row needs. Between white space, a row with fewer has shifted columns."""


def _fields(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.replace('"', "").split()
    return [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _numeric(fields: list[str]) -> tuple[int, ...]:
    return tuple(column for column, field in enumerate(fields) if _NUMBER.fullmatch(field))


def _form(line: str) -> tuple[str | None, tuple[int, ...]] | None:
    """The delimiter under which a line holds three numbers or more, and the columns of the first three."""
    if not _COMMENT.match(line):
        for delimiter in _DELIMITERS:
            if len(columns := _numeric(_fields(line, delimiter))) >= 3 and not (
                delimiter is None and re.search(r"\.\d*,[-+]?\d*\.", line)
            ):
                return delimiter, columns[:3]
    return None


def _titles(line: str, delimiter: str | None) -> list[str]:
    """A header's column titles, without units. People often separate titles otherwise than the rows below them."""
    line = re.sub(r" ?[(\[][^)\]]*[)\]]", "", line.lstrip("#/% ")).lower()
    return max((_fields(line, each) for each in (delimiter, *_DELIMITERS)), key=lambda titles: len(_axes(titles)))


def _axes(titles: list[str]) -> list[int]:
    """The columns titled x, y and z, as far as there are any. A plain letter goes before a longer title."""
    found = ([column for column, title in enumerate(titles) if axis.fullmatch(title)] for axis in _AXES)
    return [min(columns, key=lambda column: len(titles[column])) for columns in found if columns]


def _decimal_mark(values: list[str]) -> str:
    commas = [value for value in values if "," in value]
    if mixed := [value for value in commas if "." in value]:
        return "," if mixed[0].rindex(",") > mixed[0].rindex(".") else "."
    if len(commas) <= sum("." in value for value in values):
        return "."
    whole = [value for value in values if "," not in value and value != "0"]
    if whole and all(re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+", value) for value in commas):
        raise InputError(f"the comma in {commas[0]!r} may mark decimals or thousands; save numbers in the form 1234.5")
    return ","


def _header(preamble: list[str], delimiter: str | None) -> tuple[int, list[str]] | None:
    """The line that titles x, y and z, and its titles."""
    headers = [(number, _titles(line, delimiter)) for number, line in enumerate(preamble)]
    number, titles = max(reversed(headers), key=lambda header: len(_axes(header[1])), default=(0, []))
    if len(_axes(titles)) == 2:
        raise InputError(f"line {number + 1} titles only two of the columns x, y and z")
    return (number, titles) if len(_axes(titles)) == 3 else None


def _columns(rows: list[list[str]], numeric: tuple[int, ...], titles: list[str], commas: bool) -> tuple[int, ...]:
    whole = [all(re.fullmatch(r"[-+]?\d+", row[column]) for row in rows) for column in numeric[:3]]
    if commas and all(whole) and len(numeric) >= 6 and len(titles) < len(numeric):
        raise InputError(
            "its commas may separate columns or mark decimals; save it with semicolons between columns, "
            "or title every column in a header such as x,y,z,r,g,b"
        )
    if not titles:
        return numeric[: 4 if whole[0] else 3]
    # R leaves its column of row numbers without a title.
    numbered = len(rows) > 3 and all(row[0] == str(number) for number, row in enumerate(rows, 1))
    return tuple(column + (numbered and len(titles) == len(rows[0]) - 1) for column in _axes(titles))


def _not_a_row(number: int, line: str) -> InputError:
    return InputError(f"line {number} is cut short or is not a row like the others: {line[:80]!r}")


def _survey(lines: list[str]) -> tuple[_Dialect, int]:
    """How the rows are written, judged by the most common form among the first lines, and the line they start at."""
    forms = [_form(line) for line in lines]
    votes = collections.Counter(form for form in reversed(forms) if form)
    if not votes:
        raise InputError(f"no row of three numbers x, y, z in its first {_SAMPLE_LINES} lines")
    form = votes.most_common(1)[0][0]
    delimiter, start = form[0], forms.index(form)
    rows = [_fields(line, delimiter) for line, each in zip(lines, forms, strict=True) if each == form]
    if rows[0] == [str(column) for column in range(len(rows[0]))] and "." in "".join(lines[start + 1 : start + 2]):
        start, rows = start + 1, rows[1:] or rows  # pandas titles unnamed columns 0, 1, 2
    header, titles = _header(lines[:start], delimiter) or (start - 1, [])
    for number, line in enumerate(lines[: header + 1], 1):
        fields = _fields(line, delimiter)
        fractions = [column for column in _numeric(fields) if re.search("[.,]", fields[column])]
        broken = fractions[:1] == [0] or (len(fractions) > 1 and len(fields) == len(rows[0]))
        if broken and not _COMMENT.match(line):
            raise _not_a_row(number, line)

    numeric = collections.Counter(map(_numeric, rows)).most_common(1)[0][0]
    columns = _columns(rows, numeric, titles, delimiter == ",")
    decimal = _decimal_mark([row[column] for row in rows for column in columns if column < len(row)])
    width = max(columns if delimiter else numeric + columns) + 1
    # Between the header and the rows may stand units and a count. Anything else there is a faulty row.
    faulty = (row for row in range(header + 1, start) if re.search(r"\d", lines[row]) and _count(lines[row]) is None)
    return _Dialect(delimiter, decimal, columns, width), next(faulty, start)


def _number(field: str, decimal: str) -> float:
    thousands = "[.'’\\s]" if decimal == "," else "[,'’\\s]"
    field = field.replace("−", "-")
    if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+{re.escape(decimal)}\d+", field):
        field = re.sub(thousands, "", field)
    if not _NUMBER.fullmatch(field) or (decimal == "," and "." in field):
        raise ValueError(field)
    return float(field.replace(decimal, "."))


def _parse_plain(block: str, dialect: _Dialect) -> np.ndarray:
    """The quick way, for a block of nothing but rows. Raises ValueError on anything else."""
    if not block.strip() or any(mark in block for mark in "#%" + "." * (dialect.decimal == ",")) or "//" in block:
        raise ValueError
    lines = block.replace(dialect.decimal, ".").split("\n")
    columns = (*dialect.columns, dialect.width - 1)
    table = np.loadtxt(lines, delimiter=dialect.delimiter, usecols=columns, quotechar='"', comments=None, ndmin=2)
    if not np.isfinite(table[:, :-1]).all():
        raise ValueError
    return table[:, :-1]


def _parse_lines(block: str, first: int, dialect: _Dialect, preamble: list[str], counts: list[int]) -> np.ndarray:
    """The careful way: skips what is no row, and names the line of a fault. Adds the counts of further scans."""
    rows = []
    for number, line in enumerate(block.split("\n"), first + 1):
        fields = _fields(line, dialect.delimiter)
        if not any(fields) or _COMMENT.match(line) or line == "\x1a":
            continue
        if counts and (count := _count(line)) is not None:
            counts.append(count)
        elif line not in preamble:
            try:
                if len(fields) < dialect.width:
                    raise ValueError
                rows.append([_number(fields[column], dialect.decimal) for column in dialect.columns])
            except ValueError:
                raise _not_a_row(number, line) from None
            if not np.isfinite(rows[-1]).all():
                raise InputError(f"line {number} has a NaN or infinite coordinate")
    return np.array(rows).reshape(-1, len(dialect.columns))


def _count(line: str) -> int | None:
    """The number on a line that announces how many points follow."""
    match = re.fullmatch(r"\s*(\d+)[\s,;]*", line)
    return int(match[1]) if match else None


def _blocks(text: str, position: int) -> Iterator[str]:
    while position < len(text):
        end = text.find("\n", position + _BLOCK_CHARACTERS) + 1 or len(text)
        yield text[position:end]
        position = end


def _check_length(path: Path) -> None:
    """Counts line ends without parsing, and stops as soon as there are too many."""
    lines = 0
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            lines += block.count(b"\n") or block.count(b"\r")
            if lines > limits.MAX_FILE_POINTS + _SAMPLE_LINES:
                raise InputError(f"its rows are past the limit of {limits.MAX_FILE_POINTS:,} points; thin it first")


def read_table(path: Path) -> np.ndarray:
    """The x, y, z columns of a text file."""
    _check_length(path)
    text = decode(path.read_bytes())
    head = text[:_SAMPLE_CHARACTERS].split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    dialect, line = _survey(head)
    preamble = head[:line]
    counts = [count for count in map(_count, preamble) if count is not None][-1:]
    if _TOTAL.search(text[-1000:]):
        raise InputError("it ends in a spreadsheet's row of totals, which is no point; delete that row")

    tables = [np.empty((0, len(dialect.columns)))]
    for block in _blocks(text, sum(len(above) + 1 for above in preamble)):
        try:
            tables.append(_parse_plain(block, dialect))
        except ValueError:
            tables.append(_parse_lines(block, line, dialect, preamble, counts))
        line += block.count("\n")
    table = np.concatenate(tables)
    if len(table) < sum(counts):
        raise InputError(f"it is truncated: it announces {sum(counts):,} points and holds {len(table):,}")
    numbered = table.shape[1] == 4 and len(table) > 3 and (np.diff(table[:, 0]) > 0).all()
    return table[:, 1:] if numbered else table[:, :3]
