"""Downscaling by exact block averages, in one pass over the pixels in memory order."""

from collections.abc import Callable

import numpy as np

from cycle_ir.image.sizes import Size

_CHUNK_SAMPLES = 1 << 19  # keeps a chunk's intermediate sums in the L2 cache


def choose_block_size(source_size: tuple[int, ...], min_size: Size) -> Size:
    """Return the largest power-of-two block sides that leave at least `min_size` blocks."""
    height, width = (
        1 << max((side // min_side).bit_length() - 1, 0)
        for side, min_side in zip(source_size, min_size, strict=True)
    )
    return height, width


def compute_block_starts(side: int, block_side: int) -> np.ndarray:
    """Return the start indices of mirror-symmetric blocks that cover `side`.

    Unless `block_side` divides `side`, the blocks overlap slightly. Their count is then even,
    so that no start lies halfway between two pixels, where rounding would break the symmetry.
    """
    if side % block_side == 0:
        return np.arange(0, side, block_side)
    block_count = 2 * (side // (2 * block_side) + 1)
    return np.linspace(0, side - block_side, block_count).round().astype(int)


def average_blocks(
    pixels: np.ndarray, block_size: Size, to_uint8: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return the rounded uint8 mean of each block: about (H / h, W / w, C).

    Args:
        pixels: (H, W, C) values, with any strides.
        block_size: (h, w), powers of two that are at most (H, W).
        to_uint8: converts some rows of `pixels` to uint8, keeping their shape.
    """
    if block_size == (1, 1):
        return to_uint8(pixels)
    if abs(pixels.strides[0]) < abs(pixels.strides[1]):
        return average_blocks(pixels.swapaxes(0, 1), block_size[::-1], to_uint8).swapaxes(0, 1)
    if pixels.strides[1] < 0:
        return average_blocks(pixels[:, ::-1], block_size, to_uint8)[:, ::-1]

    (height, width, channel_count), (block_height, block_width) = pixels.shape, block_size
    row_starts = compute_block_starts(height, block_height)
    column_starts = compute_block_starts(width, block_width)
    sample_indices = (column_starts[:, None] * channel_count + np.arange(channel_count)).ravel()
    area, row_length = block_height * block_width, width * channel_count
    sum_dtype = np.min_scalar_type(256 * area - 1)
    means = np.empty((len(row_starts), len(sample_indices)), np.uint8)
    step = max(_CHUNK_SAMPLES // (row_length * block_height), 1)
    for index in range(0, len(means), step):
        starts = row_starts[index : index + step]
        if height % block_height:
            rows = pixels[(starts[:, None] + np.arange(block_height)).ravel()]
        else:
            rows = pixels[starts[0] : starts[-1] + block_height]
        sums = to_uint8(rows).reshape(-1, block_height, row_length).sum(axis=1, dtype=sum_dtype)
        # Sliding sums vectorise; a reduction over interleaved channels does not.
        for level in range(block_width.bit_length() - 1):
            shift = channel_count << level
            sums = sums[:, :-shift] + sums[:, shift:]
        sums = sums.take(sample_indices, axis=1, mode="wrap")  # in range; faster than "raise"
        means[index : index + step] = (sums + area // 2) >> (area.bit_length() - 1)
    return means.reshape(len(means), -1, channel_count)
