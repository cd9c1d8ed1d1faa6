"""The problem that a solver sees: without letterbox bars, and with the shrink axis first."""

from typing import NamedTuple

import jax
import numpy as np

from cycle_ir.features.background import make_pooling_matrix
from cycle_ir.features.box_decoding import THRESHOLDS, compute_offsets_from_map, decode_boxes
from cycle_ir.features.types import FINE_CELLS, FeatureMaps
from cycle_ir.layout import weights as w
from cycle_ir.layout.arrays import (
    Array,
    clip_values,
    compute_product,
    get_namespace,
    is_known_zero,
    stop_gradient,
    to_float,
)
from cycle_ir.layout.detections import rank_detections
from cycle_ir.layout.energy import StripCosts, compute_strip_costs
from cycle_ir.layout.profiles import get_centres
from cycle_ir.layout.solver import Warp
from cycle_ir.layout.types import STRIPS, Detections, LayoutParams, LayoutSolution
from cycle_ir.models.detector_layers import CLASS_NAMES

_BAR_REMOVAL_CHANGE = 0.25  # the change of aspect ratio by which bars have left the fill axis too


class LayoutProblem(NamedTuple):
    frame: Array  # (2, 2): the part of the image that it concerns
    shrink_axis: Array
    crop_fraction: Array  # of the frame's shrink axis that a plain crop shows
    keep: Array  # of the frame

    def swap_axes(self, pair: Array) -> Array:
        """Reorder the first axis of `pair` from rows and columns to shrink and fill, or back."""
        return get_namespace(pair, self.shrink_axis).where(self.shrink_axis == 0, pair, pair[::-1])


def make_problem(maps: FeatureMaps, params: LayoutParams) -> LayoutProblem:
    """Return what is left to solve once the letterbox bars of `maps` are cropped."""
    xp = get_namespace(*maps, *params)
    visible = params.zoom / params.zoom.max()
    bars = xp.zeros(2, np.float32) if maps.bars is None else 2 * maps.bars
    progress = xp.minimum((1 - visible.min()) / _BAR_REMOVAL_CHANGE, 1)
    removed = xp.where(visible < 1, xp.minimum(bars, 1 - visible), bars * progress)
    removed = xp.minimum(removed, 1 - params.keep)
    if maps.protect is not None and not is_known_zero(removed):
        is_protected = [maps.protect.max(axis=axis) > 0.5 for axis in (1, 0)]
        free = xp.stack([(each | each[::-1]).argmax() / len(each) for each in is_protected])
        removed = xp.minimum(removed, xp.where(is_protected[0].any(), 2 * to_float(free), 1))
    visible /= 1 - removed
    frame = xp.stack([removed / 2, 1 - removed / 2], axis=1)
    keep = params.keep / (1 - removed).prod()
    return LayoutProblem(frame, xp.argmin(visible), visible.min() / visible.max(), keep)


def crop_maps(maps: FeatureMaps, frame: Array) -> FeatureMaps:
    """Return the maps of the (2, 2) `frame`: none missing, and all FINE_CELLS x FINE_CELLS."""

    xp = get_namespace(frame)
    matrices: dict[tuple[int, int], Array] = {}

    def resample(cells: Array | None) -> Array:
        if cells is None or is_known_zero(cells):
            return xp.zeros((FINE_CELLS, FINE_CELLS), np.float32)
        for key in set(enumerate(cells.shape)) - matrices.keys():
            matrices[key] = make_pooling_matrix(FINE_CELLS, key[1], *frame[key[0]])
        return compute_product(
            compute_product(matrices[0, cells.shape[0]], cells), matrices[1, cells.shape[1]].T
        )

    def binarise(mask: Array) -> Array:
        """Threshold `mask`. One at twice the strips' resolution is max-pooled, which is faster."""
        if is_known_zero(mask):
            return mask
        if mask.shape == (2 * FINE_CELLS,) * 2:
            mask = xp.maximum(mask[::2], mask[1::2])
            mask = xp.maximum(mask[:, ::2], mask[:, 1::2])
        return to_float(mask > 0.5)

    masks = {
        name: binarise(cells)
        for name in ("protect", "discard")
        if (cells := getattr(maps, name)) is not None
    }
    cropped = FeatureMaps(*map(resample, maps._replace(boxes=None, bars=None, **masks)))
    if maps.boxes is None:
        classes = stop_gradient(xp.stack([getattr(cropped, name) for name in CLASS_NAMES]))
        thresholds = xp.array([THRESHOLDS[name] for name in CLASS_NAMES])
        offsets = jax.vmap(compute_offsets_from_map)(classes, thresholds)
        boxes = xp.asarray(jax.vmap(decode_boxes)(classes, offsets))
        return cropped._replace(boxes=boxes, bars=None)
    start, stop = frame.T.repeat(2, axis=1)[:, None, None]
    sides = ((maps.boxes[..., :4] - start) / (stop - start)).clip(0, 1)
    return cropped._replace(boxes=xp.concatenate([sides, maps.boxes[..., 4:]], -1), bars=None)


