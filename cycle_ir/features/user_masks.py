"""Rasterises the `protect` and `discard` masks and boxes to a grid over the image."""

import warnings
from numbers import Real
from typing import Any

import numpy as np
from PIL import Image

from cycle_ir.errors import InputError
from cycle_ir.image.containers import to_array, unpack_image
from cycle_ir.image.content_type import is_piecewise_constant
from cycle_ir.image.coordinates import format_coordinates, parse_coordinates, resolve_coordinates
from cycle_ir.image.pixels import has_alpha
from cycle_ir.image.sizes import Size, format_size, has_same_aspect_ratio

GRID = 192
_EDGES = np.arange(GRID + 1) / GRID
_MIN_TRANSPARENT_FRACTION = 0.01  # from which a mask is read from its alpha channel


def _extract_levels(pixels: np.ndarray) -> np.ndarray:
    """Return the (H, W) alpha of a partly transparent mask, or else its brightest channel."""
    if has_alpha(pixels):
        alpha, pixels = pixels[..., -1], pixels[..., :-1]
        if np.count_nonzero(alpha <= alpha.max() / 8) >= _MIN_TRANSPARENT_FRACTION * alpha.size:
            return alpha
    return pixels[..., 0] if pixels.shape[2] == 1 else np.maximum.reduce(np.moveaxis(pixels, 2, 0))


def _choose_threshold(levels: np.ndarray) -> float:
    """Return 0 for a label image; otherwise a level above JPEG ringing and a dark background."""
    if levels.min() == 0 and is_piecewise_constant(levels[..., None]):
        return 0
    return float(levels.max()) / (2 if levels.dtype.kind == "f" else 8)


def _rasterise_mask(mask: Any, size: Size, name: str) -> np.ndarray:
    pixels, _ = unpack_image(mask)
    if not has_same_aspect_ratio(pixels.shape[:2], size):
        raise InputError(
            f"the {name} mask is {format_size(pixels.shape)} but the image is {format_size(size)}"
        )
    cells = levels = _extract_levels(pixels)
    # Max pooling, so that a single marked pixel marks its cell.
    for _ in range(2):
        starts, ends = np.floor(_EDGES[:-1] * len(cells)), np.ceil(_EDGES[1:] * len(cells))
        bands = [cells[int(a) : int(b)].max(axis=0) for a, b in zip(starts, ends, strict=True)]
        cells = np.ascontiguousarray(np.transpose(bands))
    grid = cells > _choose_threshold(levels)
    if not grid.any():
        warnings.warn(f"the {name} mask marks nothing", stacklevel=2)
    elif grid[[0, -1]].all() and grid[:, [0, -1]].all():
        warnings.warn(f"the {name} mask marks the whole border: is it inverted?", stacklevel=2)
    return grid


def _rasterise_box(box: Any, size: Size, name: str) -> np.ndarray:
    coordinates = parse_coordinates(name, box, 4)
    left, top, right, bottom = resolve_coordinates(coordinates, size)
    if not (max(left, 0) < min(right, size[1]) and max(top, 0) < min(bottom, size[0])):
        raise InputError(
            f"the {name} box {format_coordinates(coordinates)} (left, top, right, bottom) "
            f"holds nothing of the {format_size(size)} image"
        )
    rows = (_EDGES[1:] * size[0] > top) & (_EDGES[:-1] * size[0] < bottom)
    columns = (_EDGES[1:] * size[1] > left) & (_EDGES[:-1] * size[1] < right)
    return rows[:, None] & columns


def _is_subject(region: Any) -> bool:
    return isinstance(region, str) and region == "subject"


def rasterise_region(region: Any, size: Size, name: str) -> np.ndarray:
    """Return the (GRID, GRID) boolean mask of the option `name` over a (height, width) image.

    `region` is None, a mask with the image's aspect ratio, a box (left, top, right, bottom), an
    (N, 4) array of boxes, or a list of those. "subject" marks nothing here: the layout adds it.
    """
    empty = np.zeros((GRID, GRID), bool)
    if region is None or _is_subject(region):
        return empty
    if isinstance(region, str):
        return _rasterise_box(region, size, name)
    if not isinstance(region, list | tuple | Image.Image) and hasattr(region, "shape"):
        shape = tuple(region.shape)
        is_mask = shape == size or "bool" in str(region.dtype)
        if shape[-1:] == (4,) and len(shape) <= 2 and not is_mask:
            region = to_array(region).tolist()
    if not isinstance(region, list | tuple):
        return _rasterise_mask(region, size, name)
    if any(isinstance(item, Real | str) and not _is_subject(item) for item in region):
        return _rasterise_box(region, size, name)
    return np.any([empty, *(rasterise_region(item, size, name) for item in region)], axis=0)
