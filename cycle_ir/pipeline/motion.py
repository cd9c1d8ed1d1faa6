"""Horizontal motion in a shot: the background's, and an animal's against it.

Positions are fractions of the frame's width, and times are in seconds.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cycle_ir.features.types import FeatureMaps
from cycle_ir.layout.camera_path import fit_local_lines
from cycle_ir.layout.detections import match_heads
from cycle_ir.layout.profiles import get_centres, resample_nearest
from cycle_ir.models.detector_layers import CLASS_NAMES

_PEOPLE, _OBJECTS, _HEADS = map(CLASS_NAMES.index, ("people", "objects", "heads"))
_MAX_SHIFT, _MIN_CORRELATION = 0.2, 0.2  # of the background, between two samples
_MIN_MATCHED_FRACTION = 0.4
_MIN_CONFIDENCE = 0.4  # of a box
_BODY_GROWTH = 0.2  # of its box's length, since a box often misses a neck
_MIN_HEAD_FREQUENCY = 0.3  # of samples, which tells an animal from a vehicle
_TRUSTED_HEAD_CONFIDENCE = 0.7  # as a mean over the shot
_MIN_SPEED, _SPEED_SECONDS = 0.02, 1.2  # the second is a Gaussian's standard deviation
_HEAD_LENGTH = 0.25  # of the body's
_MEDIAN_RADIUS = 2  # samples


def _extract_background_edges(grey: np.ndarray, maps: FeatureMaps) -> np.ndarray:
    gradient = np.diff(grey, axis=1)
    is_background = resample_nearest(np.maximum(maps.subject, maps.objects), gradient.shape) < 0.5
    return np.sign(gradient) * np.sqrt(np.abs(gradient)) * is_background


def _correlate_edges(previous: np.ndarray, current: np.ndarray) -> tuple[float, float]:
    """Return the shift from `previous` to `current` in pixels, and their correlation at it."""
    radius = round(_MAX_SHIFT * current.shape[1])
    shifted = sliding_window_view(np.pad(current, ((0, 0), (radius, radius))), current.shape[1], 1)
    scores = np.einsum("rsc,rc->s", shifted, previous)
    scores /= np.linalg.norm(previous) * np.linalg.norm(current) + 1e-6
    best = int(scores[1:-1].argmax()) + 1
    left, peak, right = scores[best - 1 : best + 2]
    fraction = (right - left) / (2 * (peak - min(left, right)) + 1e-6)
    return float(best - radius + np.clip(fraction, -1, 1)), float(peak)


def estimate_background_path(
    greys: Sequence[np.ndarray], samples: Sequence[FeatureMaps], times: np.ndarray
) -> np.ndarray | None:
    """Return the (S,) displacements of the background to the right, since the first sample.

    `greys` are small (h, w) images of `samples`. Where two do not match, as in motion blur, the
    speed is interpolated. Returns None unless over `_MIN_MATCHED_FRACTION` of the pairs match.
    """
    edges = map(_extract_background_edges, greys, samples)
    shifts, peaks = np.reshape([_correlate_edges(*pair) for pair in pairwise(edges)], (-1, 2)).T
    if (is_matched := peaks > _MIN_CORRELATION).sum() <= _MIN_MATCHED_FRACTION * len(peaks):
        return None
    speeds = shifts / np.diff(times) / greys[0].shape[1]
    speeds = np.interp(times[1:], times[1:][is_matched], speeds[is_matched])
    return np.cumulative_sum(speeds * np.diff(times), include_initial=True)


def _find_body(maps: FeatureMaps) -> np.ndarray | None:
    """Return the (2, 2) spans of the animal or vehicle that holds most of the subject map."""
    is_body = np.minimum(maps.subject, maps.objects) > 0.5
    centres = get_centres(len(is_body))
    boxes = maps.boxes[_OBJECTS]
    masks = [np.zeros_like(is_body)]
    for spans in boxes[boxes[:, 4] > _MIN_CONFIDENCE, :4].reshape(-1, 2, 2):
        offsets = np.abs(centres - spans.mean(axis=1, keepdims=True))
        masks.append(is_body & np.outer(*(offsets < (0.5 + _BODY_GROWTH) * np.diff(spans))))
    if not (mask := max(masks, key=np.sum)).any():
        return None
    return np.array([(indices.min(), indices.max() + 1) for indices in mask.nonzero()]) / len(mask)


def _track_body(samples: Sequence[FeatureMaps], times: np.ndarray) -> np.ndarray | None:
    """Return the body's (S, 2, 2) spans without gaps or outliers, if most samples have one."""
    bodies = {n: body for n, maps in enumerate(samples) if (body := _find_body(maps)) is not None}
    if 2 * len(bodies) <= len(samples):
        return None
    sides = np.reshape(list(bodies.values()), (-1, 4)).T
    sides = np.array([np.interp(times, times[list(bodies)], side) for side in sides])
    padded = np.pad(sides, ((0, 0), (_MEDIAN_RADIUS,) * 2), "edge")
    medians = np.median(sliding_window_view(padded, 2 * _MEDIAN_RADIUS + 1, axis=1), axis=2)
    return medians.T.reshape(-1, 2, 2)


def _select_own_heads(maps: FeatureMaps, body: np.ndarray) -> np.ndarray:
    """Return (BOX_COUNT,) booleans: the head boxes that lie on `body`, and on no person."""
    heads, people = maps.boxes[_HEADS], maps.boxes[_PEOPLE]
    owners = np.vstack([body.ravel(), people[people[:, 4] > _MIN_CONFIDENCE, :4]])
    is_on = match_heads(owners.reshape(-1, 2, 2), heads[:, :4].reshape(-1, 2, 2)) > 0.5
    return is_on[0] & ~is_on[1:].any(axis=0)


def _move_head(maps: FeatureMaps, body: np.ndarray, direction: float) -> FeatureMaps:
    """Return `maps` with the head of `body` at its right end if `direction` is 1, else its left."""
    boxes, front = maps.boxes.copy(), body[1, int(direction > 0)]
    boxes[_HEADS, _select_own_heads(maps, body), 4] = 0
    columns = sorted((front, front - direction * _HEAD_LENGTH * np.ptp(body[1])))
    boxes[_HEADS, boxes[_HEADS, :, 4].argmin()] = body[0, 0], body[0].mean(), *columns, 1
    return maps._replace(boxes=boxes)


def place_leading_heads(
    samples: list[FeatureMaps], times: np.ndarray, background_path: np.ndarray
) -> list[FeatureMaps]:
    """Put an animal's head at its leading end, wherever it moves steadily against the background.

    The network can take plumage or a flank for a head. One that it is sure of stays where it is.
    """
    if (bodies := _track_body(samples, times)) is None:
        return samples
    confidences = np.array(
        [
            maps.boxes[_HEADS, _select_own_heads(maps, body), 4].max(initial=0)
            for maps, body in zip(samples, bodies, strict=True)
        ]
    )
    is_animal = np.mean(confidences > _MIN_CONFIDENCE) > _MIN_HEAD_FREQUENCY
    if not is_animal or confidences.mean() > _TRUSTED_HEAD_CONFIDENCE:
        return samples
    path = bodies[:, 1].mean(axis=1) - background_path
    speeds, errors = fit_local_lines(path, times, _SPEED_SECONDS)
    # A large error means a turn, or boxes of different animals.
    is_steady = np.abs(speeds) > np.maximum(_MIN_SPEED, 2 * errors / _SPEED_SECONDS)
    return [
        _move_head(maps, body, direction) if direction else maps
        for maps, body, direction in zip(samples, bodies, np.sign(speeds) * is_steady, strict=True)
    ]
