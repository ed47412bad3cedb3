"""The figures. Each function returns None if nothing that it shows has been measured."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from ggjax.reproduction import plan
from ggjax.reproduction.contents import MISSING
from ggjax.reproduction.plan import Row
from ggjax.reproduction.results import Clouds, Results

# Plasma without its palest end, which is lost on white.
_COLOURS = ListedColormap(colormaps["plasma"](np.linspace(0, 0.85, 256)))
_LINES: dict[str, dict[str, Any]] = {
    plan.NOISE.name: {"color": "0.55", "linestyle": ":"},
    plan.PGD.name: {"color": "tab:blue"},
    plan.IFGSM.name: {"color": "tab:cyan"},
    plan.SIADV.name: {"color": "tab:green"},
    plan.SALIENCY.name: {"color": "tab:olive"},
    plan.ADD.name: {"color": "tab:brown"},
    plan.AOF.name: {"color": "tab:purple"},
    plan.L3A.name: {"color": "tab:pink"},
    plan.ADVPC.name: {"color": "tab:orange"},
    "simba": {"color": "tab:blue", "linestyle": "--"},
    "simba_pp": {"color": "tab:orange", "linestyle": "--"},
    "siadv_query": {"color": "tab:green", "linestyle": "--"},
    plan.GG_TRANSFER.name: {"color": "black"},
    plan.GG.name: {"color": "black", "linewidth": 2.4},
    plan.GG_PLUS.name: {"color": "tab:red", "linewidth": 2.4},
    plan.GG_PLUS_SUBTLE.name: {"color": "tab:red", "linewidth": 2.4, "linestyle": (0, (2, 1))},
}
_CURVES = (*plan.BASELINES[1:], *plan.QUERY_BASELINES, plan.GG_TRANSFER, plan.GG, plan.GG_PLUS, plan.GG_PLUS_SUBTLE)


def against_chamfer(results: Results) -> Figure | None:
    """The share of clouds fooled within each Chamfer distance, at equal queries."""

    def shares(clouds: Clouds, _: Row, limits: np.ndarray) -> np.ndarray:
        # Saliency and Add change even a cloud that was wrong from the start, which costs every other attack nothing.
        fooled = clouds.fooled & (clouds.queries <= plan.EQUAL_QUERIES)
        return (fooled & (clouds.chamfer * (clouds.clean_correct > 0) <= limits[:, None])).mean(1)

    return _curves(results, shares, np.geomspace(1e-5, 1e-2, 200), "Chamfer distance, at most")


def against_queries(results: Results) -> Figure | None:
    """The share of clouds fooled within each number of queries."""

    def shares(clouds: Clouds, row: Row, limits: np.ndarray) -> np.ndarray:
        found = (clouds.fooled & (clouds.success_queries <= limits[:, None])).mean(1)
        return np.where(limits <= (row.max_queries or np.inf), found, np.nan)

    return _curves(results, shares, np.arange(1, 1001), "Queries, at most")


def _curves(
    results: Results, shares: Callable[[Clouds, Row, np.ndarray], np.ndarray], limits: np.ndarray, label: str
) -> Figure | None:
    figure = Figure(figsize=(12, 9), layout="constrained")
    grid = figure.subplots(len(plan.DEFENSES), len(plan.TARGETS), sharex=True, sharey=True)
    drawn: dict[str, Any] = {}
    for axes, cell in zip(grid.flat, plan.CELLS, strict=True):
        counts = []
        for row, clouds in zip(_CURVES, results.rows(cell, _CURVES), strict=True):
            if clouds:
                curve = 100 * shares(clouds, plan.in_cell(row, cell), limits)
                (drawn[row.label],) = axes.step(limits, curve, where="post", **{"linewidth": 1.1, **_LINES[row.name]})
                counts.append(len(clouds))
        axes.set(xscale="log", xlim=(limits[0], limits[-1]), ylim=(-2, 102), xlabel=label, ylabel="Success, %")
        axes.set_title(f"{cell.label} ({_clouds(counts)})", fontsize=10)
        axes.grid(color="0.92")
        axes.label_outer()
    labels = [row.label for row in _CURVES if row.label in drawn]
    figure.legend([drawn[name] for name in labels], labels, loc="outside lower center", ncols=6, frameon=False)
    return figure if drawn else None


def _clouds(counts: list[int]) -> str:
    if not counts:
        return MISSING
    return "–".join(f"{count:,}" for count in sorted({min(counts), max(counts)})) + " clouds"


def transfer_matrix(results: Results) -> Figure | None:
    """Figure 5: success by surrogate and target."""
    figure = Figure(figsize=(12, 3.4), layout="constrained")
    names = [plan.NAMES[model] for model in plan.MATRIX_MODELS]
    measured = False
    for axes, row in zip(figure.subplots(1, len(plan.MATRIX_ATTACKS), sharey=True), plan.MATRIX_ATTACKS, strict=True):
        cells = list(results.matrix(row).values())
        shares = np.reshape([100 * clouds.fooled.mean() if clouds else np.nan for clouds in cells], (len(names), -1))
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
        for (y, x), share in np.ndenumerate(shares):
            clouds = cells[y * len(names) + x]
            text, size = (f"{share:.0f}%\nof {len(clouds):,}", 10) if clouds else (MISSING.replace(" ", "\n"), 8)
            axes.text(x, y, text, ha="center", va="center", fontsize=size, color="white" if share > 60 else "black")
        axes.set_xticks(range(len(names)), names, fontsize=9)
        axes.set_yticks(range(len(names)), names, fontsize=9)
        axes.set(xlabel="Target", ylabel="Surrogate")
        axes.set_title(row.label, fontsize=10)
        axes.label_outer()
        measured |= any(cells)
    return figure if measured else None


def autoencoders(results: Results) -> Figure | None:
    """Figures 6 and 7: reconstruction error and success by training epoch."""
    histories = results.study("history.json")
    if not histories or not any(histories.values()):
        return None
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    error, success = figure.subplots(1, 2)
    for name, label in plan.AUTOENCODERS.items():
        epochs, chamfers, shares = (
            [entry[key] for entry in histories[name]] for key in ("epoch", "chamfer", "success")
        )
        error.plot(epochs, chamfers, marker=".", label=label)
        success.plot(epochs, 100 * np.array(shares), marker=".")
    error.set(xlabel="Epoch", ylabel="Chamfer distance of the reconstruction", yscale="log")
    success.set(xlabel="Epoch", ylabel="Reconstructions that fool PointNet, %", ylim=(-2, 102))
    for axes in (error, success):
        axes.grid(color="0.92")
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def gallery(results: Results) -> Figure | None:
    """Figure 8: clouds by attack, coloured by how far each point moved."""
    saved = results.arrays("gallery.npz")
    if not saved:
        return None
    rows: tuple[Row, ...] = (plan.NONE, *plan.GALLERY)
    figure, panels = _cloud_grid([row.label for row in rows], saved["labels"])
    for axes, column, line in panels:
        clean, name = saved["clean"][line], rows[column].name
        points = saved[name][line] if column else clean
        gaps = np.linalg.norm(points[:, None] - clean, axis=-1).min(1)
        dots = _scatter(axes, points, gaps, 0.1)
        if column:
            predicted = saved[f"{name}_predictions"][line]
            fooled = predicted != saved["labels"][line]
            text = f"→ {predicted}" if fooled else "not fooled"
            axes.set_xlabel(text, fontsize=9, labelpad=0, color="tab:red" if fooled else "0.4", parse_math=False)
    figure.colorbar(dots, ax=figure.axes, location="bottom", shrink=0.3, pad=0.01, label="Distance to the clean cloud")
    return figure


def sensitivity_maps(results: Results) -> Figure | None:
    """The sensitivity maps, drawn on the cloud."""
    saved = results.arrays("sensitivity.npz")
    if not saved:
        return None
    maps = {
        "geometric": "S1: gradient\nand curvature",
        "integrated": "S2: integrated\ngradients",
        "critical": "S: the union\nof the top points",
    }
    figure, panels = _cloud_grid(list(saved["labels"]), list(maps.values()))
    for axes, column, line in panels:
        values = saved[list(maps)[line]][column]
        ranks = values if values.dtype == bool else np.searchsorted(np.sort(values), values) / (len(values) - 1)
        dots = _scatter(axes, saved["clean"][column], ranks.astype(float), 1)
    figure.colorbar(dots, ax=figure.axes, location="bottom", shrink=0.3, pad=0.02, label="Rank within the cloud")
    return figure


def _cloud_grid(columns: list[str], lines: Any) -> tuple[Figure, Iterator[tuple[Axes, int, int]]]:
    figure = Figure(figsize=(max(1.6 * len(columns) + 0.5, 5), 1.6 * len(lines) + 1), layout="constrained")
    grid = figure.subplots(len(lines), len(columns), squeeze=False)
    for axes, title in zip(grid[0], columns, strict=True):
        axes.set_title(title, fontsize=11, parse_math=False)
    for axes, title in zip(grid[:, 0], lines, strict=True):
        axes.set_ylabel(title, fontsize=10, parse_math=False)
    return figure, ((axes, column, line) for (line, column), axes in np.ndenumerate(grid))


def _scatter(axes: Axes, points: np.ndarray, values: np.ndarray, top: float) -> Any:
    """A y-up cloud, seen from above and to one side, with near points drawn last."""
    turn, tilt = np.radians(140), np.radians(25)
    x, y, z = points.T
    across, ahead = x * np.cos(turn) - z * np.sin(turn), x * np.sin(turn) + z * np.cos(turn)
    up, near = y * np.cos(tilt) - ahead * np.sin(tilt), y * np.sin(tilt) + ahead * np.cos(tilt)
    order = np.argsort(near)
    axes.set(xlim=(-1, 1), ylim=(-1, 1), xticks=[], yticks=[], aspect="equal", frame_on=False)
    style: dict[str, Any] = {"s": 3, "linewidths": 0, "cmap": _COLOURS, "vmin": 0, "vmax": top, "clip_on": False}
    return axes.scatter(across[order], up[order], c=values[order], **style)


FIGURES: dict[str, tuple[Callable[[Results], Figure | None], str]] = {
    "against_chamfer": (against_chamfer, "Success against Chamfer distance, for every attack in each of twelve cells"),
    "against_queries": (against_queries, "Success against queries, for every attack in each of twelve cells"),
    "figure5": (transfer_matrix, "Success by surrogate and target"),
    "figures6_7": (autoencoders, "The autoencoders' reconstruction error and success, by training epoch"),
    "figure8": (gallery, "Clean and adversarial clouds, by attack"),
    "sensitivity": (sensitivity_maps, "Sensitivity maps drawn on clouds"),
}
"""Name -> what draws the figure, and its description."""
