"""PU-Net (Yu et al., 2018), the upsampler of DUP-Net."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from ggjax import geometry
from ggjax.models.grouping import Scale, SetAbstraction, interpolate, subkey
from ggjax.models.linear import Layer, dense
from ggjax.types import Cloud, Key

_LEVELS = ((0.05, 32), (0.1, 64), (0.2, 128), (0.3, 256))


class PUNet(Layer):
    """Gives `ratio` points for each one, one whole branch after another.

    The published network gives coordinates, and leaves its first level in sampling order beside features in input
    order. With `residual`, the first level is put back in order, offsets are magnified, and the branches give moves
    of the input points, which trains in a fraction of the time.
    """

    ratio: int = 2
    residual: bool = True

    @nn.compact
    def __call__(self, points: Cloud, key: Key | None = None) -> Float[Array, "m 3"]:
        zoom = 10.0 if self.residual else 1.0
        zoomed = zoom * points
        joined, centres, x = [points], zoomed, None
        for level, (radius, width) in enumerate(_LEVELS):
            scale = Scale(zoom * radius, 32, (width, width, 2 * width))
            layer = SetAbstraction(max(3, len(points) >> level), (scale,), normed=False, name=f"sa{level}")
            centres, x = layer(centres, x, subkey(key, level))
            if level:
                # Interpolation weights sum to 1, so the map can come first, on the few centres.
                joined.append(nn.relu(interpolate(zoomed, centres, dense(x, 64, f"up{level}", normed=False))))
            else:
                joined.append(geometry.rows(x, geometry.nearest(zoomed, centres)) if self.residual else x)
        x = jnp.concatenate(joined, 1)
        branches = [nn.relu(dense(x, 256, f"branch{i}_0", normed=False)) for i in range(self.ratio)]
        x = jnp.concatenate([dense(branch, 128, f"branch{i}_1", normed=False) for i, branch in enumerate(branches)])
        x = dense(nn.relu(dense(nn.relu(x), 64, "decode0", normed=False)), 3, "decode1", normed=False)
        return jnp.tile(points, (self.ratio, 1)) + 0.05 * x if self.residual else x
