"""IRNet: a frozen VGG16 backbone, three convolutions, and spatial and channel attention."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from cycle_ir.models.hub import BACKBONE_END
from cycle_ir.models.vgg import VGG16

# Scales conv4_1 to about unit magnitude at the input, and offsets two gates of 0.5 at the output.
_GAIN = 4.0


class Head(nn.Module):
    """The trained layers: (N, h, w, 512) backbone features to an (N, h, w) response."""

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, backbone: Array) -> Array:
        def apply_conv(name: str, width: int, x: Array) -> Array:
            return nn.Conv(width, (3, 3), dtype=self.dtype, name=name)(x)

        features = backbone / _GAIN
        for index, width in enumerate((128, 64, 32), start=1):
            features = nn.relu(apply_conv(f"feature{index}", width, features))

        context = nn.relu(apply_conv("spatial2", 64, nn.relu(apply_conv("spatial1", 64, features))))
        spatial_gate = nn.sigmoid(apply_conv("spatial3", 32, context))
        pooled = nn.relu(apply_conv("channel1", 32, context)).mean(axis=(1, 2), keepdims=True)
        channel_gate = nn.sigmoid(nn.Dense(32, dtype=self.dtype, name="channel2")(pooled))
        return _GAIN * (features * spatial_gate * channel_gate).mean(axis=-1, dtype=jnp.float32)


def normalise_response(response: Array) -> Array:
    """Divide each (..., h, w) map of `response` by its maximum. A map of zeros becomes all ones."""
    shifted = response + 1e-6
    return shifted / shifted.max(axis=(-2, -1), keepdims=True)


class IRNet(nn.Module):
    """(N, H, W, 3) RGB in 0..1 to (N, H // 8, W // 8) attention in 0..1."""

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Array) -> Array:
        backbone = VGG16(BACKBONE_END, self.dtype, name="vgg")(images)[BACKBONE_END]
        return normalise_response(Head(self.dtype, name="head")(backbone))
