"""Shows the captions of a shot in bands of their own, and the other rows between those.

A band's box is top, bottom, left and right, as fractions of the source.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from cycle_ir.features.types import FeatureMaps
from cycle_ir.image.sizes import Size
from cycle_ir.layout.concerns import Concern
from cycle_ir.layout.types import STRIPS, LayoutSolution
from cycle_ir.layout.viewport import map_spans
from cycle_ir.pipeline.composite_plan import Inset
from cycle_ir.pipeline.plan import Plan
from cycle_ir.pipeline.shot_framing import Pane, Shot, solve_panes

_MAX_BAND_HEIGHT, _MIN_BAND_PIXELS = 0.35, 8  # of the output
_TOLERANCE = 0.015  # of the output, by which a band's padding may be cropped
_MAX_STRETCH = 1.1


class BandLayout(NamedTuple):
    panes: list[Pane]
    top: int  # the output row of the first pane
    insets: tuple[Inset, ...]


def diagnose_band(band: np.ndarray, panes: Sequence[Pane], shot: Shot) -> Concern | None:
    """Return None if `panes` always show all of `band`, in shape and inside the safe area."""
    if len(panes) > 1:
        return Concern.CAPTIONS_CUT
    concern = None
    area = np.reshape(shot.options.resolve_safe_area(shot.size) or (0, 0, 1, 1), (2, 2)).T[::-1]
    points = np.linspace(band[::2], band[1::2], 9).T
    for index in shot.timeline.frame_indices:
        solution = panes[0].solutions[index]
        mapped = map_spans(solution, points)
        stretch = np.diff(mapped) / np.diff(points) * shot.params.zoom[:, None]
        interior = np.abs(solution.padding - (0, 1))
        overhang = max(((mapped[:, [0, -1]] - box) * (-1, 1)).max() for box in (area, interior))
        if overhang > _TOLERANCE:
            return Concern.CAPTIONS_CUT
        if stretch.max() > _MAX_STRETCH * stretch.min():
            concern = Concern.TEXT_DEFORMED
    return concern


def _crop_rows(maps: FeatureMaps, start: float, stop: float) -> FeatureMaps:
    """Return the maps of the rows from `start` to `stop`, in arrays of the same shapes."""

    def resample_rows(cells: np.ndarray) -> np.ndarray:
        count = len(cells)
        return cells[(start * count + (stop - start) * (np.arange(count) + 0.5)).astype(int)]

    boxes = maps.boxes.copy()
    boxes[..., :2] = ((boxes[..., :2] - start) / (stop - start)).clip(0, 1)
    boxes[..., 4] *= boxes[..., 1] > boxes[..., 0]
    cropped = jax.tree.map(resample_rows, maps._replace(boxes=None, bars=None))
    return cropped._replace(boxes=boxes, bars=maps.bars * np.float32([0, 1]))


def _uncrop_rows(pane: Pane, start: float, stop: float) -> Pane:
    """Return `pane`, which was solved for the rows from `start` to `stop`, for the whole source."""
    positions = ((np.arange(STRIPS) + 0.5) / STRIPS - start) / (stop - start)
    indices = np.stack([(positions * STRIPS).astype(int).clip(0, STRIPS - 1), np.arange(STRIPS)])
    offset, factor = np.array([start, 0]), np.array([stop - start, 1])
    unique = {id(solution): solution for solution in pane.solutions}
    for key, (scales, window, padding) in unique.items():
        window = offset[:, None] + factor[:, None] * window
        unique[key] = LayoutSolution(np.take_along_axis(scales, indices, 1), window, padding)
    return pane._replace(
        solutions=[unique[id(solution)] for solution in pane.solutions],
        focal_points=[offset + factor * point for point in pane.focal_points],
    )


def _plan_band(band: np.ndarray, source_size: Size, width: int, max_scale: float) -> Plan:
    """Return a plan of an even height that fits the box `band` into `width` output pixels."""
    top, bottom, left, right = band.tolist()
    extent = min(max(right - left, width / (max_scale * source_size[1])), 1)
    left = min(max((left + right - extent) / 2, 0), 1 - extent)
    pixels_per_side = width / (extent * source_size[1]) * source_size[0]
    height = 2 * math.ceil((bottom - top) * pixels_per_side / 2)
    row_extent = min(height / pixels_per_side, 1)
    top = min(max((top + bottom - row_extent) / 2, 0), 1 - row_extent)
    window = top, top + row_extent, left, left + extent
    return Plan(source_size, (height, width), np.ones(1), np.ones(1), window=window)


def solve_band_layout(
    shot: Shot, bands: Sequence[np.ndarray], source_size: Size
) -> BandLayout | None:
    """Return the layout of `shot` with each of `bands` scaled to the output's width.

    With a safe area, the bands have its width, and lie over the image at its top and bottom.
    Returns None if the options forbid it, or if a band would be too large or too small.
    """
    options, (height, width), bars = shot.options, shot.size, shot.maps[0].bars
    start = max([float(bars[0]), *(band[1] for band in bands if band[1] < 0.5)])
    stop = min([1 - float(bars[0]), *(band[0] for band in bands if band[1] >= 0.5)])
    protected = np.flatnonzero(shot.maps[0].protect.any(axis=1)) / len(shot.maps[0].protect)
    if options.layout == "crop" or options.strength < 1 or shot.params.keep > stop - start:
        return None
    if len(protected) and not start <= protected[0] <= protected[-1] < stop:
        return None

    area = np.multiply(options.resolve_safe_area(shot.size) or (0, 0, 1, 1), shot.size[::-1] * 2)
    (left, top), (right, bottom) = (
        (2 * np.ceil(area[:2] / 2)).astype(int),
        area[2:].round().astype(int),
    )
    if options.safe_area:
        right, bottom = right // 2 * 2, bottom // 2 * 2
    insets, max_height = [], _MAX_BAND_HEIGHT * (bottom - top)
    for band in bands:
        plan = _plan_band(band, source_size, max(right - left, 1), float(shot.params.zoom.max()))
        if not _MIN_BAND_PIXELS <= plan.size[0] <= max_height:
            return None
        if band[1] < 0.5:
            insets.append(Inset(plan, int(top), int(left)))
            top += plan.size[0]
        else:
            bottom -= plan.size[0]
            insets.append(Inset(plan, int(bottom), int(left)))
    if options.safe_area:
        options = replace(options, safe_area=tuple(map(float, (left, top, right, bottom))))
        top, bottom = 0, height
    size = int(bottom - top), width
    params = shot.params._replace(
        zoom=np.float32(np.divide(size, source_size) / (stop - start, 1)),
        keep=np.float32(shot.params.keep / (stop - start)),
    )
    maps = [_crop_rows(sample, start, stop) for sample in shot.maps]
    panes = solve_panes(shot._replace(maps=maps, size=size, options=options, params=params))
    return BandLayout([_uncrop_rows(pane, start, stop) for pane in panes], int(top), tuple(insets))
