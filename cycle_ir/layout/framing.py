"""The options that steer the frame: `zoom`, `safe_area` and `protect="subject"`. In NumPy.

A region is a (2, 2) array: the start and stop on each axis, as fractions of the source.
"""

import numpy as np

from cycle_ir.features.focus import rasterise_box
from cycle_ir.features.types import FeatureMaps
from cycle_ir.layout.diagnostics import MAIN_IMPORTANCE
from cycle_ir.layout.profiles import resample_nearest
from cycle_ir.layout.types import STRIPS, Detections, LayoutSolution
from cycle_ir.layout.viewport import map_spans, move_view

HEAD_FILL = 0.57  # a little under 0.6, since an animal's detected box is smaller than its head
# For each zoom: the fraction of the output that the target fills, and the height of its centre.
_ZOOM_FRAMING = {"head": (HEAD_FILL, 0.46), "subject": (0.8, 0.5)}
_MAX_ZOOM_FILL = 0.92  # past which a view that the source limits is padded
_MIN_SUBJECT_AREA = 0.002
_SAFE_AREA_TOLERANCE = 0.005


def _find_extent(mask: np.ndarray) -> np.ndarray:
    indices = [np.flatnonzero(mask.any(axis=1 - axis)) for axis in (0, 1)]
    return np.array([(each[0], each[-1] + 1) for each in indices]) / np.array(mask.shape)[:, None]


def _merge_regions(regions: np.ndarray) -> np.ndarray | None:
    if not len(regions):
        return None
    return np.stack([regions[..., 0].min(axis=0), regions[..., 1].max(axis=0)], axis=1)


def _get_main_spans(detections: dict[str, Detections], *class_names: str) -> np.ndarray:
    chosen = (detections[name] for name in class_names)
    return np.concatenate([each.spans[each.importance > MAIN_IMPORTANCE] for each in chosen])


def find_subject_mask(
    maps: FeatureMaps, detections: dict[str, Detections], cells: int
) -> np.ndarray:
    """Return (cells, cells) booleans: the subject and main heads, less any excluded part."""
    mask = resample_nearest(maps.subject > 0.4, (cells, cells))
    if maps.things.any() and detections["heads"].importance.max() < MAIN_IMPORTANCE:
        mask |= resample_nearest(maps.things > 0.5, (cells, cells))
    if maps.focus is not None and maps.focus.any():
        mask &= resample_nearest(maps.focus > 0.5, (cells, cells))
    if maps.discard is not None:
        mask &= ~resample_nearest(maps.discard > 0.5, (cells, cells))
    if mask.mean() < _MIN_SUBJECT_AREA:
        mask[:] = False
    fallback = () if mask.any() else ("people", "objects")
    for spans in _get_main_spans(detections, "heads", *fallback):
        mask |= rasterise_box(spans, cells)
    return mask


