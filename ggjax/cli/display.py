"""Progress bars and tables. Names from users' files are printed as they are, never read as markup."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from rich import box, console, table, text
from rich import progress as bars

HEADINGS = ("success % (95%)", "flip rate %", "retest %", "Chamfer", "Hausdorff", "L2", "queries")

_LOG_SECONDS = 30


@contextlib.contextmanager
def progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal; in a log, a line now and then."""
    screen = console.Console(stderr=True)
    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.MofNCompleteColumn()
    times = bars.TimeElapsedColumn(), bars.TimeRemainingColumn()
    with bars.Progress(*columns, *times, console=screen, transient=True, disable=not screen.is_terminal) as bar:
        line, logged = bar.add_task(title, total=None), time.monotonic()

        def update(done: int, total: int) -> None:
            nonlocal logged
            bar.update(line, completed=done, total=total)
            if not screen.is_terminal and time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                print(f"{title}: {done} of {total}", file=sys.stderr, flush=True)

        yield update


def show(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A table whose first column is names and whose others are figures. No cell is ever cut short."""
    grid = table.Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for place, heading in enumerate(headings):
        grid.add_column(text.Text(heading), justify="right" if place else "left")
    for row in rows:
        grid.add_row(*map(text.Text, row))
    console.Console(width=10_000).print(grid)


def rate(share: float | None, interval: Sequence[float] | None = None) -> str:
    if share is None:
        return "-"
    return f"{100 * share:.1f}" + (f" ({100 * interval[0]:.1f}-{100 * interval[1]:.1f})" if interval else "")


def result_cells(summary: Mapping[str, Any]) -> list[str]:
    """A run's figures, under `HEADINGS`."""
    rates = rate(summary["asr"], summary["asr_interval"]), rate(summary["flip_rate"]), rate(summary["retest_asr"])
    return [*rates, *mean_cells(summary)]


def clean_cells(summary: Mapping[str, Any]) -> list[str]:
    """The same without any attack."""
    low, high = summary["clean_accuracy_interval"]
    flips = None if summary["flip_rate"] is None else 0
    return [rate(1 - summary["clean_accuracy"], (1 - high, 1 - low)), rate(flips), "-", "0", "0", "0", "0"]


def mean_cells(means: Mapping[str, Any]) -> list[str]:
    formats = {"chamfer": ".5f", "hausdorff": ".4f", "l2": ".3f", "queries": ".1f"}
    return ["-" if means[name] is None else format(means[name], form) for name, form in formats.items()]


def notes(sentences: Iterable[str]) -> None:
    for sentence in dict.fromkeys(sentences):
        print(f"Note: {sentence}")
