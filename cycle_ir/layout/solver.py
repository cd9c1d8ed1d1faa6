"""Minimising the energy over crop, warp and padding, for one image or all frames of a shot.

The shrink axis is the one that has to lose length, and comes first here; the other is the fill
axis. `crop_fraction` is the fraction of the shrink axis that a plain crop would show.
"""

from typing import NamedTuple

import numpy as np

from cycle_ir.features.types import FINE_CELLS
from cycle_ir.layout.arrays import Array, clip_values, get_namespace, reduce_min, to_float
from cycle_ir.layout.deformation import (
    INFEASIBLE,
    DeformationModel,
    compute_deformation_cost,
    solve_strip_scales,
)
from cycle_ir.layout.energy import CropCosts, compute_window_costs, interpolate_table
from cycle_ir.layout.profiles import get_boundaries, measure_cover
from cycle_ir.layout.types import CROP_STRIPS, LayoutParams

# The numbers of steps that are searched.
_LENGTH_STEPS, _COARSE_SCALE_STEPS, _FINE_SCALE_STEPS = 48, 20, 140
# Candidates are blended with the best one within a radius, and within a cost in proportion to it.
_WARP_RADIUS, _POSITION_RADIUS, _COST_PER_RADIUS = 0.06, 0.015, 0.05
_END_WEIGHT = 0.4  # for each candidate, so that the end of a range wins outright when it is best


class Warp(NamedTuple):
    scales: Array  # (2, FINE_CELLS): 1 for a rigid strip, 0 for a removed one
    view_length: Array  # the sum of the visible strips' scales on the shrink axis, over their count
    padding: Array  # the fraction of the fill axis


def compute_soft_argmin(values: Array, costs: Array, radius: float) -> Array:
    """Return the cheapest of (N,) `values` for each row of (..., N) `costs`.

    It is blended with its rivals within `radius`, so that it moves smoothly with the costs.
    """
    xp, leading = get_namespace(values, costs), (1,) * (costs.ndim - 1)
    values, prior = xp.asarray(values), np.ones(len(values), np.float32)
    prior[[0, -1]] = _END_WEIGHT * len(values)
    distance = abs(values.reshape(*leading, -1) - values[costs.argmin(axis=-1, keepdims=True)])
    excess = (costs - reduce_min(costs, -1)[..., None]) / (_COST_PER_RADIUS * radius)
    weights = clip_values(2 - distance / radius, 0, 1) * xp.maximum(1 - excess, 0) ** 2
    weights *= prior.reshape(*leading, -1)
    return weights @ values / weights.sum(axis=-1)


def _integrate(scales: Array) -> Array:
    return get_namespace(scales).cumulative_sum(scales, include_initial=True) / FINE_CELLS


def _unwarp_windows(warped: Array, starts: Array, length: Array) -> Array:
    xp = get_namespace(warped, starts, length)
    return xp.interp(
        xp.stack([starts, starts + length], axis=-1), warped, get_boundaries(FINE_CELLS)
    )


def list_windows(scales: Array, length: Array, count: int) -> Array:
    """Return (count, 2) source windows of the warped `length`, from one end to the other.

    `scales` are the (FINE_CELLS,) scales of the axis.
    """
    warped = _integrate(scales)
    starts = get_boundaries(count - 1) * clip_values(warped[-1] - length, 0, 1)
    return _unwarp_windows(warped, starts, length)


def solve_position(costs: CropCosts, scales: Array, length: Array) -> Array:
    """Return the (..., 2) cheapest windows of the warped `length`, for (...) frames of `costs`."""
    warped = _integrate(scales)
    starts = get_boundaries(2 * CROP_STRIPS) * clip_values(warped[-1] - length, 0, 1)
    window_costs = compute_window_costs(costs, _unwarp_windows(warped, starts, length))
    return _unwarp_windows(
        warped, compute_soft_argmin(starts, window_costs, _POSITION_RADIUS), length
    )


