"""How strips deform: at one Lagrange multiplier for all, soft ones most and rigid ones not at all.

The multipliers are a fixed geometric series. Each step of it gains some length, at its own cost.
"""

import numpy as np

from cycle_ir.layout import weights as w
from cycle_ir.layout.arrays import Array, compute_ramp, get_namespace
from cycle_ir.layout.types import LayoutParams

INFEASIBLE = 1e6  # as a marginal cost
_MULTIPLIERS = np.array([0, *np.geomspace(0.016, 1e5, 35)], np.float32)
_VISIBLE_PADDING = 0.04  # the fraction of the output from which ANY_PADDING counts fully


def compute_deformation_factors(stiffness: Array, max_multiplier: Array = np.inf) -> Array:
    """Return (multipliers, N): the factor by which each of (N,) strips is squeezed or stretched."""
    xp = get_namespace(stiffness)
    multipliers = xp.minimum(_MULTIPLIERS, max_multiplier)
    return xp.maximum(multipliers[:, None] / stiffness[None], 1) ** (1 / w.EVENNESS)


def _measure_step_use(length_changes: Array, required: Array) -> Array:
    """Return the fraction of each step between multipliers that a `required` change uses."""
    xp, before = get_namespace(length_changes, required), length_changes[..., :-1]
    steps = length_changes[..., 1:] - before
    return compute_ramp(required[..., None] - before, 0, xp.where(steps > 1e-7, steps, np.inf))


def compute_deformation_cost(length_changes: Array, required: Array) -> Array:
    """Return the (L, S) costs of `required` changes, given (L, multipliers) reachable ones."""
    # The marginal cost rises linearly within a step, so that the optimum moves without jumps.
    fractions = _measure_step_use(length_changes[:, None], required)
    gains = fractions * (length_changes[:, None, 1:] - length_changes[:, None, :-1])
    return gains @ _MULTIPLIERS[:-1] + (gains * fractions) @ (np.diff(_MULTIPLIERS) / 2)


def solve_strip_scales(scales: Array, length_changes: Array, required: Array) -> Array:
    """Return the row of (multipliers, N) `scales`, or the blend of two, that gains `required`."""
    return scales[0] + _measure_step_use(length_changes, required) @ (scales[1:] - scales[:-1])


class DeformationModel:
    """What squeezing the shrink axis and filling the other one can achieve, and at what cost.

    `scale` is the size of rigid strips over their size in a plain crop. Below 1 it leaves the
    fill axis with length to fill, by stretching and then by padding.
    """

    def __init__(self, stiffness: Array, params: LayoutParams) -> None:
        """`stiffness` is (2, N), with the shrink axis first."""
        self._xp = xp = get_namespace(stiffness)
        self._allow_padding = params.allow_padding
        padding_cost = xp.where(params.is_widening, 2 * w.PADDING, w.PADDING)
        self._padding_cost = xp.where(params.allow_padding, padding_cost, INFEASIBLE).astype(
            np.float32
        )
        max_stretch = xp.where(params.is_widening, w.MAX_WIDENING, w.MAX_STRETCH)
        self.squeezed = 1 / compute_deformation_factors(stiffness[0])
        self._stretched = xp.minimum(
            compute_deformation_factors(stiffness[1], self._padding_cost),
            xp.where(params.allow_padding, max_stretch, np.inf).astype(np.float32),
        )
        self._stretch_changes = (self._stretched - 1).mean(axis=1)

    def _compute_padding(self, scale: Array) -> Array:
        return self._xp.maximum(1 - scale * (1 + self._stretch_changes[-1]), 0)

    def compute_fill_cost(self, scale: Array) -> Array:
        """Return the cost of shrinking to the (L, S) `scale`, and filling the fill axis."""
        xp, padding = self._xp, self._compute_padding(scale)
        return (
            scale * compute_deformation_cost(self._stretch_changes[None], 1 / scale - 1)
            - self._padding_cost * xp.log(xp.maximum(1 - padding, 1e-9))
            + w.ANY_PADDING * xp.minimum(padding / _VISIBLE_PADDING, 1)
            + xp.where(self._allow_padding, w.SHRINK, w.SHRINK_UNPADDED) * (1 - scale)
        )

    def solve_fill(self, scale: Array) -> tuple[Array, Array]:
        """Return the fill axis's (N,) scales, and the fraction of it that is padding."""
        stretched = solve_strip_scales(self._stretched, self._stretch_changes, 1 / scale - 1)
        return stretched, self._compute_padding(scale) * self._allow_padding
