"""GIF: 256 colours, binary transparency, and delays in hundredths of a second."""

import io
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from PIL import Image
from PIL.GifImagePlugin import GifImageFile

from cycle_ir.image import pixels as px
from cycle_ir.io.codec_errors import DamagedImageError
from cycle_ir.io.codecs import pillow
from cycle_ir.io.metadata import build_xmp_packet, read_credits
from cycle_ir.io.palette import quantise_frames
from cycle_ir.io.picture import EncoderOptions, Frame, MinSizeFunction, Picture

# Browsers replace a delay below the minimum with the default.
_MIN_DELAY_MS, _DEFAULT_DELAY_MS = 20, 100
_TRANSPARENT_INDEX = 255
# XMP is not split into sub-blocks. Its trailer resynchronises readers that assume it is.
_XMP_START, _XMP_END = b"!\xff\x0bXMP DataXMP", bytes([1, *range(255, -1, -1), 0])


class _StrictEofStream(io.BytesIO):
    """Raises at end of file, which Pillow would accept in place of the GIF trailer."""

    def read(self, size: int | None = -1) -> bytes:
        if not (data := super().read(size)) and size:
            raise DamagedImageError("it is truncated")
        return data


def decode(data: bytes, get_min_size: MinSizeFunction | None) -> Picture:
    image = GifImageFile(_StrictEofStream(data))
    # A GIF counts repeats after the first play, and without a count it plays once.
    repeat_count = image.info.get("loop")
    picture = pillow.read_all_frames(image, "GIF")
    frames = [
        frame
        if frame.duration_ms >= _MIN_DELAY_MS
        else replace(frame, duration_ms=_DEFAULT_DELAY_MS)
        for frame in picture.frames
    ]
    loop_count = 1 if repeat_count is None else repeat_count and repeat_count + 1
    credits = read_credits({}, [part.partition(_XMP_END)[0] for part in data.split(_XMP_START)[1:]])
    return replace(
        picture, frames=frames, loop_count=loop_count if frames[1:] else None, credits=credits
    )


def _quantise_timing(frames: list[Frame]) -> tuple[list[Frame], list[int]]:
    """Return frames and their delays, dropping frames that would violate the minimum delay."""
    times = np.cumsum([0, *(frame.duration_ms or _DEFAULT_DELAY_MS for frame in frames)])
    *starts, end = (10 * round(time / 10) for time in times)
    kept_indices = [0]
    for index, start in enumerate(starts):
        if starts[kept_indices[-1]] + _MIN_DELAY_MS <= start <= end - _MIN_DELAY_MS:
            kept_indices.append(index)
    timestamps = [*(starts[index] for index in kept_indices), max(end, _MIN_DELAY_MS)]
    return [frames[index] for index in kept_indices], [b - a for a, b in pairwise(timestamps)]


def _binarise_alpha(pixels: np.ndarray) -> np.ndarray:
    if not px.has_alpha(pixels):
        return pixels
    return np.dstack([pixels[..., :-1], (pixels[..., -1] >= 128) * np.uint8(255)])


def _set_transparent_index(image: Image.Image) -> Image.Image:
    alphas = (image.getpalette("RGBA") or [])[3::4]
    image.putpalette(image.getpalette("RGB") or [])
    if 0 in alphas:
        image.info["transparency"] = alphas.index(0)
    return image


def _quantise_median_cut(pixels: np.ndarray) -> Image.Image:
    """Quantise one frame with its own palette; the fastest method for photos."""
    image = px.to_pillow(pixels).convert("RGB").quantize(_TRANSPARENT_INDEX)
    if px.has_alpha(pixels):
        image.putpalette(bytes(image.getpalette() or []).ljust(768, b"\0"))
        image.paste(_TRANSPARENT_INDEX, mask=Image.fromarray(pixels[..., -1] == 0))
        image.info["transparency"] = _TRANSPARENT_INDEX
    return image


def encode(picture: Picture, options: EncoderOptions) -> bytes:
    frames, delays = _quantise_timing(picture.frames)
    pixels = [_binarise_alpha(frame.pixels) for frame in frames]
    if options.colours:
        images = [
            _set_transparent_index(image) for image in quantise_frames(pixels, options.colours)
        ]
    else:
        images = [_quantise_median_cut(frame_pixels) for frame_pixels in pixels]
    pillow_options: dict[str, Any] = {}
    if picture.loop_count is not None:
        pillow_options = {"save_all": True, "duration": delays if delays[1:] else delays[0]}
        if picture.loop_count != 1:
            pillow_options["loop"] = max(picture.loop_count - 1, 0)
        if any("transparency" in image.info for image in images):
            pillow_options["disposal"] = 2  # or earlier frames would show through
    data = pillow.save_images(images, "GIF", **pillow_options)
    if not picture.credits:
        return data
    return b"GIF89a" + data[6:-1] + _XMP_START + build_xmp_packet(picture.credits) + _XMP_END + b";"
