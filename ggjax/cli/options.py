"""Groups of flags that several commands share."""

from typing import TYPE_CHECKING, Any

from absl import flags as absl

if TYPE_CHECKING:
    from ggjax import data, evaluation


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

    return data.load(
        flags.data,
        split=flags.split,
        points=flags.points,
        limit=flags.limit,
        seed=flags.seed,
        up_axis=flags.up_axis,
        classes=classes,
    )


def define_execution(flags: absl.FlagValues) -> None:
    """--batch_size, --tail_size, --threads and --vectorize."""
    on: dict[str, Any] = {"flag_values": flags}
    absl.DEFINE_integer("batch_size", None, "Clouds in flight: 1 on a CPU, up to 256 on a GPU.", lower_bound=1, **on)
    absl.DEFINE_integer("tail_size", None, "Batch size for the last slow clouds: a quarter.", lower_bound=1, **on)
    absl.DEFINE_integer("threads", None, "Batches at work on a device: up to 8 on a CPU, else 1.", lower_bound=1, **on)
    absl.DEFINE_boolean("vectorize", None, "Run a batch under vmap: on a GPU, but not on a CPU.", **on)


def execution(flags: absl.FlagValues) -> "evaluation.Execution":
    """What the flags of `define_execution` ask for."""
    from ggjax import evaluation

    return evaluation.Execution(flags.batch_size, flags.tail_size, flags.threads, flags.vectorize)
