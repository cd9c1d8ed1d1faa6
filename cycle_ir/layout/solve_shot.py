"""The layout of one shot of a clip: one warp and padding, and a window that moves over them.

Since the warp is fixed on the source, the background cannot wobble. A strip is as stiff as it is
in any frame, so nobody is deformed by walking into it.
"""

import numpy as np

from cycle_ir.layout import weights as w
from cycle_ir.layout.energy import CropCosts, compute_window_costs
from cycle_ir.layout.problem import LayoutProblem, make_solution, place_window
from cycle_ir.layout.solver import Warp, list_windows, make_identity_warp, solve_warp
from cycle_ir.layout.types import LayoutParams, LayoutSolution

POSITION_COUNT = 193  # of the window, from one end of the image to the other


def _compute_mean_cost(frames: CropCosts, warp: Warp) -> float:
    windows = list_windows(warp.scales[0], warp.view_length, POSITION_COUNT)
    return compute_window_costs(frames, windows).min(axis=1).mean()


def solve_shot(
    frames: CropCosts,
    stiffness: np.ndarray,
    removable: np.ndarray,
    problem: LayoutProblem,
    params: LayoutParams,
    *,
    crop: bool,
) -> tuple[np.ndarray, LayoutSolution]:
    """Return the (POSITION_COUNT, 2) windows, and a solution whose `window` has one for each.

    `frames` sample the shot. They, `stiffness` and `removable` are as for `solve_warp`.
    """
    warp, strength = make_identity_warp(problem.crop_fraction), np.float32(1)
    if not crop:
        params, strength = params._replace(keep=problem.keep), params.strength
        solved, _ = solve_warp(frames, stiffness, removable, problem.crop_fraction, params)
        gain = _compute_mean_cost(frames, warp) - _compute_mean_cost(frames, solved)
        if gain > w.MIN_WARP_GAIN or problem.keep > problem.crop_fraction or removable.any():
            warp = solved
    windows = list_windows(warp.scales[0], warp.view_length, POSITION_COUNT)
    placed = np.stack([place_window(window, problem, strength) for window in windows])
    return windows, make_solution(warp, windows[0], problem, strength)._replace(window=placed)
