"""The layout of each frame of a shot: a pan, a zoom or a split screen."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import jax
import numpy as np

from cycle_ir.features.types import FeatureMaps
from cycle_ir.image.sizes import Size
from cycle_ir.layout import framing
from cycle_ir.layout.camera_path import solve_camera_path
from cycle_ir.layout.concerns import Concern
from cycle_ir.layout.diagnostics import Diagnostics
from cycle_ir.layout.energy import StripCosts, compute_window_costs
from cycle_ir.layout.options import Options
from cycle_ir.layout.problem import LayoutProblem, compute_problem_costs, make_problem
from cycle_ir.layout.solve_shot import solve_shot
from cycle_ir.layout.types import STRIPS, Detections, LayoutParams, LayoutSolution
from cycle_ir.layout.viewport import map_spans
from cycle_ir.pipeline.analysis import diagnose_frame, protect_subject
from cycle_ir.pipeline.tracking import Timeline, follow_centres, track_head, track_pair

_WARP_SAMPLE_COUNT = 16  # of a shot's samples that choose its warp
_PANE_HEAD_FRACTION, _MIN_PANE_HEIGHT = 0.5, 0.5  # of a pane's height; of the source's
_HEAD_CLEARANCE = 1.15  # the window's length over the extent of two heads that fit in it

type DetectionsByClass = dict[str, Detections]


class Shot(NamedTuple):
    """A shot, or a segment of one, and what to make of it."""

    maps: list[FeatureMaps]  # of each sample, with the user's masks and the shot's bars
    timeline: Timeline
    background_path: np.ndarray | None  # (S,) horizontal displacements, as fractions of the width
    size: Size  # of the output
    options: Options  # its `safe_area` refers to `size`
    params: LayoutParams
    initial_centre: np.ndarray | None  # (y, x) of the previous window, if the shot continues


class Pane(NamedTuple):
    """A part of the output that has its full width. Panes are stacked from the top."""

    size: Size
    solutions: list[LayoutSolution]  # of each frame; the same object while nothing moves
    diagnostics: list[Diagnostics]  # of each sample
    focal_points: list[np.ndarray]  # (y, x) fractions of the source, for each sample


def _compute_frame_costs(
    maps: FeatureMaps, params: LayoutParams
) -> tuple[LayoutProblem, StripCosts, DetectionsByClass]:
    # A still keeps a vehicle whole. Here that would warp or pad a shot for a passing car.
    problem = make_problem(maps, params)
    return problem, *compute_problem_costs(maps, problem, vehicle_weight=0)


def _map_runs[T](
    function: Callable[[Any], T], items: Sequence[Any], key: Callable[[Any], object] = id
) -> list[T]:
    """Map `function` over `items`, with one call for each run of items with equal keys."""
    runs = (list(run) for _, run in groupby(items, key))
    return [value for run in runs for value in [function(run[0])] * len(run)]


def _compute_costs(shot: Shot) -> tuple[LayoutProblem, StripCosts, list[DetectionsByClass]]:
    """Return the shot's problem, its costs with a first axis of samples, and the detections."""
    problems, costs, detections = zip(
        *_map_runs(lambda maps: _compute_frame_costs(maps, shot.params), shot.maps),
        strict=True,
    )
    return problems[0], jax.tree.map(lambda *leaves: np.stack(leaves), *costs), list(detections)


