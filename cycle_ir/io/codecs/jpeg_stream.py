"""A single JPEG stream. Pillow parses the header; simplejpeg converts to and from arrays."""

import io
import math
import struct
from functools import cache

import numpy as np
import simplejpeg
from PIL.JpegImagePlugin import JpegImageFile

from cycle_ir.errors import InputError
from cycle_ir.image import pixels as px
from cycle_ir.image.sizes import Size, check_limits
from cycle_ir.io.codecs import pillow
from cycle_ir.io.metadata import Dpi
from cycle_ir.io.picture import EncoderOptions
from cycle_ir.runtime.threads import run_in_threads

APP0, APP1, APP2 = 0xE0, 0xE1, 0xE2
XMP_NAME = b"http://ns.adobe.com/xap/1.0/\0"
_START_OF_FRAME, _FIRST_RESTART, _START_OF_SCAN, _RESTART_INTERVAL = 0xC0, 0xD0, 0xDA, 0xDD
_EXTENDED_XMP_NAME = b"http://ns.adobe.com/xmp/extension/\0"
_ICC_NAME = b"ICC_PROFILE\0"
_MAX_SEGMENT_LENGTH = 65533
_JFIF_HEADER_LENGTH = 20
_MIN_STRIP_PIXELS = 1 << 18  # also keeps a strip under the limit of 65,535 MCUs
_MAX_PADDING_FRACTION = 1 / 2000  # a sixth of a pixel in the network's thumbnail


def build_segment(marker: int, content: bytes) -> bytes:
    if len(content) > _MAX_SEGMENT_LENGTH:
        raise InputError(f"its metadata is {len(content)} bytes, past JPEG's limit of 64 kB")
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def build_profile_segments(profile: bytes | None) -> bytes:
    part_length, profile = _MAX_SEGMENT_LENGTH - len(_ICC_NAME) - 2, profile or b""
    parts = [
        profile[offset : offset + part_length] for offset in range(0, len(profile), part_length)
    ]
    return b"".join(
        build_segment(APP2, _ICC_NAME + bytes([sequence_number, len(parts)]) + part)
        for sequence_number, part in enumerate(parts, 1)
    )


def build_header(dpi: Dpi | None = None) -> bytes:
    """Return the SOI marker and the JFIF segment, with the resolution `dpi`."""
    density = (1, *map(round, dpi)) if dpi else (0, 1, 1)
    return b"\xff\xd8" + build_segment(APP0, b"JFIF\0\1\1" + struct.pack(">BHHxx", *density))


def read_xmp_packets(image: JpegImageFile) -> list[bytes]:
    """Return every XMP packet in file order, then the extended XMP. Pillow keeps only the last."""
    contents = [content for marker, content in image.applist if marker == "APP1"]
    packets = [part.removeprefix(XMP_NAME) for part in contents if part.startswith(XMP_NAME)]
    # Each part of the extended XMP starts with a GUID, the total length and its offset.
    parts = sorted(part for part in contents if part.startswith(_EXTENDED_XMP_NAME))
    return [*packets, b"".join(part[len(_EXTENDED_XMP_NAME) + 40 :] for part in parts)]


def _find_segment(data: bytes, marker: int) -> tuple[int, int]:
    """Return the start and end offsets of a header segment in the encoder's own output."""
    start, end = 0, 2
    while data[start + 1] != marker:
        start, end = end, end + 2 + int.from_bytes(data[end + 2 : end + 4])
    return start, end


def _compress_baseline(pixels: np.ndarray, quality: int, chroma: str) -> bytes:
    colour_space = ("GRAY", "Gray") if pixels.shape[2] == 1 else ("RGB", chroma)
    rows = (
        pixels
        if px.has_contiguous_rows(pixels) and pixels.strides[0] > 0
        else px.make_contiguous(pixels)
    )
    return simplejpeg.encode_jpeg(rows, quality, *colour_space, fastdct=False)


