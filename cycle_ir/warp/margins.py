"""Filling the padding (`margins`) around a warped image."""

import io
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from cycle_ir.errors import InputError
from cycle_ir.image.pixels import get_white_level
from cycle_ir.image.sizes import Size
from cycle_ir.runtime.matmul import multiply_matrices
from cycle_ir.warp.extension import extrapolate_background, get_sampled_rows

Margins = tuple[int, int, int, int]  # top, bottom, left, right
GENERATED_FILLS = ("blur", "extend")

_BLUR_SIGMA = 0.045  # as a fraction of the output's longer side
_BLUR_ROW_COUNT = 96  # rows of the image that the blur reads
_BAND_VALUES = 1 << 16
# An ordered dither in 0..1: rounding a smooth ramp any other way leaves bands.
DITHER = np.array([[1, 17, 5, 21], [25, 9, 29, 13], [7, 23, 3, 19], [31, 15, 27, 11]], "f") / 32


def parse_rgba(colour: Any) -> tuple[int, ...]:
    """Return 8-bit sRGB and alpha for `colour`: "clear", a name that Pillow knows, or RGB(A)."""
    try:
        if isinstance(colour, str):
            colour = (255, 255, 255, 0) if colour == "clear" else ImageColor.getrgb(colour)
        if len(colour) in (3, 4) and all(level in range(256) for level in colour):
            return (*map(int, colour), 255)[:4]
    except (TypeError, ValueError):
        pass
    raise InputError(f"fill must be blur, extend, clear or a colour, not {colour!r}")


@lru_cache(maxsize=8)
def _convert_to_profile(rgb: tuple[int, ...], mode: str, profile: bytes | None) -> np.ndarray:
    swatch = Image.new("RGB", (1, 1), rgb)
    if profile:
        from PIL import ImageCms

        spaces = ImageCms.createProfile("sRGB"), io.BytesIO(profile)
        with suppress(ImageCms.PyCMSError):  # viewers ignore a broken profile too
            swatch = ImageCms.profileToProfile(swatch, *spaces, outputMode=mode) or swatch
    return np.asarray(swatch.convert(mode)).ravel()


