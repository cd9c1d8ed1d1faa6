"""ISO base media file format boxes, as used by AVIF, HEIF, JPEG XL and JPEG 2000."""

from collections.abc import Iterator

Buffer = bytes | bytearray | memoryview


def iter_boxes(data: Buffer) -> Iterator[tuple[bytes, memoryview]]:
    """Yield the name and a view of the content of each top-level box in `data`."""
    remaining = memoryview(data)
    while len(remaining) >= 8:
        length, header_length = int.from_bytes(remaining[:4]) or len(remaining), 8
        if length == 1:
            length, header_length = int.from_bytes(remaining[8:16]), 16
        yield bytes(remaining[4:8]), remaining[header_length:length]
        remaining = remaining[max(length, header_length) :]


def find_box(data: Buffer, *path: bytes) -> memoryview:
    """Return the content of the first box along `path`, or an empty view if there is none."""
    for name in path:
        data = next((content for box_name, content in iter_boxes(data) if box_name == name), b"")
    return memoryview(data)


def build_box(name: bytes, *parts: Buffer) -> bytes:
    return b"".join([(8 + sum(map(len, parts))).to_bytes(4), name, *parts])