def solve_warp(
    frames: CropCosts,
    stiffness: Array,
    removable: Array,
    crop_fraction: Array,
    params: LayoutParams,
) -> tuple[Warp, Array]:
    """Return the warp that costs least over `frames`, and each frame's (F, 2) window under it.

    Args:
        frames: The crop costs of the shrink axis, with a first axis of F frames.
        stiffness: (2, FINE_CELLS), as in `StripCosts`.
        removable: (FINE_CELLS,) booleans of the shrink axis, as in `StripCosts`.
        crop_fraction: In 0..1.
        params: Its `keep` is the least fraction of the shrink axis that stays visible.
    """
    xp, model = get_namespace(stiffness), DeformationModel(stiffness, params)
    # Lengths are measured without the discarded strips, which go wholly or not at all.
    remaining = to_float(~removable | (1 - removable.mean() < crop_fraction))
    warped, slack = _integrate(remaining), remaining[None] * (1 - model.squeezed) / FINE_CELLS

    def measure_squeeze(windows: Array) -> Array:
        """Return (L, multipliers): the length that (F, L, 2) `windows` can lose, on average."""
        return measure_cover(windows, FINE_CELLS).mean(axis=0) @ slack.T

    def compute_scale_costs(lengths: Array, changes: Array, exponents: Array) -> Array:
        """Return (L, S). The exponent 0 is a scale of 1, and 1 the scale that needs no squeeze."""
        scales = (crop_fraction / lengths[:, None]) ** exponents[None]
        required = xp.maximum(lengths[:, None] - crop_fraction / scales, 0)
        costs = compute_deformation_cost(changes, required) + model.compute_fill_cost(scales)
        return costs + INFEASIBLE * xp.maximum(required - changes[:, -1:] - 1e-6, 0)

    total = warped[-1]
    min_length = xp.minimum(xp.maximum(crop_fraction, params.keep), total)
    lengths = min_length + (total - min_length) * get_boundaries(_LENGTH_STEPS)
    starts = get_boundaries(CROP_STRIPS // 2)[None] * (total - lengths[:, None])
    sources = xp.interp(get_boundaries(CROP_STRIPS) * total, warped, get_boundaries(FINE_CELLS))
    candidates = xp.stack([starts, starts + lengths[:, None]], axis=-1) / total
    candidates = interpolate_table(to_float(sources), candidates)
    crop_costs = compute_window_costs(frames, candidates)  # (F, lengths, starts)
    best = candidates[np.arange(len(lengths))[None], crop_costs.argmin(axis=2)]
    costs = compute_scale_costs(lengths, measure_squeeze(best), get_boundaries(_COARSE_SCALE_STEPS))
    costs = reduce_min(costs, 1) + reduce_min(crop_costs, 2).mean(axis=0)
    length = compute_soft_argmin(lengths, costs, _WARP_RADIUS)
    # A plain crop is a copy, so it is made exact.
    length = xp.where(length - min_length < (lengths[1] - min_length) / 10, min_length, length)

    windows, exponents = (
        solve_position(frames, remaining, length),
        get_boundaries(_FINE_SCALE_STEPS),
    )
    changes = measure_squeeze(windows[:, None])
    costs = compute_scale_costs(length[None], changes, exponents)[0]
    scale = (crop_fraction / length) ** compute_soft_argmin(exponents, costs, _WARP_RADIUS)
    squeezed = solve_strip_scales(model.squeezed, changes[0], length - crop_fraction / scale)
    stretched, padding = model.solve_fill(scale)
    scales = xp.stack([squeezed * remaining, stretched])
    return Warp(scales, crop_fraction / scale, padding), windows


def make_identity_warp(crop_fraction: Array) -> Warp:
    """Return the warp of a plain crop."""
    return Warp(np.ones((2, FINE_CELLS), np.float32), crop_fraction, np.float32(0))
