"""The driver: it runs attacks against targets, counts queries, grades the results and keeps them in run folders.

`run` attacks one cloud under `jit` and `vmap`. `attack_dataset` and `sweep` attack a dataset and write run folders,
which `Run` reads.
"""

from ggjax.evaluation.crafting import Crafted, craft
from ggjax.evaluation.folders import Run
from ggjax.evaluation.intervals import paired, wilson
from ggjax.evaluation.lanes import Execution
from ggjax.evaluation.runs import Job, attack_dataset, sweep
from ggjax.evaluation.screening import classify
from ggjax.evaluation.steps import Outcome, cloud_key, run
from ggjax.evaluation.victims import External, TargetError

__all__ = [
    "Crafted",
    "Execution",
    "External",
    "Job",
    "Outcome",
    "Run",
    "TargetError",
    "attack_dataset",
    "classify",
    "cloud_key",
    "craft",
    "paired",
    "run",
    "sweep",
    "wilson",
]
