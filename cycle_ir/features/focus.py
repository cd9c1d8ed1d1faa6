"""Which subject a user's focal point selects. In NumPy."""

import numpy as np

from cycle_ir.features.box_decoding import THRESHOLDS
from cycle_ir.features.types import FINE_CELLS, FeatureMaps
from cycle_ir.models.detector_layers import CLASS_NAMES

_POINT_RADIUS = 0.02  # as a fraction of each side
_BODY_LEVEL = 0.75  # of the focus map outside the head


def _find_smallest_box(
    maps: FeatureMaps, class_names: tuple[str, ...], x: float, y: float
) -> np.ndarray | None:
    boxes = [
        box[:4]
        for name in class_names
        for box in maps.boxes[CLASS_NAMES.index(name)]
        if box[4] > THRESHOLDS[name] and box[0] <= y <= box[1] and box[2] <= x <= box[3]
    ]
    return min(boxes, key=lambda box: (box[1] - box[0]) * (box[3] - box[2]), default=None)


def _find_head_of(maps: FeatureMaps, body: np.ndarray) -> np.ndarray | None:
    """Return the largest head whose centre lies in the box `body`, or None."""
    heads = maps.boxes[CLASS_NAMES.index("heads")]
    spans, (start, stop) = heads[:, :4].reshape(-1, 2, 2), body.reshape(2, 2).T
    is_inside = ((start < spans.mean(axis=2)) & (spans.mean(axis=2) < stop)).all(axis=1)
    areas = np.diff(spans).prod(axis=(1, 2)) * is_inside * (heads[:, 4] > THRESHOLDS["heads"])
    return heads[areas.argmax(), :4] if areas.any() else None


def rasterise_box(box: np.ndarray, cells: int = FINE_CELLS) -> np.ndarray:
    """Return (cells, cells) booleans for a `box` of top, bottom, left and right fractions."""
    edges = np.arange(cells + 1) / cells
    rows, columns = ((edges[1:] > start) & (edges[:-1] < stop) for start, stop in box.reshape(2, 2))
    return rows[:, None] & columns


def _find_component(subject: np.ndarray, x: float, y: float) -> np.ndarray | None:
    from scipy import ndimage  # slow to import

    indices = np.arange(FINE_CELLS) * len(subject) // FINE_CELLS
    labels, _ = ndimage.label(subject[np.ix_(indices, indices)] > 0.5)
    label = labels[
        min(int(y * FINE_CELLS), FINE_CELLS - 1), min(int(x * FINE_CELLS), FINE_CELLS - 1)
    ]
    return labels == label if label else None


def select_subject(maps: FeatureMaps, x: float, y: float) -> np.ndarray:
    """Return `FeatureMaps.focus` for the subject at (x, y), which are fractions of the image.

    That is the person, animal, vehicle or text there; or else the part of the subject map; or
    else the point itself.
    """
    head = _find_smallest_box(maps, ("heads",), x, y)
    if head is not None:
        y, x = head.reshape(2, 2).mean(axis=1)
    body = _find_smallest_box(maps, ("people", "objects", "text"), x, y)
    region = _find_component(maps.subject, x, y) if body is None else rasterise_box(body)
    if head is None and body is not None:
        head = _find_head_of(maps, body)
    if head is not None:
        body_level = 0 if region is None else _BODY_LEVEL * region
        return np.maximum(rasterise_box(head), body_level, dtype=np.float32)
    if region is None:
        region = rasterise_box(np.repeat([y, x], 2) + _POINT_RADIUS * np.array([-1, 1, -1, 1]))
    return region.astype(np.float32)
