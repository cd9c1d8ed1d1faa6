"""AVIF. imagecodecs reads stills and writes HDR, and Pillow does the rest."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from PIL import Image
from PIL.AvifImagePlugin import AvifImageFile
from PIL.ExifTags import Base

from cycle_ir.image import pixels as px
from cycle_ir.image.colour import Cicp, find_hdr_cicp
from cycle_ir.io.codecs import boxes, pillow
from cycle_ir.io.codecs.avif_transforms import apply_transforms, read_transforms
from cycle_ir.io.compression import probe_quality
from cycle_ir.io.picture import EncoderOptions, Frame, MinSizeFunction, Picture, make_frame

_HDR_BITS, _BT2020_MATRIX, _SPEED = 10, 9, 6
_TRACK_HEADER_PATH, _EDIT_LIST_PATH = (
    (b"moov", b"trak", b"tkhd"),
    (b"moov", b"trak", b"edts", b"elst"),
)


def _read_heif_info(data: bytes) -> dict[str, Any]:
    """Return the bit depth and the CICP codes, which Pillow does not report."""
    import pillow_heif

    with suppress(Exception):  # for example, a sequence without a primary item
        return pillow_heif.open_heif(io.BytesIO(data)).info
    return {}


def _get_duration_field(
    box: memoryview, version_0_offset: int, version_1_offset: int
) -> memoryview:
    """Return a view of the duration: 4 bytes in a version 0 `box`, 8 bytes in version 1."""
    return (
        box[version_1_offset : version_1_offset + 8]
        if box[0]
        else box[version_0_offset : version_0_offset + 4]
    )


def _read_loop_count(data: bytes) -> int:
    """Return the track's duration divided by its edit list's, or 0 for an infinite loop."""
    if not (edits := boxes.find_box(data, *_EDIT_LIST_PATH)):
        return 0
    if not edits[3] & 1:
        return 1
    total_duration = _get_duration_field(boxes.find_box(data, *_TRACK_HEADER_PATH), 20, 28)
    loop_count = -(
        -int.from_bytes(total_duration) // max(int.from_bytes(_get_duration_field(edits, 8, 8)), 1)
    )
    return loop_count if loop_count < 1 << 16 and set(total_duration) != {255} else 0


def _iter_tracks(movie: memoryview) -> Iterator[memoryview]:
    return (content for name, content in boxes.iter_boxes(movie) if name == b"trak")


def _set_loop_count(infinite_animation: bytes, loop_count: int) -> bytes:
    data = bytearray(infinite_animation)
    movie = boxes.find_box(data, b"moov")
    for track in _iter_tracks(movie):
        edits = boxes.find_box(track, b"edts", b"elst")
        edits[3] = loop_count > 1
        total_duration = loop_count * int.from_bytes(_get_duration_field(edits, 8, 8))
        track_length = _get_duration_field(boxes.find_box(track, b"tkhd"), 20, 28)
        for field in (track_length, _get_duration_field(boxes.find_box(movie, b"mvhd"), 16, 24)):
            field[:] = total_duration.to_bytes(len(field))
    return bytes(data)


def _clear_creation_times(animation: bytes) -> bytes:
    """Zero the times that libavif takes from the clock, so that the output is deterministic."""
    data = bytearray(animation)
    movie = boxes.find_box(data, b"moov")
    headers = [boxes.find_box(movie, b"mvhd")]
    for track in _iter_tracks(movie):
        headers += [boxes.find_box(track, b"tkhd"), boxes.find_box(track, b"mdia", b"mdhd")]
    for header in headers:
        length = 16 if header[0] else 8
        header[4 : 4 + length] = bytes(length)
    return bytes(data)


def decode(data: bytes, get_min_size: MinSizeFunction | None) -> Picture:
    image, header = AvifImageFile(io.BytesIO(data)), _read_heif_info(data)
    image.info["nclx_profile"], bits = header.get("nclx_profile"), header.get("bit_depth", 8)
    start_times, transforms = [], read_transforms(data)
    is_transposed = px.is_transposed(px.read_orientation(image))
    px.read_exif(image).pop(Base.Orientation, None)  # Pillow's summary of `transforms`

    def read_frame(image: Image.Image) -> Frame:
        if getattr(image, "n_frames", 1) > 1 or (bits == 8 and image.mode == "L"):
            frame = pillow.read_frame(image)
            start_times.append(image.info["timestamp"])
            pixels = apply_transforms(frame.pixels, transforms)
            return replace(frame, pixels=pixels, size=(pixels.shape[0], pixels.shape[1]))
        import imagecodecs

        # Pillow would keep 8 bits, and its pixel limit is lower than ours.
        pixels = np.atleast_3d(imagecodecs.avif_decode(data, 0, numthreads=0))
        pixels = pixels if pixels.dtype == np.uint8 else px.expand_bit_depth(pixels, bits)
        profile = px.get_matching_profile(
            px.read_profile(image), "RGB" if pixels.shape[2] > 2 else "L"
        )
        return make_frame(apply_transforms(pixels, transforms), profile)

    picture = pillow.read_all_frames(image, "AVIF", read_frame)
    if picture.dpi and is_transposed:
        picture = replace(picture, dpi=picture.dpi[::-1])
    if picture.loop_count is not None:
        # Pillow rounds each duration, so their sum would drift.
        spans = pairwise([*start_times, start_times[-1] + picture.frames[-1].duration_ms])
        frames = [
            replace(frame, duration_ms=end - start)
            for frame, (start, end) in zip(picture.frames, spans, strict=True)
        ]
        picture = replace(picture, frames=frames, loop_count=_read_loop_count(data))
    return probe_quality(picture, encode, len(data) - pillow.count_metadata_bytes(image))


def _add_metadata_items(data: bytes, exif: bytes | None, xmp: bytes | None) -> bytes:
    """Add EXIF and XMP items for the primary item of a still image written by libavif."""
    items = [(b"Exif\0", bytes(4) + exif.removeprefix(b"Exif\0\0"))] if exif else []
    items += [(b"mime\0application/rdf+xml\0", xmp)] if xmp else []
    file = dict(boxes.iter_boxes(data))
    meta = {name: bytes(content) for name, content in boxes.iter_boxes(file[b"meta"][4:])}
    # Each location is an item ID, 0, an extent count, and the extent's offset and length.
    locations = list(struct.iter_unpack(">HHHII", meta[b"iloc"][8:]))
    end = len(data)
    for item_type, content in items:
        item_id = len(locations) + 1
        locations.append((item_id, 0, 1, end, len(content)))
        end += len(content)
        entry = boxes.build_box(b"infe", struct.pack(">B3xHH", 2, item_id, 0), item_type)
        meta[b"iinf"] = bytes(4) + item_id.to_bytes(2) + meta[b"iinf"][6:] + entry
        reference = boxes.build_box(b"cdsc", struct.pack(">3H", item_id, 1, 1))
        meta[b"iref"] = meta.get(b"iref", bytes(4)) + reference

    def build_meta_box(shift: int) -> bytes:
        shifted = (
            struct.pack(">HHHII", *location[:3], location[3] + shift, location[4])
            for location in locations
        )
        table = b"".join([meta[b"iloc"][:6], len(locations).to_bytes(2), *shifted])
        parts = (boxes.build_box(*pair) for pair in (meta | {b"iloc": table}).items())
        return boxes.build_box(b"meta", bytes(4), *parts)

    shift = len(build_meta_box(0)) - 8 - len(file[b"meta"])
    media_data = boxes.build_box(b"mdat", file[b"mdat"], *(content for _, content in items))
    return boxes.build_box(b"ftyp", file[b"ftyp"]) + build_meta_box(shift) + media_data


def _encode_hdr(pixels: np.ndarray, cicp: Cicp, options: EncoderOptions) -> bytes:
    import imagecodecs

    scale = np.float32((2**_HDR_BITS - 1) / 65535)
    data = imagecodecs.avif_encode(
        px.map_row_chunks(lambda chunk: (chunk * scale + 0.5).astype(np.uint16, order="C"), pixels),
        min(options.quality, 99),  # 100 would change the matrix
        speed=_SPEED,
        bitspersample=_HDR_BITS,
        pixelformat="yuv444" if options.full_chroma else "yuv420",
        primaries=cicp.primaries,
        transfer=cicp.curve,
        matrix=_BT2020_MATRIX,
        numthreads=0,
    )
    return bytes(data)


def encode(picture: Picture, options: EncoderOptions) -> bytes:
    first_frame, pillow_options = picture.frames[0], pillow.get_metadata_options(picture)
    if cicp := find_hdr_cicp(first_frame.profile):
        data = _encode_hdr(first_frame.pixels, cicp, options)
        return _add_metadata_items(data, pillow_options.get("exif"), pillow_options.get("xmp"))
    pillow_options |= pillow.get_timing_options(picture)
    pillow_options["subsampling"] = "4:4:4" if options.full_chroma else "4:2:0"
    data = pillow.save_images(
        pillow.to_pillow_images(picture), "AVIF", quality=options.quality, **pillow_options
    )
    if not picture.frames[1:]:
        return data
    data = _clear_creation_times(data)
    return _set_loop_count(data, picture.loop_count) if picture.loop_count else data
