"""HEIC, through pillow-heif."""

import io
from typing import Any

import numpy as np
import pillow_heif

from cycle_ir.image import pixels as px
from cycle_ir.image.colour import Cicp, build_cicp_profile, find_hdr_cicp
from cycle_ir.io.codecs.pillow import get_metadata_options
from cycle_ir.io.metadata import parse_exif, read_credits, read_exif_dpi
from cycle_ir.io.picture import (
    EncoderOptions,
    Frame,
    MinSizeFunction,
    Picture,
    SourceEncoding,
    check_total_pixels,
    make_frame,
)

_ASSUMED_QUALITY = 85  # on JPEG's scale; the encoder is too slow for `probe_quality`
_BT2020_MATRIX = 9
_VIEW_GROUP_TYPES = ("ster", "altr", "pymd")  # stereo pair, alternatives, pyramid


def _open_heif(data: bytes) -> Any:
    return pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False)


def _select_pages(file: Any) -> list[Any]:
    """Return the primary image, then the other images that are not further views of a page."""
    images, primary_index = list(file), file.primary_index
    excluded = {primary_index}
    for group in file.info.get("entity_groups", ()):
        members = [index for index in group["images"] if index is not None]
        if group["type"] in _VIEW_GROUP_TYPES:
            # An iPhone's spatial photo is a primary image and a stereo pair of the same scene.
            describes_primary = len({primary_index, *members}) == len(images)
            excluded.update(
                members if describes_primary or primary_index in members else members[1:]
            )
    return [
        images[primary_index],
        *(image for index, image in enumerate(images) if index not in excluded),
    ]


def choose_lossless_suffix(data: bytes) -> str:
    if len(_select_pages(file := _open_heif(data))) > 1:
        return ".tif"
    return ".jpg" if file.info["bit_depth"] == 8 and not file.has_alpha else ".png"


def _decode_page(page: Any) -> Frame:
    pixels = np.atleast_3d(np.array(page))  # libheif applies the orientation
    grey = pixels.shape[2] < 3
    profile = px.get_matching_profile(page.info.get("icc_profile"), "L" if grey else "RGB")
    if not profile and (codes := page.info.get("nclx_profile")):
        cicp = Cicp(codes["color_primaries"], codes["transfer_characteristics"])
        profile = build_cicp_profile(cicp, grey)
    return make_frame(
        px.unpremultiply_alpha(pixels) if page.premultiplied_alpha else pixels, profile
    )


def decode(data: bytes, get_min_size: MinSizeFunction | None) -> Picture:
    file = _open_heif(data)
    pages = _select_pages(file)
    check_total_pixels([page.size[::-1] for page in pages], "the image")
    exif = parse_exif(file.info.get("exif"))
    return Picture(
        [_decode_page(page) for page in pages],
        "HEIF",
        credits=read_credits(exif, [file.info.get("xmp")]),
        dpi=read_exif_dpi(exif),
        origin=SourceEncoding(quality=lambda: _ASSUMED_QUALITY),
    )


def encode(picture: Picture, options: EncoderOptions) -> bytes:
    file = pillow_heif.HeifFile()
    for frame in picture.frames:
        height, width, channels = frame.pixels.shape
        mode = ("L", "LA", "RGB", "RGBA")[channels - 1] + ";16" * (frame.pixels.dtype == np.uint16)
        info = file.add_frombytes(mode, (width, height), frame.pixels.tobytes()).info
        if cicp := find_hdr_cicp(frame.profile):
            info["color_primaries"], info["transfer_characteristics"] = cicp
            info |= {"matrix_coefficients": _BT2020_MATRIX, "full_range_flag": 1}
        elif frame.profile:
            info["icc_profile"] = frame.profile
    metadata = {k: v for k, v in get_metadata_options(picture).items() if k != "icc_profile"}
    output = io.BytesIO()
    chroma = 444 if options.full_chroma else 420
    file.save(output, quality=options.quality, chroma=chroma, **metadata)
    return output.getvalue()
