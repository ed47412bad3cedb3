"""One trainer for classifiers, autoencoders and the upsampler."""

from ggjax.training.folder import Progress
from ggjax.training.recipes import Recipe, recipe_for
from ggjax.training.tasks import task_for
from ggjax.training.trainer import train

__all__ = ["Progress", "Recipe", "recipe_for", "task_for", "train"]
