"""AVIF's crop (`clap`), rotation (`irot`) and mirroring (`imir`), which libavif does not apply."""

import struct
from collections.abc import Sequence

import numpy as np

from cycle_ir.io.codec_errors import DamagedImageError
from cycle_ir.io.codecs import boxes

Transform = tuple[bytes, memoryview]  # a property box's name and content

_CONTENT_LENGTHS = {b"clap": 32, b"irot": 1, b"imir": 1}
_SAMPLE_DESCRIPTION_PATH = (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd")
_VISUAL_SAMPLE_ENTRY_LENGTH = 78  # of the fields before its child boxes


def _read_primary_properties(data: bytes) -> list[Transform]:
    """Return the properties of the primary item, in the order of association."""
    meta = boxes.find_box(data, b"meta")[4:]
    primary_id = int.from_bytes(boxes.find_box(meta, b"pitm")[4:])
    properties = dict(enumerate(boxes.iter_boxes(boxes.find_box(meta, b"iprp", b"ipco")), 1))
    table = boxes.find_box(meta, b"iprp", b"ipma")
    offset = 8
    while offset < len(table):
        id_length, index_length = 4 if table[0] else 2, 1 + (table[3] & 1)
        start = offset + id_length + 1
        end = start + int.from_bytes(table[start - 1 : start]) * index_length
        if int.from_bytes(table[offset : start - 1]) == primary_id:
            index_mask = (1 << 8 * index_length - 1) - 1  # the top bit means "essential"
            indices = (
                int.from_bytes(table[position : position + index_length]) & index_mask
                for position in range(start, end, index_length)
            )
            return [properties[index] for index in indices if index in properties]
        offset = end
    return []


def read_transforms(data: bytes) -> list[Transform]:
    """Return the transforms of the first track of the AVIF `data`, or else of its primary item."""
    sample_entry = boxes.find_box(boxes.find_box(data, *_SAMPLE_DESCRIPTION_PATH)[8:], b"av01")
    track_properties = boxes.iter_boxes(sample_entry[_VISUAL_SAMPLE_ENTRY_LENGTH:])
    for properties in track_properties, _read_primary_properties(data):
        if transforms := [box for box in properties if box[0] in _CONTENT_LENGTHS]:
            if any(len(content) < _CONTENT_LENGTHS[name] for name, content in transforms):
                raise DamagedImageError("its crop or rotation is truncated")
            return transforms
    return []


def _crop_clean_aperture(pixels: np.ndarray, content: memoryview) -> np.ndarray:
    """`content` is four fractions: the width, the height, and the x and y offsets from centre."""
    fractions = list(struct.iter_unpack(">iI", content[:32]))
    if all(denominator for _, denominator in fractions):
        width, height, x, y = (numerator / denominator for numerator, denominator in fractions)
        top, left = int((len(pixels) - height) / 2 + y), int((pixels.shape[1] - width) / 2 + x)
        cropped = pixels[
            max(top, 0) : max(top + round(height), 0), max(left, 0) : max(left + round(width), 0)
        ]
        if cropped.size:
            return cropped
    raise DamagedImageError("its clean aperture contains no pixels")


def apply_transforms(pixels: np.ndarray, transforms: Sequence[Transform]) -> np.ndarray:
    """Return a view of the stored (H, W, C) `pixels` with `transforms` applied in order."""
    for name, content in transforms:
        if name == b"clap":
            pixels = _crop_clean_aperture(pixels, content)
        elif name == b"irot":
            pixels = np.rot90(pixels, content[0] & 3)
        else:
            pixels = np.flip(pixels, content[0] & 1)
    return pixels
