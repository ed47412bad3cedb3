"""Writes the tables, the figures and the page that holds them. It reads results and runs nothing."""

import re
import shutil
from importlib import resources
from pathlib import Path

import filelock

from ggjax.errors import InputError
from ggjax.reproduction import archive, contents
from ggjax.reproduction.figures import FIGURES
from ggjax.reproduction.results import Results

_BLOCK = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- /\2 -->)", re.DOTALL)


def render(out: Path, docs: Path | None = None) -> None:
    """Fills `out` with results.md, tables/ and images/, and `docs`, if given, with the page, images and results.zip.

    A figure whose image is in `out` stays, even if the clouds that it shows are not.
    """
    results = Results(out)
    with filelock.FileLock(out / "locks" / "render.lock"):
        _render(results, out, docs)


def _render(results: Results, out: Path, docs: Path | None) -> None:
    blocks = {"method": results.method()}
    for folder in ("tables", "images"):
        (out / folder).mkdir(exist_ok=True)
    for table in contents.tables(results):
        for suffix, text in {"md": table.markdown() + "\n", "csv": table.csv(), "tex": table.latex()}.items():
            (out / "tables" / f"{table.name}.{suffix}").write_text(text, encoding="utf-8")
        blocks[table.name] = table.markdown() if table.rows else f"*{table.title}: {contents.MISSING}.*"
        if table.rows and table.omits:
            blocks[table.name] += f"\n\n*The other rows are {contents.MISSING}.*"
    images = []
    for name, (draw, description) in FIGURES.items():
        blocks[name] = f"*{description}: {contents.MISSING}.*"
        image = f"images/{name}.png"
        if figure := draw(results):
            figure.savefig(out / image, dpi=110)
        if (out / image).exists():
            images.append(image)
            blocks[name] = f"![{description}]({image})"
    _write_page(out / "results.md", blocks)
    if docs and docs.resolve() != out.resolve():
        (docs / "images").mkdir(parents=True, exist_ok=True)
        _write_page(docs / "results.md", blocks)
        for image in images:
            shutil.copyfile(out / image, docs / image)
        archive.pack(out, docs / "results.zip")


def _write_page(path: Path, blocks: dict[str, str]) -> None:
    """Replaces what stands between `<!-- NAME -->` and `<!-- /NAME -->`. The rest of an existing page is kept."""
    text = (path if path.exists() else resources.files(__package__) / "layout.md").read_text(encoding="utf-8")
    if not any(match[2] in blocks for match in _BLOCK.finditer(text)):
        raise InputError(f"{path} was not written by `reproduce`; move it away")

    def fill(match: re.Match[str]) -> str:
        return f"{match[1]}\n{blocks[match[2]]}\n\n{match[3]}" if match[2] in blocks else match[0]

    path.write_text(_BLOCK.sub(fill, text), encoding="utf-8")
