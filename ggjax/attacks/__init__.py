"""Attacks on point-cloud classifiers. Each factory takes its networks and settings and returns an `Attack`."""

from ggjax.attacks.adam import adam_init, adam_step
from ggjax.attacks.add_points import add
from ggjax.attacks.controls import noise, none
from ggjax.attacks.drop import saliency
from ggjax.attacks.gg_attack import gg
from ggjax.attacks.gg_plus_attack import gg_plus
from ggjax.attacks.gradient import ifgsm, pgd, siadv
from ggjax.attacks.interface import Attack, Candidate
from ggjax.attacks.local_patches import l3a
from ggjax.attacks.probing import siadv_query, simba, simba_pp
from ggjax.attacks.sensitivity_maps import Sensitivity, integrated_gradients, sensitivity
from ggjax.attacks.two_views import advpc, aof

__all__ = [
    "Attack",
    "Candidate",
    "Sensitivity",
    "adam_init",
    "adam_step",
    "add",
    "advpc",
    "aof",
    "gg",
    "gg_plus",
    "ifgsm",
    "integrated_gradients",
    "l3a",
    "noise",
    "none",
    "pgd",
    "saliency",
    "sensitivity",
    "siadv",
    "siadv_query",
    "simba",
    "simba_pp",
]
