"""Trained networks by name: the shipped weights, your own checkpoints, and the field's PyTorch files."""

from ggjax.zoo.catalogue import ARCHITECTURES, CLASSIFIERS, SURROGATES
from ggjax.zoo.loading import initialize, load
from ggjax.zoo.model import Model

__all__ = ["ARCHITECTURES", "CLASSIFIERS", "SURROGATES", "Model", "initialize", "load"]
