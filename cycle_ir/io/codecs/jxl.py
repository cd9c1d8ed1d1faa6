"""JPEG XL, through imagecodecs."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import imagecodecs
import numpy as np

from cycle_ir.errors import InputError
from cycle_ir.image import pixels as px
from cycle_ir.image.colour import HLG, PQ, Cicp, build_cicp_profile, find_hdr_cicp
from cycle_ir.image.sizes import check_limits
from cycle_ir.io.codecs import boxes, jpeg
from cycle_ir.io.codecs.pillow import get_metadata_options
from cycle_ir.io.compression import probe_quality
from cycle_ir.io.metadata import parse_exif, read_credits, read_exif_dpi
from cycle_ir.io.picture import (
    EncoderOptions,
    Frame,
    MinSizeFunction,
    Picture,
    SourceEncoding,
    make_frame,
)

_CONTAINER = boxes.build_box(b"JXL ", b"\r\n\x87\n") + boxes.build_box(b"ftyp", b"jxl \0\0\0\0jxl ")
_EFFORT = 5  # of 10
# JPEG XL's transfer functions have CICP's codes. Its primaries and white points are separate.
_CICP_PRIMARIES = {(1, 1): 1, (9, 1): 9, (11, 11): 11, (11, 1): 12}
_BT709_TRANSFER, _LINEAR_TRANSFER, _SRGB_TRANSFER = 1, 8, 13


def _split_container(data: bytes) -> tuple[bytes, dict[bytes, bytes]]:
    """Return the codestream, and the other boxes by name."""
    if data.startswith(b"\xff\x0a"):
        return data, {}
    stream, other_boxes = [], {}
    for name, content in boxes.iter_boxes(data):
        if name in (b"jxlc", b"jxlp"):
            stream.append(content[4:] if name == b"jxlp" else content)
        elif name != b"brob":
            other_boxes[name] = bytes(content)
        elif content[:4] in (b"Exif", b"xml "):
            with suppress(RuntimeError):  # corrupt, or larger than 4 MiB
                other_boxes[bytes(content[:4])] = bytes(
                    imagecodecs.brotli_decode(bytes(content[4:]), out=1 << 22)
                )
    return b"".join(stream), other_boxes


def _get_profile(info: dict[str, Any], grey: bool) -> bytes | None:
    """Return the ICC profile of the pixels that `jpegxl_info` describes; None for sRGB."""
    primaries = _CICP_PRIMARIES.get((1 if grey else info["primaries"], info["whitepoint"]))
    if primaries and info["transfer"] in (_BT709_TRANSFER, _SRGB_TRANSFER, PQ, HLG):
        return build_cicp_profile(Cicp(primaries, int(info["transfer"])), grey)
    return px.get_matching_profile(info["iccprofile"], "L" if grey else "RGB")


def _decode_codestream(stream: bytes, info: dict[str, Any]) -> Frame:
    colour_options: dict[str, Any] = {}
    # libjxl decodes a lossy image with an ICC profile to linear light, which bands in 8 bits.
    if info["xyb"] and info["transfer"] == _LINEAR_TRANSFER:
        colour_options = {"transfer": _SRGB_TRANSFER}
        info = imagecodecs.jpegxl_info(stream, **colour_options)
    samples = np.atleast_3d(imagecodecs.jpegxl_decode(stream, numthreads=0, **colour_options))
    extra_channels = info["extrachannels"]
    colour_count = samples.shape[2] - len(extra_channels)
    if imagecodecs.JPEGXL.CHANNEL.BLACK in extra_channels:
        raise InputError("a CMYK JPEG XL cannot be read")
    channels = list(range(colour_count))
    if imagecodecs.JPEGXL.CHANNEL.ALPHA in extra_channels:
        channels.append(colour_count + extra_channels.index(imagecodecs.JPEGXL.CHANNEL.ALPHA))
    pixels = samples if len(channels) == samples.shape[2] else samples[..., channels]
    if pixels.dtype.kind == "f":  # lossy compression overshoots
        pixels = px.convert_dtype(np.nan_to_num(pixels.astype(np.float32)).clip(0, 1), np.uint16)
    elif info["bitspersample"] not in (8, 16):
        pixels = px.expand_bit_depth(pixels, info["bitspersample"])
    return make_frame(pixels, _get_profile(info, colour_count == 1))


def decode(data: bytes, get_min_size: MinSizeFunction | None) -> Picture:
    stream, other_boxes = _split_container(data)
    info = imagecodecs.jpegxl_info(stream, planar=False)
    if info["animation"] or info["frames"] > 1:
        raise InputError("an animated JPEG XL cannot be read")
    check_limits(info["shape"][:2], "the image")
    if b"jbrd" in other_boxes:  # a losslessly recompressed JPEG
        original = bytes(imagecodecs.jpegxl_decode_jpeg(data, numthreads=0))
        return replace(jpeg.decode(original, get_min_size), format="JXL")
    exif_box = other_boxes.get(b"Exif", b"")
    exif = parse_exif(exif_box[4 + int.from_bytes(exif_box[:4]) :])
    credits = read_credits(exif, [other_boxes.get(b"xml ")])
    dpi = read_exif_dpi(exif)
    if dpi and px.is_transposed(info["orientation"]):
        dpi = dpi[::-1]
    picture = Picture([_decode_codestream(stream, info)], "JXL", credits=credits, dpi=dpi)
    if info["xyb"]:
        return probe_quality(picture, encode, len(stream))
    return replace(picture, origin=SourceEncoding(lossless=True))


def _encode_frame(frame: Frame, quality: int) -> bytes:
    colour_options: dict[str, Any] = {"iccprofile": frame.profile}
    cicp = find_hdr_cicp(frame.profile)
    for (primaries, white_point), code in _CICP_PRIMARIES.items():
        if cicp and cicp.primaries == code:
            colour_options = {
                "primaries": primaries,
                "whitepoint": white_point,
                "transfer": cicp.curve,
            }
    data = imagecodecs.jpegxl_encode(
        px.make_contiguous(frame.pixels),
        None if quality == 100 else quality,  # None is lossless
        effort=_EFFORT,
        photometric="rgb" if frame.pixels.shape[2] > 2 else "gray",
        planar=False,
        frames=False,
        numthreads=0,
        **colour_options,
    )
    return bytes(data)


def encode(picture: Picture, options: EncoderOptions) -> bytes:
    stream, other_boxes = _split_container(_encode_frame(picture.frames[0], options.quality))
    metadata_options = get_metadata_options(picture)
    metadata = {name: other_boxes[name] for name in other_boxes.keys() & {b"jxll"}}
    if "exif" in metadata_options:
        metadata[b"Exif"] = bytes(4) + metadata_options["exif"].removeprefix(b"Exif\0\0")
    if "xmp" in metadata_options:
        metadata[b"xml "] = metadata_options["xmp"]
    if not metadata:
        return stream
    return _CONTAINER + b"".join(
        boxes.build_box(*pair) for pair in (metadata | {b"jxlc": stream}).items()
    )
