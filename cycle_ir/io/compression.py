"""Choice of encoder options: the requested quality, or else a match for the source's."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from cycle_ir.image import pixels as px
from cycle_ir.io.formats import DEFAULT_QUALITY, WRITABLE
from cycle_ir.io.picture import EncoderOptions, Picture, make_frame

Encoder = Callable[[Picture, EncoderOptions], bytes]

# The qualities in a column have equal luma PSNR; `python -m benchmarks.formats` measures them.
_EQUIVALENT_QUALITIES = {
    "JPEG": (10, 30, 50, 75, 85, 95, 100),
    "WEBP": (2, 18, 31, 57, 78, 91, 99),
    "AVIF": (19, 38, 46, 57, 66, 86, 99),
    "JXL": (13, 44, 60, 75, 83, 93, 99),
    "HEIF": (16, 27, 32, 39, 45, 60, 99),
}
_MIN_FULL_CHROMA_QUALITY = 90
_MIN_DOWNSCALED_QUALITY = 75  # downscaling by 2 or more removes the source's artefacts
_MAX_QUALITY_REDUCTION = 20  # quality steps, to stay within the source's file size
_SAVING_PER_QUALITY_STEP = 0.015  # lower estimate, as a fraction of the file size
_ANIMATION_QUALITY = 80  # inter-frame prediction makes the file size uninformative
_TILE_SIDE, _TILES_PER_AXIS = 64, 5  # of the sample that `probe_quality` encodes
_MAX_FLAT_COLOURS = 32  # a larger palette suggests shading, whose blends are not edges
_PROBE_QUALITIES = (35, 50, 65, 75, 80, 85, 90, 93, 96)


def _convert_quality(quality: float, format: str) -> int:
    """Convert a JPEG `quality` to the equivalent on the scale of `format`."""
    return round(
        float(np.interp(quality, _EQUIVALENT_QUALITIES["JPEG"], _EQUIVALENT_QUALITIES[format]))
    )


def _make_options(quality: int) -> EncoderOptions:
    return EncoderOptions(quality, full_chroma=quality >= _MIN_FULL_CHROMA_QUALITY)


def _sample_tiles(pixels: np.ndarray) -> np.ndarray:
    """Return a mosaic of evenly spaced tiles, aligned with the codec's block grid."""

    def select_indices(side: int) -> np.ndarray:
        if side <= _TILE_SIDE * _TILES_PER_AXIS:
            return np.arange(side)
        tiles = (
            (np.arange(_TILES_PER_AXIS) + 0.5) * (side // _TILE_SIDE) / _TILES_PER_AXIS
        ).astype(int)
        return (tiles[:, None] * _TILE_SIDE + np.arange(_TILE_SIDE)).ravel()

    return pixels[np.ix_(select_indices(pixels.shape[0]), select_indices(pixels.shape[1]))]


def probe_quality(picture: Picture, encode: Encoder, length: int) -> Picture:
    """Attach a lazy quality estimate to a lossy `picture` whose file does not record one.

    The estimate is the quality at which a sample has the file's bytes per pixel.

    Args:
        picture: the decoded file.
        encode: the encoder of its format.
        length: the file size in bytes, without metadata.
    """
    frame, format = picture.frames[0], picture.format
    sample, area = _sample_tiles(frame.pixels), math.prod(frame.size)

    def measure_length(pixels: np.ndarray, quality: int) -> int:
        still = Picture([make_frame(px.convert_dtype(pixels, np.uint8))], format)
        return len(encode(still, _make_options(_convert_quality(quality, format))))

    @cache
    def estimate_quality() -> float:
        header_length = measure_length(sample[:1, :1], _PROBE_QUALITIES[0])
        target_length = (
            header_length + (length - header_length) * math.prod(sample.shape[:2]) / area
        )
        measure_probe = cache(lambda index: measure_length(sample, _PROBE_QUALITIES[index]))
        upper_index = bisect_left(
            range(len(_PROBE_QUALITIES) - 1), target_length, lo=1, key=measure_probe
        )
        lengths = measure_probe(upper_index - 1), measure_probe(upper_index)
        return float(
            np.interp(target_length, lengths, _PROBE_QUALITIES[upper_index - 1 : upper_index + 1])
        )

    get_quality = estimate_quality if picture.loop_count is None else lambda: _ANIMATION_QUALITY
    return replace(picture, origin=picture.origin._replace(quality=get_quality))


def _encode_lossy(
    encode: Encoder, picture: Picture, format: str, source_quality: float, max_bytes: float
) -> bytes:
    if 4 * math.prod(picture.frames[0].size) <= picture.origin.area:
        source_quality = max(source_quality, _MIN_DOWNSCALED_QUALITY)
    options = _make_options(_convert_quality(source_quality, format))
    if picture.origin.full_chroma is not None:
        options = options._replace(full_chroma=picture.origin.full_chroma)
    first_attempt = data = encode(picture, options)
    min_quality = max(options.quality - _MAX_QUALITY_REDUCTION, 1)
    while len(data) > max_bytes:
        if format == "JPEG" and not options.optimise:
            options = options._replace(optimise=True)
        elif options.quality > min_quality:
            steps = math.log(len(data) / max_bytes) / _SAVING_PER_QUALITY_STEP
            lower_quality = options.quality - max(
                min(math.ceil(steps), _MAX_QUALITY_REDUCTION // 2), 2
            )
            options = options._replace(quality=max(lower_quality, min_quality))
        else:  # `max_bytes` is unreachable, so keep the original quality
            return first_attempt
        data = encode(picture, options)
    return data


def _encode_with_palette(
    encode: Encoder, picture: Picture, source_colours: int, max_bytes: float
) -> bytes:
    """Encode with as many extra colours, for interpolated edges, as `max_bytes` allows."""
    colours = min(8 * source_colours, 256)
    while colours > source_colours:
        if len(data := encode(picture, EncoderOptions(0, colours=colours))) <= max_bytes:
            return data
        colours //= 3
    palette = picture.origin.palette
    if palette is not None and source_colours <= _MAX_FLAT_COLOURS:
        from cycle_ir.io.flat_colours import restore_flat_colours

        frames = [
            replace(frame, pixels=restore_flat_colours(frame.pixels, palette, source_colours))
            for frame in picture.frames
        ]
        picture = replace(picture, frames=frames)
    data = encode(picture, options := EncoderOptions(0, colours=source_colours))
    if len(data) > max_bytes and picture.format == "PNG" and picture.loop_count is None:
        return encode(picture, options._replace(optimise=True))
    return data


def compress_picture(encode: Encoder, picture: Picture, format: str, quality: int | None) -> bytes:
    """Encode `picture` with `encode`, the encoder of `format`, at `quality` in 1..100.

    If `quality` is None, match `picture.origin`, within its file size where possible.
    """
    origin = picture.origin
    if quality is not None:
        return encode(picture, _make_options(quality))
    comparable = format == picture.format and math.prod(picture.frames[0].size) <= origin.area
    max_bytes = origin.length if comparable else math.inf
    if origin.colours and WRITABLE[format].palette:
        return _encode_with_palette(encode, picture, origin.colours, max_bytes)
    if origin.quality and format in _EQUIVALENT_QUALITIES:
        return _encode_lossy(encode, picture, format, origin.quality(), max_bytes)
    lossless = origin.lossless and format in ("WEBP", "JXL")
    return encode(picture, _make_options(100 if lossless else DEFAULT_QUALITY))
