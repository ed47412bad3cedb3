"""Point-cloud files and datasets. Importing this loads NumPy, and no library that only one file format needs."""

from ggjax.data.classes import MODELNET40_CLASSES
from ggjax.data.dataset import Dataset, load, restore
from ggjax.data.files import read_points

__all__ = ["MODELNET40_CLASSES", "Dataset", "load", "read_points", "restore"]
