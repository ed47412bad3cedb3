"""Trains a network and leaves the weights with the lowest validation loss in --out.

The validation slice of the training split is never trained on. The same command resumes after a kill.
"""

from typing import TYPE_CHECKING, Any

from absl import flags as absl

from ggjax.cli import startup
from ggjax.errors import InputError

if TYPE_CHECKING:
    from ggjax import data, zoo


def define(flags: absl.FlagValues) -> None:
    on: dict[str, Any] = {"flag_values": flags}
    absl.DEFINE_string("model", "pointnet", "A classifier, a surrogate, an autoencoder or punet.", **on)
    absl.DEFINE_string("data", "demo", "A dataset folder, or `demo`: generated shapes.", **on)
    absl.DEFINE_enum("up_axis", None, ["y", "z"], "The files' up axis, where their format does not tell.", **on)
    absl.DEFINE_integer("limit", None, "Train on a seeded sample of this many clouds.", lower_bound=2, **on)
    absl.DEFINE_string("out", None, "The checkpoint folder: runs/train-MODEL unless given.", **on)
    absl.DEFINE_integer("epochs", None, "The length of the schedule: 100 unless --minutes is given.", **on)
    absl.DEFINE_float("minutes", None, "Fit the schedule into this time instead.", **on)
    absl.DEFINE_integer("points", 1024, "Points that the network sees.", lower_bound=1, **on)
    absl.DEFINE_integer("pool", None, "Load this many points a cloud, and sample --points anew each epoch.", **on)
    absl.DEFINE_boolean("progressive", False, "Start a classifier on fewer points: best on a CPU.", **on)
    absl.DEFINE_integer("batch_size", None, "Clouds in a step, over all devices: 32, or 16 for pointnet2.", **on)
    absl.DEFINE_float("learning_rate", None, "The peak rate: 0.002 unless given.", **on)
    absl.DEFINE_integer("seed", 0, "Seeds the weights and every random draw.", 0, 2**31 - 1, **on)
    absl.DEFINE_string("weights", None, "Start from this checkpoint, or from the `shipped` one.", **on)
    absl.DEFINE_boolean("adversarial", False, "Harden a classifier by training on attacked clouds.", **on)
    absl.DEFINE_string("surrogate", "pointnet", "The classifier against which an autoencoder is trained.", **on)
    absl.DEFINE_string("surrogate_weights", None, "Its checkpoint, if not the shipped one.", **on)
    startup.define_hosts(flags)


def run(flags: absl.FlagValues) -> None:
    import jax
    from rich import progress as bars

    from ggjax import training, zoo
    from ggjax.errors import choose

    choose("model", flags.model, zoo.ARCHITECTURES)
    names = ("epochs", "minutes", "batch_size", "learning_rate", "points", "progressive", "seed")
    recipe = training.recipe_for(flags.model, **{name: flags[name].value for name in names})
    task = training.task_for(flags.model, lambda: zoo.load(flags.surrogate, flags.surrogate_weights), flags.adversarial)
    start = zoo.load(flags.model, None if flags.weights == "shipped" else flags.weights) if flags.weights else None
    clouds, held_out = _datasets(flags, getattr(task, "surrogate", start))
    model = start or zoo.initialize(flags.model, jax.random.key(flags.seed), clouds.classes or 40)
    out = flags.out or f"runs/train-{flags.model}"

    with bars.Progress(*bars.Progress.get_default_columns(), transient=True) as bar:
        line, shown = bar.add_task(f"training {flags.model}", total=1.0), set()

        def report(progress: training.Progress) -> None:
            bar.update(line, completed=progress.done)
            if progress.history and len(progress.history) not in shown:
                shown.add(len(progress.history))
                print(f"{progress.seconds:5.0f} s  validation: {_figures(progress.history[-1])}", flush=True)

        training.train(model, task, recipe, clouds, held_out, out, report)
    print(f"{out} holds the best weights: {_figures(zoo.load(flags.model, out).card['validation'])}")


def _datasets(flags: absl.FlagValues, partner: "zoo.Model | None") -> tuple["data.Dataset", "data.Dataset"]:
    """The training and validation clouds, labelled in the class order of the trained model that takes part."""
    from ggjax import data

    pool = flags.points * (2 if flags.model == "punet" else 1) if flags.pool is None else flags.pool
    if pool < flags.points:
        raise InputError(f"--pool must be at least --points={flags.points}, not {pool}")
    common = {"points": pool, "limit": flags.limit, "seed": flags.seed, "up_axis": flags.up_axis}
    classes = partner.classes if partner and flags.model != "punet" else None
    clouds = data.load(flags.data, split="train", classes=classes, **common)
    return clouds, data.load(flags.data, split="validation", classes=clouds.classes, **common)


def _figures(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
