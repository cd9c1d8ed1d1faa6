"""PNG and APNG. Pillow truncates 16-bit colour to 8 bits, so imagecodecs handles those pixels."""

import io
import struct
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

from cycle_ir.image import pixels as px
from cycle_ir.image.colour import (
    SRGB_POINTS,
    Cicp,
    build_cicp_profile,
    build_matrix_profile,
    find_hdr_cicp,
)
from cycle_ir.image.sizes import check_limits
from cycle_ir.io.codecs import pillow
from cycle_ir.io.codecs.png_chunks import Chunk, insert_chunks, iter_chunks, recompress_indexed
from cycle_ir.io.metadata import build_exif_block, build_xmp_packet
from cycle_ir.io.palette import limit_colours, quantise_frames
from cycle_ir.io.picture import EncoderOptions, Frame, MinSizeFunction, Picture, make_frame

_BIT_DEPTH_OFFSET = 24
_COLOUR_CHUNKS = (b"cICP", b"gAMA", b"cHRM")
_METADATA_CHUNKS = (*_COLOUR_CHUNKS, b"sRGB", b"iCCP", b"pHYs", b"eXIf", b"tEXt", b"zTXt", b"iTXt")
# Higher levels take several times as long, and the low bytes of 16-bit samples are mostly noise.
_DEFLATE_LEVEL_16_BIT = 2
_SRGB_GAMMA = 1 / 2.2


def _apply_cicp(frame: Frame, chunk: bytes) -> Frame:
    primaries, curve, _, full_range = chunk
    pixels = frame.pixels
    if not full_range:  # limited range: black is 16 and white 235, of 256
        step = (px.get_white_level(pixels.dtype) + 1) / px.get_white_level(pixels.dtype) / 256
        pixels = px.map_colour_channels(lambda signal: (signal / step - 16) / 219, pixels)
    profile = build_cicp_profile(Cicp(primaries, curve), pixels.shape[2] < 3)
    return replace(frame, pixels=pixels, profile=profile)


def _apply_colour_chunks(
    picture: Picture, info: dict[Any, Any], chunks: dict[bytes, bytes]
) -> Picture:
    """Set the profile by the standard's priority: cICP, iCCP, sRGB, then gAMA and cHRM."""
    if len(chunks.get(b"cICP", b"")) == 4:
        return replace(
            picture, frames=[_apply_cicp(frame, chunks[b"cICP"]) for frame in picture.frames]
        )
    gamma, points = info.get("gamma") or _SRGB_GAMMA, info.get("chromaticity", SRGB_POINTS)
    if not chunks or picture.frames[0].profile or "srgb" in info or len(points) != 8:
        return picture
    profile = None
    if not np.allclose((gamma, *points), (_SRGB_GAMMA, *SRGB_POINTS), atol=0.005):
        with suppress(RuntimeError):  # invalid chromaticities
            profile = build_matrix_profile(points, 1 / gamma, picture.frames[0].pixels.shape[2] < 3)
    frames = [replace(frame, profile=profile) for frame in picture.frames]
    return replace(picture, frames=frames, png_colour=chunks)


def _read_raw_profiles(image: Image.Image) -> None:
    """Decode the XMP and IPTC that ImageMagick and exiftool store as hexadecimal text."""
    for name, key in ("xmp", "raw_xmp"), ("iptc", "iptc"):
        image.info[key] = b""
        with suppress(KeyError, IndexError, ValueError):
            image.info[key] = bytes.fromhex(
                image.info[f"Raw profile type {name}"].split("\n", 3)[3]
            )


def _read_frame(image: Image.Image) -> Frame:
    image.load()  # text chunks may follow the pixels
    _read_raw_profiles(image)
    return pillow.read_frame(image)


def _select_metadata(data: bytes) -> list[Chunk]:
    return [chunk for chunk in iter_chunks(data) if chunk[0] in _METADATA_CHUNKS]


def _decode_16_bit(data: bytes) -> tuple[Picture, Image.Image]:
    """Also return a 1x1 image with the file's metadata, so that Pillow decodes no pixels."""
    import imagecodecs

    blank = pillow.save_images([Image.new("L", (1, 1))], "PNG")
    stub = PngImageFile(io.BytesIO(insert_chunks(blank, _select_metadata(data))))
    _read_raw_profiles(stub)
    pixels = np.atleast_3d(imagecodecs.png_decode(data))
    profile = px.get_matching_profile(px.read_profile(stub), "RGB" if pixels.shape[2] > 2 else "L")
    frame = make_frame(px.apply_orientation(pixels, px.read_orientation(stub)), profile)
    return pillow.build_picture(stub, [frame], "PNG"), stub


def decode(data: bytes, get_min_size: MinSizeFunction | None) -> Picture:
    image: Image.Image = PngImageFile(io.BytesIO(data))
    check_limits((image.height, image.width), "the image")
    if data[_BIT_DEPTH_OFFSET] == 16 and getattr(image, "n_frames", 1) == 1:
        picture, image = _decode_16_bit(data)
    else:
        picture = pillow.read_all_frames(image, "PNG", _read_frame)
    if data[_BIT_DEPTH_OFFSET] < 8 and not picture.origin.colours:
        picture = pillow.attach_colour_count(picture)
    header_chunks = takewhile(lambda chunk: chunk[0] != b"IDAT", iter_chunks(data))
    chunks = {name: bytes(content) for name, content in header_chunks if name in _COLOUR_CHUNKS}
    return _apply_colour_chunks(picture, image.info, chunks)


def _build_save_options(picture: Picture) -> dict[str, Any]:
    chunks, profile = picture.png_colour, picture.frames[0].profile
    if cicp := find_hdr_cicp(profile):
        chunks = {b"cICP": struct.pack("4B", *cicp, 0, 1)}
    png_info = PngInfo()
    for name, content in chunks.items():
        png_info.add(name, content)
    if picture.credits:
        png_info.add_itxt("XML:com.adobe.xmp", build_xmp_packet(picture.credits))
    return {
        "pnginfo": png_info,
        "icc_profile": None if chunks else profile,
        "dpi": picture.dpi,
        "exif": build_exif_block(picture.credits),
    }


def _encode_16_bit(pixels: np.ndarray, save_options: dict[str, Any]) -> bytes:
    """Combine pixels encoded by imagecodecs with metadata chunks encoded by Pillow."""
    import imagecodecs

    stub = pillow.save_images([Image.new("L", (1, 1))], "PNG", **save_options)
    samples = px.squeeze_channel(px.make_contiguous(pixels))
    data = imagecodecs.png_encode(samples, _DEFLATE_LEVEL_16_BIT, filter="up")
    return insert_chunks(data, _select_metadata(stub))


def encode(picture: Picture, options: EncoderOptions) -> bytes:
    pixels, save_options = picture.frames[0].pixels, _build_save_options(picture)
    if pixels.dtype == np.uint16:
        return _encode_16_bit(pixels, save_options)
    if picture.loop_count is None:
        image = limit_colours(pixels, options.colours)
        data = pillow.save_images([image], "PNG", optimize=bool(options.colours), **save_options)
        if options.optimise and image.mode in ("1", "L", "P"):
            return recompress_indexed(data, np.asarray(image).astype(np.uint8))
        return data
    if options.colours and pixels.shape[2] > 2:
        images = quantise_frames([frame.pixels for frame in picture.frames], options.colours)
    else:
        images = pillow.to_pillow_images(picture)
    return pillow.save_images(images, "PNG", **save_options, **pillow.get_timing_options(picture))
