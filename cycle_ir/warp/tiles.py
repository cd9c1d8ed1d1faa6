"""The grid warp in NumPy for images of any size, tile by tile.

The positions come from `Axis` and the weights from `filters`; a test keeps them equal to those of
`grid_warp`. Filtering is a few small matrix products, so nothing is compiled and the floats stay in
the CPU cache. Cropped pixels are never read, and unchanged pixels are copied.
"""

from functools import lru_cache

import numpy as np

from cycle_ir.image.pixels import get_white_level
from cycle_ir.runtime.threads import run_in_threads
from cycle_ir.warp.axis_mapping import Axis
from cycle_ir.warp.filters import Filter
from cycle_ir.warp.spans import Span, build_spans

_TILE_HEIGHT, _TILE_ROW_VALUES = 192, 1536  # rows, and values in each
_BLOCK_SIZE = 8  # outputs of one matrix; more would mostly multiply zeros
_MAX_CHANNELS = 4  # filtered together, since the cost of each grows with their number
_MAX_TILE_VALUES = 1 << 22
_VALUES_PER_THREAD = 1 << 21
_MAX_THREADS = 8


def _copy_pixels(target: np.ndarray, source: np.ndarray) -> None:
    """Copy a transposed view channel by channel, since NumPy would copy it pixel by pixel."""
    if all(part.strides[1] == part.shape[2] * part.strides[2] for part in (target, source)):
        target[...] = source
    else:
        for channel in range(source.shape[2]):
            target[..., channel] = source[..., channel]


def _read_tile(pixels: np.ndarray, rows: range, columns: range) -> np.ndarray:
    """Return `rows` and `columns` of `pixels` as float32, with zeros out of bounds."""
    in_bounds = pixels[max(rows.start, 0) : rows.stop, max(columns.start, 0) : columns.stop]
    shape = len(rows), len(columns), pixels.shape[2]
    tile = (np.empty if in_bounds.shape == shape else np.zeros)(shape, np.float32)
    top, left = max(-rows.start, 0), max(-columns.start, 0)
    _copy_pixels(tile[top : top + in_bounds.shape[0], left : left + in_bounds.shape[1]], in_bounds)
    return tile


def _scale_colour(tile: np.ndarray, factor: np.ndarray) -> None:
    for channel in range(tile.shape[2] - 1):
        tile[..., channel] *= factor


def _warp_tile(
    pixels: np.ndarray, out: np.ndarray, vertical: Span, horizontal: Span, max_alpha: float | None
) -> None:
    """Warp one tile. `max_alpha` is the opaque value if the last channel is alpha, else None."""
    target = out[
        vertical.output.start : vertical.output.stop,
        horizontal.output.start : horizontal.output.stop,
    ]
    if vertical.weights is None and horizontal.weights is None:
        _copy_pixels(
            target,
            pixels[
                vertical.source.start : vertical.source.stop,
                horizontal.source.start : horizontal.source.stop,
            ],
        )
        return
    tile = _read_tile(pixels, vertical.source, horizontal.source)
    if max_alpha and tile[..., -1].min() == max_alpha:
        max_alpha = None
    if max_alpha:
        _scale_colour(tile, tile[..., -1].copy())
    values = tile.reshape(len(tile), -1)
    # The horizontal product costs more, so it runs on the smaller number of rows.
    if len(vertical.output) < len(vertical.source):
        values = horizontal.filter_values(vertical.filter_values(values, 0), 1)
    else:
        values = vertical.filter_values(horizontal.filter_values(values, 1), 0)
    tile = values.reshape(len(values), -1, pixels.shape[2])
    if max_alpha:
        alpha = tile[..., -1].copy()
        _scale_colour(tile, 1 / np.where(alpha > 1e-6 * max_alpha, alpha, np.inf))
    if out.dtype.kind == "u":
        np.rint(values, out=values).clip(0, get_white_level(out.dtype), out=values)
    _copy_pixels(target, tile[: target.shape[0], : target.shape[1]])


def _warp_tiles(
    pixels: np.ndarray,
    out: np.ndarray,
    vertical: list[Span],
    horizontal: list[Span],
    max_alpha: float | None,
) -> None:
    channels, tiles = pixels.shape[2], []
    for band in vertical:
        for column in horizontal:
            if band.weights is None and column.weights is None:
                tiles.append((band, column))
                continue
            area = _TILE_HEIGHT * _TILE_ROW_VALUES // channels
            bands = band.split_copy(area // len(column.source) + 1)
            columns = column.split_copy(area // len(band.source) + 1)
            tiles += [(part, other) for part in bands for other in columns]
    value_count = sum(len(band.source) * len(column.source) for band, column in tiles) * channels
    thread_count = min(max(value_count, out.size) // _VALUES_PER_THREAD, _MAX_THREADS)
    run_in_threads(
        lambda tile: _warp_tile(pixels, out, tile[0], tile[1], max_alpha), tiles, thread_count
    )


def _to_key(axis: Axis) -> bytes:
    return np.array(axis, float).tobytes()


@lru_cache(maxsize=16)  # a clip's frames, and its chroma planes, mostly share their axes
def _get_spans(
    axis_key: bytes, source_length: int, length: int, filter: Filter, channels: int
) -> list[Span]:
    """Return the spans across pixels of `channels` values, or down the rows if that is 0."""
    arguments = Axis(*np.frombuffer(axis_key).reshape(2, -1)), source_length, length, filter
    if not channels:
        return build_spans(*arguments, _BLOCK_SIZE, _TILE_HEIGHT)
    block_size = 2 * _BLOCK_SIZE if channels == 1 else _BLOCK_SIZE
    spans = build_spans(*arguments, block_size, _TILE_ROW_VALUES // channels)
    return [span.interleave_channels(channels) for span in spans]


def render_tiles(
    pixels: np.ndarray,
    out: np.ndarray,
    rows: Axis,
    columns: Axis,
    filter: Filter,
    alpha: bool = False,
) -> None:
    """Warp (H, W, C) `pixels` into (h, w, C) `out` by the mappings `rows` and `columns`.

    `out` holds unsigned integers or floats; with the filter "nearest", any type. `alpha` says
    whether the last channel is straight alpha.
    """
    (height, width, channels), size = pixels.shape, out.shape[:2]
    if filter == "nearest":
        centres = (
            rows.compute_footprints(height, size[0])[0],
            columns.compute_footprints(width, size[1])[0],
        )
        sampled_rows = pixels.take(centres[0].astype(int), 0, mode="clip")
        sampled_rows.take(centres[1].astype(int), 1, out, "clip")
        return
    if channels > _MAX_CHANNELS:
        for first in range(0, channels, _MAX_CHANNELS):
            part = np.s_[..., first : first + _MAX_CHANNELS]
            render_tiles(pixels[part], out[part], rows, columns, filter)
        return
    vertical = _get_spans(_to_key(rows), height, size[0], filter, 0)
    horizontal = _get_spans(_to_key(columns), width, size[1], filter, channels)
    max_alpha = get_white_level(pixels.dtype) if alpha else None
    max_height, max_width = (
        max((len(span.source) for span in axis if span.weights is not None), default=0)
        for axis in (vertical, horizontal)
    )
    # A large reduction is done one axis at a time.
    if max_height * max_width * channels > _MAX_TILE_VALUES:
        intermediate = np.empty((size[0], width, channels), np.float32)
        _warp_tiles(pixels, intermediate, vertical, [Span(range(width), range(width))], max_alpha)
        pixels, vertical = intermediate, [Span(range(size[0]), range(size[0]))]
    _warp_tiles(pixels, out, vertical, horizontal, max_alpha)
