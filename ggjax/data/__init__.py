"""Point-cloud files and datasets. NumPy only: nothing here loads JAX."""

from ggjax.data.classes import MODELNET40_CLASSES
from ggjax.data.dataset import Dataset, load

__all__ = ["MODELNET40_CLASSES", "Dataset", "load"]
