"""Which networks analyse an image, and with which parameters."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from cycle_ir.image.sizes import Size
from cycle_ir.models import Params, detector_weights
from cycle_ir.models.attention import attention_map, is_blank
from cycle_ir.models.detector_layers import CLASS_NAMES
from cycle_ir.models.hub import load_vgg
from cycle_ir.models.irnet_weights import SHIPPED, load_head
from cycle_ir.runtime.storage import StrPath

# Few, since each is a compilation. The network was trained to tolerate the stretch between them.
_SHAPES = ((160, 512), (224, 352), (256, 320), (288, 288))
# The distilled attention is squared, which suppresses its background, and raised by these maps.
_GAINS = {"people": 3, "heads": 6, "text": 2, "objects": 2, "subject": 3}


def get_thumbnail_size(height: int, width: int) -> Size:
    """Return the detector's input (height, width) for an image of `height` x `width` pixels."""
    shapes = [*_SHAPES, *(shape[::-1] for shape in _SHAPES)]
    return min(shapes, key=lambda shape: abs(math.log(shape[0] * width / (shape[1] * height))))


def load_network(weights: StrPath | None = None, *, vgg: StrPath | None = None) -> Params:
    """Load the parameters for `picture_maps`, as NumPy arrays, so that JAX is not started.

    Args:
        weights: A weights file or a run directory; None for the shipped small network, which needs
            no download. A small network's weights replace it. IRNet's supply the attention, as
            "shipped" does with the shipped IRNet.
        vgg: A local copy of VGG16, for IRNet.
    """
    if weights and weights != "shipped" and detector_weights.is_detector_file(weights):
        return {"small": detector_weights.load_detector(weights)}
    params = {"small": detector_weights.load_detector(detector_weights.SHIPPED)}
    if weights:
        params["irnet"] = {
            "head": load_head(SHIPPED if weights == "shipped" else weights),
            "vgg": load_vgg(vgg),
        }
    return params


def run_networks(params: Params, thumbnail: Array) -> tuple[Array, Array, Array, Array]:
    """Return the fields of `DetectorOutputs` for one image, as probabilities and not logits.

    `params` come from `load_network`; `thumbnail` is (H, W, 3) RGB in 0..1.
    """
    # Flax is slow to import, and a process that finds this function compiled never needs it.
    from cycle_ir.models.detector import Detector

    outputs: Any = Detector().apply({"params": params["small"]}, thumbnail[None])[0]
    attention, subject, classes = (jax.nn.sigmoid(logits[0]) for logits in outputs[:3])
    if "irnet" in params:
        attention = attention_map(params["irnet"], thumbnail)
    else:
        maps = dict(zip(CLASS_NAMES, classes, strict=True), subject=subject)
        attention = attention**2 * (1 + sum(gain * maps[name] for name, gain in _GAINS.items()))
    blank = is_blank(thumbnail)
    attention = jnp.where(blank, 1, attention / attention.max())
    return attention, subject * ~blank, classes * ~blank, outputs.box_offsets[0]
