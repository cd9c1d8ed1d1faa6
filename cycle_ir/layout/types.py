"""The layout's inputs and outputs. They hold JAX arrays in a solver, and NumPy's outside it.

An axis of length 2 holds rows, then columns, unless it is said to hold the shrink axis first.
Positions and lengths are fractions of a side.
"""

from typing import Any, NamedTuple

CROP_STRIPS = 192  # the resolution of the crop costs
STRIPS = 480  # along each axis of a solution


class LayoutParams(NamedTuple):
    zoom: Any  # (2,): the target's height and width over the source's
    keep: Any  # the minimum fraction of the source that stays visible
    strength: Any
    allow_padding: Any
    is_widening: Any  # whether one side alone was asked to grow, which allows more stretch


class LayoutSolution(NamedTuple):
    scales: Any  # (2, STRIPS) over the whole image; only their proportions matter
    window: Any  # (2, 2): the start and stop of what is visible
    padding: Any  # (2, 2): the fraction of the output before and after the image


class Detections(NamedTuple):
    """The boxes of one class."""

    spans: Any  # (N, 2, 2): each one's start and stop on each axis
    confidence: Any  # (N,) in 0..1: whether it exists
    importance: Any  # (N,) in 0..1: whether the image is of it
