"""Decoding of a file's bytes to a Picture. The format is detected from the content."""

import logging
import warnings
from dataclasses import replace
from pathlib import Path

from PIL import Image

from cycle_ir.errors import InputError, LimitError, format_error
from cycle_ir.image import pixels as px
from cycle_ir.image.sizes import MAX_PIXELS
from cycle_ir.io.codec_errors import DamagedImageError, is_codec_rejection
from cycle_ir.io.credit_fields import PANORAMA_TAGS
from cycle_ir.io.formats import detect_format, import_codec
from cycle_ir.io.picture import MinSizeFunction, Picture


def install_decoder_limits() -> None:
    """Set Pillow's pixel limit and silence codec logs. Process-wide, so for entry points only."""
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow refuses at twice this
    warnings.filterwarnings("ignore", module=r"PIL\.")
    for name in ("PIL", "tifffile", "imagecodecs"):
        logging.getLogger(name).setLevel(logging.CRITICAL)


def _move_panorama_to_frame(picture: Picture) -> Picture:
    """GPano tags describe the pixels, so a frame's warp has to scale or drop them."""
    credits = {name: texts for name, texts in picture.credits.items() if name not in PANORAMA_TAGS}
    panorama = {name: texts for name, texts in picture.credits.items() if name in PANORAMA_TAGS}
    first_frame = replace(picture.frames[0], panorama=panorama or None)
    return replace(picture, frames=[first_frame, *picture.frames[1:]], credits=credits)


def decode_picture(data: bytes, get_min_size: MinSizeFunction | None = None) -> Picture:
    """Decode an image file, or raise InputError.

    Args:
        data: the file's bytes.
        get_min_size: maps a frame's (height, width) to the minimum size to decode it at.
    """
    codec = import_codec(format := detect_format(data))
    try:
        picture: Picture = codec.decode(data, get_min_size)
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0) // 10**6
        raise LimitError(f"past the limit of {limit} megapixels") from error
    except Exception as error:
        if not is_codec_rejection(error):
            raise
        raise DamagedImageError(
            f"its {format} data is truncated, corrupt or of an unsupported kind"
        ) from error
    for frame in picture.frames:
        px.check_pixels(frame.pixels)
    height, width = picture.frames[0].size
    origin = picture.origin._replace(length=len(data), area=height * width)
    return _move_panorama_to_frame(replace(picture, origin=origin))


def read_picture(path: Path, get_min_size: MinSizeFunction | None = None) -> Picture:
    """Decode the file at `path`, as `decode_picture` does."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(format_error(error)) from error
    return decode_picture(data, get_min_size)


def choose_lossless_suffix(path: Path) -> str:
    """Return an output suffix that preserves the content of `path`, based on its header."""
    try:
        format = detect_format(data := path.read_bytes())
        if format == "HEIF":
            return import_codec(format).choose_lossless_suffix(data)
    except Exception:  # the full decode reports the error
        return ".png"
    return {"JPEG": ".jpg", "TIFF": ".tif"}.get(format, ".png")
