"""One plan for each frame of a clip, shot by shot."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import repeat
from typing import Any

import numpy as np

from cycle_ir.image import pixels as px
from cycle_ir.image.sizes import Size, is_uniform_scaling
from cycle_ir.layout.diagnostics import Diagnostics
from cycle_ir.layout.options import Options
from cycle_ir.layout.types import LayoutSolution
from cycle_ir.models import Params
from cycle_ir.pipeline.analysis import Analysis, merge_analyses, resolve_options
from cycle_ir.pipeline.caption_bands import BandLayout, diagnose_band, solve_band_layout
from cycle_ir.pipeline.composite_plan import CompositePlan, Inset
from cycle_ir.pipeline.motion import estimate_background_path, place_leading_heads
from cycle_ir.pipeline.overlays import Overlays, find_overlays, measure_bars, remove_overlays
from cycle_ir.pipeline.plan import Plan
from cycle_ir.pipeline.shot_framing import Pane, Shot, solve_panes
from cycle_ir.pipeline.shot_sampling import ClipFrame, FrameRenderer, Segment, sample_segments
from cycle_ir.pipeline.tracking import Timeline, remove_onlookers, track_focus

__all__ = ["ClipFrame", "plan_clip", "plan_shots"]

_DEFAULT_FRAME_RATE = 24
_HANDOVER_SECONDS = 1.5  # over which a long shot's layout changes to that of its next segment
_MAX_MERGED_SAMPLES = 16


def _prepare_shot(
    segment: Segment, overlays: Overlays, options: Options, frame_rate: float
) -> Shot:
    samples, source_size = segment.samples, segment.samples[0].analysis.size
    size, masks, params = resolve_options(options, source_size)
    bars = measure_bars(samples, overlays)
    # Samples that share an analysis share their maps, so that their costs are computed once.
    analyses = {id(sample.analysis): sample.analysis for sample in samples}
    unique = [
        remove_overlays(analysis.maps, overlays.mask)._replace(bars=bars, **masks)
        for analysis in analyses.values()
    ]
    if point := options.resolve_focus(source_size):
        focus_maps = list(track_focus(unique, *point))
        unique = [
            maps._replace(focus=focus) for maps, focus in zip(unique, focus_maps, strict=True)
        ]
    else:
        unique = remove_onlookers(unique)
    maps_by_id = dict(zip(analyses, unique, strict=True))
    sample_maps = [maps_by_id[id(sample.analysis)] for sample in samples]
    frame_indices = np.array([sample.frame_index for sample in samples])
    greys, times = [sample.signature.grey for sample in samples], frame_indices / frame_rate
    background_path = estimate_background_path(greys, sample_maps, times)
    if background_path is not None:
        sample_maps = place_leading_heads(sample_maps, times, background_path)
    return Shot(
        sample_maps,
        Timeline(frame_indices, segment.frame_count, frame_rate),
        background_path,
        size,
        options,
        params,
        initial_centre=None,
    )


def _solve_layout(shot: Shot, overlays: Overlays, source_size: Size) -> BandLayout:
    """Use caption bands only if the usual layout would harm the captions."""
    panes = solve_panes(shot)
    concerns = [concern for band in overlays.bands if (concern := diagnose_band(band, panes, shot))]
    if not concerns:
        return BandLayout(panes, 0, ())
    if layout := solve_band_layout(shot, overlays.bands, source_size):
        return layout
    flagged = [
        result._replace(concerns=(*result.concerns, *concerns)) for result in panes[0].diagnostics
    ]
    return BandLayout([panes[0]._replace(diagnostics=flagged), *panes[1:]], 0, ())


def _blend_handover(pane: Pane, previous: Pane, frame_rate: float) -> Pane:
    """Return `pane` with a gradual change from the last frame of `previous`."""
    count = round(_HANDOVER_SECONDS * frame_rate)
    weights = (1 + np.cos(np.pi * np.arange(count) / count)) / 2
    ends = zip(previous.solutions[-1], pane.solutions[0], strict=True)
    offsets, blended = [before - after for before, after in ends], []
    for weight, solution in zip(weights, pane.solutions, strict=False):
        scales, window, padding = (
            value + weight * offset for value, offset in zip(solution, offsets, strict=True)
        )
        window -= np.minimum(window[:, :1], 0) + np.maximum(window[:, 1:] - 1, 0)
        blended.append(LayoutSolution(scales.clip(0), window.clip(0, 1), padding.clip(0)))
    return pane._replace(solutions=blended + pane.solutions[count:])


def _iter_plans(shot: Shot, layout: BandLayout, analysis: Analysis) -> Iterator[Plan]:
    frame_indices, frame_count, _ = shot.timeline
    midpoints = (frame_indices[1:] + frame_indices[:-1]) / 2
    is_static = [len(set(map(id, pane.solutions))) == 1 for pane in layout.panes]
    key = None
    for frame_index, sample_index in enumerate(np.searchsorted(midpoints, np.arange(frame_count))):
        solutions = [pane.solutions[frame_index] for pane in layout.panes]
        if key != (key := (sample_index, *map(id, solutions))):
            results = [pane.diagnostics[sample_index] for pane in layout.panes]
            diagnostics = Diagnostics(
                min(result.worst_shape for result in results),
                tuple(dict.fromkeys(concern for result in results for concern in result.concerns)),
            )
            y, x = layout.panes[0].focal_points[sample_index] * analysis.size
            plan, *others = (
                analysis.make_plan(
                    solution, pane.size, shot.options, diagnostics, still=still, focus=(x, y)
                )
                for pane, solution, still in zip(layout.panes, solutions, is_static, strict=True)
            )
            insets = (
                *(Inset(other, layout.top + plan.size[0], 0) for other in others),
                *layout.insets,
            )
            if insets:
                plan = CompositePlan.from_plan(plan, insets, shot.size, layout.top)
        yield plan


def _merge_samples(segment: Segment) -> Analysis:
    samples = segment.samples[:: len(segment.samples) // _MAX_MERGED_SAMPLES + 1]
    return reduce(merge_analyses, {id(item.analysis): item.analysis for item in samples}.values())


def plan_shots(
    params: Params, frames: Iterable[FrameRenderer], size: Size, frame_rate: float, **options: Any
) -> Iterator[tuple[int, Plan]]:
    """Yield the index of its shot and a plan for each of `frames`.

    `size` is the clip's (height, width), `frame_rate` is in frames per second, and `options` are
    the fields of `Options`. Plans lag the frames by a shot, or by about 30 seconds of a longer one.
    """
    parsed = Options(**options)
    is_steered = parsed.zoom != "none" or parsed.safe_area is not None
    is_uniform = is_uniform_scaling(size, parsed.target.resolve(size)) and not is_steered
    shot_index, previous = -1, None
    known_bands: dict[bool, np.ndarray] = {}  # the latest at the top, and at the bottom
    for segment in sample_segments(params, frames, size, frame_rate):
        shot_index += segment.starts_shot
        if segment.is_still_image and parsed.layout != "split":
            plan = segment.samples[0].analysis.plan(**options)
            yield from repeat((shot_index, plan), segment.frame_count)
            continue
        merged = _merge_samples(segment)
        if parsed.layout == "paper" or is_uniform:
            yield from repeat((shot_index, merged.plan(**options)), segment.frame_count)
            continue
        overlays = find_overlays(segment, list(known_bands.values()))
        known_bands |= {bool(band[1] < 0.5): band for band in overlays.bands}
        shot = _prepare_shot(segment, overlays, parsed, frame_rate)
        previous = None if segment.starts_shot else previous
        if previous:
            shot = shot._replace(initial_centre=previous.panes[0].solutions[-1].window.mean(axis=1))
        layout = _solve_layout(shot, overlays, size)
        if previous and [pane.size for pane in previous.panes] == [
            pane.size for pane in layout.panes
        ]:
            pairs = zip(layout.panes, previous.panes, strict=True)
            layout = layout._replace(panes=[_blend_handover(*pair, frame_rate) for pair in pairs])
        previous = layout
        merged = replace(merged, maps=merged.maps._replace(bars=shot.maps[0].bars))
        yield from ((shot_index, plan) for plan in _iter_plans(shot, layout, merged))


def plan_clip(
    params: Params, frames: Iterable[ClipFrame], size: Size, **options: Any
) -> Iterator[Plan]:
    """Yield a plan for each of `frames`: (H, W, C) pixels, at any resolution, and an ICC profile.

    The other arguments are as for `plan_shots`. The frame rate is taken to be 24.
    """

    def make_renderer(frame: ClipFrame) -> FrameRenderer:
        px.check_pixels(frame[0])
        return lambda _: frame

    renderers = map(make_renderer, frames)
    return (plan for _, plan in plan_shots(params, renderers, size, _DEFAULT_FRAME_RATE, **options))
