"""What is measured: the cells of the paper's tables, and the attack behind each row."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

NAMES = {
    "pointnet": "PointNet",
    "pointnet2": "PointNet++",
    "dgcnn": "DGCNN",
    "curvenet": "CurveNet",
    "pointcnn": "PointCNN",
    "pct": "PCT",
    "none": "no defense",
    "sor": "SOR",
    "srs": "SRS",
    "dupnet": "DUP-Net",
}
"""Models and defenses as they are printed."""


class Cell(NamedTuple):
    target: str
    defense: str = "none"

    @property
    def name(self) -> str:
        return f"{self.target}-{self.defense}"

    @property
    def label(self) -> str:
        return NAMES[self.target] + ("" if self.defense == "none" else f", {NAMES[self.defense]}")


@dataclasses.dataclass(frozen=True)
class Row:
    """An attack with its settings. Networks left out are the registry's defaults."""

    name: str
    label: str
    attack: str
    preset: str = "default"
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    surrogates: tuple[str, ...] = ()
    autoencoder: str | None = None
    """A zoo name, or `IDENTITY`."""
    sample: str = "main"
    """The kind of sample that it gets: a key of `Bench.samples`."""
    asks: bool = False
    """Whether it queries the target. If not, it is crafted once for all cells."""
    max_queries: int | None = None
    """A query budget below the attack's own."""

    def but(self, name: str, label: str, **changes: Any) -> Row:
        return dataclasses.replace(self, name=name, label=label, **changes)

    @property
    def published(self) -> Row:
        """The baseline with its authors' own limit and query budget."""
        return self.but(f"{self.name}_published", f"{self.label}, published", preset="published")


IDENTITY = "identity"
SETUP = "setup.json"
"""The file that holds what all jobs of one folder agree on."""

EQUAL_QUERIES = 100
"""In the plot against Chamfer distance, a success that took more queries than this does not count."""

TARGETS = ("pointnet2", "dgcnn", "curvenet", "pointcnn")
DEFENSES = ("none", "sor", "dupnet")
CELLS = tuple(Cell(target, defense) for defense in DEFENSES for target in TARGETS)
UNDEFENDED = CELLS[: len(TARGETS)]
WHITE_BOX = Cell("pointnet")
NOISE_CELLS = tuple(Cell(target) for target in ("pointnet", "pointnet2", "dgcnn", "curvenet"))
PLUS_ABLATION_CELLS = (Cell("dgcnn"), Cell("curvenet", "sor"))
GALLERY_CELL = Cell("curvenet")
MATRIX_MODELS = ("pointnet", "pointnet2", "dgcnn")
AUTOENCODERS = {
    "autoencoder": "Joint, adversarial",
    "autoencoder_plain": "Joint, reconstruction only",
    "advpc_autoencoder": "Simple (AdvPC)",
}

NONE = Row("none", "No attack", "none")
NOISE = Row("noise", "Noise", "noise")
PGD = Row("pgd", "PGD", "pgd")
IFGSM = Row("ifgsm", "I-FGSM", "ifgsm")
SIADV = Row("siadv", "SI-Adv", "siadv")
SALIENCY = Row("saliency", "Saliency", "saliency")
ADD = Row("add", "Add", "add", sample="add")
AOF = Row("aof", "AOF", "aof")
L3A = Row("l3a", "L3A", "l3a")
ADVPC = Row("advpc", "AdvPC", "advpc")
BASELINES = (NONE, NOISE, PGD, IFGSM, SIADV, SALIENCY, ADD, AOF, L3A, ADVPC)

QUERY_BASELINES = (
    Row("simba", "SimBA", "simba", sample="query", asks=True),
    Row("simba_pp", "SimBA++", "simba_pp", sample="query", asks=True),
    Row("siadv_query", "SI-Adv, querying", "siadv_query", sample="query", asks=True),
)

