"""From a layout solution to whole pixels. For NumPy and JAX arrays alike, so it can be traced."""

from typing import Any, NamedTuple

from cycle_ir.features.types import FeatureMaps
from cycle_ir.image.sizes import Size
from cycle_ir.layout.types import LayoutSolution

_UNIFORM_TOLERANCE = 0.003  # scales this close are made equal, which turns the warp into a copy
_MAX_FLAT_DETAIL = 0.12  # along a side whose background padding can extend


class Geometry(NamedTuple):
    """Each field holds rows, then columns."""

    scales: Any  # (2, STRIPS)
    window: Any  # (2, 2): the crop's start and stop, as fractions of the source
    margins: Any  # (2, 2) integers: the padding before and after, in output pixels


def snap_solution(
    solution: LayoutSolution, source_size: Size, size: Size, *, still: bool = True
) -> Geometry:
    """Round `solution` for an image of `source_size` and an output of `size`.

    If `still`, the window starts on a source pixel, so that a plain crop is a copy.
    """
    xp, strip_count = solution.scales.__array_namespace__(), solution.scales.shape[1]
    # A solver's float32 rounding must not crop a side that it means to keep whole.
    window = xp.where(solution.window > 1 - 1e-5, 1, solution.window * (solution.window > 1e-5))
    (start, stop), scales = window.astype(float).T, solution.scales
    source_lengths, lengths, extent = xp.asarray(source_size), xp.asarray(size), stop - start
    strips = xp.arange(strip_count)[None]
    is_visible = (strips + 1 > start[:, None] * strip_count) & (
        strips <= stop[:, None] * strip_count
    )
    is_visible |= not still
    largest = xp.where(is_visible, scales, 0).max(axis=1, keepdims=True)
    smallest = xp.where(is_visible, scales, xp.inf).min(axis=1, keepdims=True)
    if still:
        last_start = xp.floor((1 - extent) * source_lengths + 0.01)
        last_start = xp.minimum(last_start, source_lengths - 1)
        start = xp.minimum(xp.round(start * source_lengths), last_start) / source_lengths
    padding = solution.padding.astype(float) * lengths[:, None]
    total = xp.minimum(xp.round(padding.sum(axis=1)).astype(int), lengths - 1)
    before = xp.minimum(xp.floor(padding[:, 0] + 0.25).astype(int), total)
    return Geometry(
        xp.where(largest - smallest < _UNIFORM_TOLERANCE, 1, scales),
        xp.stack([start, xp.minimum(start + extent, 1)], axis=1),
        xp.stack([before, total - before], axis=1),
    )


def has_flat_border(maps: FeatureMaps, padding: Any) -> Any:
    """Whether the padded sides are plain enough to extend. `padding` is a solution's."""
    xp, is_flat = maps.detail.__array_namespace__(), maps.detail < _MAX_FLAT_DETAIL
    flat_fraction = xp.where(
        padding[0].sum() >= padding[1].sum(),
        xp.stack([is_flat[0], is_flat[-1]]).mean(),
        xp.stack([is_flat[:, 0], is_flat[:, -1]]).mean(),
    )
    return (maps.things.any() | (flat_fraction > 0.95)) & ~maps.bars.any()
