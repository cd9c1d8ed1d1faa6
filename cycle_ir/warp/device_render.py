"""`render.py` and `make_thumbnail` in JAX, for one image of a batch with a traced layout."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from cycle_ir.image.blocks import choose_block_size, compute_block_starts
from cycle_ir.image.pixels import get_white_level
from cycle_ir.image.sizes import Size
from cycle_ir.warp.device_margins import get_interior_mask, render_blur, render_extension
from cycle_ir.warp.margins import DITHER, convert_colour
from cycle_ir.warp.matrices import compute_warp_matrices, multiply_image

Fill = str | tuple[int, ...] | None  # "auto", "blur", RGBA, or None if there is never padding


def _has_alpha(image: Array) -> bool:
    return image.shape[2] in (2, 4)


def _get_white(dtype: DTypeLike) -> float:
    return float(get_white_level(np.dtype(dtype)))


def _scale_colour(image: Array, factor: Array) -> Array:
    is_alpha = np.arange(image.shape[2]) == image.shape[2] - 1
    return jnp.where(is_alpha[None, None], image, image * factor)


def _premultiply_alpha(image: Array, white: float) -> Array:
    return _scale_colour(image, image[..., -1:] / white) if _has_alpha(image) else image


def _unpremultiply_alpha(image: Array, white: float) -> Array:
    alpha = image[..., -1:] / white
    return (
        _scale_colour(image, 1 / jnp.where(alpha > 1e-6, alpha, jnp.inf))
        if _has_alpha(image)
        else image
    )


def make_device_thumbnail(image: Array, size: Size) -> Array:
    """Return `make_thumbnail` of an (H, W, C) `image`, with the same steps of rounding."""

    def round_half_up(values: Array) -> Array:
        return jnp.floor(values + 0.5001)  # a tie goes up despite float32's error

    values = round_half_up(image.astype(jnp.float32) * (255 / _get_white(image.dtype)))
    values = round_half_up(_premultiply_alpha(values, 255))
    block_size = choose_block_size((image.shape[0], image.shape[1]), size)
    for axis, block_side in enumerate(block_size):
        starts = compute_block_starts(image.shape[axis], block_side)
        first, *others = (values.take(starts + n, axis, mode="clip") for n in range(block_side))
        values = sum(others, first)
    values = round_half_up(values / np.prod(block_size, dtype=np.float32))
    if _has_alpha(image):
        values = values[..., :-1] + (255 - values[..., -1:]) // 2
    for height in (len(values), size[0]):
        shape = height, size[1], values.shape[2]
        values = round_half_up(jax.image.resize(values, shape, "linear"))
    return jnp.broadcast_to(values, (*size, 3)).astype(jnp.uint8)


def warp_image(image: Array, scales: Array, window: Array, margins: Array, size: Size) -> Array:
    """Warp an (H, W, C) `image` to a float32 canvas of `size`, in the range of its type.

    The other arguments are those of `compute_warp_matrices`.
    """
    white, source_size = _get_white(image.dtype), (image.shape[0], image.shape[1])
    matrices = compute_warp_matrices(scales, window, margins, source_size, size)
    # "high" is TF32 on a GPU: 11 significant bits, enough for 8-bit pixels with no alpha.
    precision = "high" if image.dtype == jnp.uint8 and not _has_alpha(image) else "highest"
    values = _premultiply_alpha(image.astype(jnp.float32), white)
    values = _unpremultiply_alpha(multiply_image(values, *matrices, precision), white)
    if jnp.issubdtype(image.dtype, jnp.integer):
        return jnp.round(values).clip(0, white)
    return values.clip(image.min().astype(jnp.float32), image.max().astype(jnp.float32))


def pad_image(
    canvas: Array,
    margins: Array,
    is_flat: Array,
    is_transparent: ArrayLike,
    dtype: DTypeLike,
    fill: Fill,
) -> Array:
    """Fill the (2, 2) `margins` of a `canvas` from `warp_image`, and cast it to `dtype`.

    The fill "auto" is transparent if `is_transparent`, else extended if `is_flat`, else blurred.
    """
    if fill is None:
        return canvas.astype(dtype)
    white, (height, width, channel_count) = _get_white(dtype), canvas.shape

    def convert_fill(colour: str | tuple[int, ...]) -> np.ndarray:
        levels = convert_colour(colour, np.empty((0, 0, channel_count), dtype), None)
        return levels[None, None, :channel_count].astype(np.float32)

    if isinstance(fill, tuple):
        padding = jnp.asarray(convert_fill(fill))
    else:
        with jax.default_matmul_precision("highest"):
            blurred = render_blur(_premultiply_alpha(canvas, white), margins)
        padding = _unpremultiply_alpha(blurred, white)
        if fill == "auto":
            padding = jnp.where(is_flat, render_extension(canvas, margins, white), padding)
        if jnp.issubdtype(dtype, jnp.integer):
            dither = jnp.tile(DITHER, (height // 4 + 1, width // 4 + 1))[:height, :width, None]
            padding = (padding + dither).clip(0, white)
        if fill == "auto" and _has_alpha(canvas):
            padding = jnp.where(is_transparent, convert_fill("clear"), padding)
    rows, columns = get_interior_mask(margins[0], height), get_interior_mask(margins[1], width)
    return jnp.where(rows[:, None, None] & columns[None, :, None], canvas, padding).astype(dtype)
