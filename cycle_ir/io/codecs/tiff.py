"""TIFF. tifffile reads grey and RGB at every depth, and writes; Pillow reads the other kinds."""

import io
import struct
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import tifffile
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from cycle_ir.errors import InputError
from cycle_ir.image import pixels as px
from cycle_ir.io.codec_errors import DamagedImageError
from cycle_ir.io.codecs import pillow
from cycle_ir.io.metadata import (
    MAIN_TAGS,
    build_xmp_packet,
    get_exif_texts,
    normalise_dpi,
    read_credits,
)
from cycle_ir.io.palette import limit_colours
from cycle_ir.io.picture import (
    EncoderOptions,
    Frame,
    MinSizeFunction,
    Picture,
    check_total_pixels,
    make_frame,
)

_GREY_OR_RGB = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
_MAX_SAMPLES_PER_PIXEL = 64


def _check_tags(page: tifffile.TiffPage) -> None:
    """tifffile returns whatever a corrupt tag holds, such as a tuple or text for a number."""
    sizes = page.imagelength, page.imagewidth, page.imagedepth, page.samplesperpixel
    numbers = (*sizes, page.photometric, page.compression, *page.dataoffsets, *page.databytecounts)
    if not all(isinstance(number, int) for number in numbers) or min(sizes) < 1:
        raise DamagedImageError("its size or layout tags are invalid")


def _read_complete_pages(file: tifffile.TiffFile, data: bytes) -> list[tifffile.TiffPage]:
    """Return all pages, or raise: on a truncated file tifffile stops silently or loops."""
    pages: dict[int, tifffile.TiffPage] = {}
    for page in file.pages:
        _check_tags(page.aspage())
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        if page.offset in pages or max(ends, default=0) > len(data):
            break
        pages[page.offset] = page.aspage()
        tag_count = struct.unpack_from(file.tiff.tagnoformat, data, page.offset)[0]
        next_ifd_offset = page.offset + file.tiff.tagnosize + tag_count * file.tiff.tagsize
        if data.startswith(bytes(file.tiff.offsetsize), next_ifd_offset):
            return list(pages.values())
    raise DamagedImageError("it is truncated")


def _decode_grey_or_rgb(page: tifffile.TiffPage, data: bytes) -> Frame:
    if page.samplesperpixel > _MAX_SAMPLES_PER_PIXEL or page.imagedepth > 1:
        raise InputError(
            f"it is a volume, or has more bands than the limit of {_MAX_SAMPLES_PER_PIXEL}"
        )
    samples = np.atleast_3d(page.asarray())
    if page.axes.startswith("S"):
        samples = np.moveaxis(samples, 0, -1)
    if page.bitspersample not in (8, 16, 32, 64):
        samples = px.expand_bit_depth(samples, page.bitspersample)
    samples = px.apply_orientation(samples, page.tags.valueof(int(Base.Orientation)))

    colour_count = 3 if page.photometric == PHOTOMETRIC.RGB else 1
    extras = page.extrasamples or [EXTRASAMPLE.UNASSALPHA] * (samples.shape[2] == colour_count + 1)
    alpha = [
        colour_count + index
        for index, extra_type in enumerate(extras)
        if extra_type != EXTRASAMPLE.UNSPECIFIED
    ][:1]
    other_bands = [band for band in range(colour_count, samples.shape[2]) if band not in alpha]
    pixels = samples[..., [*range(colour_count), *alpha]] if other_bands else samples
    px.check_pixels(pixels)
    if alpha and extras[alpha[0] - colour_count] == EXTRASAMPLE.ASSOCALPHA:
        pixels = px.unpremultiply_alpha(pixels)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels[..., 0] = px.get_white_level(pixels.dtype) - pixels[..., 0]

    profile = page.iccprofile
    if not profile and "ExifTag" in page.tags:
        with suppress(Exception):  # Pillow opens fewer kinds of TIFF
            profile = px.read_profile(TiffImageFile(io.BytesIO(data)))
    frame = make_frame(
        pixels, px.get_matching_profile(profile, "RGB" if colour_count == 3 else "L")
    )
    return replace(frame, bands=samples[..., other_bands] if other_bands else None)


def _decode_page(page: tifffile.TiffPage, data: bytes) -> Frame:
    is_old_jpeg = page.compression == tifffile.COMPRESSION.OJPEG
    has_whole_bytes = isinstance(page.bitspersample, int) and page.bitspersample >= 8
    if page.photometric in _GREY_OR_RGB and has_whole_bytes and not is_old_jpeg:
        return _decode_grey_or_rgb(page, data)
    image = TiffImageFile(io.BytesIO(data))
    image.seek(page.index)
    return pillow.read_frame(image)