def _drop_absent(detections: Detections) -> Detections:
    """Drop the boxes of no confidence, which cost nothing, unless their number has to be static."""
    if get_namespace(*detections) is not np:
        return detections
    is_kept = detections.confidence > 0
    is_kept[0] = True  # a maximum needs one
    return Detections(*(array[is_kept] for array in detections))


def compute_problem_costs(
    maps: FeatureMaps, problem: LayoutProblem, vehicle_weight: float = w.VEHICLE
) -> tuple[StripCosts, dict[str, Detections]]:
    """Return the energy within the frame, shrink axis first, and the whole image's detections."""
    xp = get_namespace(problem.frame)
    maps = crop_maps(maps, problem.frame)
    detections = stop_gradient(rank_detections(maps))
    present = {name: _drop_absent(each) for name, each in detections.items()}
    costs = compute_strip_costs(maps, present, problem.crop_fraction, vehicle_weight)
    start, extent = problem.frame[None, :, :1], xp.diff(problem.frame)[None]
    return jax.tree.map(problem.swap_axes, costs), {
        name: each._replace(spans=start + extent * each.spans) for name, each in detections.items()
    }


def place_window(window: Array, problem: LayoutProblem, strength: Array) -> Array:
    """Return the (2,) `window` on the frame's shrink axis as a (2, 2) one of the whole image."""
    xp, whole = get_namespace(window, *problem), np.array([0, 1], np.float32)
    start, stop = problem.frame[:, :1], problem.frame[:, 1:]
    window = start + (stop - start) * problem.swap_axes(xp.stack([window, whole]))
    return whole[None] + strength * (window - whole[None])


def make_solution(
    warp: Warp, window: Array, problem: LayoutProblem, strength: Array
) -> LayoutSolution:
    """Return `warp` and its (2,) `window` for the whole image, at `strength` in 0..1."""
    xp = get_namespace(window, *problem)
    start, extent = problem.frame[:, :1], xp.diff(problem.frame)
    positions = (get_centres(STRIPS)[None] - start) / extent
    coarse = problem.swap_axes(warp.scales)
    # A removed strip has hard ends, since a partly squeezed one would show as a sliver.
    indices = clip_values(positions * FINE_CELLS, 0, FINE_CELLS - 1).astype(int)
    is_removed = xp.take_along_axis(coarse == 0, indices, axis=1)
    scales, weights = (
        xp.stack([xp.interp(positions[i], get_centres(FINE_CELLS), values[i]) for i in (0, 1)])
        for values in (coarse, to_float(coarse > 0))
    )
    scales = to_float(scales / xp.maximum(weights, 0.1))
    padding = problem.swap_axes(xp.stack([0 * warp.padding, warp.padding / 2]))[:, None].repeat(
        2, axis=1
    )
    return LayoutSolution(
        xp.where(is_removed & (strength == 1), 0, 1 + strength * (scales - 1)),
        place_window(window, problem, strength),
        strength * padding,
    )
