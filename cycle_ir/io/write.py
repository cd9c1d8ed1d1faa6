"""Encoding of a Picture, preserving every feature that the output format supports."""

from dataclasses import replace

import numpy as np

from cycle_ir.errors import InputError
from cycle_ir.image import pixels as px
from cycle_ir.image.colour import find_hdr_cicp
from cycle_ir.image.sizes import format_size
from cycle_ir.io.codec_errors import is_codec_rejection
from cycle_ir.io.compression import compress_picture
from cycle_ir.io.formats import WRITABLE, import_codec
from cycle_ir.io.picture import Frame, Picture

# These may store grey as colour, which a grey profile would not describe.
_NO_GREY_PROFILE = ("WEBP", "AVIF", "HEIF", "JXL")


def check_frames_fit(picture: Picture, format: str) -> None:
    """Raise InputError if `format` would lose frames, pages or extra bands of `picture`."""
    frame_count, animated, capabilities = (
        len(picture.frames),
        picture.loop_count is not None,
        WRITABLE[format],
    )
    if frame_count > 1 and not capabilities.pages and not (animated and capabilities.animation):
        kind, choices = ("frames", "gif, webp, png or avif") if animated else ("pages", "tif")
        raise InputError(f"{format} cannot hold its {frame_count} {kind}; write {choices}")
    if format != "TIFF" and any(frame.bands is not None for frame in picture.frames):
        raise InputError(f"{format} cannot hold its bands beyond colour and alpha; write tif")


def _check_max_side(picture: Picture, format: str) -> None:
    side, max_side = max(max(frame.size) for frame in picture.frames), WRITABLE[format].max_side
    if max_side and side > max_side:
        raise InputError(f"{format} cannot hold a side of {side} pixels; its limit is {max_side}")


def choose_default_format(picture: Picture) -> str:
    """Return the source's format if it is written by default, or else a common equivalent."""
    if picture.format in WRITABLE and not WRITABLE[picture.format].opt_in:
        return picture.format
    if len(picture.frames) > 1:
        return "TIFF"
    pixels = picture.frames[0].pixels
    opaque_8_bit = pixels.dtype == np.uint8 and not px.has_alpha(pixels)
    return "JPEG" if opaque_8_bit and picture.format == "HEIF" else "PNG"


def supports_hdr(picture: Picture, format: str) -> bool:
    """Return whether `format` can store `picture` as PQ or HLG."""
    return WRITABLE[format].hdr and picture.loop_count is None


def _adapt_frame(frame: Frame, picture: Picture, format: str) -> Frame:
    """Convert the features of `frame` that `format` lacks, preserving its appearance."""
    capabilities, pixels, profile = WRITABLE[format], frame.pixels, frame.profile
    grey, hdr = pixels.shape[2] < 3, find_hdr_cicp(profile) is not None
    high_bit_depth = (
        capabilities.high_bit_depth
        and (capabilities.pages or picture.loop_count is None)
        and (grey or format != "PPM")
    )
    if hdr and supports_hdr(picture, format):
        if grey and format in _NO_GREY_PROFILE:
            pixels = pixels[..., [0, 0, *range(pixels.shape[2])]]
        return replace(frame, pixels=px.convert_dtype(pixels, np.uint16))
    if hdr or not capabilities.profile or (grey and format in _NO_GREY_PROFILE):
        pixels, profile = px.convert_to_srgb(pixels, profile), None
    if not capabilities.alpha:
        pixels = px.composite_alpha(pixels, 1)
    if pixels.dtype != np.uint8 and format != "TIFF":
        pixels = px.convert_dtype(pixels, np.uint16 if high_bit_depth else np.uint8)
    return replace(frame, pixels=pixels, profile=profile)


def encode_picture(picture: Picture, format: str, quality: int | None = None) -> bytes:
    """Encode `picture` as a file's bytes.

    Args:
        picture: the frames and metadata.
        format: a key of `WRITABLE`.
        quality: 1..100 on the format's scale; None matches the source's quality and file size.
    """
    check_frames_fit(picture, format)
    _check_max_side(picture, format)
    picture = replace(picture, credits=picture.credits | (picture.frames[0].panorama or {}))
    picture = replace(
        picture, frames=[_adapt_frame(frame, picture, format) for frame in picture.frames]
    )
    try:
        return compress_picture(import_codec(format).encode, picture, format, quality)
    except Exception as error:
        if not is_codec_rejection(error):
            raise
        size = format_size(picture.frames[0].size)
        raise InputError(f"the {format} encoder rejects this {size} image; write png") from error
