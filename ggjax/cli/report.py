"""Makes one HTML page, which works offline, from finished run folders.

Several runs are compared on the clouds that they share, each against the first, with paired intervals.
"""

from pathlib import Path

from absl import flags as absl

from ggjax.errors import InputError

ARGUMENTS = "RUN..."


def define(flags: absl.FlagValues) -> None:
    absl.DEFINE_string("out", "report.html", "The page to write.", flag_values=flags)


def run(flags: absl.FlagValues, *folders: str) -> None:
    if not folders:
        raise InputError("name one run folder or more: ggjax report RUN... [--out=FILE.html]")
    out = Path(flags.out).expanduser()
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must name an .html file, not {flags.out!r}")

    from ggjax.report import page

    page.write([Path(folder).expanduser() for folder in folders], out)
    print(f"Wrote {out}")
