"""What `gg` and `gg_plus` share: aiming by the target's answers, and spending a Chamfer budget."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from ggjax import geometry
from ggjax.attacks import budget
from ggjax.geometry import rows
from ggjax.types import Cloud, Key, Scalar, Scores


def aim(key: Key, answer: Scores, label: Array, sharpness: Scalar, exploration: Scalar) -> Scores:
    """Weights w such that w·scores is the label's lead over the wrong classes that the target favours.

    `exploration` scales Gumbel noise on the answer, so that an attack that is stuck tries other classes.
    """
    right = jnp.arange(len(answer)) == label
    favour = sharpness * jnp.maximum(answer, -1e4) + exploration * jax.random.gumbel(key, answer.shape)
    return right - jax.nn.softmax(jnp.where(right, -jnp.inf, favour))


def disturbed(key: Key, points: Cloud, stretch: Scalar, jitter: Scalar) -> Cloud:
    """A random view of the cloud. What fools a surrogate in many views is more likely to fool another network."""
    axes, noise = jax.random.split(key)
    scale = 1 + stretch * jax.random.uniform(axes, (3,), minval=-1.0)
    return points * scale + jitter * jax.random.normal(noise, points.shape)


def into_ball(points: Cloud, clean: Cloud, chamfer: Scalar, epsilon: Scalar, slide: Scalar) -> Cloud:
    """One step toward the clouds within `chamfer` and `epsilon` of the clean one; repeated steps converge.

    With the nearest neighbours fixed, Chamfer is quadratic in each point about its own resting place on the clean
    cloud. The share `slide` of the excess is shed by moving toward those places, which lets points travel along the
    surface, and the rest by moving toward where the points came from.
    """
    points = budget.clip(points, clean, epsilon)
    forth, back = rows(clean, geometry.nearest(points, clean)), geometry.nearest(clean, points)
    distance = jnp.sum((points - forth) ** 2 + (clean - rows(points, back)) ** 2, 1).mean()
    pulls = (
        jnp.pad(forth, ((0, 0), (0, 1)), constant_values=1.0)
        .at[back]
        .add(jnp.pad(clean, ((0, 0), (0, 1)), constant_values=1.0))
    )
    rest = pulls[:, :3] / pulls[:, 3:]
    loose = jnp.sum(pulls[:, 3:] * (points - rest) ** 2, 1).mean()
    shed = jnp.clip(slide * jnp.maximum(distance - chamfer, 0.0), 0.0, 0.5 * loose)
    points = rest + (points - rest) * jnp.sqrt(1 - shed / jnp.maximum(loose, 1e-20))
    scale = jnp.sqrt(jnp.minimum(chamfer / jnp.maximum(distance - shed, 1e-20), 1.0))
    return lax.stop_gradient(budget.clip(clean + scale * (points - clean), clean, epsilon))