def _find_main_head(heads: Detections) -> np.ndarray | None:
    """Return the region of the most important head, merged with other detections of that head."""
    is_main = heads.importance > MAIN_IMPORTANCE / 2
    if not is_main.any():
        return None
    sides = np.diff(heads.spans)[..., 0]
    # The second half of `heads` was grown from faces, which make better avatars than other heads.
    preference = np.repeat([1, 2], len(sides) // 2)
    best = np.argmax(preference * heads.importance * np.sqrt(sides.prod(axis=1)))
    offsets = np.abs(heads.spans.mean(axis=2) - heads.spans[best].mean(axis=1))
    return _merge_regions(heads.spans[is_main & (offsets < sides[best] / 3).all(axis=1)])


def find_zoom_target(
    zoom: str, maps: FeatureMaps, detections: dict[str, Detections]
) -> np.ndarray | None:
    """Return the region that `zoom`, "head" or "subject", frames; None if nothing was detected."""
    if zoom == "head":
        return _find_main_head(detections["heads"])
    mask = find_subject_mask(maps, detections, 96)
    return _find_extent(mask) if mask.any() else None


def find_focal_point(maps: FeatureMaps, detections: dict[str, Detections]) -> np.ndarray:
    """Return the (y, x) fractions of what matters most: the main head, or else the subject."""
    if (head := _find_main_head(detections["heads"])) is not None:
        return head.mean(axis=1)
    weights = maps.subject**2 + 0.05 * maps.attention**2 + 1e-9
    profiles = weights.sum(axis=1), weights.sum(axis=0)
    return np.array([np.average(np.arange(len(p)) + 0.5, weights=p) / len(p) for p in profiles])


def get_source_limits(maps: FeatureMaps) -> np.ndarray:
    """Return the region inside any letterbox bars."""
    return np.stack([maps.bars, 1 - maps.bars], axis=1)


def _fit_view(view: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Shift `view` into `limits`, or centre it on them on an axis where it is longer."""
    length, room = np.diff(view), np.diff(limits)
    start = np.minimum(np.maximum(view[:, :1], limits[:, :1]), limits[:, 1:] - length)
    start = np.where(length > room, limits[:, :1] + (room - length) / 2, start)
    return np.hstack([start, start + length])


def solve_zoom(
    zoom: str,
    target: np.ndarray,
    maps: FeatureMaps,
    output_shape: np.ndarray,
    *,
    allow_padding: bool,
) -> LayoutSolution:
    """Return an undistorted crop of both axes round `target`.

    Args:
        zoom: "head" or "subject".
        target: The result of `find_zoom_target`.
        maps: The image's maps. A protected region stays in view.
        output_shape: (2,): the output's height and width over the source's.
        allow_padding: Whether the view may extend past the source.
    """
    (fill, centre_height), limits = _ZOOM_FRAMING[zoom], get_source_limits(maps)
    if maps.protect is not None and maps.protect.any():
        target = _merge_regions(np.stack([target, _find_extent(maps.protect)]))  # type: ignore[assignment]
    # In units of `output_shape`, the sizes of the target and of the largest view in the source.
    needed, available = (
        (np.diff(target)[:, 0] / output_shape).max(),
        (np.diff(limits)[:, 0] / output_shape).min(),
    )
    is_extended = allow_padding and zoom == "subject" and maps.things.any()
    size = needed / fill if is_extended else min(needed / fill, available)
    if allow_padding and needed > size:
        size = needed / _MAX_ZOOM_FILL if zoom == "subject" else needed
    lengths = size * output_shape
    space = np.maximum(lengths - np.diff(target)[:, 0], 0)
    rise = np.minimum((0.5 - centre_height) * lengths[0], space[0] / 4)
    start = target.mean(axis=1) - lengths / 2 + (rise, 0)
    view = np.stack([start, start + lengths], axis=1)
    whole = np.array([[0.0, 1], [0, 1]])
    identity = LayoutSolution(np.ones((2, STRIPS), np.float32), whole, 0 * whole)
    return move_view(identity, view if is_extended else _fit_view(view, limits), limits)


def find_safe_content(
    solution: LayoutSolution, detections: dict[str, Detections]
) -> np.ndarray | None:
    """Return the region of the main heads and text that `solution` shows any of, or None."""
    spans, window = _get_main_spans(detections, "heads", "text"), solution.window
    return _merge_regions(
        spans[((spans[..., 1] > window[:, 0]) & (spans[..., 0] < window[:, 1])).all(axis=1)]
    )


def is_in_safe_area(solution: LayoutSolution, content: np.ndarray, safe_area: np.ndarray) -> bool:
    """Return whether `content` lands in `safe_area`, which is a region of the output."""
    overhang = (map_spans(solution, content) - safe_area) * (-1, 1)
    return bool(overhang.max() < _SAFE_AREA_TOLERANCE)


def fit_safe_area(
    solution: LayoutSolution,
    content: np.ndarray,
    safe_area: np.ndarray,
    maps: FeatureMaps,
    *,
    allow_padding: bool,
) -> LayoutSolution:
    """Return `solution` shrunk and shifted as little as brings `content` into `safe_area`.

    `safe_area` is a region of the output. A protected region of `maps` stays in view. Without
    `allow_padding`, the view moves only as far as the source reaches.
    """
    limits = get_source_limits(maps)
    if is_in_safe_area(solution, content, safe_area):
        return solution
    constraints: list[tuple[np.ndarray, np.ndarray]] = [(map_spans(solution, content), safe_area)]
    if maps.protect is not None and maps.protect.any():
        constraints.append(
            (map_spans(solution, _find_extent(maps.protect)), np.array([[0, 1], [0, 1]]))
        )
    # The view is [start, start + size] on each axis. Each constraint bounds start from both sides.
    size = max(
        1,
        *(
            float(((last[:, 1] - first[:, 0]) / (last_area[:, 1] - first_area[:, 0])).max())
            for first, first_area in constraints
            for last, last_area in constraints
        ),
    )
    source = map_spans(solution, limits)
    if not allow_padding:
        size = 1
    min_start = np.max([spans[:, 1] - size * area[:, 1] for spans, area in constraints], axis=0)
    max_start = np.min([spans[:, 0] - size * area[:, 0] for spans, area in constraints], axis=0)
    centred = _fit_view(0.5 + size * np.array([[-0.5, 0.5], [-0.5, 0.5]]), source)[:, 0]
    start = np.minimum(np.maximum(centred, min_start), max_start)
    view = np.stack([start, start + size], axis=1)
    return move_view(solution, view if allow_padding else _fit_view(view, source), limits)
