"""What a finished layout does to what was detected, so that people know which outputs to open."""

from typing import NamedTuple

import numpy as np

from cycle_ir.features.types import FeatureMaps
from cycle_ir.layout.concerns import Concern
from cycle_ir.layout.profiles import resample_nearest
from cycle_ir.layout.types import STRIPS, Detections, LayoutSolution

MAIN_IMPORTANCE = 0.4  # from which a detection is a main one
_MIN_SHAPE, _MIN_PROTECTED_SHAPE = 0.9, 0.97
# For each class: the fraction of a main box that has to be visible, and the concerns.
_RULES = {
    "faces": (0.93, Concern.FACES_CUT, Concern.FACES_DEFORMED),
    "heads": (0.88, Concern.HEADS_CUT, Concern.SUBJECT_DEFORMED),
    "people": (0.15, Concern.PEOPLE_CUT, Concern.PEOPLE_DEFORMED),
    "text": (0.9, Concern.TEXT_CUT, Concern.TEXT_DEFORMED),
}
_MIN_VISIBLE_SUBJECT, _MIN_VISIBLE_LENGTH, _MIN_VISIBLE_ATTENTION = 0.88, 0.85, 0.25
_MIN_SUBJECT_SHAPE, _MIN_SUBJECT_AREA = 0.8, 0.003
_MIN_SUBJECT_CRISPNESS = 0.4  # the area over 0.8 in the subject map, over the area over 0.3
_MIN_FIGURE_HEADS = 3.5  # the length of a whole figure, in heights of its head
_MAX_PADDING, _MAX_VISIBLE_DISCARD = 0.5, 0.1


class Diagnostics(NamedTuple):
    worst_shape: float
    concerns: tuple[str, ...]


class _Strips(NamedTuple):
    """Each field is (2, STRIPS)."""

    visible: np.ndarray  # the fraction of each that is in the output
    stretch: np.ndarray  # its output length over its source length


def _measure_strips(solution: LayoutSolution, zoom: np.ndarray) -> _Strips:
    scales, window, padding = map(np.asarray, solution)
    edges = np.clip(np.arange(STRIPS + 1) / STRIPS, window[:, :1], window[:, 1:])
    visible = np.diff(edges) * STRIPS * (scales > 0)
    factor = zoom * (1 - padding.sum(axis=1)) / (scales * visible).mean(axis=1)
    return _Strips(visible, scales * factor[:, None])


def _measure_shapes(strips: _Strips, is_inside: np.ndarray) -> np.ndarray:
    """Return the least stretch over the greatest, within each of (N, 2, STRIPS) regions."""
    is_inside = is_inside & (strips.visible > 0)
    smallest = np.where(is_inside, strips.stretch, np.inf).min(axis=(1, 2))
    largest = np.where(is_inside, strips.stretch, 1e-9).max(axis=(1, 2))
    return np.where(is_inside.any(axis=2).all(axis=1), smallest / largest, 1)


