"""The format-independent contents of an image file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cycle_ir.errors import LimitError
from cycle_ir.image.sizes import Size, check_limits, pixel_limit
from cycle_ir.io.credit_fields import Credits
from cycle_ir.io.metadata import Dpi

# Maps a frame's size to the minimum decoded size, which allows reduced-scale JPEG decoding.
MinSizeFunction = Callable[[Size], Size]


class GainMap(NamedTuple):
    """The per-pixel brightness gain that an HDR display applies to a JPEG."""

    pixels: np.ndarray  # upright (h, w, C); covers the frame, often at a lower resolution
    neutral: int  # the pixel value for a gain of 1
    segments: bytes  # JPEG segments with the gain map's metadata
    quality: int
    maker_note: bytes = b""  # for the primary image's EXIF; Apple stores the headroom there


@dataclass(frozen=True)
class Frame:
    pixels: np.ndarray  # upright (H, W, C), as in cycle_ir.image.pixels
    size: Size  # upright, as stored; larger than `pixels` after a reduced-size decode
    profile: bytes | None = None
    duration_ms: float = 0
    gain_map: GainMap | None = None
    bands: np.ndarray | None = None  # (H, W, N): a TIFF's samples beyond colour and alpha
    panorama: Credits | None = None  # GPano tags; see cycle_ir.io.panorama


class SourceEncoding(NamedTuple):
    """The source's compression settings, which the output matches by default."""

    length: int = 0  # of the file, in bytes
    area: int = 0  # in pixels, of the first frame
    quality: Callable[[], float] | None = None  # of a lossy file, on JPEG's scale
    full_chroma: bool | None = None  # whether colour has full resolution, if that is known
    lossless: bool = False  # in a format that could have been lossy
    colours: int | None = None  # the colour count of a palette image
    palette: np.ndarray | None = None  # its colours, packed as in cycle_ir.io.palette


class EncoderOptions(NamedTuple):
    """Compression settings for a codec's `encode`."""

    quality: int  # on the format's own scale
    full_chroma: bool = False
    colours: int | None = None  # maximum palette size; None for no palette
    optimise: bool = False  # whether to trade encoding time for file size


@dataclass(frozen=True)
class Picture:
    """A still image, the frames of an animation, or the pages of a document."""

    frames: list[Frame]
    format: str
    loop_count: int | None = None  # of an animation, with 0 for infinite; None for stills and pages
    credits: Credits = field(default_factory=dict)
    dpi: Dpi | None = None
    # The source's PNG colour chunks, which a PNG output carries instead of the frames' profile.
    png_colour: dict[bytes, bytes] = field(default_factory=dict)
    origin: SourceEncoding = field(default_factory=SourceEncoding)


def make_frame(pixels: np.ndarray, profile: bytes | None = None) -> Frame:
    """Wrap upright, full-resolution (H, W, C) `pixels` and their ICC `profile`."""
    return Frame(pixels, (pixels.shape[0], pixels.shape[1]), profile)


def check_total_pixels(sizes: Sequence[Size], description: str) -> None:
    """Raise LimitError, naming `description`, if one of `sizes` or their sum exceeds the limits."""
    for size in set(sizes):
        check_limits(size, description, sizes.count(size))
    if (total := sum(height * width for height, width in sizes)) > pixel_limit.get():
        raise LimitError(
            f"{description} has {total / 1e6:.0f} megapixels in {len(sizes)} pages, "
            f"past the limit of {pixel_limit.get() / 10**6:g} megapixels"
        )
