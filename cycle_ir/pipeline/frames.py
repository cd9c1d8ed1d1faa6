"""Warps the contents of a file's frames: pixels, gain maps and extra bands."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Protocol, Self

import numpy as np
from PIL import Image

from cycle_ir.image import pixels as px
from cycle_ir.image.colour import find_hdr_cicp, srgb_to_hdr
from cycle_ir.image.sizes import Size
from cycle_ir.io.panorama import scale_panorama
from cycle_ir.io.picture import Frame, GainMap, Picture
from cycle_ir.warp.filters import Filter
from cycle_ir.warp.margins import GENERATED_FILLS, Margins, parse_rgba


class PixelWarp(Protocol):
    """The members of `Plan` that warping a frame uses."""

    @property
    def size(self) -> Size: ...
    @property
    def margins(self) -> Margins: ...
    @property
    def fill(self) -> Any: ...
    @property
    def crop(self) -> tuple[int, int, int, int]: ...
    @property
    def is_affine(self) -> bool: ...
    @property
    def is_plain_crop(self) -> bool: ...
    def resized(self, size: Size) -> Self: ...
    def warp_pixels(
        self,
        pixels: np.ndarray,
        filter: Filter = ...,
        *,
        fill: Any = ...,
        profile: bytes | None = ...,
        alpha: bool | None = ...,
    ) -> np.ndarray: ...


def _warp_gain_map(gain_map: GainMap, plan: PixelWarp, fill: Any) -> GainMap:
    """Return a map with the pixel count of `gain_map`, or of the output if that is lower."""
    scale = min(math.sqrt(math.prod(gain_map.pixels.shape[:2]) / math.prod(plan.size)), 1)
    size: Size = max(round(plan.size[0] * scale), 1), max(round(plan.size[1] * scale), 1)
    if not any(plan.margins):
        return gain_map._replace(pixels=plan.resized(size).warp_pixels(gain_map.pixels, "bilinear"))
    # Padding is whole output pixels; rounding it to the map's pixels would shift the map.
    fill = fill if fill in GENERATED_FILLS else gain_map.neutral
    full = px.to_pillow(plan.warp_pixels(gain_map.pixels, "bilinear", fill=fill))
    reduced = np.asarray(full.resize(size[::-1], Image.Resampling.BOX))
    return gain_map._replace(pixels=np.atleast_3d(reduced))


def warp_frame(
    frame: Frame,
    plan: PixelWarp,
    filter: Filter = "lanczos",
    fill: Any = None,
    keep_hdr: bool = True,
) -> Frame:
    """Return `frame` warped by `plan`. `filter` and `fill` are as for `Plan.warp_pixels`."""
    pixels, profile, bands = frame.pixels, frame.profile, frame.bands
    fill = plan.fill if fill is None else fill if isinstance(fill, str | Real) else parse_rgba(fill)
    has_colour_fill = any(plan.margins) and not (fill in GENERATED_FILLS or isinstance(fill, Real))
    cicp = find_hdr_cicp(profile) if has_colour_fill else None
    if cicp and keep_hdr:
        *colour, alpha = parse_rgba(fill)
        pixels = plan.warp_pixels(pixels, filter, fill=(*srgb_to_hdr(colour, cicp), alpha))
    else:
        if cicp:  # first, or the padding's colour would be tone-mapped too
            pixels, profile = px.convert_to_srgb(pixels, profile), None
        pixels = plan.warp_pixels(pixels, filter, fill=fill, profile=profile)
    gain_map = _warp_gain_map(frame.gain_map, plan, fill) if frame.gain_map else None
    if bands is not None:
        bands = plan.warp_pixels(bands, filter, fill=0, alpha=False)
    is_whole = plan.is_affine and plan.crop == (0, 0, *frame.size[::-1])
    panorama = scale_panorama(frame.panorama, plan.size) if frame.panorama and is_whole else None
    return Frame(pixels, plan.size, profile, frame.duration_ms, gain_map, bands, panorama)


def _crop_frame(frame: Frame, plan: PixelWarp) -> Frame | None:
    """Return a view of `frame` if `plan` is a plain crop of its only array, or else None."""
    has_one_array = frame.gain_map is None and frame.bands is None
    if not (has_one_array and frame.pixels.shape[:2] == frame.size and plan.is_plain_crop):
        return None
    left, top, right, bottom = plan.crop
    if (bottom - top, right - left) == frame.size:
        return frame
    return Frame(frame.pixels[top:bottom, left:right], plan.size, frame.profile, frame.duration_ms)


def warp_picture(picture: Picture, plans: Sequence[PixelWarp], keep_hdr: bool) -> Picture:
    """Warp each frame of `picture` by its plan. `keep_hdr` is whether the output stays HDR."""
    is_still = picture.loop_count is None  # a clip's plan may composite several views
    frames = [
        (is_still and _crop_frame(*pair)) or warp_frame(*pair, keep_hdr=keep_hdr)
        for pair in zip(picture.frames, plans, strict=True)
    ]
    origin = picture.origin
    if origin.colours and any(any(plan.margins) for plan in plans):
        has_blur = any(plan.fill == "blur" and any(plan.margins) for plan in plans)
        origin = origin._replace(colours=256 if has_blur else min(origin.colours + 1, 256))
    return replace(picture, frames=frames, origin=origin)
