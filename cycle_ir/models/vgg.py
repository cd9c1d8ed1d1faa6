"""VGG16's convolutions in Flax."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from cycle_ir.models.hub import VGG_LAYERS


def standardise_images(images: Array) -> Array:
    """Standardise (..., 3) RGB `images` in 0..1 by ImageNet's mean and standard deviation."""
    mean, deviation = (
        jnp.broadcast_to(jnp.array(values, images.dtype), images.shape)
        for values in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    )
    return (images - mean) / deviation


def _apply_max_pool(x: Array) -> Array:
    # 2x2 max pooling by reshaping, whose gradient is far quicker than a window's on CPUs.
    batch, height, width, channels = x.shape
    x = x[:, : height // 2 * 2, : width // 2 * 2]
    return x.reshape(batch, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))


class VGG16(nn.Module):
    """(N, H, W, 3) RGB in 0..1 to the activations, after ReLU, of each layer up to `last`."""

    last: str = "conv5_3"
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Array) -> dict[str, Array]:
        x = standardise_images(images)
        activations = {}
        for name, (_, _, width) in VGG_LAYERS.items():
            if name.endswith("_1") and name != "conv1_1":
                x = _apply_max_pool(x)
            x = activations[name] = nn.relu(nn.Conv(width, (3, 3), dtype=self.dtype, name=name)(x))
            if name == self.last:
                break
        return activations
