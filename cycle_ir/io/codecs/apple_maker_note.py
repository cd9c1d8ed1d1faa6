"""The two tags of Apple's EXIF maker note from which viewers compute a gain map's headroom."""

import struct
from contextlib import suppress

_HEADER = b"Apple iOS\0\0\1"
_HEADROOM_TAGS = (33, 48)
_SIGNED_RATIONAL, _ENTRY_FORMAT = 10, "HHII"
_ENTRIES_OFFSET = len(_HEADER) + 4


def extract_headroom_note(maker_note: object) -> bytes:
    """Return a maker note with only the headroom tags of `maker_note`, or b"" if it has none.

    The other tags, which include unique identifiers, are dropped.
    """
    if not (isinstance(maker_note, bytes) and maker_note.startswith(_HEADER)):
        return b""
    order = "<" if maker_note.startswith(b"II", len(_HEADER)) else ">"
    values = {}
    with suppress(struct.error):
        (entry_count,) = struct.unpack_from(f"{order}H", maker_note, _ENTRIES_OFFSET - 2)
        for index in range(entry_count):
            tag, value_type, _, offset = struct.unpack_from(
                order + _ENTRY_FORMAT, maker_note, _ENTRIES_OFFSET + 12 * index
            )
            if tag in _HEADROOM_TAGS and value_type == _SIGNED_RATIONAL:
                values[tag] = struct.pack(
                    ">ii", *struct.unpack_from(f"{order}ii", maker_note, offset)
                )
    if not values:
        return b""
    values_offset = _ENTRIES_OFFSET + 12 * len(values) + 4
    entries = (
        struct.pack(f">{_ENTRY_FORMAT}", tag, _SIGNED_RATIONAL, 1, values_offset + 8 * index)
        for index, tag in enumerate(values)
    )
    return b"".join([_HEADER, b"MM", len(values).to_bytes(2), *entries, bytes(4), *values.values()])
