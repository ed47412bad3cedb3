"""What each kind of network is trained to do, for one cloud."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ggjax import defenses, geometry, losses, zoo
from ggjax.attacks import steering
from ggjax.attacks.interface import EPSILON
from ggjax.errors import InputError
from ggjax.training import augmentation
from ggjax.types import Cloud, Function, Key, pytree, static
from ggjax.zoo.catalogue import classifies

_SMOOTHING = 0.2


class Example(NamedTuple):
    points: Cloud
    pool: Cloud
    """All the points that the data holds for this shape."""
    label: Array


@pytree
class Task:
    def loss(self, network: Callable[[Cloud], Array], frozen: Function, key: Key, example: Example) -> Array:
        """`network` is in training mode, and may be called once; `frozen` is the same network in evaluation mode."""
        raise NotImplementedError

    def measure(self, model: Function, example: Example) -> dict[str, Array]:
        """Figures on a validation cloud. The checkpoint with the lowest mean `loss` is kept."""
        raise NotImplementedError


@pytree
class Classify(Task):
    """Cross-entropy with smoothed labels. With `adversarial`, on clouds that three gradient steps have attacked."""

    resize: Callable[[Key, Cloud], Cloud] = static(augmentation.stretch)
    thins: bool = static(False)
    adversarial: bool = static(False)

    def loss(self, network: Callable[[Cloud], Array], frozen: Function, key: Key, example: Example) -> Array:
        keys = jax.random.split(key, 4)
        points = augmentation.shuffle(keys[0], self.resize(keys[1], example.points))
        if self.thins:
            points = augmentation.thin(keys[2], points)
        if self.adversarial:
            points = _attacked(frozen, points, example.label, jax.random.uniform(keys[3], maxval=0.05))
        return _smoothed(network(points), example.label)

    def measure(self, model: Function, example: Example) -> dict[str, Array]:
        scores = model(example.points)
        figures = {"loss": _smoothed(scores, example.label), "accuracy": losses.margin(scores, example.label) > 0}
        if self.adversarial:
            scores = model(_attacked(model, example.points, example.label, jnp.float32(0.025)))
            figures["loss"] += _smoothed(scores, example.label)
            figures["attacked_accuracy"] = losses.margin(scores, example.label) > 0
        return figures


@pytree
class Reconstruct(Task):
    """Chamfer distance to the input or, with `fools`, equation 15 against the surrogate."""

    surrogate: Function
    fools: bool = static(False)

    def loss(self, network: Callable[[Cloud], Array], frozen: Function, key: Key, example: Example) -> Array:
        keys = jax.random.split(key, 3)
        clean = augmentation.stretch(keys[0], example.points, 0.25)
        output = network(augmentation.jitter(keys[1], clean, 0.01))
        # As in the attack, the surrogate sees a thinned view, so that its gradient reaches every point.
        return self._objective(steering.disturbed(keys[2], output, 4), output, clean, example.label)

    def measure(self, model: Function, example: Example) -> dict[str, Array]:
        output = model(example.points)
        return {
            "loss": self._objective(output, output, example.points, example.label),
            "chamfer": losses.chamfer(output, example.points),
            "success": losses.margin(self.surrogate(output), example.label) < 0,
        }

    def _objective(self, shown: Cloud, output: Cloud, clean: Cloud, label: Array) -> Array:
        if not self.fools:
            return 1000 * losses.chamfer(output, clean)
        return losses.objective(self.surrogate(shown), label, output, clean, weight=150.0, beta=0.0, kappa=2.0)


@pytree
class Upsample(Task):
    """Chamfer distance to the pool, on a patch of a quarter of the shape, as PU-Net's authors train.

    Every other input is noisy and thinned by outlier removal, as in DUP-Net.
    """

    def loss(self, network: Callable[[Cloud], Array], frozen: Function, key: Key, example: Example) -> Array:
        shape, place, noise, choice = jax.random.split(key, 4)
        centre = jax.random.choice(place, example.points)
        points, pool = (
            augmentation.stretch(shape, augmentation.patch(cloud, centre, len(cloud) // 4), 0.25)
            for cloud in (example.points, example.pool)
        )
        damaged = defenses.sor(augmentation.jitter(noise, points, 0.01))
        return 1000 * losses.chamfer(network(jnp.where(jax.random.bernoulli(choice), damaged, points)), pool)

    def measure(self, model: Function, example: Example) -> dict[str, Array]:
        chamfer, before = (losses.chamfer(cloud, example.pool) for cloud in (model(example.points), example.points))
        return {"loss": 1000 * chamfer, "chamfer": chamfer, "input_chamfer": before}


def task_for(name: str, surrogate: Callable[[], zoo.Model], adversarial: bool = False) -> Task:
    """The named network's task. Only an autoencoder calls `surrogate`."""
    if classifies(name):
        if name in ("pointnet", "pointnet2"):
            return Classify(resize=augmentation.zoom, thins=True, adversarial=adversarial)
        return Classify(thins=name == "pct", adversarial=adversarial)
    if adversarial:
        raise InputError(f"adversarial training hardens classifiers, and {name} is not one")
    return Upsample() if name == "punet" else Reconstruct(surrogate=surrogate(), fools=name == "autoencoder")


def _smoothed(scores: Array, label: Array) -> Array:
    weights = jnp.where(jnp.arange(len(scores)) == label, 1 - _SMOOTHING, _SMOOTHING / (len(scores) - 1))
    return -jnp.sum(weights * scores)


def _attacked(model: Function, clean: Cloud, label: Array, move: Array) -> Cloud:
    """Three steps up the cross-entropy, which together move the points by at most `move`, root mean square."""

    def step(_: int, points: Cloud) -> Cloud:
        gradient = jax.grad(lambda cloud: losses.cross_entropy(model(cloud), label))(points)
        return jnp.clip(
            points + move * len(clean) ** 0.5 / 3 * geometry.unit(gradient, None), clean - EPSILON, clean + EPSILON
        )

    return jax.lax.stop_gradient(jax.lax.fori_loop(0, 3, step, clean))
