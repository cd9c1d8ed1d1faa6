"""MobileNetV4-Conv-Small (Qin et al., 2024) without its last stage, written to be quick in XLA."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from cycle_ir.models.detector_layers import BLOCKS, PLAIN_LAYERS, Layer
from cycle_ir.models.vgg import standardise_images

_FROZEN_LAYER_COUNT = 3  # they detect edges and colours, and are the most expensive to train
_convolve = partial(jax.lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def _extract_taps(x: Array, side: int, stride: int) -> list[Array]:
    """Return the input of each tap of a `side` x `side` kernel, in row-major order."""
    height, width = x.shape[1:3]
    x = jnp.pad(x, ((0, 0), (side // 2,) * 2, (side // 2,) * 2, (0, 0)))
    return [
        jax.lax.slice(
            x, (0, i, j, 0), (len(x), i + height, j + width, x.shape[3]), (1, stride, stride, 1)
        )
        for i in range(side)
        for j in range(side)
    ]


def _sum_taps(stride: int, x: Array, kernel: Array) -> Array:
    """Convolve depthwise: on a CPU, twenty times as fast as XLA's own convolution."""
    weights = kernel.reshape(-1, 1, 1, 1, kernel.shape[-1])
    first, *others = map(jnp.multiply, _extract_taps(x, len(kernel), stride), weights)
    return sum(others, first)


def _backpropagate_taps(stride: int, kernel: Array, cotangent: Array) -> tuple[Array, None]:
    gaps = (0, stride - 1, stride - 1)
    zero = jnp.zeros((), cotangent.dtype)
    dilated = jax.lax.pad(cotangent, zero, [(0, 0, 0), gaps, gaps, (0, 0, 0)])
    return _sum_taps(1, dilated, kernel[::-1, ::-1]), None


_convolve_by_taps = jax.custom_vjp(_sum_taps, nondiff_argnums=(0,))
_convolve_by_taps.defvjp(
    lambda stride, x, kernel: (_sum_taps(stride, x, kernel), kernel), _backpropagate_taps
)


def _convolve_padded(stride: int, x: Array, kernel: Array) -> Array:
    padding, groups = [(len(kernel) // 2,) * 2] * 2, x.shape[-1] // kernel.shape[2]
    return _convolve(x, kernel, (stride, stride), padding, feature_group_count=groups)


def _convolve_stem(x: Array, kernel: Array) -> Array:
    """3x3 at stride 2 on RGB. Taking each pair of pixels as six channels triples its speed."""
    pairs = x.reshape(*x.shape[:2], -1, 6)
    kernel = jnp.pad(kernel, ((0, 0), (1, 0), (0, 0), (0, 0))).reshape(3, 2, 6, -1)
    return _convolve(pairs, kernel, (2, 1), [(1, 1), (1, 0)])


def _convolve_by_matmul(stride: int, x: Array, kernel: Array) -> Array:
    taps = jnp.concatenate(_extract_taps(x, len(kernel), stride), axis=-1)
    product = taps.reshape(-1, taps.shape[-1]) @ kernel.reshape(-1, kernel.shape[-1])
    return product.reshape(*taps.shape[:3], -1)


class Conv(nn.Module):
    """A convolution with its batch normalisation folded into a fixed `scale` and a `bias`."""

    layer: Layer
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Array) -> Array:
        side, _, in_channels, out_channels = shape = self.layer.shape
        stride = self.layer.stride
        kernel = self.param("kernel", nn.initializers.he_normal(), shape)
        scale = self.param("scale", nn.initializers.ones, (out_channels,))
        bias = self.param("bias", nn.initializers.zeros, (out_channels,))
        x, kernel = x.astype(self.dtype), kernel.astype(self.dtype)
        if in_channels == 1:  # depthwise kernels stay as they were pretrained
            kernel = jax.lax.stop_gradient(kernel)
        if side == 1 or (self.layer.as_matmul and jax.default_backend() == "cpu"):
            x = _convolve_by_matmul(stride, x, kernel)
        elif in_channels == 1 and jax.default_backend() == "cpu":
            x = _convolve_by_taps(stride, x, kernel)
        elif in_channels == 3:
            x = _convolve_stem(x, kernel)
        else:
            x = _convolve_padded(stride, x, kernel)
        x = x * jax.lax.stop_gradient(scale)[None, None, None] + bias[None, None, None]
        x = x.astype(self.dtype)
        return nn.relu(x) if self.layer.relu else x


class MobileNet(nn.Module):
    """(N, H, W, 3) RGB in 0..1 to features at strides 8, 16 and 32."""

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Array) -> list[Array]:
        conv = partial(Conv, dtype=self.dtype)
        x, levels = standardise_images(images), []
        for layer_count, (name, layer) in enumerate(PLAIN_LAYERS.items(), start=1):
            x = conv(layer, name=name)(x)
            if layer_count == _FROZEN_LAYER_COUNT:
                x = jax.lax.stop_gradient(x)
        for block in BLOCKS:
            block_input = x
            for name, layer in block.items():
                x = conv(layer, name=name)(x)
            if x.shape == block_input.shape:
                x += block_input
            else:
                levels.append(block_input)
        return [*levels, x]
