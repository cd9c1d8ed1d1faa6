"""Reading and writing of credits (authorship, captions, rights, dates) and resolution."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD, Base

from cycle_ir.io.credit_fields import DATES, FIELDS, Credits, Text

Dpi = tuple[float, float]

MAIN_TAGS = (Base.Artist, Base.Copyright, Base.ImageDescription, Base.DateTime)
_MAX_EXIF_TEXT_LENGTH = 2000  # JPEG limits EXIF to 64 kB; XMP stores the full text
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]+")
_TIMESTAMP_PATTERN = (
    r"(\d{4})[-:](\d\d)[-:](\d\d)[T ](\d\d:\d\d)(:\d\d)?(?:\.\d+)?(Z|[+-]\d\d:\d\d)?"
)


def _decode_texts(*values: Any) -> list[Text]:
    """Decode legacy metadata strings, which may be Latin-1 or UTF-8."""
    texts = []
    for value in values:
        text = value.decode("latin-1") if isinstance(value, bytes) else value
        if not isinstance(text, str):
            continue
        if not text.isascii():  # avoids a slow import for most photos
            from ftfy import fix_encoding

            text = fix_encoding(text)
        texts.append(Text(_INVALID_XML_CHARACTERS.sub(" ", text).strip()))
    return [text for text in texts if text.text]


def _parse_legacy_date(timestamp: str) -> list[Text]:
    """Convert an EXIF or IPTC date, with optional time and zone, to XMP's format."""
    pattern = r"(\d{4}):?(\d\d):?(\d\d)(?: (\d\d):?(\d\d):?(\d\d)(?:([+-]\d\d):?(\d\d))?)?"
    if not (match := re.match(pattern, timestamp)) or not int(
        match[1]
    ):  # zeros: the clock was not set
        return []
    separators = ("", "-", "-", "T", ":", ":", "", ":")
    return [
        Text(
            "".join(
                separator + part
                for separator, part in zip(separators, match.groups(), strict=True)
                if part
            )
        )
    ]


def _iter_iptc_records(data: bytes) -> Iterator[tuple[int, bytes]]:
    start = re.search(rb"\x1c[\x01\x02]", data)
    offset = start.start() if start else len(data)
    while len(header := data[offset : offset + 5]) == 5 and header[0] == 0x1C:
        offset += 5 + (length := int.from_bytes(header[3:]))
        if header[1] == 2:
            yield header[2], data[offset - length : offset]


def read_exif_tags(exif: Image.Exif) -> dict[int, Any]:
    """Return the readable credit and resolution tags of `exif`, and its Exif IFD."""
    tags: dict[int, Any] = {}
    with suppress(Exception):  # invalid metadata must not prevent decoding
        selected_tags = (*MAIN_TAGS, Base.XResolution, Base.YResolution, Base.ResolutionUnit)
        tags |= {tag: exif[tag] for tag in selected_tags if tag in exif}
        tags |= exif.get_ifd(IFD.Exif)
    return tags


def parse_exif(block: bytes | None) -> dict[int, Any]:
    exif = Image.Exif()
    with suppress(Exception):
        exif.load(block or b"")
    return read_exif_tags(exif)


def read_credits(
    exif: Mapping[int, Any],
    xmp_packets: Iterable[Any] = (),
    iptc: bytes | None = None,
    png: Mapping[Any, Any] | None = None,
) -> Credits:
    """Merge credits. The priority is XMP, IPTC, EXIF, PNG text; for dates EXIF comes first.

    Args:
        exif: values by tag number.
        xmp_packets: XMP packets, of which the first to have a field provides it. Items that are
            not bytes are ignored.
        iptc: IPTC-IIM records.
        png: PNG text chunks by keyword.
    """
    packets = [packet for packet in xmp_packets if packet and isinstance(packet, bytes)]
    if not (exif or packets or iptc or png):
        return {}
    records: dict[int | None, list[bytes]] = {}
    for dataset, value in _iter_iptc_records(iptc or b""):
        records.setdefault(dataset, []).append(value)
    credits: Credits = {}
    for packet in packets:
        from cycle_ir.io.xmp import read_xmp

        credits = read_xmp(packet) | credits

    def parse_date(day: Any, separator: str, time: Any) -> list[Text]:
        return _parse_legacy_date(separator.join(text.text for text in _decode_texts(day, time)))

    for name, date in DATES.items():
        day, time = (records.get(dataset, [b""])[0] for dataset in (date.iptc_day, date.iptc_time))
        exif_date = parse_date(exif.get(date.exif), "", exif.get(date.exif_zone))
        xmp_date = credits.get(name, [])
        xmp_is_more_precise = (
            exif_date and xmp_date and xmp_date[0].text.startswith(exif_date[0].text)
        )
        credits[name] = (
            xmp_date if xmp_is_more_precise else exif_date or xmp_date or parse_date(day, " ", time)
        )
    for name, field in FIELDS.items():
        credits[name] = (
            credits.get(name)
            or _decode_texts(*records.get(field.iptc, ()))
            or _decode_texts(exif.get(field.exif or -1))
            or _decode_texts((png or {}).get(field.png))
        )
    return {name: texts for name, texts in credits.items() if texts}


def normalise_dpi(dpi: Any) -> Dpi | None:
    """Return `dpi` as two floats in (1, 65535), or None if it is invalid."""
    with suppress(TypeError, ValueError, ZeroDivisionError):
        if all(1 < float(density) < 65535 for density in dpi):
            return float(dpi[0]), float(dpi[1])
    return None


def read_exif_dpi(exif: Mapping[int, Any]) -> Dpi | None:
    dpi = normalise_dpi((exif.get(Base.XResolution), exif.get(Base.YResolution)))
    units_per_inch = {2: 1, 3: 2.54}.get(exif.get(Base.ResolutionUnit, 2), 0)
    return dpi and normalise_dpi([density * units_per_inch for density in dpi])


def get_exif_texts(credits: Credits) -> dict[int, str]:
    """Return the fields of `credits` that have an EXIF tag, by tag number."""
    tags = {}
    for name, texts in credits.items():
        field = FIELDS[name]
        text = "; ".join(item.text for item in (texts if field.container == "Seq" else texts[:1]))
        if field.exif and len(text) <= _MAX_EXIF_TEXT_LENGTH:
            tags[field.exif] = text
        elif name in DATES and (match := re.fullmatch(_TIMESTAMP_PATTERN, text)):
            year, month, day, time, seconds, zone = match.groups()
            tags[DATES[name].exif] = f"{year}:{month}:{day} {time}{seconds or ':00'}"
            if zone:
                tags[DATES[name].exif_zone] = zone.replace("Z", "+00:00")
    return tags


def build_exif_block(credits: Credits, dpi: Dpi | None = None, maker_note: bytes = b"") -> bytes:
    if not (credits or dpi or maker_note):
        return b""
    exif = Image.Exif()
    for tag, text in get_exif_texts(credits).items():
        if tag in MAIN_TAGS:
            exif[tag] = text.encode()
        else:  # Pillow knows no type for these, and would store bytes as numbers
            exif.get_ifd(IFD.Exif)[tag] = text
    if maker_note:
        exif.get_ifd(IFD.Exif)[Base.MakerNote] = maker_note
    if dpi:
        exif[Base.XResolution], exif[Base.YResolution], exif[Base.ResolutionUnit] = *dpi, 2
    return exif.tobytes()


def build_xmp_packet(credits: Credits) -> bytes:
    if not credits:
        return b""
    from cycle_ir.io.xmp import write_xmp

    return write_xmp(credits)