def _compress_strips(pixels: np.ndarray, quality: int, chroma: str) -> bytes:
    """Encode strips of rows in parallel, and join them as the restart intervals of one JPEG.

    The decoded pixels equal those of a single pass, and the bytes do not depend on the core count.
    """
    height, width, channel_count = pixels.shape
    strip_count = min(height * width // _MIN_STRIP_PIXELS, height // 16)
    if strip_count < 2:
        return _compress_baseline(pixels, quality, chroma)
    strip_height = 16 * math.ceil(height / 16 / (strip_count - strip_count % 2))
    strips = dict.fromkeys(range(0, height, strip_height), b"")

    def compress_strip(top: int) -> None:
        strips[top] = _compress_baseline(pixels[top : top + strip_height], quality, chroma)

    run_in_threads(compress_strip, list(strips), len(strips))
    mcu_side = 16 if chroma == "420" and channel_count == 3 else 8
    restart_interval = strip_height // mcu_side * math.ceil(width / mcu_side)
    height_offset = _find_segment(strips[0], _START_OF_FRAME)[0] + 5
    scan_header_start, scan_start = _find_segment(strips[0], _START_OF_SCAN)
    header = bytearray(strips[0][:scan_start])
    header[height_offset : height_offset + 2] = height.to_bytes(2)
    header[scan_header_start:scan_header_start] = build_segment(
        _RESTART_INTERVAL, restart_interval.to_bytes(2)
    )
    parts: list[bytes | bytearray | memoryview] = [header]
    for index, strip in enumerate(strips.values()):
        parts += [memoryview(strip)[scan_start:-2], bytes([0xFF, _FIRST_RESTART + index % 8])]
    return b"".join([*parts[:-1], b"\xff\xd9"])


def compress_pixels(pixels: np.ndarray, options: EncoderOptions) -> memoryview:
    """Encode (H, W, 1 or 3) uint8 `pixels`, and return the bytes that follow the JFIF segment."""
    chroma = "444" if options.full_chroma else "420"
    if options.optimise:
        pillow_options = {"quality": options.quality, "subsampling": ":".join(chroma)}
        data = pillow.save_images(
            [px.to_pillow(pixels)], "JPEG", progressive=True, **pillow_options
        )
    else:
        data = _compress_strips(pixels, options.quality, chroma)
    return memoryview(data)[_JFIF_HEADER_LENGTH:]


@cache
def _compute_table_coarseness() -> np.ndarray:
    """Return the mean log of libjpeg's luma quantisation table for qualities 1..100."""
    quality_50_jpeg = build_header() + compress_pixels(
        np.zeros((1, 1, 1), np.uint8), EncoderOptions(50)
    )
    quality = np.arange(1, 101)[:, None]
    scale = np.where(quality < 50, 5000 // quality, 200 - 2 * quality)
    tables = (scale * JpegImageFile(io.BytesIO(quality_50_jpeg)).quantization[0] + 50) // 100
    return np.log(tables.clip(1, 255)).mean(axis=1)


def estimate_quality(image: JpegImageFile) -> int:
    """Return the libjpeg quality, 1..100, whose luma table is closest to that of `image`."""
    tables = image.quantization
    coarseness = np.log(np.maximum(tables[min(tables)], 1)).mean() if tables else 0
    return int(np.abs(_compute_table_coarseness() - coarseness).argmin()) + 1


def _choose_scale_divisor(size: Size, min_size: Size) -> int:
    """Return the largest of 8, 4, 2 and 1 that keeps `min_size` and the image's geometry.

    The decoder pads each side to a multiple of the divisor, which would shift the content.
    """
    for divisor in (8, 4, 2):
        if all(
            side // divisor >= max(min_side, 1) and -side % divisor <= side * _MAX_PADDING_FRACTION
            for side, min_side in zip(size, min_size, strict=True)
        ):
            return divisor
    return 1


def decompress_pixels(
    image: JpegImageFile, data: bytes, min_size: Size | None = None
) -> tuple[np.ndarray, bytes | None]:
    """Return the upright pixels and the ICC profile of a JPEG.

    Args:
        image: the parsed header.
        data: the file's bytes.
        min_size: the minimum (height, width) to decode at, before orientation.
    """
    check_limits((image.height, image.width), "the image")
    if min_size:
        divisor = _choose_scale_divisor((image.height, image.width), min_size)
        image.draft(None, (image.width // divisor, image.height // divisor))
    if image.mode in ("L", "RGB"):
        colour_space = "GRAY" if image.mode == "L" else "RGB"
        size_options = {"min_height": image.height, "min_width": image.width}
        try:
            pixels = simplejpeg.decode_jpeg(data, colour_space, **size_options)
        except ValueError:  # simplejpeg also rejects recoverable errors, which Pillow decodes
            pass
        else:
            profile = px.get_matching_profile(px.read_profile(image), image.mode)
            return px.apply_orientation(pixels, px.read_orientation(image)), profile
    return px.from_pillow(image)