def convert_colour(colour: Any, pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    """Return `colour` in the channels, range and ICC `profile` of `pixels`, followed by alpha."""
    *rgb, alpha = parse_rgba(colour)
    levels = _convert_to_profile(tuple(rgb), "RGB" if pixels.shape[2] > 2 else "L", profile)
    return np.array([*levels, alpha], float) * float(get_white_level(pixels.dtype)) / 255


def get_interior(canvas: np.ndarray, margins: Margins) -> np.ndarray:
    """Return the view of `canvas` that lies inside `margins`."""
    top, bottom, left, right = margins
    return canvas[top : canvas.shape[0] - bottom, left : canvas.shape[1] - right]


def _get_padding_regions(canvas: np.ndarray, margins: Margins) -> list[tuple[slice, slice]]:
    (top, bottom, left, right), (height, width) = margins, canvas.shape[:2]
    interior_rows, all_columns = slice(top, height - bottom), slice(0, width)
    regions = [
        (slice(0, top), all_columns),
        (slice(height - bottom, height), all_columns),
        (interior_rows, slice(0, left)),
        (interior_rows, slice(width - right, width)),
    ]
    return [region for region in regions if canvas[region].size]


def _blend_lines(
    region: np.ndarray, weights: np.ndarray, lines: np.ndarray, alpha: bool = False
) -> None:
    """Set each row of `region` to a weighted sum of (W, C) `lines`, premultiplied if `alpha`."""
    height, width, channels = region.shape
    weights, lines = weights.astype(np.float32), np.float32(lines).reshape(len(lines), -1)
    step = min(_BAND_VALUES // lines.shape[1] // 4 + 1, height // 4 + 1) * 4
    dither = np.tile(DITHER.repeat(channels, axis=1), (step // 4, width // 4 + 1))
    white = get_white_level(region.dtype)
    for top in range(0, height, step):
        values = multiply_matrices(weights[top : top + step], lines)
        band = values.reshape(-1, width, channels)
        if alpha:
            band[..., :-1] /= np.maximum(band[..., -1:], 1e-12)
        if region.dtype.kind == "u":
            values += dither[: len(values), : values.shape[1]]
            values.clip(0, white, out=values)
        region[top : top + step] = band


def _compute_gaussian_weights(targets: np.ndarray, sources: np.ndarray, sigma: float) -> np.ndarray:
    """Return weights (targets, sources). They have a floor, since subnormal floats are slow."""
    distance = np.subtract.outer(targets, sources, dtype=np.float32) / np.float32(sigma)
    weights = np.exp(np.maximum(-0.5 * distance**2, -25))
    return weights / weights.sum(axis=1, keepdims=True)


def get_blur_grid(size: Size, zoom: float = 1) -> tuple[float, list[np.ndarray]]:
    """Return the sigma of each of the blur's two passes, and the grid's positions on each axis.

    `size` is the canvas's (height, width), and `zoom` the enlargement of its interior.
    """
    sigma = max(_BLUR_SIGMA * max(size) / 2**0.5, zoom / 2)
    return sigma, [np.linspace(0, side, int(side / sigma / 1.4) + 2) for side in size]


def _fill_blurred(canvas: np.ndarray, margins: Margins, alpha: bool) -> None:
    """Pad with the interior, enlarged to cover `canvas` and blurred by way of a coarse grid."""
    interior, size = get_interior(canvas, margins), canvas.shape[:2]
    zoom = max(size[0] / interior.shape[0], size[1] / interior.shape[1])
    sigma, knots = get_blur_grid(size, zoom)
    positions = [
        (np.arange(interior.shape[axis]) + 0.5 - interior.shape[axis] / 2) * zoom + size[axis] / 2
        for axis in (0, 1)
    ]
    rows = np.flatnonzero(np.abs(positions[0] - size[0] / 2) <= size[0] / 2 + zoom)
    rows = rows[:: len(rows) // _BLUR_ROW_COUNT + 1]
    values = interior[rows].astype(np.float32)
    alpha = alpha and interior[rows, :, -1].min() < get_white_level(canvas.dtype)
    if alpha:
        values[..., :-1] *= values[..., -1:]
    coarse = multiply_matrices(
        _compute_gaussian_weights(knots[0], positions[0][rows], sigma),
        values.reshape(len(rows), -1),
    )
    coarse = _compute_gaussian_weights(knots[1], positions[1], sigma) @ coarse.reshape(
        -1, *interior.shape[1:]
    )
    lines = _compute_gaussian_weights(np.arange(size[1]) + 0.5, knots[1], sigma) @ coarse
    weights = _compute_gaussian_weights(np.arange(size[0]) + 0.5, knots[0], sigma)
    for row_slice, column_slice in _get_padding_regions(canvas, margins):
        _blend_lines(
            canvas[row_slice, column_slice], weights[row_slice], lines[:, column_slice], alpha
        )


def _transpose_blend(weights: np.ndarray, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the arguments of `_blend_lines` for the transposed region: a line for each channel."""
    _, length, channels = lines.shape
    channel_lines = weights.T[:, None, :, None] * np.eye(channels)[:, None]
    return lines.swapaxes(0, 1).reshape(length, -1), channel_lines.reshape(
        -1, len(weights), channels
    )


def _fill_extended(canvas: np.ndarray, margins: Margins) -> None:
    """Pad by extrapolating each side's background."""
    middle = get_interior(canvas, (0, 0, *margins[2:]))
    views = middle, middle[::-1], canvas.swapaxes(0, 1), canvas.swapaxes(0, 1)[::-1]
    for side, (view, margin) in enumerate(zip(views, margins, strict=True)):
        if margin:
            row_count = np.asarray(len(view) - margin - margins[side ^ 1])
            rows = view[margin + get_sampled_rows(row_count)].astype(np.float32)
            distances, white = np.arange(margin, 0, -1), get_white_level(canvas.dtype)
            weights, lines = extrapolate_background(rows, row_count, distances, white)
            region = view[:margin]
            if side >= 2:  # transposed, so that rows are written contiguously
                region = canvas[:, :margin] if side == 2 else canvas[:, -margin:]
                weights, lines = _transpose_blend(weights if side == 2 else weights[::-1], lines)
            _blend_lines(region, weights, lines)


def fill_margins(canvas: np.ndarray, margins: Margins, fill: Any, alpha: bool) -> None:
    """Fill the `margins` of an (H, W, C) `canvas` in place: "blur", "extend" or pixel values."""
    if not isinstance(fill, str):
        for region in _get_padding_regions(canvas, margins):
            canvas[region] = np.full(canvas[region].shape[1:], fill, canvas.dtype)
    elif fill == "blur":
        _fill_blurred(canvas, margins, alpha)
    else:
        _fill_extended(canvas, margins)
