"""Ranking the detected boxes by how much they matter to the image."""

import numpy as np

from cycle_ir.features.types import FeatureMaps
from cycle_ir.layout import weights as w
from cycle_ir.layout.arrays import (
    Array,
    clip_values,
    compute_product,
    compute_ramp,
    get_namespace,
    to_float,
)
from cycle_ir.layout.profiles import measure_cover, measure_lengths
from cycle_ir.layout.types import Detections
from cycle_ir.models.detector_layers import CLASS_NAMES, FACE_TO_HEAD

_PEOPLE, _FACES, _TEXT, _OBJECTS, _HEADS = range(len(CLASS_NAMES))
_FACE_GROWTH = np.reshape(FACE_TO_HEAD, (2, 2)).T[::-1] * (-1, 1)


def _select_classes(*class_indices: int) -> np.ndarray:
    """Return (classes, 1) booleans."""
    return np.array([[index in class_indices] for index in range(len(CLASS_NAMES))])


def _average_within(maps: Array, spans: Array) -> Array:
    """Return (M, classes, N): the mean of each of M square `maps` within each box."""
    cover = measure_cover(spans.reshape(-1, 2, 2), maps.shape[1])[None]
    cover /= cover.sum(axis=3, keepdims=True) + 1e-6
    return (
        (compute_product(cover[:, :, 0], maps) * cover[:, :, 1])
        .sum(axis=-1)
        .reshape(-1, *spans.shape[:2])
    )


def measure_sizes(spans: Array) -> Array:
    """Return the (...) square roots of the areas of (..., 2, 2) `spans`."""
    lengths = measure_lengths(spans)
    return abs(lengths[..., 0] * lengths[..., 1]) ** 0.5


def shift_spans(spans: Array, fractions: Array, margin: Array = 0) -> Array:
    """Return (N, 2, 2) `spans` with each end moved, and clipped to the image.

    Ends move by (2, 2) `fractions` of their span's length, and outwards by `margin`.
    """
    shifts = measure_lengths(spans)[..., None] * np.asarray(fractions, np.float32).reshape(1, -1, 2)
    return clip_values(spans + shifts + margin * np.array([[[-1, 1]]], np.float32), 0, 1)


def match_heads(bodies: Array, heads: Array) -> Array:
    """Return (bodies, heads) in 0..1: whether each head's centre lies in each body's box.

    Both arguments are (N, 2, 2) spans.
    """
    offset = abs(heads.sum(axis=2)[None] - bodies.sum(axis=2)[:, None]) / 2
    return compute_ramp(offset / (measure_lengths(bodies)[:, None] + 1e-6), 0.55, 0.45).prod(axis=2)


def _find_duplicates(spans: Array, scores: Array) -> Array:
    """Return (N,) in 0..1: whether each of (N, 2, 2) `spans` nests with one of a higher score."""
    overlaps = measure_lengths(
        clip_values(spans[:, None], spans[None, ..., :1], spans[None, ..., 1:])
    )
    areas = measure_sizes(spans) ** 2
    smaller = get_namespace(spans).minimum(areas[:, None], areas[None])
    nesting = compute_ramp(overlaps.prod(axis=2) / (smaller + 1e-6), 0.5, 0.7)
    return (nesting * (scores[None] > scores[:, None])).max(axis=1)


def rank_detections(maps: FeatureMaps) -> dict[str, Detections]:
    """Return the detections of each class, for `maps` that have been through `crop_maps`.

    The heads are the detected ones, followed by one grown from each face.
    """
    xp, spans = get_namespace(*maps), maps.boxes[..., :4].reshape(len(CLASS_NAMES), -1, 2, 2)
    under = xp.stack([maps.discard, to_float(maps.focus > 0.5), maps.subject, maps.attention])
    discarded, focused, on_subject, attention = _average_within(under, spans)
    start, full = np.array([w.CONFIDENCE[name] for name in CLASS_NAMES], np.float32).T[..., None]
    confidence = compute_ramp(maps.boxes[..., 4], start, full) * compute_ramp(discarded, 0.6, 0.3)
    confidence *= (
        1
        - _select_classes(_HEADS) * _find_duplicates(spans[_HEADS], maps.boxes[_HEADS, :, 4])[None]
    )

    def compare_with_best(values: Array) -> Array:
        return values / ((values * confidence).max(axis=1, keepdims=True) + 1e-6)

    size, is_text = measure_sizes(spans), _select_classes(_TEXT)
    min_size = np.array([[w.MIN_SIZE[name]] for name in CLASS_NAMES], np.float32)
    relative_size = compare_with_best(size)
    importance = confidence * compute_ramp(size, min_size / 2, min_size)
    importance *= compute_ramp(
        xp.where(is_text, relative_size**0.5, relative_size), *w.RELATIVE_SIZE
    )
    prominence = compute_ramp(compare_with_best(attention), 0.1, 0.4)
    importance *= xp.where(_select_classes(_PEOPLE), prominence, 1)
    salience = xp.maximum(compute_ramp(on_subject, 0.05, 0.35), 1 - maps.subject.max())
    importance *= xp.where(is_text, 1, w.OFF_SUBJECT + (1 - w.OFF_SUBJECT) * salience)

    # A main person's head matters however small it is, if it is in proportion to the body.
    owners = match_heads(spans[_PEOPLE], spans.reshape(-1, 2, 2)) * importance[_PEOPLE, :, None]
    owners *= compute_ramp(size.reshape(1, -1) / (size[_PEOPLE, :, None] + 1e-6), 0.08, 0.16)
    inherited = confidence * owners.max(axis=0).reshape(size.shape)
    importance = xp.maximum(importance, inherited * _select_classes(_FACES, _HEADS))
    is_headline = confidence * compute_ramp(size, *w.HEADLINE_SIZE)
    has_character = (importance * _select_classes(_PEOPLE, _FACES, _HEADS)).max()
    importance *= 1 - is_text * has_character * (1 - is_headline) * (1 - w.SIGNAGE)
    importance /= xp.maximum(importance.sum(axis=1, keepdims=True) / w.CROWD_COUNT, 1) ** 2
    focused = confidence * compute_ramp(focused, 0.6, 0.8)
    importance = xp.where(maps.focus.max() > 0, focused, importance)

    ranked = [Detections(*fields) for fields in zip(spans, confidence, importance, strict=True)]
    grown = ranked[_FACES]._replace(spans=shift_spans(spans[_FACES], _FACE_GROWTH))
    ranked[_HEADS] = Detections(*map(xp.concat, zip(ranked[_HEADS], grown, strict=True)))
    return dict(zip(CLASS_NAMES, ranked, strict=True))
