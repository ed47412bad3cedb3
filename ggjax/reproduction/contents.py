"""Which rows and columns each table has."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ggjax import defenses, zoo
from ggjax.evaluation import wilson
from ggjax.reproduction import plan
from ggjax.reproduction.plan import Cell, Row
from ggjax.reproduction.results import Results, goal, paper
from ggjax.reproduction.tables import Table

MISSING = "not measured"
Record = dict[str, Any]


def _number(key: str, style: str) -> Callable[[Record], str]:
    return lambda record: "" if record.get(key) is None else format(record[key], style)


def _percent(key: str) -> Callable[[Record], str]:
    return lambda record: "" if record.get(key) is None else f"{100 * record[key]:.1f}"


def _rate(key: str) -> Callable[[Record], str]:
    def text(record: Record) -> str:
        if record[key] is None:
            return ""
        return f"{100 * record[key]:.1f} ({100 * record[f'{key}_low']:.0f}–{100 * record[f'{key}_high']:.0f})"

    return text


def _distance(key: str) -> Callable[[Record], str]:
    """In thousandths, so that columns are short and line up."""

    def text(record: Record) -> str:
        if record.get(key) is None:
            return ""
        value = 1000 * record[key]
        return f"{value:.1g}" if value < 0.01 else f"{value:.2f}" if value < 10 else f"{value:.1f}"

    return text


def _beside(ours: Callable[[Record], str], theirs: Callable[[Record], str]) -> Callable[[Record], str]:
    return lambda record: (ours(record) or "–") + (f" [{theirs(record)}]" if theirs(record) else "")


def _columns(reference: str) -> dict[str, Callable[[Record], str]]:
    return {
        "Clouds": _number("count", ","),
        "Success": _beside(_rate("asr"), _percent(f"{reference}_asr")),
        "Flip rate": _beside(_percent("flip_rate"), lambda _: ""),
        "Retest": _percent("retest_asr"),
        "Queries": _beside(_number("queries", ".1f"), _number(f"{reference}_queries", ".1f")),
        "Chamfer": _beside(_distance("chamfer"), _distance(f"{reference}_chamfer")),
        "If flipped": _beside(_distance("flipped_chamfer"), lambda _: ""),
        "Hausdorff": _beside(_distance("hausdorff"), _distance(f"{reference}_hausdorff")),
        "L2": _beside(_number("l2", ".2f"), _number(f"{reference}_l2", ".2f")),
    }


def _attack_table(
    results: Results,
    name: str,
    title: str,
    cells: Iterable[Cell],
    rows: Sequence[Row],
    *,
    paired: bool = False,
    goals: bool = False,
) -> Table:
    """`paired` counts only the clouds that all measured rows of a cell share."""
    columns, lines, records = _columns("goal" if goals else "paper"), [], []
    for cell in cells:
        for row, clouds in zip(rows, results.rows(cell, rows, paired=paired), strict=True):
            record: Record = {**cell._asdict(), "row": row.name, **(clouds.figures() if clouds else {})}
            record |= {f"paper_{key}": value for key, value in paper(cell, row).items()}
            record |= {f"goal_{key}": value for key, value in (goal(cell, row) if goals else {}).items()}
            if clouds:
                lines.append([cell.label, row.label, *(column(record) for column in columns.values())])
            records.append(record)
    header = ["Target", "Attack", *columns]
    if len(rows) == 1:
        header, *lines = (line[:1] + line[2:] for line in (header, *lines))
    return Table(name, title, header, lines, len(header) - len(columns), records, len(lines) < len(records))


def _matrix(results: Results) -> Table:
    columns = {name: column for name, column in _columns("paper").items() if name not in ("If flipped", "L2")}
    lines, records = [], []
    for row in plan.MATRIX_ATTACKS:
        for (surrogate, target), clouds in results.matrix(row).items():
            record = {"row": row.name, "surrogate": surrogate, "target": target, **(clouds.figures() if clouds else {})}
            if clouds:
                values = [column(record) for column in columns.values()]
                lines.append([row.label, plan.NAMES[surrogate], plan.NAMES[target], *values])
            records.append(record)
    header = ["Attack", "Surrogate", "Target", *columns]
    return Table("matrix", "Transfer between models", header, lines, 3, records, len(lines) < len(records))


def _accuracy(results: Results) -> Table:
    lines, records = [], []
    for model in zoo.CLASSIFIERS:
        texts, counts = [], set()
        for defense in defenses.NAMES:
            record: Record = {"target": model, "defense": defense}
            if study := results.study(f"accuracy/{Cell(model, defense).name}.json"):
                low, high = wilson(study["right"], study["count"])
                share = study["right"] / study["count"]
                record |= {"count": study["count"], "accuracy": share, "accuracy_low": low, "accuracy_high": high}
                counts.add(study["count"])
            texts.append(_rate("accuracy")(record) if study else MISSING)
            records.append(record)
        lines.append([plan.NAMES[model], " or ".join(f"{count:,}" for count in sorted(counts)) or "0", *texts])
    header = ["Model", "Clouds", "No defense", *(plan.NAMES[defense] for defense in defenses.NAMES[1:])]
    return Table("accuracy", "Clean accuracy", header, lines, 1, records)


def _overlap(results: Results) -> Table:
    records = results.study("overlap.json") or []
    lines = [
        [
            record["map"],
            ", ".join(plan.NAMES[model] for model in record["models"].split()),
            f"{record['count']:,}",
            _beside(_rate("shared"), _percent("paper_shared"))(record),
            _percent("chance")(record),
        ]
        for record in records
    ]
    header = ["Map", "Models", "Clouds", "Shared", "By chance"]
    return Table("overlap", "Critical points that models share", header, lines, 2, records)


def tables(results: Results) -> list[Table]:
    """Every table. A row that is not measured is only in its records."""
    compared = [*plan.BASELINES, plan.GG_TRANSFER, plan.GG, plan.GG_PLUS]
    controls = [plan.NONE, plan.GG_TRANSFER, plan.GG]

    attacks = functools.partial(_attack_table, results)

    return [
        _accuracy(results),
        attacks("gg", "G&G in the paper's twelve cells", plan.CELLS, [plan.GG]),
        *(attacks(row.name, row.label, plan.CELLS, [row], goals=True) for row in plan.GG_PLUS_FORMS),
        *(
            attacks(
                f"table{number}",
                f"Table {number}: {plan.NAMES[defense]}",
                [cell for cell in plan.CELLS if cell.defense == defense],
                compared,
            )
            for number, defense in enumerate(plan.DEFENSES, 1)
        ),
        attacks(
            "table4",
            "Table 4: query attacks",
            plan.UNDEFENDED,
            [plan.NONE, *plan.QUERY_BASELINES, plan.GG_TRANSFER, plan.GG, plan.GG_PLUS],
            paired=True,
        ),
        attacks("table5", "Table 5: ablation of G&G", plan.UNDEFENDED, [*controls, *plan.GG_ABLATIONS], paired=True),
        attacks("table6", "Table 6: G&G under noise", plan.NOISE_CELLS, [*controls, *plan.GG_NOISY], paired=True),
        attacks(
            "gg_plus_ablation",
            "Ablation of gg_plus",
            plan.PLUS_ABLATION_CELLS,
            [*controls, plan.GG_PLUS, *plan.plus_ablations()],
            paired=True,
        ),
        attacks(
            "white_box",
            "PointNet as surrogate and target",
            [plan.WHITE_BOX],
            [*compared, *plan.QUERY_BASELINES, *(row.published for row in (plan.SIADV, *plan.QUERY_BASELINES))],
        ),
        _matrix(results),
        _overlap(results),
    ]
