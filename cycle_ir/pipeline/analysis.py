"""The analysis of an image, and the plans that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import jax
import numpy as np

from cycle_ir.errors import InputError
from cycle_ir.features.box_decoding import BOX_COUNT
from cycle_ir.features.extract import extract_feature_maps
from cycle_ir.features.focus import select_subject
from cycle_ir.features.types import FINE_CELLS, FeatureMaps
from cycle_ir.features.user_masks import GRID, rasterise_region
from cycle_ir.image import pixels as px
from cycle_ir.image.sizes import Size, is_uniform_scaling
from cycle_ir.layout import framing
from cycle_ir.layout.concerns import Concern
from cycle_ir.layout.diagnostics import Diagnostics, diagnose_layout
from cycle_ir.layout.options import Options, document_options
from cycle_ir.layout.solve import solve_layout
from cycle_ir.layout.types import STRIPS, Detections, LayoutParams, LayoutSolution
from cycle_ir.models import Params
from cycle_ir.models.registry import get_thumbnail_size
from cycle_ir.pipeline.geometry import has_flat_border, snap_solution
from cycle_ir.pipeline.plan import Plan

_MAX_ANALYSED_FRAMES = 8
_MAX_UPSCALING = 2
_SUBJECT_MARGIN = 2  # cells of GRID by which a protected subject is grown
# What a zoom to a head crops on purpose.
_BODY_CONCERNS = (Concern.PEOPLE_CUT, Concern.SUBJECT_CUT, Concern.TEXT_CUT)


@dataclass(frozen=True, eq=False)
class Analysis:
    """What the network detected in an image. Plans for any number of sizes come from one."""

    size: Size
    maps: FeatureMaps = field(repr=False)
    colour: bool
    has_transparent_border: bool = False

    attention = property(lambda self: self.maps.attention)
    subject = property(lambda self: self.maps.subject)
    heads = property(lambda self: self.maps.heads)
    people = property(lambda self: self.maps.people)
    faces = property(lambda self: self.maps.faces)
    text = property(lambda self: self.maps.text)

    @document_options
    def plan(self, **options: Any) -> Plan:
        """Lay the image out at a new size."""
        parsed = Options(**options)
        size, masks, params = resolve_options(parsed, self.size)
        maps, point = self.maps._replace(**masks), parsed.resolve_focus(self.size)
        if point:
            maps = maps._replace(focus=select_subject(maps, *point))
        solution, detections = solve_layout(maps, params, parsed.still_layout)
        if parsed.protects_subject:
            maps = protect_subject(maps, detections)
            solution, detections = solve_layout(maps, params, parsed.still_layout)
        if is_uniform_scaling(self.size, size):
            whole = np.array([[0.0, 1], [0, 1]])
            solution = LayoutSolution(np.ones((2, STRIPS), np.float32), whole, 0 * whole)
        solution, diagnostics = _steer_frame(solution, maps, detections, parsed, params, size)
        x, y = point or framing.find_focal_point(maps, detections)[::-1]
        focus = x * self.size[1], y * self.size[0]
        return self.make_plan(solution, size, parsed, diagnostics, focus=focus)

    def make_plan(
        self,
        solution: LayoutSolution,
        size: Size,
        options: Options,
        diagnostics: Diagnostics,
        *,
        still: bool = True,
        focus: tuple[float, float] | None = None,
    ) -> Plan:
        """Return `solution` as a plan for an output of `size`. See `snap_solution` for `still`."""
        if options.layout == "crop" and Concern.PROTECTED_HARMED in diagnostics.concerns:
            raise InputError("no crop of this aspect ratio holds all that is protected")
        geometry = snap_solution(solution, self.size, size, still=still)
        fill = options.fill
        if fill in ("auto", "never"):
            fill = "extend" if has_flat_border(self.maps, solution.padding) else "blur"
            fill = "clear" if self.has_transparent_border else fill
        return Plan(
            self.size,
            size,
            geometry.scales[0],
            geometry.scales[1],
            self.colour,
            window=tuple(geometry.window.ravel()),
            margins=tuple(geometry.margins.ravel()),
            fill=fill,
            focus=focus,
            **diagnostics._asdict(),
        )


def protect_subject(maps: FeatureMaps, detections: dict[str, Detections]) -> FeatureMaps:
    """Return `maps` with the detected subject added to the protected region."""
    padded = np.pad(framing.find_subject_mask(maps, detections, GRID), _SUBJECT_MARGIN)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (GRID, GRID))
    return maps._replace(protect=maps.protect | windows.any(axis=(0, 1)))


def _steer_frame(
    solution: LayoutSolution,
    maps: FeatureMaps,
    detections: dict[str, Detections],
    options: Options,
    params: LayoutParams,
    size: Size,
) -> tuple[LayoutSolution, Diagnostics]:
    """Return `solution` with the options `zoom` and `safe_area` applied, and its diagnostics."""
    allow_padding = bool(params.allow_padding) and options.layout != "crop"
    added: list[str] = []
    if options.zoom != "none":
        if (target := framing.find_zoom_target(options.zoom, maps, detections)) is None:
            added.append(Concern.NO_ZOOM_TARGET)
            options = replace(options, zoom="none")
        else:
            solution = framing.solve_zoom(
                options.zoom, target, maps, params.zoom, allow_padding=allow_padding
            )
    area, content = options.resolve_safe_area(size), None
    if area and (content := framing.find_safe_content(solution, detections)) is not None:
        region = np.reshape(area, (2, 2)).T[::-1]
        solution = framing.fit_safe_area(
            solution, content, region, maps, allow_padding=allow_padding
        )
    diagnostics = diagnose_frame(solution, maps, detections, options, params, size)
    return solution, diagnostics._replace(concerns=(*diagnostics.concerns, *added))


def diagnose_frame(
    solution: LayoutSolution,
    maps: FeatureMaps,
    detections: dict[str, Detections],
    options: Options,
    params: LayoutParams,
    size: Size,
) -> Diagnostics:
    """Return `diagnose_layout`'s result, adjusted for the options `zoom` and `safe_area`."""
    added: list[str] = []
    expected = _BODY_CONCERNS if options.zoom == "head" else ()
    area = options.resolve_safe_area(size)
    if area and (content := framing.find_safe_content(solution, detections)) is not None:
        region = np.reshape(area, (2, 2)).T[::-1]
        if not framing.is_in_safe_area(solution, content, region):
            added.append(Concern.OUTSIDE_SAFE_AREA)
    scale = params.zoom * (1 - solution.padding.sum(axis=1)) / np.diff(solution.window)[:, 0]
    if options.zoom != "none" and scale.min() > _MAX_UPSCALING:
        added.append(Concern.UPSCALED)
    diagnostics = diagnose_layout(solution, params.zoom, maps, detections)
    concerns = (concern for concern in diagnostics.concerns if concern not in expected)
    return diagnostics._replace(concerns=(*concerns, *added))


