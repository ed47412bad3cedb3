"""Groups of flags that several commands share."""

from typing import TYPE_CHECKING, Any

from absl import flags as absl

from ggjax.cli import startup

if TYPE_CHECKING:
    from ggjax import data, evaluation

LIMITS = {
    "epsilon": "The most that a coordinate may move; 0.07 unless a preset says otherwise.",
    "max_chamfer": "A limit on each cloud's Chamfer distance.",
    "max_hausdorff": "A limit on each cloud's Hausdorff distance.",
}


def define_target(flags: absl.FlagValues, *, several: bool = False) -> None:
    """The target, its defense and its classes."""
    on: dict[str, Any] = {"flag_values": flags}
    name: Any = absl.DEFINE_list if several else absl.DEFINE_string
    own = "or FILE.py:FUNCTION, which maps"
    name(
        "target", "curvenet", f"pointnet pointnet2 dgcnn curvenet pointcnn pct, {own} NumPy (b, n, 3) to scores.", **on
    )
    absl.DEFINE_string("target_weights", None, "A checkpoint folder or a PyTorch file, if not the shipped ones.", **on)
    name("defense", "none", f"none sor srs dupnet, {own} one NumPy cloud (n, 3) to another (m, 3).", **on)
    absl.DEFINE_string("upsampler_weights", None, "The PU-Net of dupnet, if not the shipped one.", **on)
    absl.DEFINE_string("classes", None, "The target's classes in order: NAME,NAME,..., a file or `modelnet40`.", **on)
    absl.DEFINE_boolean("allow_chance", False, "Go on even if clean accuracy is near chance.", **on)


def define_attack(flags: absl.FlagValues) -> None:
    """All that `attack` and `sweep` have in common."""
    on: dict[str, Any] = {"flag_values": flags}
    define_target(flags)
    attacks = "gg gg_plus none noise pgd ifgsm siadv saliency add aof l3a advpc simba simba_pp siadv_query"
    absl.DEFINE_string("attack", "gg", f"{attacks}.", **on)
    absl.DEFINE_string("preset", None, "A named set of the attack's settings, such as `literal` or `published`.", **on)
    absl.DEFINE_list("surrogate", None, "Models whose gradients the attack uses, or FILE.py:FUNCTION in JAX.", **on)
    absl.DEFINE_string("surrogate_weights", None, "Their checkpoints, in the same order.", **on)
    absl.DEFINE_string("surrogate_defense", "none", "A defense in front of the surrogates.", **on)
    absl.DEFINE_string("autoencoder_weights", None, "A checkpoint, `autoencoder_plain`, or `none`: the identity.", **on)
    absl.DEFINE_integer("max_queries", None, "Answers a cloud; 250 unless the attack has its own.", 1, 2**31 - 1, **on)
    define_data(flags)
    absl.DEFINE_string("out", None, "The folder for the results; a new one under runs/ unless given.", **on)
    absl.DEFINE_boolean("report", True, "Write report.html.", **on)
    define_execution(flags)
    startup.define_hosts(flags)


def define_data(flags: absl.FlagValues, *, split: str = "test", limit: int | None = None) -> None:
    """--data, --split, --limit, --points, --up_axis and --seed."""
    on: dict[str, Any] = {"flag_values": flags}
    absl.DEFINE_string("data", "demo", "A dataset folder, a run folder, one file, or `demo`: generated shapes.", **on)
    absl.DEFINE_enum("split", split, ["test", "validation", "train"], "The part of the dataset.", **on)
    absl.DEFINE_integer("limit", limit, "Use a seeded sample of this many clouds.", lower_bound=1, **on)
    absl.DEFINE_integer("points", 1024, "Points in each cloud.", lower_bound=1, **on)
    absl.DEFINE_enum("up_axis", None, ["y", "z"], "The files' up axis, where their format does not tell.", **on)
    absl.DEFINE_integer("seed", 0, "Seeds the sample and every random draw.", 0, 2**31 - 1, **on)


def load_data(flags: absl.FlagValues, classes: tuple[str, ...] | None = None) -> "data.Dataset":
    """The dataset that the flags of `define_data` name, labelled by the order of `classes`."""
    from ggjax import data
    from ggjax.cli import display

    chosen: dict[str, Any] = {name: flags[name].value for name in ("split", "points", "limit", "seed", "up_axis")}
    with display.progress(f"reading {flags.data}") as progress:
        return data.load(flags.data, classes=classes, progress=progress, **chosen)


def define_execution(flags: absl.FlagValues) -> None:
    """--batch_size, --tail_size, --threads, --vectorize and --memory_gb."""
    on: dict[str, Any] = {"flag_values": flags}
    absl.DEFINE_integer("batch_size", None, "Clouds in flight: 1 on a CPU, up to 256 on a GPU.", lower_bound=1, **on)
    absl.DEFINE_integer("tail_size", None, "Batch size for the last slow clouds: a quarter.", lower_bound=1, **on)
    absl.DEFINE_integer("threads", None, "Batches at work on a device: up to 8 on a CPU, else 1.", lower_bound=1, **on)
    absl.DEFINE_boolean("vectorize", None, "Run a batch under vmap: on a GPU, but not on a CPU.", **on)
    absl.DEFINE_float("memory_gb", None, "A vmap that needs more runs in chunks: half of the GPU's share.", **on)


def execution(flags: absl.FlagValues) -> "evaluation.Execution":
    """What the flags of `define_execution` ask for."""
    from ggjax import evaluation

    return evaluation.Execution(flags.batch_size, flags.tail_size, flags.threads, flags.vectorize, flags.memory_gb)
