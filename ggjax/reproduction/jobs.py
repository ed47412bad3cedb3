"""Every experiment as a named job, the most important first."""

from collections.abc import Iterable, Iterator
from functools import partial

from ggjax import defenses, zoo
from ggjax.reproduction import plan, studies
from ggjax.reproduction.bench import Bench
from ggjax.reproduction.plan import Cell, Row
from ggjax.reproduction.scheduler import Job

# Rows that share a target's compiled code come together; Saliency and Add change the number of points.
_SAME_SIZE = tuple(row for row in plan.BASELINES if row not in (plan.SALIENCY, plan.ADD))
_CELL_ROWS = (
    plan.GG,
    plan.GG_PLUS,
    *_SAME_SIZE,
    plan.GG_TRANSFER,
    *plan.GG_PLUS_FORMS[1:],
    plan.SALIENCY,
    plan.ADD,
)
_CRAFT_GROUPS = {
    "craft/slow": (plan.ADD,),
    "craft/gg": (plan.GG_TRANSFER,),
    "craft/steps": (plan.NONE, plan.NOISE, plan.PGD, plan.IFGSM, plan.SIADV, plan.SALIENCY),
    "craft/adam": (plan.AOF, plan.L3A, plan.ADVPC),
}


def all_jobs(bench: Bench) -> list[Job]:
    """A run that two experiments share is listed once, under the first."""
    jobs: dict[str, Job] = {}
    for job in _listed(bench):
        for part in (*job.needs, job):
            jobs.setdefault(part.name, part)
    return list(jobs.values())


def _listed(bench: Bench) -> Iterator[Job]:
    for group, rows in _CRAFT_GROUPS.items():
        yield from (_craft(bench, group, row) for row in rows)
    for cell in plan.CELLS:
        yield from _runs(bench, f"cell/{cell.name}", [cell], _CELL_ROWS)
        if cell == plan.GALLERY_CELL:
            shown = tuple(_runs(bench, f"cell/{cell.name}", [cell], plan.GALLERY))
            yield Job("study/gallery", f"cell/{cell.name}", partial(studies.gallery, bench), shown)
    yield from _runs(bench, "whitebox/transfer", [plan.WHITE_BOX], [*plan.BASELINES, plan.SIADV.published])
    for name in zoo.CLASSIFIERS:
        for defense in defenses.NAMES:
            cell = Cell(name, defense)
            work, is_short = partial(studies.accuracy, bench, cell), partial(studies.accuracy_is_short, bench, cell)
            yield Job(f"accuracy/{cell.name}", f"accuracy/{name}", work, is_short=is_short)
    for study in (studies.history, studies.sensitivity):
        yield Job(f"study/{study.__name__}", "study/maps", partial(study, bench))
    work, is_short = partial(studies.overlap, bench), partial(studies.overlap_is_short, bench)
    yield Job("study/overlap", "study/maps", work, is_short=is_short)
    for row in plan.GG_ABLATIONS:
        yield from _runs(bench, f"ablation/{row.name}", plan.UNDEFENDED, [row])
    for cell in plan.PLUS_ABLATION_CELLS:
        yield from _runs(bench, f"ablation/gg_plus-{cell.name}", [cell], plan.plus_ablations())
    for row in plan.QUERY_BASELINES:
        yield from _runs(bench, f"whitebox/{row.name}", [plan.WHITE_BOX], [row.published, row])
    for cell in plan.UNDEFENDED:
        yield from _runs(bench, f"query/{cell.target}", [cell], plan.QUERY_BASELINES[::-1])
    yield from _runs(bench, "whitebox/gg", [plan.WHITE_BOX], [plan.GG, plan.GG_TRANSFER, plan.GG_PLUS])
    for cell in plan.NOISE_CELLS:
        yield from _runs(bench, f"noise/{cell.target}", [cell], plan.GG_NOISY)
    for surrogate in plan.MATRIX_MODELS:
        for row in plan.MATRIX_ATTACKS:
            cells = map(Cell, plan.MATRIX_MODELS)
            yield from _runs(bench, f"matrix/{row.name}-{surrogate}", cells, [plan.from_surrogate(row, surrogate)])
    for cell in plan.CELLS[len(plan.UNDEFENDED) :]:
        yield from _runs(bench, f"curves/{cell.name}", [cell], plan.QUERY_BASELINES)


def _craft(bench: Bench, group: str, row: Row) -> Job:
    return Job(f"craft/{row.name}", group, partial(bench.craft, row))


def _runs(bench: Bench, group: str, cells: Iterable[Cell], rows: Iterable[Row]) -> Iterator[Job]:
    for cell in cells:
        for row in (plan.in_cell(row, cell) for row in rows):
            needs = () if row.asks else (_craft(bench, group, row),)
            work, is_short = partial(bench.measure, cell, row), partial(bench.is_short, cell, row)
            yield Job(f"{cell.name}/{row.name}", group, work, needs, is_short)
