"""The networks that have a name."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from ggjax import models

CLASSIFIERS = ("pointnet", "pointnet2", "dgcnn", "curvenet", "pointcnn", "pct")
SURROGATES = ("edgenet", "ballnet", "meannet", "momentnet", "patchnet", "reachnet", "tallynet", "pollnet")
"""Small classifiers that only attacks use."""

ARCHITECTURES: dict[str, type[nn.Module]] = {
    "pointnet": models.PointNet,
    "pointnet2": models.PointNet2,
    "dgcnn": models.DGCNN,
    "curvenet": models.CurveNet,
    "pointcnn": models.PointCNN,
    "pct": models.PCT,
    "edgenet": models.EdgeNet,
    "ballnet": models.BallNet,
    "meannet": models.MeanNet,
    "momentnet": models.MomentNet,
    "patchnet": models.PatchNet,
    "reachnet": models.ReachNet,
    "tallynet": models.TallyNet,
    "pollnet": models.PollNet,
    "autoencoder": models.JointAutoencoder,
    "autoencoder_plain": models.JointAutoencoder,
    "advpc_autoencoder": models.SimpleAutoencoder,
    "punet": models.PUNet,
}


def classifies(name: str) -> bool:
    """Whether the network gives scores, rather than points."""
    return name in CLASSIFIERS + SURROGATES


def shapes(module: nn.Module) -> Any:
    """The shapes of the module's variables."""
    return jax.eval_shape(lambda: module.init(jax.random.key(0), jnp.zeros((1024, 3))))