def _build_picture(page: tifffile.TiffPage, frames: list[Frame], data: bytes) -> Picture:
    def read_tag_bytes(code: int) -> bytes | None:
        tag = page.tags.get(int(code))
        return data[tag.valueoffset : tag.valueoffset + tag.valuebytecount] if tag else None

    exif: dict[int, Any] = {tag: read_tag_bytes(tag) for tag in (*MAIN_TAGS, Base.DateTimeOriginal)}
    with suppress(Exception):  # invalid metadata must not prevent decoding
        exif_by_name = page.tags.valueof("ExifTag", {})
        exif |= {
            Base[name]: value for name, value in exif_by_name.items() if name in Base.__members__
        }
    if page.is_shaped or page.is_imagej or page.is_ome:  # machine-readable, with the old size
        del exif[Base.ImageDescription]
    credits = read_credits(exif, [read_tag_bytes(Base.XMLPacket)], read_tag_bytes(Base.IPTCNAA))
    dpi = normalise_dpi(page.get_resolution(tifffile.RESUNIT.INCH))
    if page.resolutionunit == tifffile.RESUNIT.NONE:
        dpi = None
    if dpi and px.is_transposed(page.tags.valueof(int(Base.Orientation))):
        dpi = dpi[::-1]
    return Picture(frames, "TIFF", credits=credits, dpi=dpi)


def decode(data: bytes, get_min_size: MinSizeFunction | None) -> Picture:
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        pages = _read_complete_pages(file, data)
        if pages[0].is_dng or (pages[0].is_reduced and pages[0].subifds) or data[8:10] == b"CR":
            raise InputError("camera raw files cannot be read")
        # Previews, pyramid levels and masks are not pages.
        pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages
        check_total_pixels([(page.imagelength, page.imagewidth) for page in pages], "the image")
        picture = _build_picture(pages[0], [_decode_page(page, data) for page in pages], data)
    is_indexed = all(
        page.photometric == PHOTOMETRIC.PALETTE or page.bitspersample < 8 for page in pages
    )
    return pillow.attach_colour_count(picture) if is_indexed else picture


def _build_write_options(frame: Frame, max_colours: int | None) -> dict[str, Any]:
    pixels, channels = frame.pixels, frame.pixels.shape[2]
    photometric = "rgb" if channels > 2 else "minisblack"
    if max_colours and not px.has_alpha(pixels):
        image = limit_colours(pixels, max_colours)
        if image.mode != "P":
            return {"data": np.asarray(image), "photometric": photometric}
        table = np.resize(np.array(image.getpalette(), np.uint16), 768)
        return {"data": np.asarray(image), "colormap": table.reshape(256, 3).T * 257}
    extras = ["unassalpha"] * px.has_alpha(pixels)
    if frame.bands is not None:
        pixels = np.dstack([pixels, frame.bands])
        extras += ["unspecified"] * frame.bands.shape[2]
    return {
        "data": px.squeeze_channel(pixels),
        "photometric": photometric,
        "planarconfig": "contig" if pixels.shape[2] > 1 else None,
        "extrasamples": extras or None,
        "predictor": pixels.dtype.kind == "u",
    }


def encode(picture: Picture, options: EncoderOptions) -> bytes:
    # tifffile writes no EXIF directory, but TIFF/EP allows the date taken in the main one.
    texts = {tag: text.encode() for tag, text in get_exif_texts(picture.credits).items()}
    allowed = (*MAIN_TAGS, Base.DateTimeOriginal)
    tags = [(int(tag), "s", 0, text, False) for tag, text in texts.items() if tag in allowed]
    if xmp := build_xmp_packet(picture.credits):
        tags.append((int(Base.XMLPacket), "B", len(xmp), xmp, False))
    output = io.BytesIO()
    with tifffile.TiffWriter(output) as writer:
        for frame in picture.frames:
            writer.write(
                **_build_write_options(frame, options.colours),
                compression="zlib",
                iccprofile=frame.profile,
                resolution=picture.dpi,
                metadata=None,
                software=False,
                description=texts.get(Base.ImageDescription),
                extratags=[tag for tag in tags if tag[0] != Base.ImageDescription],
            )
    return output.getvalue()
