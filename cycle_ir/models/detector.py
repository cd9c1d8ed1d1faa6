"""The small network: attention, a subject mask, and a map and boxes for each class."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from cycle_ir.models.detector_layers import CLASS_NAMES, DECODER
from cycle_ir.models.mobilenet import Conv, MobileNet

_ATTENTION_HEAD_COUNT = 3
_MAX_LOG_OFFSET = 6


class DetectorOutputs(NamedTuple):
    attention: Array  # (N, h, w) logits
    subject: Array  # (N, h, w) logits
    classes: Array  # (N, classes, h, w) logits of lying within a box
    box_offsets: Array  # (N, 4, classes, h, w) cells to that box's left, top, right and bottom


def split_outputs(channels: Array) -> DetectorOutputs:
    """Split an (N, h, w, OUTPUT_CHANNELS) array into float32 outputs."""
    planes = jnp.moveaxis(channels.astype(jnp.float32), -1, 1)
    classes, log_offsets = jnp.split(planes[:, 2:], [len(CLASS_NAMES)], axis=1)
    offsets = jnp.exp(jnp.minimum(log_offsets, _MAX_LOG_OFFSET))
    return DetectorOutputs(
        planes[:, 0], planes[:, 1], classes, offsets.reshape(len(planes), 4, *classes.shape[1:])
    )


def _upsample(x: Array) -> Array:
    return x.repeat(2, axis=1).repeat(2, axis=2)


def _normalise_rms(x: Array) -> Array:
    mean_square = jnp.square(x.astype(jnp.float32)).mean(axis=-1, keepdims=True)
    return x * jax.lax.rsqrt(mean_square + 1e-4).astype(x.dtype)


def _apply_self_attention(qkv: Array) -> Array:
    tokens = qkv.reshape(len(qkv), -1, 3, _ATTENTION_HEAD_COUNT, qkv.shape[-1] // 9)
    query, key, value = tokens.transpose(2, 0, 3, 1, 4)
    weights = jax.nn.softmax((query @ key.mT).astype(jnp.float32) * key.shape[-1] ** -0.5)
    return (weights.astype(value.dtype) @ value).swapaxes(1, 2).reshape(*qkv.shape[:3], -1)


class Detector(nn.Module):
    """Takes (N, H, W, 3) RGB in 0..1, with sides that are multiples of 32.

    Returns the outputs, at stride 8, and the (N, H / 16, W / 16, C) features behind them.
    """

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Array) -> tuple[DetectorOutputs, Array]:
        def convolve(name: str, x: Array) -> Array:
            return Conv(DECODER[name], self.dtype, name=name)(x)

        fine, middle, coarse = MobileNet(self.dtype, name="backbone")(images)
        context = convolve("context", coarse.mean(axis=(1, 2), keepdims=True))
        x = nn.relu(convolve("mix32", coarse) + context)
        x += convolve("attention_out", _apply_self_attention(convolve("qkv", _normalise_rms(x))))
        x += convolve("mlp_out", convolve("mlp_in", _normalise_rms(x)))
        x = nn.relu(_upsample(convolve("up32", x)) + convolve("skip16", middle))
        x = convolve("mix16", x)
        features = [_normalise_rms(level) for level in (x, middle, _upsample(coarse))]
        x = convolve("mix8", nn.relu(_upsample(convolve("up16", x)) + convolve("skip8", fine)))
        return split_outputs(convolve("head", x)), jnp.concatenate(features, axis=-1)
