"""From an image to its feature maps."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from cycle_ir.features.background import extract_background_maps
from cycle_ir.features.box_decoding import compute_offsets_from_map, decode_boxes
from cycle_ir.features.lines import line_map
from cycle_ir.features.types import CELLS, FeatureMaps
from cycle_ir.models import Params
from cycle_ir.models.attention import to_float_rgb
from cycle_ir.models.detector_layers import CLASS_NAMES
from cycle_ir.models.registry import get_thumbnail_size, run_networks
from cycle_ir.runtime.compilation_cache import jit_with_disk_cache

_TEXT_RUN_THRESHOLD = 0.25  # lower than the detection threshold, since a line's ends are faint


def _extract_maps(params: Params, thumbnail: Array) -> dict[str, Array]:
    attention, subject, classes, offsets = run_networks(params, thumbnail)
    # A line of text is often longer than the network's receptive field.
    text = CLASS_NAMES.index("text")
    offsets = offsets.at[:, text].set(compute_offsets_from_map(classes[text], _TEXT_RUN_THRESHOLD))
    coarse = {"attention": attention, "subject": subject, "lines": line_map(thumbnail)}
    coarse |= dict(zip(CLASS_NAMES, classes, strict=True))
    maps = {name: jax.image.resize(each, (CELLS, CELLS), "linear") for name, each in coarse.items()}
    maps["boxes"] = jax.vmap(decode_boxes, (0, 1))(classes, offsets)
    return maps | extract_background_maps(thumbnail, subject)


def _mirror_maps(maps: dict[str, Array]) -> dict[str, Array]:
    boxes = maps["boxes"].at[..., 2:4].set(1 - maps["boxes"][..., 3:1:-1])
    mirrored = {name: array[..., ::-1] for name, array in maps.items()}
    return mirrored | {"boxes": boxes, "bars": maps["bars"]}


def picture_maps(params: Params, image: ArrayLike) -> dict[str, Array]:
    """Compute all feature maps of an image. A mirrored image gets the mirrored maps.

    Args:
        params: The result of `load_network`.
        image: (H, W, 3) RGB; floats in 0..1, uint8 or uint16.

    Returns:
        Keyword arguments of `cell_scales`, as `FeatureMaps` describes them. They are float32,
        and their shapes do not depend on the image's.
    """
    rgb = to_float_rgb(image)
    thumbnail = jax.image.resize(rgb, (*get_thumbnail_size(*rgb.shape[:2]), 3), "linear")
    # An image and its mirror image share one canonical orientation: the brighter half on the left.
    left, right = jnp.split(thumbnail[::4], 2, axis=1)
    is_mirrored = left.sum() < right.sum()
    maps = _extract_maps(params, jnp.where(is_mirrored, thumbnail[:, ::-1], thumbnail))
    return jax.tree.map(lambda *pair: jnp.where(is_mirrored, *pair), _mirror_maps(maps), maps)


@jit_with_disk_cache
def extract_feature_maps(params: Params, thumbnail: Array) -> FeatureMaps:
    """`picture_maps`, compiled, for a `thumbnail` of the size that `get_thumbnail_size` gives."""
    # An accelerator's default, TF32 or bfloat16, would move the layout away from the CPU's.
    with jax.default_matmul_precision("highest"):
        return FeatureMaps(**picture_maps(params, thumbnail))
