"""The layout's energy, for stills and clips alike. docs/layout.md states it in words.

Rows and columns scale as wholes, so every term is a profile (see profiles.py).
"""

from typing import NamedTuple

import numpy as np

from cycle_ir.features.types import FINE_CELLS, FeatureMaps
from cycle_ir.layout import profiles as p
from cycle_ir.layout import weights as w
from cycle_ir.layout.arrays import (
    Array,
    clip_values,
    compute_product,
    compute_ramp,
    get_namespace,
    is_known_zero,
    reduce_max,
    stop_gradient,
    to_float,
)
from cycle_ir.layout.box_energy import compute_box_costs, compute_box_stiffness
from cycle_ir.layout.types import CROP_STRIPS, Detections

_MASK_RADIUS = 0.02  # a subject's maps extend a little past a user's tight mask
_FOREGROUND_MARGIN = 0.035
_FLAT_DETAIL = 0.03
_SEAM_FRACTION = 0.02  # of DISCARDED


class CropCosts(NamedTuple):
    """The cost of any window on one axis. `compute_window_costs` evaluates it."""

    start: Array  # (CROP_STRIPS + 1,): of starting at each boundary
    stop: Array  # (CROP_STRIPS + 1,): of stopping at each boundary
    centre: Array  # the best position of the window's centre
    centring: Array  # the cost of being a whole side away from it


class StripCosts(NamedTuple):
    """The energy of an image. Each field has a first axis of 2."""

    crop: CropCosts
    stiffness: Array  # (2, FINE_CELLS): the marginal cost at which each strip starts to deform
    removable: Array  # (2, FINE_CELLS): whether a strip is discarded, and holds nothing else


def interpolate_table(table: Array, positions: Array) -> Array:
    """Return (*T, *P): the (*T, CROP_STRIPS + 1) `table` at (*P) `positions` in 0..1."""
    xp, scaled = get_namespace(table, positions), positions * CROP_STRIPS
    index = clip_values(xp.floor(scaled), 0, CROP_STRIPS - 1)
    fraction = (scaled - index).reshape((1,) * (table.ndim - 1) + scaled.shape)
    index = index.astype(int)
    slopes = table[..., 1:] - table[..., :-1]
    return xp.take(table, index, axis=-1) + fraction * xp.take(slopes, index, axis=-1)


def compute_window_costs(costs: CropCosts, windows: Array) -> Array:
    """Return the (*F, *W) costs of (*W, 2) `windows`, each a start and a stop, in (*F) frames."""
    start, stop = windows[..., 0], windows[..., 1]
    centre, centring = (each.reshape(each.shape + (1,) * start.ndim) for each in costs[2:])
    centres = ((start + stop) / 2).reshape((1,) * costs.centre.ndim + start.shape)
    edge_costs = interpolate_table(costs.start, start) + interpolate_table(costs.stop, stop)
    return edge_costs + centring * abs(centres - centre)


class _Content(NamedTuple):
    """The (2, FINE_CELLS) profiles of the maps, without what the user discarded."""

    attention: Array  # sums to 1
    subject: Array  # sums to the subject's confidence
    extent: Array  # in 0..1: whether the subject reaches a strip
    clearance: Array  # a density beside the subject that integrates to 1 on each side
    occupancy: Array  # in 0..1: whether anything at all is detected there
    foreground: Array  # 0 or 1
    protected: Array  # 0 or 1


def _dilate_mask(mask: Array) -> Array:
    near = to_float(p.get_distances(FINE_CELLS) <= _MASK_RADIUS)
    return (mask if is_known_zero(mask) else compute_product(compute_product(near, mask), near)) > 0


