"""A linear map with its batch norm, in the forms that let a layer multiply before it gathers or pools."""

from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from ggjax.models.products import THIN, plain_product, rough_product, training_product
from ggjax.models.softness import is_soft, maximum, relu, sparse_max

BATCH = "batch"
"""The name of the `vmap` axis over which batch norm averages."""

Moments = Callable[[], tuple[Array, Array]]
"""Gives one cloud's mean and mean square of each channel. It is called only in training."""


class Layer(nn.Module):
    """A module that knows whether it is being trained."""

    @property
    def training(self) -> bool:
        return self.is_mutable_collection("batch_stats") and not self.is_initializing()

    @property
    def inferring_on_cpu(self) -> bool:
        return not (self.training or self.is_initializing()) and jax.default_backend() == "cpu"

    @nn.nowrap
    def dropout(self, x: Array, rate: float) -> Array:
        return nn.Dropout(rate, deterministic=not self.training)(x)

    @nn.nowrap
    def times(self, x: Array, kernel: Array) -> Array:
        """`x @ kernel`, where the kernel is the same for all clouds."""
        flat = x.reshape(-1, x.shape[-1])
        product = training_product if self.training else rough_product if is_soft() else plain_product
        return product(flat, kernel).reshape(*x.shape[:-1], -1)

    @nn.nowrap
    def narrow(self, edges: Array) -> Array:
        """Training on a GPU is bound by the bytes of its per-edge tensors, so it holds them in bfloat16."""
        return edges.astype(jnp.bfloat16) if self.training and jax.default_backend() == "gpu" else edges


class Classifier(Layer):
    """A network from one cloud to log-probabilities."""

    classes: int = 40
    coarse: int = 1
    """Divides the numbers of centres and neighbours, on which no weight depends, for cheap training on fewer points."""


class Norm(Layer):
    """Batch norm with PyTorch's ε and momentum."""

    features: int

    @nn.compact
    def affine(self, moments: Moments) -> tuple[Array, Array]:
        """The scale and shift that the norm amounts to."""
        shape = (self.features,)
        stored = [self.variable("batch_stats", name, f, shape) for name, f in (("mean", jnp.zeros), ("var", jnp.ones))]
        mean, variance = (variable.value for variable in stored)
        if self.training:
            mean, square = lax.pmean(moments(), BATCH)
            variance = jnp.maximum(square - mean**2, 0.0)
            for variable, value in zip(stored, (mean, variance), strict=True):
                variable.value = 0.9 * variable.value + 0.1 * value
        scale = self.param("scale", nn.initializers.ones, shape) * lax.rsqrt(variance + 1e-5)
        return scale, self.param("bias", nn.initializers.zeros, shape) - mean * scale

    def __call__(self, x: Array) -> Array:
        scale, shift = self.affine(lambda: _moments(x))
        return (x * scale + shift).astype(x.dtype)


class Linear(Layer):
    """`x @ kernel`, then batch norm or else a bias. A bias before a norm would cancel, so there is none."""

    inputs: int
    features: int
    normed: bool = True
    biased: bool = True
    gain: float = 1.0
    """Scales the initial weights."""

    def setup(self) -> None:
        initializer = nn.initializers.variance_scaling(self.gain**2, "fan_in", "uniform")
        self.kernel = self.param("kernel", initializer, (self.inputs, self.features))
        if self.normed:
            self.norm = Norm(self.features)
        else:
            self.bias = self.param("bias", nn.initializers.zeros, (self.features,)) if self.biased else jnp.zeros(())

    def __call__(self, x: Array) -> Array:
        if self.training and self.inputs < THIN:
            kernel, shift = self.folded(x)
            return self.times(x, kernel) + shift.astype(x.dtype)
        # XLA fuses the product with what follows only where no reshape stands between them.
        return self.finish(self.times(x.reshape(-1, self.inputs), self.kernel)).reshape(*x.shape[:-1], -1)

    def finish(self, product: Array) -> Array:
        """The output, given a product with the kernel that the caller has formed its own way."""
        return self.norm(product) if self.normed else product + self.bias.astype(product.dtype)

    def folded(self, x: Array) -> tuple[Array, Array]:
        """A kernel and a shift with the norm folded in."""
        scale, shift = self.affine(x)
        return self.kernel * scale, shift

    def affine(self, x: Array) -> tuple[Array, Array]:
        """The scale and shift that follow the product. Their statistics come from the covariance of the input `x`."""
        if not self.normed:
            return jnp.ones(()), self.bias

        def moments() -> tuple[Array, Array]:
            flat = x.reshape(-1, self.inputs)
            second = jnp.matmul(flat.T, flat, preferred_element_type=jnp.float32) / len(flat)
            first, second = lax.pmean((flat.mean(0, jnp.float32), second), BATCH)
            with jax.default_matmul_precision("highest"):
                return first @ self.kernel, jnp.sum((second @ self.kernel) * self.kernel, 0)

        return self.norm.affine(moments)

    def pooled(self, x: Array) -> Array:
        """The maximum of the output over the last axis but one, in float32."""
        if self.training and self.normed and (x.ndim > 2 or self.inputs > 128):
            # The covariance would cost more than the product. Given its signs, the norm can wait for the maximum.
            sign = jnp.where(self.norm.get_variable("params", "scale") < 0, -1.0, 1.0)
            product = self.times(x, self.kernel * sign)
            mean, square = _moments(product)
            scale, shift = self.norm.affine(lambda: (mean * sign, square))
            return product.max(-2) * scale * sign + shift
        scale, shift = self.affine(x)
        kernel = self.kernel * scale
        if is_soft() or (x.ndim > 2 and not self.inferring_on_cpu):
            return maximum(self.times(x, kernel)) + shift
        return sparse_max(self.times(*lax.stop_gradient((x, kernel))), x, self.kernel, scale) + shift


def dense(x: Array, features: int, name: str, *, normed: bool = True, biased: bool = True, gain: float = 1.0) -> Array:
    """A `Linear` of the module being built, applied to `x`."""
    return Linear(x.shape[-1], features, normed, biased, gain, name=name)(x)


def pooled_mlp(x: Array, widths: Sequence[int], name: str, *, first: int = 0) -> Array:
    """Linear maps with ReLU between them, then the maximum over the last axis but one, not yet activated."""
    for i, width in enumerate(widths[:-1], first):
        x = relu(dense(x, width, f"{name}{i}"))
    return Linear(x.shape[-1], widths[-1], name=f"{name}{first + len(widths) - 1}").pooled(x)


def max_and_mean(x: Array) -> Array:
    """Both summaries of the points' features, joined."""
    return jnp.concatenate([maximum(x), x.mean(0)])


class Head(Layer):
    """From a cloud's features to log-probabilities."""

    classes: int
    widths: tuple[int, ...] = (512, 256)
    rates: tuple[float, ...] = (0.5, 0.5)
    activation: Callable[[Array], Array] = relu

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for i, (width, rate) in enumerate(zip(self.widths, self.rates, strict=True), 1):
            x = self.dropout(self.activation(dense(x, width, f"fc{i}")), rate)
        return nn.log_softmax(dense(x, self.classes, "out", normed=False))


def _moments(x: Array) -> tuple[Array, Array]:
    flat = x.reshape(-1, x.shape[-1]).astype(jnp.float32)
    return flat.mean(0), jnp.mean(flat**2, 0)