GG = Row("gg", "G&G", "gg", asks=True)
GG_TRANSFER = GG.but("gg_transfer", "G&G, no queries", settings={"asks": False}, asks=False)
GG_ABLATIONS = (
    GG.but("gg_literal", "G&G, literal", preset="literal", sample="ablation"),
    GG.but("gg_no_local", "G&G, no local stage", settings={"local_stage": False}, sample="ablation"),
    GG.but("gg_identity", "G&G, no autoencoder", autoencoder=IDENTITY, sample="ablation"),
)
GG_NOISY = tuple(
    GG.but(f"gg_{kind}_{level}", f"G&G, {text} = {level}", settings={f"{kind}_noise": level}, sample="ablation")
    for kind, text, levels in (("gaussian", "Gaussian σ", (0.01, 0.1)), ("uniform", "uniform η", (0.5, 0.8)))
    for level in levels
)

GG_PLUS = Row("gg_plus", "gg_plus", "gg_plus", asks=True)
GG_PLUS_SUBTLE = GG_PLUS.but("gg_plus_subtle", "gg_plus, subtle", preset="subtle", sample="ablation")
GG_PLUS_ROBUST = GG_PLUS.but("gg_plus_robust", "gg_plus, robust", preset="robust", sample="ablation")
GG_PLUS_CAPPED = GG_PLUS.but("gg_plus_capped", "gg_plus, Hausdorff capped", sample="ablation")
GG_PLUS_FORMS = (GG_PLUS, GG_PLUS_CAPPED, GG_PLUS_ROBUST, GG_PLUS_SUBTLE)

GALLERY = (PGD, SIADV, AOF, L3A, GG, GG_PLUS)
MATRIX_ATTACKS = (GG, GG_TRANSFER, ADVPC, L3A)


def hausdorff_cap(cell: Cell) -> float:
    """The paper's Hausdorff distance for G&G: about 0.004 in all cells but one."""
    return 0.0094 if cell == Cell("pointnet2") else 0.004


def in_cell(row: Row, cell: Cell) -> Row:
    """The row with the few settings that depend on where it runs."""
    if row == GG_PLUS_CAPPED:
        return dataclasses.replace(row, settings={"max_hausdorff": hausdorff_cap(cell)})
    if row in QUERY_BASELINES and cell.defense != "none":
        # No table has these rows, only the plots.
        return dataclasses.replace(row, max_queries=EQUAL_QUERIES)
    if row.attack == "gg" and cell.target == "pointnet" and row.autoencoder is None:
        # The usual autoencoder is trained against PointNet, and no autoencoder may have seen its target.
        return from_surrogate(row, "pointnet", sample=row.sample)
    return row


def from_surrogate(row: Row, surrogate: str, sample: str = "matrix") -> Row:
    """The row as the transfer matrix has it: G&G's autoencoder has then seen no classifier at all."""
    if row.attack != "gg" and surrogate == "pointnet":
        return row
    autoencoder = "autoencoder_plain" if row.attack == "gg" else None
    name = f"{row.name}_from_{surrogate}"
    return row.but(name, row.label, surrogates=(surrogate,), autoencoder=autoencoder, sample=sample)


def plus_ablations() -> list[Row]:
    """The rows of `gg_plus`'s ablation. A setting called `surrogates` holds zoo names."""
    from ggjax.attacks.gg_plus_attack import ABLATIONS

    return [
        GG_PLUS.but(
            "gg_plus_ablation_" + re.sub(r"[^a-z0-9]+", "_", label.lower()).strip("_"),
            label,
            settings={name: value for name, value in settings.items() if name != "surrogates"},
            surrogates=tuple(settings.get("surrogates", ())),
            sample="ablation",
        )
        for label, settings in ABLATIONS.items()
        if settings
    ]


def run_folder(out: Path, cell: Cell, row: Row) -> Path:
    return out / "runs" / cell.name / in_cell(row, cell).name


def study_file(out: Path, name: str) -> Path:
    return out / "studies" / name