def _project_content(
    maps: FeatureMaps, detections: dict[str, Detections], crop_fraction: Array
) -> _Content:
    xp = get_namespace(*maps)
    is_kept = ~_dilate_mask(maps.discard)
    is_relevant = is_kept & (_dilate_mask(to_float(maps.focus > 0.5)) | (maps.focus.max() == 0))
    attention = maps.attention * is_relevant
    attention = compute_ramp(attention / (reduce_max(attention.ravel(), 0) + 1e-9), 0.04, 1)
    subject = compute_ramp(maps.subject, *w.SUBJECT_LEVEL)
    extent, radius = p.project_max(subject * is_relevant), w.CLEARANCE * crop_fraction
    unboxed = xp.maximum(xp.maximum(maps.people, maps.faces), maps.text) ** 2
    # A character on a plain background is cropped like any other, unless it is part of a design.
    is_character = xp.maximum(*(detections[name].importance.max() for name in ("heads", "people")))
    is_character *= 1 - detections["text"].importance.max()
    outlines = to_float(p.project_max(maps.things * is_relevant) > 0.5) * (is_character < 0.5)
    return _Content(
        p.project_mass((attention + 1e-4) ** w.ATTENTION_POWER),
        p.project_mass(subject * is_relevant) * extent.max(),
        extent,
        (p.dilate_profile(extent, radius + 1 / FINE_CELLS) - extent) * 2 / radius,
        p.project_max(xp.maximum(unboxed, subject) * is_kept),
        to_float(p.dilate_profile(outlines, _FOREGROUND_MARGIN) > 0),
        to_float(p.project_max(maps.protect) > 0),
    )


def _compute_stiffness(maps: FeatureMaps, content: _Content, rigidity: Array) -> Array:
    xp = get_namespace(rigidity)
    # One strip further than a subject, since a strip's scale is blended with its neighbour's.
    guarded = xp.minimum(2 * p.dilate_profile(content.occupancy, 2 / FINE_CELLS), 1)
    stiffness = (
        w.FLAT
        + w.DETAIL * p.project_mean(maps.detail)
        + w.LINES * p.project_mean(maps.lines)
        + w.ATTENTION_STIFFNESS * FINE_CELLS * content.attention
        + w.SUBJECT_STIFFNESS * guarded**3
        + w.SUBJECT_CLEARANCE * content.clearance
    )
    # Stiffness decays beside a subject, since a sudden change would kink the lines that cross it.
    decay = np.exp(-np.minimum(p.get_distances(FINE_CELLS) / w.EASING, 20))
    eased = reduce_max(xp.minimum(stiffness + rigidity, w.PADDING)[:, :, None] * decay[None], 1)
    return xp.maximum(eased, stiffness) + rigidity


def _find_removable(is_discarded: Array, is_occupied: Array) -> Array:
    """Return the runs of discarded strips that touch no border, and none of which is occupied."""
    if is_known_zero(is_discarded):
        return is_discarded
    run_index = get_namespace(is_discarded).cumsum(~is_discarded, axis=1)
    is_blocked = is_discarded & (
        is_occupied | (np.arange(FINE_CELLS) % (FINE_CELLS - 1) == 0)[None]
    )
    is_same_run = run_index[:, :, None] == run_index[:, None]
    return is_discarded & ~(is_same_run & is_blocked[:, None]).any(axis=2)


def _find_centre(mass: Array) -> Array:
    return mass @ p.get_centres(mass.shape[1]) / (mass.sum(axis=1) + 1e-9)


