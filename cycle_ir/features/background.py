"""Maps computed from pixels: texture, the foreground on a plain background, and letterbox bars."""

from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import Array

from cycle_ir.features.types import CELLS, FINE_CELLS

# Gradient magnitudes, in levels of 0..1: of a flat background, of texture, and of an edge.
_FLAT_GRADIENT, _TEXTURE_GRADIENT, _EDGE_GRADIENT = 3.5 / 255, 8 / 255, 12 / 255
_MIN_FLAT_BORDER, _MIN_FLAT_AREA = 0.95, 0.4  # fractions that a flat background covers
_MAX_PLAIN_VARIATION = 0.065  # of the border's levels over their mean, which allows some grain
_BAR_TOLERANCE, _MIN_BAR_FRACTION, _MIN_BAR_EDGE = 12 / 255, 0.015, 0.6


def make_pooling_matrix(
    count: int, cells: int, start: Array | float = 0, stop: Array | float = 1
) -> Array:
    """Return (count, cells) weights that average the cells over `count` parts of start..stop."""
    xp = jnp if isinstance(start, Array) else np  # the layout also runs in NumPy
    edges = (start + (stop - start) * np.arange(count + 1, dtype=np.float32) / count)[
        :, None
    ] * cells
    first = np.arange(cells, dtype=np.float32)[None]
    overlap = xp.minimum(edges[1:], first + 1) - xp.maximum(edges[:-1], first)
    overlap = xp.maximum(overlap - 1e-3, 0)
    return overlap / (overlap.sum(axis=1, keepdims=True) + 1e-9)


def _pool_map(values: Array, cells: int) -> Array:
    rows, columns = (make_pooling_matrix(cells, side) for side in values.shape)
    return rows @ values @ columns.T


def _compute_gradient(plane: Array) -> Array:
    return jnp.abs(plane[1:, 1:] - plane[:-1, 1:]) + jnp.abs(plane[1:, 1:] - plane[1:, :-1])


def _get_border(plane: Array) -> Array:
    return jnp.concatenate([plane[1], plane[-2], plane[:, 1], plane[:, -2]])


def _find_outlines(gradient: Array) -> Array:
    """Return the outlines on a flat background, which span the foreground's rows and columns."""
    is_flat, is_edge = gradient < _FLAT_GRADIENT, gradient > _EDGE_GRADIENT
    has_flat_background = _get_border(is_flat).mean() > _MIN_FLAT_BORDER
    has_flat_background &= is_flat.mean() > _MIN_FLAT_AREA
    # An edge that runs from side to side only separates two backgrounds.
    edges = is_edge.astype(jnp.float32)
    edges *= (edges.mean(axis=0, keepdims=True) < 0.97) & (edges.mean(axis=1, keepdims=True) < 0.97)
    return has_flat_background & (_pool_map(edges, FINE_CELLS) > 0.05)


def _measure_bar(fractions: Array) -> Array:
    """Return the thickness of two equal bars, from each line's fraction of non-bar pixels."""
    first, last = jnp.argmax(fractions > 0.01), jnp.argmax(fractions[::-1] > 0.01)
    # A dark image may fade into one of its bars, but a straight edge shows on the other.
    has_edge = jnp.maximum(fractions[first + 1], fractions[::-1][last + 1]) > _MIN_BAR_EDGE
    thickness = (jnp.maximum(first, last) + 1.5) / len(fractions)  # with its blurred edge
    is_bar = has_edge & (jnp.abs(first - last) <= 2) & (thickness < 0.4)
    return thickness * (is_bar & (jnp.minimum(first, last) > _MIN_BAR_FRACTION * len(fractions)))


def extract_background_maps(image: Array, subject: Array) -> dict[str, Array]:
    """Return `detail`, `things` and `bars` of `FeatureMaps`.

    Args:
        image: A small (H, W, 3) RGB image in 0..1.
        subject: Its subject map in 0..1, at any resolution.
    """
    red, green, blue = jnp.moveaxis(image, 2, 0)
    grey = 0.3 * red + 0.59 * green + 0.11 * blue
    planes = grey, (red - green) / 2, (blue - green) / 2  # two colours may be equally bright
    gradient = reduce(jnp.maximum, map(_compute_gradient, planes))
    differs = (jnp.abs(grey - grey[1, 1]) > _BAR_TOLERANCE).astype(jnp.float32)
    bars = jnp.stack([_measure_bar(differs.mean(axis=axis)) for axis in (1, 0)])
    # Bars on all four sides are a frame or a mat, which somebody chose.
    bars = jnp.where(bars.min() > 0, 0, bars)
    border = _get_border(image)
    is_plain = border.std(axis=0).max() < _MAX_PLAIN_VARIATION * jnp.maximum(border.mean(), 0.3)
    things = _find_outlines(gradient) | (is_plain & (_pool_map(subject, FINE_CELLS) > 0.5))
    return {
        "detail": _pool_map(jnp.minimum(gradient / _TEXTURE_GRADIENT, 1), CELLS),
        "things": (things & (bars.max() == 0)).astype(jnp.float32),
        "bars": bars,
    }
