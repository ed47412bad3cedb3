"""Settings and an autoencoder with which every attack runs on toy clouds."""

from jax.tree_util import Partial

SMALL = {
    "saliency": {"dropped": 8, "per_round": 2},
    "add": {"added": 16, "rounds": 3, "steps": 30, "weight": 10.0, "max_weight": 80.0},
    "aof": {"neighbours": 6, "frequencies": 10, "steps": 30},
    "advpc": {"steps": 30},
    "l3a": {"patches": 8, "patch_points": 8},
}


def _shrink(points, key=None):
    return 0.98 * points


AUTOENCODER = Partial(_shrink)
