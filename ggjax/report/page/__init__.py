"""`report.html`: one small file that works offline, for one run or for several side by side."""

import base64
import hashlib
import os
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

import jinja2

from ggjax import __version__
from ggjax.evaluation import Run
from ggjax.evaluation.folders import replacing
from ggjax.report.page import charts, comparison, gallery

__all__ = ["write"]


def _percent(value: float | None, sign: str = "") -> str:
    return "–" if value is None else f"{100 * value:{sign}.1f}"


def _figure(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def write(runs: Sequence[Run | str | os.PathLike[str]], path: str | os.PathLike[str]) -> None:
    """Writes the page for finished runs. Several are compared on the clouds they share, each against the first."""
    sides = comparison.sides([run if isinstance(run, Run) else Run(run) for run in runs])
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": _percent, "figure": _figure}
    script = resources.files(__name__).joinpath("viewer.js").read_text(encoding="utf-8")
    page = environment.get_template("page.html").render(
        sides=sides,
        unattacked=comparison.unattacked(sides),
        differences=comparison.differences(sides),
        classes=comparison.by_class(sides),
        settings=comparison.settings(sides),
        notes=list(dict.fromkeys(note for side in sides for note in side.run.summary["notes"])),
        charts=charts.charts(sides),
        gallery=gallery.gallery(sides),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
    )
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with replacing(Path(path)) as file:
        file.write(page.encode(errors="backslashreplace"))
