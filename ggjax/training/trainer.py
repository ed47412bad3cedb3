"""The training loop."""

import dataclasses
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from ggjax import data, zoo
from ggjax.errors import InputError
from ggjax.training import steps
from ggjax.training.folder import Folder, Progress
from ggjax.training.recipes import Recipe
from ggjax.training.tasks import Classify, Example, Task, Upsample
from ggjax.zoo import checkpoints

_WARM_UP = 0.04
_VALIDATIONS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 1.0)
"""The shares of the schedule after which the model is validated."""
_SAVE_SECONDS = 120


def train(
    model: zoo.Model,
    task: Task,
    recipe: Recipe,
    training: data.Dataset,
    validation: data.Dataset,
    out: str | Path,
    report: Callable[[Progress], None] = lambda progress: None,
) -> None:
    """Trains from `model`, and leaves in `out` the weights with the lowest validation loss, for `zoo.load`.

    The same call resumes after a kill. With a number of epochs, it then ends with the same weights.
    """
    began = time.monotonic()
    _check(task, recipe, training)
    # A task's fields are its switches and networks; only the switches have a plain form.
    switches = {name: value for name, value in vars(task).items() if isinstance(value, bool)}
    networks = {name: value.digest for name, value in vars(task).items() if isinstance(value, zoo.Model)}
    run = {"model": model.name, "data": training.digest, **dataclasses.asdict(recipe), **switches, **networks}
    folder = Folder(Path(out), {**run, "start": model.digest if "run" in model.card else model.card.get("source")})
    card = {name: model.card[name] for name in ("model", "settings", "classes", "up_axis")}
    with folder.claimed():
        if not folder.finished:
            progress = _loop(model, task, recipe, training, validation, folder, card, began, report)
            folder.finish(
                {
                    "clouds": {"training": len(training), "validation": len(validation)},
                    "hardware": f"{jax.device_count()} x {jax.devices()[0].device_kind}",
                    "history": progress.history,
                }
            )


def _loop(
    model: zoo.Model,
    task: Task,
    recipe: Recipe,
    training: data.Dataset,
    validation: data.Dataset,
    folder: Folder,
    card: dict[str, Any],
    began: float,
    report: Callable[[Progress], None],
) -> Progress:
    state, progress = folder.resume(steps.start(model))
    began -= progress.seconds
    state, task, examples, held_out = steps.everywhere(
        (state, task, _examples(training, recipe), _examples(validation, recipe))
    )
    size = min(recipe.batch_size, len(training))
    size -= size % jax.device_count()
    per_epoch, first, saved = len(training) // size, progress.step, progress.seconds
    pending: Any = 0.0
    coarse, validating = 0, 0.0

    while progress.done < 1:
        epoch, position = divmod(progress.step, per_epoch)
        if position == 0 or progress.step == first:
            order = np.random.default_rng([recipe.seed, epoch]).permutation(len(training))
            if training.points.shape[1] > recipe.points:
                examples = examples._replace(points=steps.resampled(examples.pool, recipe.seed, epoch, recipe.points))
        batch, rate = order[position * size : (position + 1) * size], recipe.learning_rate * _schedule(progress)
        compiling, coarse = recipe.coarseness(progress.done) != coarse, recipe.coarseness(progress.done)
        state, loss = steps.update(
            state, task, examples, batch, recipe.seed, progress.step, rate, recipe.weight_decay, coarse
        )
        # Waiting for the step before this one keeps the device busy and the clock true.
        if not math.isfinite(pending):
            raise InputError(f"the loss is not finite at step {progress.step}; try a lower learning rate")
        pending = loss if jax.process_count() == 1 else float(loss)  # two programs' collectives must not overlap

        before = progress.done
        _advance(progress, recipe, per_epoch, _agreed(time.monotonic() - began), compiling)
        # On a clock, validation may take a tenth of the time.
        affordable = recipe.minutes is None or validating <= progress.seconds / 10
        due = coarse == 1 and affordable and any(before < share <= progress.done for share in _VALIDATIONS)
        if due or progress.done >= 1:
            _validate(state.model, task, held_out, progress, per_epoch, folder, card)
            validating += _agreed(time.monotonic() - began) - progress.seconds
        if progress.step == 1 or progress.seconds - saved > _SAVE_SECONDS:
            folder.save_state(state, progress)
            saved = progress.seconds
        report(progress)
    return progress


def _validate(
    model: zoo.Model,
    task: Task,
    held_out: Example,
    progress: Progress,
    per_epoch: int,
    folder: Folder,
    card: dict[str, Any],
) -> None:
    """Measures the weights as they would be stored, and stores them if they are the best so far."""
    rounded = checkpoints.halved(model.variables)
    stored = steps.everywhere(jax.tree.map(lambda x: np.asarray(x, np.float32), rounded))
    measured = steps.measure(dataclasses.replace(model, variables=stored), task, held_out)
    figures = {"epoch": round(progress.step / per_epoch, 2)} | {name: float(x) for name, x in measured.items()}
    if not math.isfinite(figures["loss"]):
        raise InputError(f"the validation loss is not finite at step {progress.step}; try a lower learning rate")
    if not any(earlier["loss"] < figures["loss"] for earlier in progress.history):
        folder.save_weights(rounded, {**card, "validation": figures})
    progress.history.append(figures)


def _check(task: Task, recipe: Recipe, training: data.Dataset) -> None:
    if training.labels is None and not isinstance(task, Upsample):
        raise InputError("training needs labels: put each class's files in a folder of its name")
    if recipe.progressive and not isinstance(task, Classify):
        raise InputError("only classifiers can be trained progressively")
    needed = recipe.points * (2 if isinstance(task, Upsample) else 1)
    if training.points.shape[1] < needed:
        raise InputError(f"training needs {needed} points a cloud, but the data holds {training.points.shape[1]}")
    if min(recipe.batch_size, len(training)) < max(2, jax.device_count()):
        raise InputError(f"a batch needs at least {max(2, jax.device_count())} clouds")


def _examples(dataset: data.Dataset, recipe: Recipe) -> Example:
    labels = np.zeros(len(dataset), np.int32) if dataset.labels is None else dataset.labels
    return Example(dataset.points[:, : recipe.points], dataset.points, labels)  # type: ignore[arg-type]


def _schedule(progress: Progress) -> float:
    return min(1.0, 0.05 + progress.done / _WARM_UP) * (1 + math.cos(math.pi * progress.done)) / 2


def _advance(progress: Progress, recipe: Recipe, per_epoch: int, now: float, compiling: bool) -> None:
    """Counts a step. A timed schedule spreads what is left of it over the time that is left."""
    progress.step += 1
    if recipe.minutes is None:
        progress.done = progress.step / (per_epoch * (recipe.epochs or 1))
    elif now >= 60 * recipe.minutes:
        progress.done = 1.0
    elif not compiling:
        progress.done += (1 - progress.done) * (now - progress.seconds) / (60 * recipe.minutes - progress.seconds)
    progress.seconds = now


def _agreed(seconds: float) -> float:
    """Process 0's clock, so that all hosts take the same steps."""
    return float(multihost_utils.broadcast_one_to_all(np.float32(seconds))) if jax.process_count() > 1 else seconds
