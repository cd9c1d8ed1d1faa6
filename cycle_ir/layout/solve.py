"""From the feature maps of a still image to its layout."""

import jax
import numpy as np

from cycle_ir.features.types import FeatureMaps
from cycle_ir.layout.arrays import (
    Array,
    get_namespace,
    is_known_zero,
)
from cycle_ir.layout.options import Layout
from cycle_ir.layout.paper import compute_paper_scales
from cycle_ir.layout.problem import (
    LayoutProblem,
    compute_problem_costs,
    make_problem,
    make_solution,
)
from cycle_ir.layout.profiles import get_centres, project_max
from cycle_ir.layout.solver import make_identity_warp, solve_position, solve_warp
from cycle_ir.layout.types import STRIPS, Detections, LayoutParams, LayoutSolution
from cycle_ir.layout.viewport import map_spans, move_view

_MIN_CENTRING_SHIFT = 0.05  # of the output; a smaller one is not worth any padding


def _has_content(maps: FeatureMaps) -> Array:
    xp = get_namespace(*maps)
    others = maps._replace(attention=None, lines=None, detail=None, boxes=None)
    is_marked = [cells.max() > 0.01 for cells in others if cells is not None]
    return xp.stack([xp.ptp(maps.attention) > 1e-4, *is_marked]).any()


def _centre_product(
    solution: LayoutSolution, things: Array, problem: LayoutProblem, is_allowed: Array
) -> LayoutSolution:
    """Centre the foreground of a plain background, with padding where the background runs out."""
    xp = get_namespace(things, solution.window)
    is_covered = project_max(things) > 0.5
    first, last = is_covered.argmax(axis=1), is_covered[:, ::-1].argmax(axis=1)
    spans = map_spans(solution, xp.stack([first, len(things) - last], axis=1) / len(things))
    is_whole = (xp.minimum(first, last) > 0).all() & (xp.abs(spans - 0.5) <= 0.5).all()
    shift = spans.mean(axis=1) - 0.5
    # The fill axis only trades padding between its ends, so that none of it is cropped.
    max_shift = xp.where(xp.arange(2) == problem.shrink_axis, 1, solution.padding[:, 0])
    shift = xp.where(xp.abs(shift) > _MIN_CENTRING_SHIFT, shift.clip(-max_shift, max_shift), 0)
    moved = move_view(solution, xp.stack([shift, 1 + shift], axis=1), problem.frame)
    is_centred = is_allowed & is_whole & (shift != 0).any()
    return jax.tree.map(lambda *pair: xp.where(is_centred, *pair), moved, solution)


def compute_paper_strips(attention: Array, params: LayoutParams) -> list[Array]:
    """Return the (h,) row and (w,) column scales of the paper's rule, for (h, w) `attention`."""
    xp = get_namespace(attention, *params)
    is_uniform = xp.abs(params.zoom[0] / params.zoom[1] - 1) < 1e-6
    strength = xp.where(is_uniform, 0, params.strength)
    scales = compute_paper_scales(attention, params.zoom)
    return [1 + strength * (axis / axis.mean() - 1) for axis in scales]


def solve_layout(
    maps: FeatureMaps, params: LayoutParams, layout: Layout
) -> tuple[LayoutSolution, dict[str, Detections]]:
    """Return the layout of an image, and the detections that it weighed.

    The arrays of `maps` and `params` are all NumPy's or all JAX's. `layout` is static.
    """
    xp = get_namespace(*maps, *params)
    with jax.default_matmul_precision("highest"):
        problem = make_problem(maps, params)
        costs, detections = compute_problem_costs(maps, problem)
        if layout == "paper":
            strips = compute_paper_strips(maps.attention, params)
            scales = [axis[(get_centres(STRIPS) * len(axis)).astype(int)] for axis in strips]
            whole = xp.array([[0.0, 1], [0, 1]])
            return LayoutSolution(xp.stack(scales), whole, 0 * whole), detections
        if layout == "crop":
            warp = make_identity_warp(problem.crop_fraction)
            crop = jax.tree.map(lambda array: array[0], costs.crop)
            window = solve_position(crop, warp.scales[0], warp.view_length)
            return make_solution(warp, window, problem, np.float32(1)), detections
        warp, windows = solve_warp(
            jax.tree.map(lambda array: array[:1], costs.crop),
            costs.stiffness,
            costs.removable[0],
            problem.crop_fraction,
            params._replace(keep=problem.keep),
        )
        solution = make_solution(warp, windows[0], problem, params.strength * _has_content(maps))
    if is_known_zero(maps.things):
        return solution, detections
    # A design's placement is deliberate, and so is anything that the user has marked.
    is_product = params.allow_padding & (params.keep == 0) & (params.strength == 1)
    is_product &= detections["text"].importance.max() < 0.5
    is_product &= detections["heads"].importance.max() < 0.5
    for mask in (maps.protect, maps.discard, maps.focus):
        is_product &= mask is None or mask.max() == 0
    return _centre_product(solution, maps.things, problem, is_product), detections
