"""Hiding collapsed strips, for NumPy and JAX arrays alike.

A run of strips with a scale near 0 would show as a sliver of its mean colour, with a hard edge on
each side. Its output pixels are replaced by a cross-fade of the mirrored pixels on both sides.
"""

from typing import NamedTuple

from cycle_ir.warp.filters import Array

# A pixel is collapsed above this multiple of the median source extent. The paper's layout stays
# below it, since its scales span 11 to 1.
_COLLAPSE_RATIO = 12
_BLEND_RADIUS = 1 / 200  # fractions of the axis's length
_MAX_SEAM_WIDTH = 0.06  # a wider run is visible content, however compressed


class SeamBlend(NamedTuple):
    """Output pixel i becomes (1 - weight[i]) * pixel[before[i]] + weight[i] * pixel[after[i]]."""

    before: Array
    after: Array
    weight: Array


def get_collapse_threshold(median_extents: Array) -> Array:
    """Return the source extent above which a pixel is collapsed, given each axis's median.

    The larger median counts, so that a rigid subject in a stretched background is not collapsed.
    """
    return _COLLAPSE_RATIO * median_extents.max()


def can_collapse(slopes: Array) -> bool:
    """Whether an axis with these scales needs checking for collapsed pixels."""
    return bool(slopes.max() > _COLLAPSE_RATIO * slopes.min())


def _find_neighbours(is_marked: Array) -> tuple[Array, Array]:
    """Return the last marked index up to each index, and the first from it on, or far outside."""
    xp, length = is_marked.__array_namespace__(), len(is_marked)
    indices = xp.arange(length)
    previous = xp.maximum.accumulate(xp.where(is_marked, indices, -2 * length))
    return previous, xp.minimum.accumulate(xp.where(is_marked, indices, 3 * length)[::-1])[::-1]


def compute_seam_blend(is_collapsed: Array, start: Array, stop: Array) -> SeamBlend:
    """Return the blend for (length,) booleans `is_collapsed`, within the pixels `start` to `stop`.

    Outside the seams, `before` and `after` are each pixel's own index.
    """
    xp = is_collapsed.__array_namespace__()
    indices = xp.arange(len(is_collapsed))
    radius = 1 + (stop - start) * _BLEND_RADIUS
    previous, following = _find_neighbours(is_collapsed)
    is_inside = (indices >= start) & (indices < stop)
    is_clean = is_inside & (xp.minimum(indices - previous, following - indices) > radius)
    left, right = _find_neighbours(is_clean)
    has_left, has_right = left >= 0, right < len(indices)
    width = xp.minimum(right, stop) - xp.maximum(left + 1, start)
    is_seam = is_inside & ~is_clean & (width <= 1 + 2 * radius + _MAX_SEAM_WIDTH * (stop - start))
    is_seam &= has_left | has_right
    weight = xp.where(
        has_left & has_right, (indices - left) / xp.maximum(right - left, 1), has_right
    )
    before, after = (
        xp.where(is_seam, xp.clip(mirrored, start, stop - 1), indices)
        for mirrored in (2 * left + 1 - indices, 2 * right - 1 - indices)
    )
    return SeamBlend(before, after, weight * is_seam)
