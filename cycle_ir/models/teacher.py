"""A decoder on frozen DINOv2 features. In training it labels what the annotations leave open."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from cycle_ir.models import Params
from cycle_ir.models.detector import DetectorOutputs, split_outputs
from cycle_ir.models.detector_layers import OUTPUT_CHANNELS, OUTPUT_PRIOR, STRIDE
from cycle_ir.models.dino import DINOV2_PATCH, WIDTH, iter_blocks

_TAPPED_BLOCKS = (3, 7, 9, 11)
_PIXELS_PER_TOKEN = 13  # of the detector's input


def extract_teacher_features(params: Params, images: Array) -> Array:
    """Return (N, h, w, 4 * WIDTH) standardised tokens for (N, H, W, 3) RGB `images` in 0..1.

    `params` come from `load_dinov2`. The computation has the dtype of `images`.
    """
    grid = [round(side / _PIXELS_PER_TOKEN) for side in images.shape[1:3]]
    shape = len(images), grid[0] * DINOV2_PATCH, grid[1] * DINOV2_PATCH, 3
    params = jax.tree.map(lambda array: array.astype(images.dtype), params)

    def extract_tokens(image: Array) -> Array:
        blocks = [tokens[1:] for _, tokens in iter_blocks(params, image)]
        tapped = [jax.nn.standardize(blocks[index].astype(jnp.float32)) for index in _TAPPED_BLOCKS]
        return jnp.concatenate(tapped, axis=-1).astype(images.dtype).reshape(*grid, -1)

    return jax.vmap(extract_tokens)(jax.image.resize(images, shape, "linear"))


class TeacherDecoder(nn.Module):
    """Gives the detector's outputs from teacher features and the (N, H, W, 3) images in 0..1."""

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, features: Array, images: Array) -> DetectorOutputs:
        def convolve(x: Array, channels: int, side: int, stride: int = 1) -> Array:
            return nn.gelu(nn.Conv(channels, (side, side), stride, dtype=self.dtype)(x))

        x = nn.gelu(nn.Dense(192, dtype=self.dtype)(features))
        x += nn.Dense(192, dtype=self.dtype)(x.mean(axis=(1, 2), keepdims=True))
        x += convolve(x, 192, 3)
        pixels = convolve(4 * images - 2, 32, STRIDE, STRIDE)
        x = jax.image.resize(x, (*pixels.shape[:3], x.shape[-1]), "linear")
        x = convolve(convolve(jnp.concatenate([x, pixels], axis=-1), 96, 3), 96, 3)
        x = nn.Dense(OUTPUT_CHANNELS, dtype=self.dtype)(x)
        return split_outputs(x + jnp.array([[[OUTPUT_PRIOR]]], x.dtype))


class FeatureProjection(nn.Module):
    """Predicts the teacher's last (N, h, w, WIDTH) features from the detector's."""

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, features: Array) -> Array:
        return nn.Dense(WIDTH, dtype=self.dtype)(nn.gelu(nn.Dense(512, dtype=self.dtype)(features)))
