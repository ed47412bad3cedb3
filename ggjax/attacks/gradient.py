"""Fixed steps along the surrogate's gradient: I-FGSM, PGD and the gradient form of SI-Adv."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ggjax import geometry, losses
from ggjax.attacks.interface import Candidate
from ggjax.attacks.presets import Presets, configure
from ggjax.attacks.transfer import Label, Transfer, final
from ggjax.types import Cloud, Function, Key, Scalar, pytree, static

SIGN_PRESETS: Presets = {"default": {}, "published": {"bound": 1.0, "travel": 2.0, "cross_entropy": True}}
SIADV_PRESETS: Presets = {
    "default": {},
    "published": {"epsilon": 0.16, "step_size": 0.007, "decay": 1.0, "steps": 50, "kappa": 0.0},
}


@pytree
class Stepping(Transfer):
    """Takes `steps` steps from `start`, each clipped to ε, and returns the last."""

    surrogate: Function
    steps: int = static(100)
    bound: Scalar = math.inf
    """Coordinates are kept within plus or minus this, as far as ε allows."""

    def start(self, key: Key, points: Cloud) -> Cloud:
        return points

    def step(self, key: Key, cloud: Cloud, clean: Cloud, label: Label) -> Cloud:
        raise NotImplementedError

    def pace(self, progress: Array) -> Scalar:
        """The factor on a step once this share of the steps is taken."""
        return 1.0

    def craft(self, key: Key, points: Cloud, label: Label) -> Candidate:
        def advance(index: Array, cloud: Cloud) -> Cloud:
            step = self.step(jax.random.fold_in(step_key, index), cloud, points, label)
            cloud += self.pace(index / self.steps) * step
            return jnp.clip(jnp.clip(cloud, -self.bound, self.bound), points - self.epsilon, points + self.epsilon)

        start_key, step_key = jax.random.split(key)
        return final(jax.lax.fori_loop(0, self.steps, advance, self.start(start_key, points)))


@pytree
class SignSteps(Stepping):
    travel: Scalar = 30.0
    """The length of all steps together, in units of ε."""
    random_start: Scalar = 0.0
    """The half-width of the uniform start, in units of ε."""
    cross_entropy: Array | bool = False
    """Raise the cross-entropy rather than lower the margin. It stalls on networks trained with smoothed labels."""

    def start(self, key: Key, points: Cloud) -> Cloud:
        return points + self.random_start * self._reach * jax.random.uniform(key, points.shape, points.dtype, -1, 1)

    def step(self, key: Key, cloud: Cloud, clean: Cloud, label: Label) -> Cloud:
        def loss(moved: Cloud) -> Array:
            scores = self.surrogate(moved, key)
            return jnp.where(self.cross_entropy, -losses.cross_entropy(scores, label), losses.margin(scores, label))

        return -self.travel * self._reach / self.steps * jnp.sign(jax.grad(loss)(cloud))

    @property
    def _reach(self) -> Array:
        """ε, or the radius of a normalised cloud where ε sets no limit."""
        return jnp.where(jnp.isfinite(self.epsilon), self.epsilon, 1.0)


@pytree
class TangentSteps(Stepping):
    steps: int = static(200)
    step_size: Scalar = 0.07
    """The root mean square move of a coordinate in the first step."""
    decay: Scalar = 0.04
    """The steps shrink geometrically, to this share of the first."""
    kappa: Scalar = 2.0
    """The cloud comes to rest once the surrogate's margin is below `-kappa`."""

    def pace(self, progress: Array) -> Scalar:
        return self.decay**progress

    def step(self, key: Key, cloud: Cloud, clean: Cloud, label: Label) -> Cloud:
        gradient = jax.grad(lambda moved: losses.hinge(self.surrogate(moved, key), label, self.kappa))(cloud)
        gradient = geometry.tangential(gradient, geometry.normals(cloud))
        # Coordinates that ε holds back would otherwise take most of the step's length, only to be clipped again.
        held = jnp.where(gradient < 0, cloud >= clean + self.epsilon, cloud <= clean - self.epsilon)
        gradient = jnp.where(held, 0, gradient)
        return -self.step_size * math.sqrt(cloud.size) * gradient / (jnp.linalg.norm(gradient) + 1e-9)


def ifgsm(surrogate: Function, *, preset: str = "default", **settings: Any) -> SignSteps:
    """Iterated sign steps down the margin, from the clean cloud (Kurakin et al., 2017)."""
    return configure(SignSteps, SIGN_PRESETS, preset, settings, surrogate=surrogate)


def pgd(surrogate: Function, *, preset: str = "default", **settings: Any) -> SignSteps:
    """`ifgsm` from a uniform random start within ε (Madry et al., 2018)."""
    return ifgsm(surrogate, preset=preset, **{"random_start": 1.0, **settings})


def siadv(surrogate: Function, *, preset: str = "default", **settings: Any) -> TangentSteps:
    """Normalised steps within each point's tangent plane (Huang et al., 2022)."""
    return configure(TangentSteps, SIADV_PRESETS, preset, settings, surrogate=surrogate)
