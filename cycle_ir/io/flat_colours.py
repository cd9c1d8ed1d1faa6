"""Returns resampled flat artwork to the colours of its source.

The nearest palette colour to a blend of two is often a third, which fringes the edge and costs
bytes. So each blend becomes one of the colours that it was blended from.
"""

import numpy as np

from cycle_ir.io.palette import embed_colours, pack_rgba

_MAX_BLEND_RESIDUAL = 32  # 8-bit levels; allows for the overshoot of a Lanczos filter
_SNAP_FRACTION = 0.48  # not 0.5: even blends are common, and rounding would make their edge ragged
_RGBA_CHANNELS = {1: [0], 2: [0, 3], 3: [0, 1, 2], 4: [0, 1, 2, 3]}


def _project_on_segment(
    points: np.ndarray, start: np.ndarray, end: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the position of each of (..., 4) `points` from 0 to 1, and whether it is a blend."""
    direction, offset = end - start, points - start
    fraction = ((offset * direction).sum(-1) / np.square(direction).sum(-1).clip(1)).clip(0, 1)
    residual = np.abs(offset - fraction[..., None] * direction).max(-1)
    return fraction, residual <= _MAX_BLEND_RESIDUAL


def _snap_row_edges(colours: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """Snap the (H, W) packed `colours` that blend the flat colours to their left and right."""
    is_flat, width = np.isin(colours, palette), colours.shape[1]
    positions = np.arange(width, dtype=np.int32)
    before = np.maximum.accumulate(np.where(is_flat, positions, -1), axis=1)
    after = np.minimum.accumulate(np.where(is_flat, positions, width)[:, ::-1], axis=1)[:, ::-1]
    rows, columns = np.nonzero(~is_flat & (before >= 0) & (after < width))
    left, blend, right = (
        colours[rows, indices] for indices in (before[rows, columns], columns, after[rows, columns])
    )
    fraction, is_blend = _project_on_segment(*map(embed_colours, (blend, left, right)))
    snapped = colours.copy()
    snapped[rows, columns] = np.where(
        is_blend, np.where(fraction < _SNAP_FRACTION, left, right), blend
    )
    return snapped


def _snap_thin_features(colours: np.ndarray, palette: np.ndarray, background: int) -> np.ndarray:
    """Map (N,) `colours` to the nearest in `palette`, preferring blends with `background`."""
    points, choices = embed_colours(colours)[:, None], embed_colours(palette)
    is_blend = _project_on_segment(points, choices[background], choices)[1]
    is_blend[:, background] = is_blend.any(axis=1)
    distances = np.square(points - choices).sum(-1)
    return palette[np.lexsort((distances, ~is_blend))[:, 0]]


def restore_flat_colours(pixels: np.ndarray, palette: np.ndarray, max_colours: int) -> np.ndarray:
    """Return `pixels` with hard edges, in the colours of `palette`.

    Args:
        pixels: (H, W, C) uint8 artwork that has been resampled.
        palette: the (N,) packed colours of the source.
        max_colours: at least N. The most frequent new colours, such as padding, take the rest.
    """
    colours = pack_rgba(pixels)
    distinct, counts = np.unique(colours, return_counts=True)
    by_frequency = distinct[np.argsort(-counts, kind="stable")]
    new_colours = by_frequency[~np.isin(by_frequency, palette)]
    palette = np.union1d(palette, new_colours[: max_colours - len(palette)])
    colours = _snap_row_edges(_snap_row_edges(colours, palette).T, palette).T.copy()
    background = int((palette == by_frequency[0]).argmax())
    remaining = ~np.isin(colours, palette)
    distinct, inverse = np.unique(colours[remaining], return_inverse=True)
    colours[remaining] = _snap_thin_features(distinct, palette, background)[inverse]
    return colours[..., None].view(np.uint8)[..., _RGBA_CHANNELS[pixels.shape[2]]]
