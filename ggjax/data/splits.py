"""Which clouds of a dataset are used: the validation slice and the seeded sample."""

import numpy as np

SPLITS = ("test", "validation", "train")
VALIDATION_STRIDE = 20


def _ranks_in_class(labels: np.ndarray) -> np.ndarray:
    """For each cloud, how many earlier clouds share its label."""
    order = np.argsort(labels, kind="stable")
    ranks = np.empty(len(labels), np.int64)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks


def held_out(labels: np.ndarray) -> np.ndarray:
    """Marks the validation slice of a training split: the 2nd, 22nd, 42nd... cloud of each class, in stored order.

    The shipped weights never saw these clouds of ModelNet40, so the rule must not change.
    """
    return _ranks_in_class(labels) % VALIDATION_STRIDE == 1


def sample(labels: np.ndarray, limit: int, seed: int) -> np.ndarray:
    """Sorted indices of `limit` clouds, each class in proportion to its size. A smaller limit gives a subset."""
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(len(labels))
    _, classes, sizes = np.unique(labels[shuffled], return_inverse=True, return_counts=True)
    turn = (_ranks_in_class(classes) + rng.random(len(sizes))[classes]) / sizes[classes]
    return np.sort(shuffled[np.argsort(turn, kind="stable")[:limit]])
