"""PNG's chunk structure, for the operations that Pillow does not offer."""

import zlib
from collections.abc import Iterable, Iterator

import numpy as np

Chunk = tuple[bytes, bytes | memoryview]  # name and content

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_NO_FILTER, _UP_FILTER = 0, 2
_MAX_DEFLATE_LEVEL = 12  # libdeflate's


def iter_chunks(data: bytes) -> Iterator[Chunk]:
    """Yield the complete chunks of the PNG `data`, up to IEND."""
    view, offset, name = memoryview(data), len(_SIGNATURE), b""
    while name != b"IEND":
        end = offset + 12 + int.from_bytes(view[offset : offset + 4])
        if end > len(data):
            return
        yield (name := bytes(view[offset + 4 : offset + 8])), view[offset + 8 : end - 4]
        offset = end


def build_png(chunks: Iterable[Chunk]) -> bytes:
    parts: list[bytes | memoryview] = [_SIGNATURE]
    for name, content in chunks:
        checksum = zlib.crc32(content, zlib.crc32(name))
        parts += [len(content).to_bytes(4), name, content, checksum.to_bytes(4)]
    return b"".join(parts)


def insert_chunks(data: bytes, chunks: Iterable[Chunk]) -> bytes:
    """Return the PNG `data` with `chunks` after its IHDR."""
    header_end = len(_SIGNATURE) + 25
    inserted = build_png(chunks)[len(_SIGNATURE) :]
    return b"".join([data[:header_end], inserted, memoryview(data)[header_end:]])


def recompress_indexed(data: bytes, indices: np.ndarray) -> bytes:
    """Return the smallest encoding of a single-channel PNG `data` of (H, W) uint8 `indices`."""
    import imagecodecs

    chunks = [
        (name, bytes(content).rstrip(b"\xff") if name == b"tRNS" else content)  # opaque is implied
        for name, content in iter_chunks(data)
        if name not in (b"IDAT", b"IEND")
    ]
    bit_depth = chunks[0][1][8]
    bits = np.unpackbits(indices[..., None], axis=2)[..., 8 - bit_depth :]
    rows = np.packbits(bits.reshape(len(bits), -1), axis=1)
    differences = np.diff(rows, axis=0, prepend=np.uint8(0))
    repeated = ~differences.any(axis=1, keepdims=True)
    unfiltered, filtered = (
        np.insert(values, 0, filter_type, axis=1)
        for filter_type, values in [(_NO_FILTER, rows), (_UP_FILTER, differences)]
    )
    streams = (
        bytes(imagecodecs.deflate_encode(candidate.tobytes(), _MAX_DEFLATE_LEVEL))
        for candidate in (unfiltered, filtered, np.where(repeated, filtered, unfiltered))
    )
    recompressed = build_png([*chunks, (b"IDAT", min(streams, key=len)), (b"IEND", b"")])
    return min(data, recompressed, key=len)
