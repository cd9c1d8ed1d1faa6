"""JPEG files, with their metadata and gain maps."""

import io
from dataclasses import replace

from PIL.JpegImagePlugin import JpegImageFile, get_sampling

from cycle_ir.image import pixels as px
from cycle_ir.image.sizes import Size, check_limits
from cycle_ir.io.codecs import pillow
from cycle_ir.io.codecs.jpeg_stream import (
    APP1,
    XMP_NAME,
    build_header,
    build_profile_segments,
    build_segment,
    compress_pixels,
    decompress_pixels,
    estimate_quality,
    read_xmp_packets,
)
from cycle_ir.io.metadata import build_exif_block, build_xmp_packet
from cycle_ir.io.picture import EncoderOptions, Frame, MinSizeFunction, Picture, SourceEncoding


def decode(data: bytes, get_min_size: MinSizeFunction | None) -> Picture:
    image = JpegImageFile(io.BytesIO(data))
    orientation = px.read_orientation(image)

    def orient_size(size: Size) -> Size:
        return (size[1], size[0]) if px.is_transposed(orientation) else size

    size = orient_size((image.height, image.width))
    check_limits(size, "the image")
    pixels, profile = decompress_pixels(
        image, data, orient_size(get_min_size(size)) if get_min_size else None
    )
    frame = Frame(pixels, size, profile)
    if "mp" in image.info:
        from cycle_ir.io.codecs.ultrahdr import read_gain_map

        frame = replace(frame, gain_map=read_gain_map(image, data))
    quality = estimate_quality(image)
    full_chroma = {0: True, 1: False, 2: False}.get(get_sampling(image))
    origin = SourceEncoding(quality=lambda: quality, full_chroma=full_chroma)
    return replace(
        pillow.build_picture(image, [frame], "JPEG", read_xmp_packets(image)), origin=origin
    )


def encode(picture: Picture, options: EncoderOptions) -> bytes:
    (frame,) = picture.frames
    header, scan = build_header(picture.dpi), compress_pixels(frame.pixels, options)
    maker_note = frame.gain_map.maker_note if frame.gain_map else b""
    if picture.credits or maker_note:
        header += build_segment(APP1, build_exif_block(picture.credits, picture.dpi, maker_note))
    profile = build_profile_segments(frame.profile)
    if frame.gain_map:
        from cycle_ir.io.codecs.ultrahdr import attach_gain_map

        return attach_gain_map(header, picture.credits, profile + scan, frame.gain_map)
    xmp = (
        build_segment(APP1, XMP_NAME + build_xmp_packet(picture.credits))
        if picture.credits
        else b""
    )
    return b"".join([header, xmp, profile, scan])