def _pool_strips(values: np.ndarray, cells: np.ndarray) -> list[np.ndarray]:
    """Return the means of (2, STRIPS) `values` over each row and each column of `cells`."""
    starts = [np.arange(count) * STRIPS // count for count in cells.shape]
    return [
        np.add.reduceat(axis, first) / np.diff(first, append=STRIPS)
        for axis, first in zip(values, starts, strict=True)
    ]


def _measure_visible(cells: np.ndarray, strips: _Strips) -> float:
    rows, columns = _pool_strips(strips.visible, cells)
    return float((rows @ cells @ columns + 1e-6) / (cells.sum() + 1e-6))


def _measure_mean_shape(cells: np.ndarray, strips: _Strips) -> float:
    """Return the mean ratio of the two stretches over the visible part of the map `cells`."""
    rows, columns = _pool_strips(strips.stretch, cells)
    weights = cells * np.outer(*_pool_strips(strips.visible, cells))
    ratios = np.minimum.outer(rows, columns) / (np.maximum.outer(rows, columns) + 1e-9)
    return float(((weights * ratios).sum() + 1e-6) / (weights.sum() + 1e-6))


def _check_protected(protect: np.ndarray, strips: _Strips) -> tuple[bool, float]:
    """Return whether the region `protect` is harmed, and its shape."""
    indices = np.arange(STRIPS) * len(protect) // STRIPS
    is_marked = np.stack([protect.any(axis=1), protect.any(axis=0)])[:, indices]
    # A mask's outermost cells are only partly marked.
    is_cut = (is_marked * (1 - strips.visible)).sum() > STRIPS / len(protect)
    shape = float(_measure_shapes(strips, is_marked[None])[0])
    return bool(is_cut or shape < _MIN_PROTECTED_SHAPE), shape


def _restrict_map(cells: np.ndarray, maps: FeatureMaps) -> np.ndarray:
    """Return the map `cells` without what the user discarded, or left out of the focus."""
    if maps.discard is not None and maps.discard.any():
        cells = cells * ~resample_nearest(maps.discard > 0.5, cells.shape)
    if maps.focus is not None and maps.focus.any():
        cells = cells * resample_nearest(maps.focus > 0.5, cells.shape)
    return cells


def _is_figure_cut(subject: np.ndarray, strips: _Strips, detections: dict[str, Detections]) -> bool:
    """Return whether a whole person or animal loses its sides. A crop from below is natural."""
    heads, people = detections["heads"], detections["people"]
    head_height = (np.diff(heads.spans)[:, 0, 0] * (heads.importance > MAIN_IMPORTANCE)).max()
    is_whole = np.diff(people.spans)[:, 0, 0] > _MIN_FIGURE_HEADS * head_height
    spans = people.spans[is_whole & (people.importance > MAIN_IMPORTANCE), 1] * STRIPS
    visible = [strips.visible[1, int(start) : int(stop) + 1].mean() for start, stop in spans]
    # The figure is the run of the subject's columns that holds the main head.
    run_indices = np.cumsum(~subject.any(axis=0))
    head_column = int(heads.spans[heads.importance.argmax(), 1].mean() * (subject.shape[1] - 1))
    subject = subject * (run_indices == run_indices[head_column])
    extent = max(subject.any(axis=axis).mean() for axis in (0, 1))
    if extent > _MIN_FIGURE_HEADS * head_height and subject[-1].mean() < 0.2:
        visible.append(_pool_strips(strips.visible, subject)[1][subject.any(axis=0)].mean())
    return any(0.05 < fraction < _MIN_VISIBLE_LENGTH for fraction in visible)


def _check_subject(
    maps: FeatureMaps, strips: _Strips, detections: dict[str, Detections]
) -> tuple[bool, float]:
    """Return whether too much of the subject is cropped, and the shape of the rest."""
    probability = _restrict_map(maps.subject, maps)
    subject = 1.0 * (probability > 0.5)
    subject *= subject.mean() > _MIN_SUBJECT_AREA
    shape = _measure_mean_shape(subject, strips)
    if detections["heads"].importance.max() > MAIN_IMPORTANCE:
        return _is_figure_cut(subject, strips, detections), shape
    is_distinct = (probability > 0.8).sum() > _MIN_SUBJECT_CRISPNESS * (probability > 0.3).sum()
    spans_frame = any(subject.any(axis=axis)[[0, -1]].all() for axis in (0, 1))
    if subject.any() and is_distinct and not spans_frame:
        # A thin part, such as a spire or a saddle, adds little area and much height.
        height = _pool_strips(strips.visible, subject)[0][subject.any(axis=1)].mean()
        area = _measure_visible(subject, strips)
        return bool(area < _MIN_VISIBLE_SUBJECT or height < _MIN_VISIBLE_LENGTH), shape
    # A scene, of which any crop loses much.
    visible = _measure_visible(_restrict_map(maps.attention**2, maps), strips)
    return bool(visible < _MIN_VISIBLE_ATTENTION and np.ptp(maps.attention) > 1e-4), shape


def diagnose_layout(
    solution: LayoutSolution, zoom: np.ndarray, maps: FeatureMaps, detections: dict[str, Detections]
) -> Diagnostics:
    """Return the worst shape among what matters, and the concerns. All in NumPy.

    Args:
        solution: The layout.
        zoom: (2,): the output's height and width over the source's.
        maps: Any may be None, which leaves out the checks that need it.
        detections: Those of the whole image.
    """
    strips, centres = _measure_strips(solution, zoom), (np.arange(STRIPS) + 0.5) / STRIPS
    failures: dict[Concern, bool] = {}
    shapes = [1.0]
    if maps.protect is not None and maps.protect.any():
        failures[Concern.PROTECTED_HARMED], shape = _check_protected(maps.protect, strips)
        shapes.append(shape)
    if maps.discard is not None and maps.discard.any():
        visible = _measure_visible(maps.discard, strips)
        failures[Concern.DISCARD_VISIBLE] = visible > _MAX_VISIBLE_DISCARD
    for name, (min_visible, cut_concern, deformed_concern) in _RULES.items():
        spans, confidence, importance = map(np.asarray, detections[name])
        is_main = importance > MAIN_IMPORTANCE
        is_noticed = is_main | ((confidence > 0.5) & (name == "faces"))
        if is_noticed.any():
            is_inside = (centres > spans[is_noticed, :, :1]) & (centres < spans[is_noticed, :, 1:])
            fractions = (is_inside * strips.visible).sum(axis=2) / np.maximum(is_inside.sum(2), 1)
            failures[cut_concern] = (
                fractions.prod(axis=1)[is_main[is_noticed]] < min_visible
            ).any()
            shapes.append(float(_measure_shapes(strips, is_inside).min()))
            failures[deformed_concern] = shapes[-1] < _MIN_SHAPE
    if maps.subject is not None:
        failures[Concern.SUBJECT_CUT], shape = _check_subject(maps, strips, detections)
        shapes.append(shape)
        if shape < _MIN_SUBJECT_SHAPE:
            failures[Concern.SUBJECT_DEFORMED] = True
    if maps.things is None or not maps.things.any():
        failures[Concern.WIDE_PADDING] = (
            1 - np.prod(1 - solution.padding.sum(axis=1)) > _MAX_PADDING
        )
    return Diagnostics(min(shapes), tuple(concern for concern in Concern if failures.get(concern)))
