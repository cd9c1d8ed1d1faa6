"""A frame that shows more than one window of its source: a caption band, or a split screen."""

import math
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cycle_ir.errors import InputError
from cycle_ir.image.sizes import Size
from cycle_ir.pipeline.plan import Plan
from cycle_ir.runtime.storage import StrPath


class Inset(NamedTuple):
    """The output of `plan`, which has no padding, drawn at a position in output pixels."""

    plan: Plan
    top: int
    left: int

    @property
    def box(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom."""
        return self.left, self.top, self.left + self.plan.size[1], self.top + self.plan.size[0]


def _is_inside(points: np.ndarray, box: tuple[int, ...]) -> np.ndarray:
    return ((points >= box[:2]) & (points <= box[2:])).all(axis=-1, keepdims=True)


def _measure_overlap(first: tuple[int, ...], second: tuple[int, ...]) -> int:
    sides = np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])
    return int(sides.clip(0).prod())


def _resize_inset(inset: Inset, old_size: Size, new_size: Size) -> Inset:
    corners = np.reshape(inset.box, (2, 2))[:, ::-1] * np.divide(new_size, old_size)
    start, stop = corners.round().astype(int)
    start = np.minimum(start, np.subtract(new_size, 1))
    height, width = np.maximum(stop - start, 1).tolist()
    return Inset(inset.plan.resized((height, width)), *start.tolist())


@dataclass(frozen=True, eq=False, kw_only=True)
class CompositePlan(Plan):
    """The fields of `Plan` describe the main window. `insets` are drawn over it or its padding."""

    insets: tuple[Inset, ...]

    @classmethod
    def from_plan(cls, plan: Plan, insets: tuple[Inset, ...], size: Size, top: int = 0) -> Plan:
        """Return `plan` at row `top` of a taller output of `size`, with `insets`."""
        values = {name: value for name, value in vars(plan).items() if not name.startswith("_")}
        margins = np.add(plan.margins, (top, size[0] - plan.size[0] - top, 0, 0))
        values.update(size=size, margins=tuple(margins))
        return cls(**values, insets=insets)

    @property
    def kept(self) -> float:
        added = sum(
            inset.plan.kept
            - _measure_overlap(self.crop, inset.plan.crop) / math.prod(self.source_size)
            for inset in self.insets
        )
        return min(super().kept + added, 1)

    @property
    def margin(self) -> float:
        top, bottom, left, right = self.margins
        interior = left, top, self.size[1] - right, self.size[0] - bottom
        covered = _measure_overlap(interior, interior) + sum(
            math.prod(inset.plan.size) - _measure_overlap(interior, inset.box)
            for inset in self.insets
        )
        return 1 - covered / math.prod(self.size)

    def report(self) -> dict[str, Any]:
        return super().report() | {"inset_crops": [list(inset.plan.crop) for inset in self.insets]}

    def resized(self, size: Size) -> Plan:
        insets = tuple(_resize_inset(inset, self.size, size) for inset in self.insets)
        resized: Any = super().resized(size)
        return replace(resized, insets=insets)

    def warp_pixels(self, pixels: np.ndarray, *args: Any, **options: Any) -> np.ndarray:
        # If the insets cover all of the padding, a blur would be wasted.
        main_options = options if self.margin else options | {"fill": 0}
        canvas = super().warp_pixels(pixels, *args, **main_options)
        for inset in self.insets:
            left, top, right, bottom = inset.box
            region, channel_count = canvas[top:bottom, left:right], pixels.shape[2]
            region[..., :channel_count] = inset.plan.warp_pixels(pixels, *args, **options)
            region[..., channel_count:] = canvas[..., channel_count:].max(initial=0)  # new alpha
        return canvas

    def map_points(self, xy: ArrayLike) -> np.ndarray:
        mapped = super().map_points(xy)
        is_visible = _is_inside(mapped, (0, 0, *self.size[::-1]))
        for inset in self.insets:
            candidates = np.add(inset.plan.map_points(xy), inset.box[:2])
            mapped = np.where(_is_inside(candidates, inset.box) & ~is_visible, candidates, mapped)
        return mapped

    def unmap_points(self, xy: ArrayLike) -> np.ndarray:
        unmapped = super().unmap_points(xy)
        points = np.reshape(xy, unmapped.shape)
        for inset in self.insets:
            candidates = inset.plan.unmap_points(points - inset.box[:2])
            unmapped = np.where(_is_inside(points, inset.box), candidates, unmapped)
        return unmapped

    def save(self, path: StrPath | BinaryIO) -> None:
        raise InputError("a plan with a caption band or a split screen cannot be saved")
