"""From pixels of any type to the output: the warp and the padding around it."""

from numbers import Real
from typing import Any

import numpy as np

from cycle_ir.errors import InputError
from cycle_ir.image.pixels import get_white_level
from cycle_ir.image.sizes import Size
from cycle_ir.warp.axis_mapping import Axis
from cycle_ir.warp.filters import Filter, get_kernel
from cycle_ir.warp.margins import (
    GENERATED_FILLS,
    Margins,
    convert_colour,
    fill_margins,
    get_interior,
)
from cycle_ir.warp.seams import can_collapse, compute_seam_blend, get_collapse_threshold
from cycle_ir.warp.tiles import render_tiles


def _warp_pixels(
    pixels: np.ndarray, out: np.ndarray, axes: tuple[Axis, Axis], filter: Filter, alpha: bool
) -> None:
    get_kernel(filter)
    if filter == "nearest" or pixels.dtype in (np.uint8, np.uint16):
        render_tiles(pixels, out, *axes, filter, alpha)
        return
    low, high = float(pixels.min()), float(pixels.max())
    if not np.isfinite(high - low):
        raise InputError(
            f"only filter='nearest' can warp values that are not finite, not {filter!r}"
        )
    is_float = pixels.dtype.kind == "f"
    values = out if is_float else np.empty(out.shape, np.float32)
    render_tiles(pixels, values, *axes, filter, alpha and low > -1e-3 and high < 1.001)
    values.clip(low, high, out=values)  # the sharper filters overshoot
    if not is_float:
        out[...] = values.round() if pixels.dtype.kind in "biu" else values


def _blend_seams(
    warped: np.ndarray,
    axes: tuple[Axis, Axis],
    source_shape: tuple[int, ...],
    filter: Filter,
    alpha: bool,
) -> None:
    """Replace the slivers of collapsed strips in (h, w, C) `warped`, in place."""
    if not any(can_collapse(np.diff(axis.output) / np.diff(axis.source)) for axis in axes):
        return
    extents = [axes[n].compute_footprints(source_shape[n], warped.shape[n])[1] for n in (0, 1)]
    threshold = get_collapse_threshold(np.array([np.median(extent) for extent in extents]))
    for view, extent in zip((warped, warped.swapaxes(0, 1)), extents, strict=True):
        blend = compute_seam_blend(extent > threshold, 0, len(view))
        seam = np.flatnonzero(blend.before != blend.after)
        before, after = view[blend.before[seam]], view[blend.after[seam]]
        weight = blend.weight[seam, None, None]
        if filter == "nearest":
            view[seam] = np.where(weight < 0.5, before, after)
            continue
        before, after = before.astype(float), after.astype(float)
        values = before + weight * (after - before)
        if alpha:  # each side's colour counts by its opacity
            weight = weight * after[..., -1:] / np.maximum(values[..., -1:], 1e-12)
            values[..., :-1] = (before + weight * (after - before))[..., :-1]
        view[seam] = values.round() if view.dtype.kind in "biu" else values


def _resolve_fill(fill: Any, pixels: np.ndarray, profile: bytes | None, alpha: bool) -> Any:
    """Return the `fill` for `fill_margins`. A translucent colour adds alpha to opaque pixels."""
    if isinstance(fill, Real | np.bool_):
        if (
            pixels.dtype.kind in "iu"
            and not np.iinfo(pixels.dtype).min <= float(fill) <= np.iinfo(pixels.dtype).max
        ):
            raise InputError(f"fill {fill} does not fit in {pixels.dtype}")
        return fill
    if isinstance(fill, str) and fill in GENERATED_FILLS:
        return fill
    values, channels = convert_colour(fill, pixels, profile), pixels.shape[2]
    if alpha or (channels in (1, 3) and values[-1] < get_white_level(pixels.dtype)):
        return values
    return np.append(values[:-1], np.zeros(channels + 1 - len(values)))  # other channels are 0


def warp_with_margins(
    pixels: np.ndarray,
    axes: tuple[Axis, Axis],
    size: Size,
    margins: Margins,
    filter: Filter,
    fill: Any,
    profile: bytes | None,
    alpha: bool,
) -> np.ndarray:
    """Return (H, W, C) `pixels` warped by the row and column mappings `axes`, and padded.

    `size` is the output's (height, width), `margins` included. `fill` is "blur", "extend", a
    colour, which is converted to the ICC `profile`, or a number. `alpha` says whether the last
    channel is straight alpha.
    """
    fill = _resolve_fill(fill, pixels, profile, alpha) if any(margins) else 0
    channels = pixels.shape[2]
    canvas = np.empty((*size, max(channels, np.size(fill))), pixels.dtype)
    interior = get_interior(canvas, margins)
    _warp_pixels(pixels, interior[..., :channels], axes, filter, alpha)
    _blend_seams(interior[..., :channels], axes, pixels.shape, filter, alpha)
    interior[..., channels:] = get_white_level(pixels.dtype)
    fill_margins(canvas, margins, fill, alpha)
    return canvas