def _solve_pan(shot: Shot, problem: LayoutProblem, costs: StripCosts) -> list[LayoutSolution]:
    def select_samples(indices: np.ndarray) -> Any:
        return jax.tree.map(lambda array: array[indices, 0], costs.crop)

    count, axis = len(shot.maps), int(problem.shrink_axis)
    indices = np.arange(_WARP_SAMPLE_COUNT) * count // _WARP_SAMPLE_COUNT
    extents = [
        np.ptp(maps.protect.any(axis=1 - axis).nonzero()[0]) if maps.protect.any() else 0
        for maps in shot.maps
    ]
    if np.ptp(extents):  # the window has to hold the protected subject at its largest
        indices[_WARP_SAMPLE_COUNT // 2] = np.argmax(extents)
    stiffness, removable = costs.stiffness.max(axis=0), costs.removable[:, 0].all(axis=0)
    is_crop = shot.options.layout == "crop"
    frames = select_samples(indices)
    windows, solutions = solve_shot(
        frames, stiffness, removable, problem, shot.params, crop=is_crop
    )
    path = solve_camera_path(
        compute_window_costs(select_samples(np.arange(count)), windows),
        solutions.window[:, axis],
        *shot.timeline,
        background_path=shot.background_path if axis == 1 else None,
        initial_centre=None if shot.initial_centre is None else shot.initial_centre[axis],
    )
    scales, padding = solutions.scales, solutions.padding

    def interpolate_solution(position: float) -> LayoutSolution:
        weights = np.maximum(1 - np.abs(np.arange(len(windows)) - position), 0)
        return LayoutSolution(scales, np.einsum("p,pij->ij", weights, solutions.window), padding)

    return _map_runs(interpolate_solution, path.tolist(), float)


def _follow_region(
    shot: Shot, zoom: str, centres: np.ndarray, sides: np.ndarray, allow_padding: bool
) -> list[LayoutSolution]:
    """Zoom to a region of constant (2,) `sides`, which moves along the (S, 2) `centres`."""

    def solve_frame(centre: np.ndarray) -> LayoutSolution:
        region = centre[:, None] + np.outer(sides, (-0.5, 0.5))
        return framing.solve_zoom(
            zoom, region, shot.maps[0], shot.params.zoom, allow_padding=allow_padding
        )

    lengths = np.diff(solve_frame(centres[0]).window)[:, 0]
    return _map_runs(solve_frame, list(follow_centres(centres, lengths, shot.timeline)), tuple)


def _solve_zoom(shot: Shot, detections: list[DetectionsByClass]) -> list[LayoutSolution] | None:
    zoom = shot.options.zoom
    regions = [
        framing.find_zoom_target(zoom, *pair) for pair in zip(shot.maps, detections, strict=True)
    ]
    indices = [index for index, region in enumerate(regions) if region is not None]
    if 3 * len(indices) < len(regions):
        return None
    if zoom == "head":
        track = track_head([sample["heads"] for sample in detections], regions)
    else:
        nearest = np.abs(np.arange(len(regions))[:, None] - indices).argmin(axis=1)
        track = np.array([regions[indices[index]] for index in nearest])
    sides = np.quantile(np.diff(track)[..., 0], 0.75 if zoom == "head" else 0.9, axis=0)
    return _follow_region(shot, zoom, track.mean(axis=2), sides, _allows_padding(shot))


def _allows_padding(shot: Shot) -> bool:
    return bool(shot.params.allow_padding) and shot.options.layout != "crop"


def _fit_safe_area(
    shot: Shot,
    solutions: list[LayoutSolution],
    detections: list[DetectionsByClass],
    allow_padding: bool,
) -> list[LayoutSolution]:
    """Move the view by one amount in all frames, so that heads and text stay in the safe area."""
    if (area := shot.options.resolve_safe_area(shot.size)) is None:
        return solutions
    extents = []
    for index, maps, sample in zip(shot.timeline.frame_indices, shot.maps, detections, strict=True):
        regions = [framing.find_safe_content(solutions[index], sample)]
        if shot.options.protects_subject:
            regions.append(framing.find_zoom_target("subject", maps, sample))
        extents += [map_spans(solutions[index], each) for each in regions if each is not None]
    if not extents:
        return solutions
    extent = np.where([True, False], np.min(extents, axis=0), np.max(extents, axis=0)).clip(0, 1)
    region, grid = np.reshape(area, (2, 2)).T[::-1], np.linspace(0, 1, STRIPS + 1)

    def fit_frame(solution: LayoutSolution) -> LayoutSolution:
        outputs = map_spans(solution, np.stack([grid, grid]))
        content = np.stack([np.interp(extent[axis], outputs[axis], grid) for axis in (0, 1)])
        return framing.fit_safe_area(
            solution, content, region, shot.maps[0], allow_padding=allow_padding
        )

    return _map_runs(fit_frame, solutions)


def _make_pane(
    shot: Shot,
    solutions: list[LayoutSolution],
    maps: list[FeatureMaps],
    detections: list[DetectionsByClass],
    added_concerns: tuple[str, ...] = (),
) -> Pane:
    """Diagnose each sample. A concern of one sample alone is taken for a detection error."""
    samples = list(zip(maps, detections, strict=True))
    results = [
        diagnose_frame(solutions[index], *sample, shot.options, shot.params, shot.size)
        for index, sample in zip(shot.timeline.frame_indices, samples, strict=True)
    ]
    diagnostics = []
    for index, result in enumerate(results):
        neighbours = results[max(index - 1, 0) : index] + results[index + 1 : index + 2] or results
        confirmed = {Concern.PROTECTED_HARMED}.union(*(other.concerns for other in neighbours))
        concerns = (concern for concern in result.concerns if concern in confirmed)
        diagnostics.append(result._replace(concerns=(*concerns, *added_concerns)))
    focal_points = [framing.find_focal_point(*sample) for sample in samples]
    return Pane(shot.size, solutions, diagnostics, focal_points)


def _solve_split_pane(
    shot: Shot, tracks: np.ndarray, index: int, detections: list[DetectionsByClass]
) -> Pane:
    """Return the pane of the head `tracks[index]`. The left one is at the top."""
    top_height = shot.size[0] // 4 * 2
    top, height = (top_height, shot.size[0] - top_height) if index else (0, top_height)
    zoom = shot.params.zoom * np.float32([height / shot.size[0], 1])
    options = _crop_safe_area(shot.options, shot.size, top, height)
    shot = shot._replace(
        size=(height, shot.size[1]), options=options, params=shot.params._replace(zoom=zoom)
    )
    centres, head = tracks.mean(axis=3), np.median(np.diff(tracks[index])[..., 0], axis=0)
    # The view is no wider than reaches the other head, nor smaller than this one.
    distance = np.median(centres[1, :, 1] - centres[0, :, 1])
    view = max(head[0] / _PANE_HEAD_FRACTION, _MIN_PANE_HEIGHT) / zoom[0]
    view = max(min(view, (2 * distance - head[1]) / zoom[1]), *(head / zoom))
    solutions = _follow_region(shot, "head", centres[index], framing.HEAD_FILL * view * zoom, False)

    def select_nearer(boxes: Detections, middle: float) -> Detections:
        is_nearer = (boxes.spans[:, 1].mean(axis=1) > middle) == bool(index)
        return Detections(boxes.spans, boxes.confidence * is_nearer, boxes.importance * is_nearer)

    middles = centres[..., 1].mean(axis=0)
    detections = [
        {name: select_nearer(boxes, middle) for name, boxes in sample.items()}
        for sample, middle in zip(detections, middles, strict=True)
    ]
    solutions = _fit_safe_area(shot, solutions, detections, allow_padding=False)
    # Each pane crops the other's subject on purpose.
    maps = [
        maps._replace(subject=0 * maps.subject, attention=0 * maps.attention) for maps in shot.maps
    ]
    return _make_pane(shot, solutions, maps, detections)


def _solve_split(
    shot: Shot, problem: LayoutProblem, detections: list[DetectionsByClass]
) -> list[Pane]:
    """Return two panes if two people are too far apart for a crop, and otherwise none."""
    options = shot.options
    is_constrained = options.protect is not None or options.keep > 0 or options.strength < 1
    if is_constrained or problem.shrink_axis == 0 or shot.size[0] < 4:
        return []
    if (tracks := track_pair([sample["heads"] for sample in detections])) is None:
        return []
    extent = np.median(np.subtract(tracks[1, :, 1, 1], tracks[0, :, 1, 0]))
    if _HEAD_CLEARANCE * extent < problem.crop_fraction * np.diff(problem.frame[1])[0]:
        return []
    return [_solve_split_pane(shot, tracks, index, detections) for index in (0, 1)]


def _crop_safe_area(options: Options, size: Size, top: int, height: int) -> Options:
    """Return `options` for the `height` rows from `top` of an output of (height, width) `size`."""
    if (area := options.resolve_safe_area(size)) is None:
        return options
    left, start, right, stop = np.multiply(area, size[::-1] * 2).tolist()
    start = min(max(start - top, 0), height - 1)
    return replace(options, safe_area=(left, start, right, min(max(stop - top, start + 1), height)))


def solve_panes(shot: Shot) -> list[Pane]:
    """Return the layout of `shot`: one pane, or two for a split screen."""
    problem, costs, detections = _compute_costs(shot)
    if shot.options.layout == "split" and (panes := _solve_split(shot, problem, detections)):
        return panes
    maps, solutions = shot.maps, None
    concerns: tuple[str, ...] = ()
    if shot.options.protects_subject:
        maps = [protect_subject(*sample) for sample in zip(maps, detections, strict=True)]
    if shot.options.zoom != "none" and (solutions := _solve_zoom(shot, detections)) is None:
        concerns = (Concern.NO_ZOOM_TARGET,)
        shot = shot._replace(options=replace(shot.options, zoom="none"))
    if solutions is None:
        protected = shot._replace(maps=maps)
        if shot.options.protects_subject:
            problem, costs, _ = _compute_costs(protected)
        solutions = _solve_pan(protected, problem, costs)
    solutions = _fit_safe_area(shot, solutions, detections, _allows_padding(shot))
    return [_make_pane(shot, solutions, maps, detections, concerns)]