def resolve_options(
    options: Options, source_size: Size
) -> tuple[Size, dict[str, np.ndarray], LayoutParams]:
    """Return the output's size, the user's masks as fields of `FeatureMaps`, and the rest.

    The mask "focus" is empty, since it depends on the image.
    """
    size = options.target.resolve(source_size)
    masks = {
        name: rasterise_region(getattr(options, name), source_size, name)
        for name in ("protect", "discard")
    }
    masks["focus"] = np.zeros((FINE_CELLS, FINE_CELLS), np.float32)
    zoom = np.divide(size, source_size, dtype=np.float32)
    crop_fraction = float(zoom.min() / zoom.max())
    is_crop = options.layout == "crop"
    if (
        is_crop
        and options.keep > crop_fraction + 1e-6
        and not is_uniform_scaling(source_size, size)
    ):
        raise InputError(
            f"a crop of this aspect ratio keeps {crop_fraction:.2f} of the frame, "
            f"not {options.keep:g}"
        )
    is_widening = options.is_one_sided and zoom.max() > 1 and not is_crop
    keep, strength = np.float32(1 if is_widening else options.keep), np.float32(options.strength)
    allow_padding = np.bool_(options.fill != "never")
    return size, masks, LayoutParams(zoom, keep, strength, allow_padding, np.bool_(is_widening))


def analyse_frame(
    params: Params, pixels: np.ndarray, profile: bytes | None, size: Size
) -> Analysis:
    """Analyse (H, W, C) `pixels` in the ICC `profile`, which show an image of `size`."""
    px.check_pixels(pixels)
    thumbnail = px.make_thumbnail(pixels, get_thumbnail_size(*size), profile)
    maps = jax.tree.map(np.asarray, extract_feature_maps(params, thumbnail))
    transparent_fraction = 0.0
    if px.has_alpha(pixels):
        alpha = pixels[..., -1]
        border = np.concatenate([alpha[0], alpha[-1], alpha[:, 0], alpha[:, -1]])
        transparent_fraction = float(np.mean(border < px.get_white_level(alpha.dtype) / 10))
    # The network sees transparent pixels as grey, and the foreground may be grey too.
    if transparent_fraction > 0.5:
        opacity = px.make_thumbnail(pixels[..., -1:], (FINE_CELLS, FINE_CELLS))[..., 0]
        maps = maps._replace(things=(opacity > 25).astype(np.float32))
    return Analysis(size, maps, pixels.shape[2] > 2, transparent_fraction > 0)


def merge_analyses(first: Analysis, second: Analysis) -> Analysis:
    """Return the element-wise maximum of the maps of `first` and `second`, with their best boxes.

    A blank frame is ignored, since its uniform attention would drown the other's.
    """
    nonblank = [
        each for each in (first, second) if np.ptp(each.attention) > 1e-4 or each.maps.things.any()
    ]
    if len(nonblank) < 2:
        return (nonblank or [first])[0]
    boxes = np.concatenate([first.maps.boxes, second.maps.boxes], axis=1)
    areas = (boxes[..., 1] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 2])
    best = np.argsort(-boxes[..., 4] * np.sqrt(areas), axis=1)[:, :BOX_COUNT, None]
    maps = jax.tree.map(np.maximum, first.maps, second.maps)._replace(
        boxes=np.take_along_axis(boxes, best, axis=1),
        bars=np.minimum(first.maps.bars, second.maps.bars),
    )
    is_transparent = first.has_transparent_border or second.has_transparent_border
    return replace(first, maps=maps, has_transparent_border=is_transparent)


def analyse_frames(
    params: Params, frames: Sequence[tuple[np.ndarray, bytes | None]], size: Size
) -> Analysis:
    """Return one analysis for evenly spaced `frames`: pixels and ICC profiles, shown at `size`."""
    count = min(len(frames), _MAX_ANALYSED_FRAMES)
    sample = [frames[round(index)] for index in np.linspace(0, len(frames) - 1, count)]
    analyses = (analyse_frame(params, pixels, profile, size) for pixels, profile in sample)
    return reduce(merge_analyses, analyses)
