"""Flax Linen modules, each written for one cloud: `module.apply(variables, points, key)`.

A module trains when its `batch_stats` are mutable. It must then run under `jax.vmap(..., axis_name=BATCH)`, with a
`dropout` key for each cloud. The optional `key` draws the sampling that a network's authors leave random at test time.
"""

from ggjax.models.attention import OffsetAttention
from ggjax.models.autoencoders import JointAutoencoder, SimpleAutoencoder
from ggjax.models.curvenet import CurveNet
from ggjax.models.curves import CurveAggregation
from ggjax.models.dgcnn import DGCNN
from ggjax.models.grouping import Scale, SetAbstraction
from ggjax.models.linear import BATCH
from ggjax.models.pct import PCT
from ggjax.models.pointcnn import PointCNN
from ggjax.models.pointnet import PointNet
from ggjax.models.pointnet2 import PointNet2
from ggjax.models.punet import PUNet
from ggjax.models.surrogates import BallNet, EdgeNet, MeanNet, MomentNet, PatchNet, PollNet, ReachNet, TallyNet

__all__ = [
    "BATCH",
    "DGCNN",
    "PCT",
    "BallNet",
    "CurveAggregation",
    "CurveNet",
    "EdgeNet",
    "JointAutoencoder",
    "MeanNet",
    "MomentNet",
    "OffsetAttention",
    "PUNet",
    "PatchNet",
    "PointCNN",
    "PointNet",
    "PointNet2",
    "PollNet",
    "ReachNet",
    "Scale",
    "SetAbstraction",
    "SimpleAutoencoder",
    "TallyNet",
]
