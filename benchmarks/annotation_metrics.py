"""What an axis-aligned resize does to annotated faces, people, text and lines."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

PointMapper = Callable[[np.ndarray], np.ndarray]  # (N, 2) points, from the source to the output
Annotations = dict[str, list[list[float]]]

# The fraction of a box that must be visible, and the minimum shape of that part.
RULES = {
    "face": (0.95, 0.93),
    "text": (0.95, 0.9),
    "person": (0.5, 0.85),
    "person with face": (0, 0.85),
    "bystander": (0, 0.7),
}
PEOPLE = ("person", "person with face", "bystander")
_MAX_BEND = 0.015


class Cells(NamedTuple):
    """Along a box's two sides: which parts are visible, and how much each is stretched."""

    is_visible: np.ndarray  # (count, 2)
    stretch: np.ndarray

    @property
    def visible_fraction(self) -> float:
        return float(self.is_visible.mean(axis=0).prod())

    @property
    def shapes(self) -> np.ndarray:
        """The shorter stretch over the longer, for each visible cell."""
        horizontal, vertical = (self.stretch[self.is_visible[:, axis], axis] for axis in (0, 1))
        return np.minimum.outer(horizontal, vertical) / np.maximum.outer(horizontal, vertical)


def map_cells(map_points: PointMapper, box: np.ndarray, size: tuple[int, int], count: int) -> Cells:
    edges = np.linspace(box[:2], box[2:], count + 1)
    mapped = map_points(edges)
    centres = (mapped[1:] + mapped[:-1]) / 2
    return Cells((centres > 0) & (centres < size), np.diff(mapped, axis=0) / np.diff(edges, axis=0))


def _is_bent(map_points: PointMapper, line: np.ndarray, size: tuple[int, int]) -> bool:
    points = map_points(np.linspace(line[:2], line[2:], 33))
    points = points[((points > 0) & (points < size)).all(axis=1)]
    if len(points) < 16:
        return False
    chord = points[-1] - points[0]
    return bool(
        np.abs((points - points[0]) @ [chord[1], -chord[0]]).max() > _MAX_BEND * chord @ chord
    )


def is_deformed(
    map_points: PointMapper, box: np.ndarray, size: tuple[int, int], min_shape: float
) -> bool:
    """Return whether the least stretch in `box` is under `min_shape` of the greatest."""
    inset = (box[2:] - box[:2]) / 10
    core = map_cells(map_points, box + np.concatenate([inset, -inset]), size, 6)
    stretch = core.stretch[core.is_visible]
    return bool(core.visible_fraction and stretch.min() < min_shape * stretch.max())


def find_fault(
    map_points: PointMapper, kind: str, annotation: np.ndarray, size: tuple[int, int]
) -> str | None:
    """Return how an output of `size` harms the box or line `annotation`, or None."""
    if kind == "line":
        return "line bent" if _is_bent(map_points, annotation, size) else None
    min_visible, min_shape = RULES[kind]
    if map_cells(map_points, annotation, size, 24).visible_fraction < min_visible:
        return f"{kind} cut"
    return f"{kind} deformed" if is_deformed(map_points, annotation, size, min_shape) else None


def is_sliced(map_points: PointMapper, annotations: Annotations, size: tuple[int, int]) -> bool:
    """Whether a side of the output runs through somebody who would have fitted."""
    boxes = (
        np.array(box)
        for kind in PEOPLE
        for box in annotations.get(kind, [])
        if box[2] - box[0] < size[0]
    )
    parts = (map_cells(map_points, box, size, 24) for box in boxes)
    return any(part.visible_fraction and 0.2 < part.is_visible[:, 0].mean() < 0.8 for part in parts)
