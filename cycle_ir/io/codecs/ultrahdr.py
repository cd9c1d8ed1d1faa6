"""Gain map JPEGs, Ultra HDR and Apple's: an SDR JPEG followed by a second JPEG, its gain map.

The gain map is never applied or recomputed, so the SDR image stays the camera's. XMP, ISO 21496-1
or Apple's metadata defines its values, and a multi-picture format (MPF) index locates it.
"""

import io
import struct
from contextlib import suppress
from xml.etree.ElementTree import SubElement

from PIL import Image
from PIL.ExifTags import Base
from PIL.JpegImagePlugin import JpegImageFile

from cycle_ir.image import pixels as px
from cycle_ir.io import xmp
from cycle_ir.io.codec_errors import DamagedImageError
from cycle_ir.io.codecs import jpeg_stream
from cycle_ir.io.codecs.apple_maker_note import extract_headroom_note
from cycle_ir.io.credit_fields import Credits
from cycle_ir.io.metadata import read_exif_tags
from cycle_ir.io.picture import EncoderOptions, GainMap

_ISO_NAME = b"urn:iso:std:iso:ts:21496:-1\0"
_INDEX_NAME = b"MPF\0"
_MP_ENTRY_TAG, _MP_ENTRY_FORMAT, _PRIMARY_IMAGE_TYPE = 0xB002, "IIIHH", 0x030000
_PROPERTIES = (
    *("Version", "BaseRenditionIsHDR", "GainMapMin", "GainMapMax", "Gamma"),
    *("OffsetSDR", "OffsetHDR", "HDRCapacityMin", "HDRCapacityMax"),
)
_APPLE_PROPERTIES = (
    *("HDRGainMap:HDRGainMapVersion", "HDRGainMap:HDRGainMapHeadroom"),
    *("apdi:AuxiliaryImageType", "apdi:NativeFormat", "apdi:StoredFormat"),
)
_ISO_COMMON_DENOMINATOR = 8


def _find_secondary_images(data: bytes, index: bytes) -> list[tuple[int, int]]:
    """Return the start and end offsets in `data` of each secondary image in the MPF `index`."""
    with suppress(Exception):  # with an invalid index, only the primary image is read
        (tags := Image.Exif()).load(index)
        base = data.index(_INDEX_NAME + index) + len(_INDEX_NAME)
        entries = list(struct.iter_unpack(f"{tags.endian}{_MP_ENTRY_FORMAT}", tags[_MP_ENTRY_TAG]))
        return [(base + offset, base + offset + length) for _, length, offset, _, _ in entries[1:]]
    return []


def _parse_iso_range(block: bytes) -> list[float]:
    """Return the first channel's minimum and maximum gain, in stops, and its gamma."""
    flags, numbers = block[len(_ISO_NAME) + 4], block[len(_ISO_NAME) + 5 :]
    if flags & _ISO_COMMON_DENOMINATOR:
        denominator, *numerators = struct.unpack_from(">I8x3i", numbers)
        return [numerator / denominator for numerator in numerators]
    return [
        numerator / denominator
        for numerator, denominator in struct.iter_unpack(">iI", numbers[16:40])
    ]


def _compute_neutral_value(properties: Credits, iso_block: bytes) -> int:
    """Return the pixel value that means a gain of 1."""
    try:
        if iso_block:
            low, high, gamma = _parse_iso_range(iso_block)
        else:
            low, high, gamma = (
                float(properties[name][0].text) if name in properties else default
                for name, default in [
                    ("hdrgm:GainMapMin", 0),
                    ("hdrgm:GainMapMax", 0),
                    ("hdrgm:Gamma", 1),
                ]
            )
        return round(255 * min(-low / (high - low), 1) ** abs(gamma)) if low < min(high, 0) else 0
    except (ValueError, IndexError, ArithmeticError, struct.error) as error:
        raise DamagedImageError("its gain map has an invalid range") from error


def _build_gain_map_xmp(properties: Credits) -> bytes:
    description = xmp.build_description({})
    for name, texts in properties.items():
        if len(texts) == 1 and name not in _APPLE_PROPERTIES:  # as each vendor's readers expect
            description.set(name, texts[0].text)
        else:
            xmp.add_property(description, name, "Seq" if texts[1:] else None, texts)
    packet = xmp.serialise_packet(description)
    return jpeg_stream.build_segment(jpeg_stream.APP1, jpeg_stream.XMP_NAME + packet)


