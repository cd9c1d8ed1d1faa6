"""Code shared by the codecs that use Pillow."""

import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from PIL import Image

from cycle_ir.image import pixels as px
from cycle_ir.image.sizes import check_limits
from cycle_ir.io.metadata import (
    build_exif_block,
    build_xmp_packet,
    normalise_dpi,
    read_credits,
    read_exif_dpi,
    read_exif_tags,
)
from cycle_ir.io.picture import Frame, Picture, SourceEncoding, make_frame


def read_frame(image: Image.Image) -> Frame:
    pixels, profile = px.from_pillow(image)
    if pixels.dtype == np.int32 and pixels.min() >= 0 and pixels.max() < 1 << 16:
        pixels = pixels.astype(np.uint16)  # how Pillow holds a 16-bit PGM
    return replace(make_frame(pixels, profile), duration_ms=image.info.get("duration", 0))


def build_picture(
    image: Image.Image, frames: list[Frame], format: str, xmp_packets: Sequence[bytes] = ()
) -> Picture:
    """Combine `frames` with the credits and resolution of `image`.

    `xmp_packets` take priority over the single packet that Pillow keeps.
    """
    info, exif = image.info, read_exif_tags(px.read_exif(image))
    iptc = info.get("photoshop", {}).get(0x0404) if format == "JPEG" else info.get("iptc")
    packets = dict.fromkeys([*xmp_packets, info.get("xmp"), info.get("raw_xmp")])
    credits = read_credits(exif, packets, iptc, info if format == "PNG" else None)
    dpi_is_default = format == "JPEG" and not info.get("jfif_unit")
    dpi = (None if dpi_is_default else normalise_dpi(info.get("dpi"))) or read_exif_dpi(exif)
    if dpi and px.is_transposed(px.read_orientation(image)):
        dpi = dpi[::-1]
    return Picture(frames, format, credits=credits, dpi=dpi)


def read_all_frames(
    image: Image.Image, format: str, frame_reader: Callable[[Image.Image], Frame] = read_frame
) -> Picture:
    """Decode every frame of `image` with `frame_reader`."""
    check_limits((image.height, image.width), "the image")
    frame_count, loop_count = getattr(image, "n_frames", 1), image.info.get("loop", 0)
    is_indexed = image.mode in ("1", "P") or (format == "GIF" and image.mode == "L")
    # An APNG may start with a default image that is not part of the animation.
    first_index = int(frame_count > 1 and bool(image.info.get("default_image")))
    frames = []
    for index in range(first_index, frame_count):
        image.seek(index)
        check_limits((image.height, image.width), "the image", frame_count)
        frames.append(frame_reader(image))
    picture = replace(
        build_picture(image, frames, format), loop_count=loop_count if frame_count > 1 else None
    )
    return attach_colour_count(picture) if is_indexed else picture


def attach_colour_count(picture: Picture) -> Picture:
    from cycle_ir.io.palette import find_colours

    palette = find_colours([frame.pixels for frame in picture.frames])
    colours = None if palette is None else max(len(palette), 2)
    return replace(picture, origin=SourceEncoding(colours=colours, palette=palette))


def count_metadata_bytes(image: Image.Image) -> int:
    return sum(len(image.info.get(name) or b"") for name in ("exif", "xmp", "icc_profile"))


def get_metadata_options(picture: Picture) -> dict[str, Any]:
    """Return Pillow's save options for a format that stores the resolution only in EXIF."""
    options = {
        "icc_profile": picture.frames[0].profile,
        "exif": build_exif_block(picture.credits, picture.dpi),
        "xmp": build_xmp_packet(picture.credits),
    }
    return {name: value for name, value in options.items() if value}


def get_timing_options(picture: Picture) -> dict[str, Any]:
    if picture.loop_count is None:
        return {}
    # Rounding end times instead of durations preserves the total duration.
    end_times = map(round, accumulate((frame.duration_ms for frame in picture.frames), initial=0.0))
    durations = [end - start for start, end in pairwise(end_times)]
    return {"save_all": True, "duration": durations, "loop": picture.loop_count}


def to_pillow_images(picture: Picture) -> list[Image.Image]:
    images = [px.to_pillow(frame.pixels) for frame in picture.frames]
    same_mode = len({image.mode for image in images}) == 1
    return images if same_mode else [image.convert("RGBA") for image in images]


def save_images(images: Sequence[Image.Image], format: str, **options: Any) -> bytes:
    output = io.BytesIO()
    images[0].save(output, format, append_images=images[1:], **options)
    return output.getvalue()
