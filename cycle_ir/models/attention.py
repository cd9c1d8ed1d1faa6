"""IRNet's attention map, as a pure function of the parameters and the pixels."""

import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from cycle_ir.errors import InputError
from cycle_ir.models import Params
from cycle_ir.models.arguments import check_static_size

CELL = 8  # pixels per side of one attention cell
_CELL_COUNT = 352  # 176x128 pixels for a 4:3 photo
_ASPECT_STEP = 4 / 3
_MAX_ASPECT_STEPS = 6


def get_working_size(height: int, width: int) -> tuple[int, int]:
    """Return IRNet's input (height, width) for an image: one of 13, to limit compilations."""
    steps = round(math.log(width / height, _ASPECT_STEP))
    aspect = _ASPECT_STEP ** max(-_MAX_ASPECT_STEPS, min(steps, _MAX_ASPECT_STEPS))
    rows, columns = math.sqrt(_CELL_COUNT / aspect), math.sqrt(_CELL_COUNT * aspect)
    return CELL * round(rows), CELL * round(columns)


def to_float_rgb(image: ArrayLike) -> Array:
    """Return an (H, W, 3) `image` of floats in 0..1, uint8 or uint16 as float32 in 0..1."""
    image = jnp.asarray(image)
    if image.ndim != 3 or image.shape[2] != 3:
        raise InputError(f"image must be RGB of shape (H, W, 3), not {image.shape}")
    if jnp.issubdtype(image.dtype, jnp.unsignedinteger):
        return image.astype(jnp.float32) / jnp.iinfo(image.dtype).max
    if not jnp.issubdtype(image.dtype, jnp.floating):
        raise InputError(f"image must hold floats in 0..1, uint8 or uint16, not {image.dtype}")
    return image.astype(jnp.float32)


def is_blank(image: Array) -> Array:
    """Whether an (H, W, C) `image` in 0..1 is one colour, where networks respond to padding."""
    return (jnp.abs(image - image[:1, :1]) < 2.5 / 255).all()


def attention_map(
    params: Params, image: ArrayLike, *, size: tuple[int, int] | None = None
) -> Array:
    """Compute IRNet's attention for an image.

    Args:
      params: IRNet's parameters, from `load_params`.
      image: (H, W, 3) RGB: floats in 0..1, uint8 or uint16.
      size: the static (height, width) to which `image` is resized for the network. The default
        is the small working size that suits the shipped weights.

    Returns:
      (height // 8, width // 8) float32 in 0..1.
    """
    # Flax is slow to import, and a process that finds this function compiled never needs it.
    from cycle_ir.models.irnet import IRNet

    if not (isinstance(params, Mapping) and {"head", "vgg"} <= params.keys()):
        actual = f"keys {list(params)}" if isinstance(params, Mapping) else type(params).__name__
        raise InputError(
            f"params must come from load_params(), with keys 'head' and 'vgg', not {actual}; "
            "those of load_network() are for picture_maps"
        )
    image = to_float_rgb(image)
    if size is None:
        size = get_working_size(image.shape[0], image.shape[1])
    size = check_static_size(size, "size", min_side=CELL)
    thumbnail = jax.image.resize(image, (*size, 3), "linear")
    attention = jnp.asarray(IRNet().apply({"params": params}, thumbnail[None]))[0]
    return jnp.where(is_blank(thumbnail), 1, attention)