def _read_gain_map_properties(image: JpegImageFile) -> Credits:
    """Return the gain map's XMP properties; none for another kind of image, such as a depth map."""
    for packet in jpeg_stream.read_xmp_packets(image):
        parents = xmp.find_descriptions([packet])
        names: list[str] = []
        if xmp.read_values(parents, "hdrgm:GainMapMax"):
            names += [f"hdrgm:{name}" for name in _PROPERTIES]
        if xmp.read_values(parents, _APPLE_PROPERTIES[0]):
            names += _APPLE_PROPERTIES
        if names:
            return {name: texts for name in names if (texts := xmp.read_values(parents, name))}
    return {}


def _decode_gain_map(data: bytes, primary: JpegImageFile) -> GainMap | None:
    image = JpegImageFile(io.BytesIO(data))
    properties = _read_gain_map_properties(image)
    iso_block = next((part for _, part in image.applist if part.startswith(_ISO_NAME)), b"")
    if not (iso_block or properties):
        return None
    segments = _build_gain_map_xmp(properties) if properties else b""
    if iso_block:
        segments += jpeg_stream.build_segment(jpeg_stream.APP2, iso_block)
    segments += jpeg_stream.build_profile_segments(image.info.get("icc_profile"))
    image.getexif().clear()  # the primary image's orientation applies, not the gain map's
    pixels = jpeg_stream.decompress_pixels(image, data)[0]
    return GainMap(
        px.apply_orientation(pixels, px.read_orientation(primary)),
        _compute_neutral_value(properties, iso_block),
        segments,
        jpeg_stream.estimate_quality(image),
        extract_headroom_note(read_exif_tags(px.read_exif(primary)).get(Base.MakerNote)),
    )


def read_gain_map(primary: JpegImageFile, data: bytes) -> GainMap | None:
    """Return the gain map of the JPEG `data`, whose parsed header `primary` has an MPF index."""
    for start, end in _find_secondary_images(data, primary.info["mp"]):
        if start < len(data) < end and _declares_gain_map(data[:start]):
            raise DamagedImageError("its gain map is truncated")
        # Editors often drop the secondary images and keep the index.
        is_present = end <= len(data) and data.startswith(b"\xff\xd8\xff", start)
        if is_present and (gain_map := _decode_gain_map(data[start:end], primary)):
            return gain_map
    return None


def _declares_gain_map(primary: bytes) -> bool:
    return _ISO_NAME in primary or b"hdr-gain-map" in primary


def _build_container_xmp(credits: Credits, length: int) -> bytes:
    description = xmp.build_description(credits)
    description.set("hdrgm:Version", "1.0")
    items = SubElement(SubElement(description, "Container:Directory"), "rdf:Seq")
    for role, attributes in ("Primary", {}), ("GainMap", {"Item:Length": str(length)}):
        item = SubElement(items, "rdf:li", {"rdf:parseType": "Resource"})
        SubElement(
            item, "Container:Item", {"Item:Semantic": role, "Item:Mime": "image/jpeg"} | attributes
        )
    return xmp.serialise_packet(description)


def _build_mpf_segment(first_length: int, second_length: int, second_offset: int) -> bytes:
    tags = (0xB000, 7, 4, int.from_bytes(b"0100"), 0xB001, 4, 1, 2, _MP_ENTRY_TAG, 7, 32, 50)
    directory = b"MM\0*" + struct.pack(">IH" + "HHII" * 3 + "4x", 8, 3, *tags)
    entries = (_PRIMARY_IMAGE_TYPE, first_length, 0, 0, 0, 0, second_length, second_offset, 0, 0)
    return jpeg_stream.build_segment(
        jpeg_stream.APP2,
        _INDEX_NAME + directory + struct.pack(f">{_MP_ENTRY_FORMAT * 2}", *entries),
    )


def attach_gain_map(header: bytes, credits: Credits, body: bytes, gain_map: GainMap) -> bytes:
    """Assemble a file. `header` and `body` are the primary JPEG before and after its XMP."""
    scan = jpeg_stream.compress_pixels(gain_map.pixels, EncoderOptions(gain_map.quality))
    gain_map_jpeg = jpeg_stream.build_header() + gain_map.segments + scan
    in_xmp = b"hdrgm:GainMapMax" in gain_map.segments
    if in_xmp or credits:
        packet = (
            _build_container_xmp(credits, len(gain_map_jpeg)) if in_xmp else xmp.write_xmp(credits)
        )
        header += jpeg_stream.build_segment(jpeg_stream.APP1, jpeg_stream.XMP_NAME + packet)
    if _ISO_NAME in gain_map.segments:
        header += jpeg_stream.build_segment(jpeg_stream.APP2, _ISO_NAME + bytes(4))
    length = len(header) + len(_build_mpf_segment(0, 0, 0)) + len(body)
    offset = length - len(header) - 4 - len(_INDEX_NAME)  # counted from the index's own header
    return b"".join(
        [header, _build_mpf_segment(length, len(gain_map_jpeg), offset), body, gain_map_jpeg]
    )