def _compute_crop_costs(
    maps: FeatureMaps,
    content: _Content,
    detections: dict[str, Detections],
    removable: Array,
    crop_fraction: Array,
    vehicle_weight: float,
) -> CropCosts:
    xp = get_namespace(*maps)
    heads, has_focus = detections["heads"], maps.focus.max() > 0
    focus, core = (p.project_max(to_float(maps.focus > level)) for level in (0.5, 0.9))
    required = w.FOREGROUND * content.foreground + w.PROTECTED * content.protected
    # A removable run costs nothing once it is collapsed, but it leaves a seam.
    discarded = xp.where(removable, _SEAM_FRACTION, xp.sqrt(p.project_mean(maps.discard)))
    density = w.CROP * to_float(~has_focus) + w.SUBJECT_CLEARANCE * content.clearance + required
    height = np.outer(np.array([1, 0], np.float32), 1 - 2 * p.get_centres(FINE_CELLS))
    # A vehicle, or an animal whose head was not detected, has no part that is safe to crop.
    importance = {name: each.importance.max() for name, each in detections.items()}
    is_vehicle = importance["objects"] * (1 - importance["heads"]) * (1 - importance["people"])
    subject_weight = w.SUBJECT + vehicle_weight * is_vehicle
    loss = (content.attention + subject_weight * content.subject) * np.exp(
        w.TOP_PREFERENCE * height
    )
    loss += (density - w.DISCARDED * discarded) / FINE_CELLS
    loss += w.FOCUS * core / (core.sum(axis=1, keepdims=True) + 1e-6)

    # Only a subject that could be whole pays for a cut, or one without a head to crop from.
    could_be_whole = compute_ramp(
        content.extent.mean(axis=1, keepdims=True) / crop_fraction, *w.SUBJECT_FIT
    )
    cut = w.SUBJECT_CUT * content.extent * xp.maximum(could_be_whole, 1 - importance["heads"])
    is_graphic = compute_ramp(to_float(maps.detail < _FLAT_DETAIL).mean(), *w.GRAPHIC_FLATNESS)
    box_loss, box_cut = compute_box_costs(detections, crop_fraction, is_graphic)
    repeats = CROP_STRIPS // FINE_CELLS
    loss = box_loss + loss.repeat(repeats, axis=1) / repeats
    cut = box_cut + p.to_boundaries((cut + required / 10).repeat(repeats, axis=1))

    # A subject that fits is centred; otherwise its head is.
    head_mass = p.spread_costs(heads.spans, heads.importance[:, None], FINE_CELLS)
    mass = content.attention + 3 * content.subject + 10 * (1 - could_be_whole) * head_mass
    focus = xp.where(focus.mean(axis=1, keepdims=True) < crop_fraction, focus, core)
    return CropCosts(
        xp.cumulative_sum(loss, axis=1, include_initial=True) + cut,
        xp.cumulative_sum(loss[:, ::-1], axis=1, include_initial=True)[:, ::-1] + cut,
        _find_centre(xp.where(has_focus, focus, mass)),
        xp.full(2, xp.where(has_focus, w.FOCUS, w.OFF_CENTRE), np.float32),
    )


def compute_strip_costs(
    maps: FeatureMaps,
    detections: dict[str, Detections],
    crop_fraction: Array,
    vehicle_weight: float,
) -> StripCosts:
    """Return the energy of an image on both axes.

    Args:
        maps: The result of `crop_maps`.
        detections: The result of `rank_detections`.
        crop_fraction: The fraction of the shrink axis that a plain crop shows, in 0..1.
        vehicle_weight: Added to the weight of a subject that is an object with no head.
    """
    xp = get_namespace(*maps)
    maps = maps._replace(discard=stop_gradient(maps.discard))
    content = _project_content(maps, detections, crop_fraction)
    is_guarded = p.dilate_profile(content.protected, 2 / FINE_CELLS) > 0.1
    rigidity = xp.maximum(w.RIGID * content.foreground, w.PROTECTED * to_float(is_guarded))
    rigidity = xp.maximum(rigidity, compute_box_stiffness(detections, crop_fraction))
    is_occupied = (rigidity > w.RIGID / 4) | (content.occupancy > 0.75)
    removable = _find_removable(p.project_max(maps.discard) > 0, is_occupied)
    crop = _compute_crop_costs(maps, content, detections, removable, crop_fraction, vehicle_weight)
    return StripCosts(crop, _compute_stiffness(maps, content, rigidity), removable)
