"""WebP, lossy or lossless, still or animated."""

import io
import re
from dataclasses import replace

from PIL.WebPImagePlugin import WebPImageFile

from cycle_ir.io.codecs import pillow
from cycle_ir.io.compression import probe_quality
from cycle_ir.io.picture import EncoderOptions, MinSizeFunction, Picture, SourceEncoding

_LOSSY_FRAME = re.compile(rb"VP8 .{7}\x9d\x01\x2a", re.DOTALL)


def decode(data: bytes, get_min_size: MinSizeFunction | None) -> Picture:
    image = WebPImageFile(io.BytesIO(data))
    picture = pillow.read_all_frames(image, "WEBP")
    # A lossless animation relies on inter-frame redundancy, which resampling removes.
    if picture.loop_count is not None or _LOSSY_FRAME.search(data):
        return probe_quality(picture, encode, len(data) - pillow.count_metadata_bytes(image))
    return replace(picture, origin=SourceEncoding(lossless=True))


def encode(picture: Picture, options: EncoderOptions) -> bytes:
    # For lossless, Pillow's "quality" is effort, and 100 takes many times as long as its default.
    save_options = {"lossless": True} if options.quality == 100 else {"quality": options.quality}
    save_options |= pillow.get_metadata_options(picture) | pillow.get_timing_options(picture)
    return pillow.save_images(pillow.to_pillow_images(picture), "WEBP", **save_options)
