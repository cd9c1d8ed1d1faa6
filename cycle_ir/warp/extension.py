"""Extrapolating an image's background beyond its edge, for NumPy and JAX arrays alike."""

from typing import Any

from cycle_ir.warp.filters import Array

_EDGE_DEPTH = 5  # rows of the edge that give the background colour
_MEDIAN_RADIUS = 4  # samples; a running median removes noise but keeps a step sharp
_NOISE_LEVEL = 3 / 255  # smaller differences are noise
_SLOPE_DEPTH = 0.04  # the fraction of the image over which the background's slope is measured
_SLOPE_DECAY = 8  # the slope's decay length in the padding, in multiples of that depth


def _get_slope_depth(xp: Any, row_count: Array) -> Array:
    return xp.floor(_SLOPE_DEPTH * row_count + 1e-3).astype(int)


def get_sampled_rows(row_count: Array) -> Array:
    """Return the distances from the edge of the rows that `extrapolate_background` takes."""
    xp = row_count.__array_namespace__()
    depth, offsets = _get_slope_depth(xp, row_count), xp.arange(_EDGE_DEPTH)
    return xp.minimum(xp.concatenate([offsets, depth + offsets, 2 * depth[None]]), row_count - 1)


def _estimate_edge_colour(edge: Array, noise: float) -> Array:
    """Return the denoised (W, C) colour of the (rows, W, C) pixels `edge`."""
    xp = edge.__array_namespace__()
    line = xp.sort(edge, axis=0)[len(edge) // 2]
    step = max(len(line) // 400, 1)
    padded = xp.pad(line, ((step * _MEDIAN_RADIUS,) * 2, (0, 0)), "reflect")
    samples = [padded[step * index :][: len(line)] for index in range(2 * _MEDIAN_RADIUS + 1)]
    line = xp.sort(xp.stack(samples, axis=-1))[..., _MEDIAN_RADIUS]
    # Residual noise would draw streaks, so it is averaged out except at steps above `noise`.
    radius = len(line) // 40 + 1
    padded = xp.pad(line - line[:1], ((radius + 1, radius), (0, 0)), "reflect", reflect_type="odd")
    sums = xp.cumsum(padded, axis=0, dtype=float)
    smooth = line[:1] + (sums[2 * radius + 1 :] - sums[: len(line)]) / (2 * radius + 1)
    return xp.where(xp.abs(smooth - line).max(axis=1, keepdims=True) < noise, smooth, line)


def extrapolate_background(
    rows: Array, row_count: Array, distances: Array, white: float
) -> tuple[Array, Array]:
    """Continue an edge's colour outwards, with a decaying slope.

    Args:
      rows: (11, W, C) float32, the image's rows at `get_sampled_rows(row_count)`.
      row_count: () integer, the image's height.
      distances: (D,) distances of the padding's rows from the edge, from 1 up.
      white: the value of white in `rows`.

    Returns:
      Weights (D, 2) and lines (2, W, C), whose product is the padding.
    """
    xp, noise = rows.__array_namespace__(), _NOISE_LEVEL * white
    edge_colour = _estimate_edge_colour(rows[:_EDGE_DEPTH], noise)
    inner_rows = xp.stack([rows[_EDGE_DEPTH:-1].mean(axis=0), rows[-1]])
    change, total_change = xp.median(edge_colour[None] - inner_rows, axis=1)
    # A background's slope is small, continues inwards, and is constant along most of the edge.
    is_steady = xp.abs(total_change - 2 * change).max() < noise / 2
    is_steady &= xp.abs(change).max() < 5 * noise
    limit_colour = edge_colour + xp.where(is_steady, _SLOPE_DECAY * change, 0)[None]
    lines = xp.stack([edge_colour, limit_colour])
    lines = lines.clip(xp.minimum(edge_colour.min(), 0), xp.maximum(edge_colour.max(), white))
    decay_length = _SLOPE_DECAY * xp.maximum(_get_slope_depth(xp, row_count), 1)
    fade = xp.exp(-(distances + 2) / decay_length)
    return xp.stack([fade, 1 - fade], axis=1), lines
