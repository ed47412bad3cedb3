"""Writes the adversarial clouds of a finished run as a dataset, with a card.

HDF5 has the layout of modelnet40_ply_hdf5_2048, which PyTorch loaders read. PLY gives one file a cloud, in a folder
for each class. Either can be given to --data.
"""

from pathlib import Path

from absl import flags as absl

from ggjax.errors import InputError

ARGUMENTS = "RUN"


def define(flags: absl.FlagValues) -> None:
    absl.DEFINE_string("out", None, "The folder to make; by default RUN-hdf5 or RUN-ply.", flag_values=flags)
    absl.DEFINE_enum("format", "hdf5", ["hdf5", "ply"], "The kind of files.", flag_values=flags)
    absl.DEFINE_enum(
        "coordinates",
        "normalised",
        ["normalised", "original"],
        "As the target saw them, or mapped back to the position, scale and axes of the source files.",
        flag_values=flags,
    )
    absl.DEFINE_bool("flipped_only", False, "Keep only clouds that the attack made wrong.", flag_values=flags)


def run(flags: absl.FlagValues, *folders: str) -> None:
    if len(folders) != 1:
        raise InputError("name one run folder: ggjax export RUN [--out=FOLDER]")

    from ggjax import evaluation
    from ggjax.data import export

    folder = Path(folders[0]).expanduser()
    result = evaluation.Run(folder)
    out = Path(flags.out or f"{folder.resolve()}-{flags.format}").expanduser()
    count = export.write(
        result.clouds,
        result.summary,
        out,
        form=flags.format,
        original=flags.coordinates == "original",
        flipped_only=flags.flipped_only,
    )
    print(f"Wrote {count:,} clouds to {out}")
