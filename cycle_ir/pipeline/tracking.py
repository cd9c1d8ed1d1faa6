"""Follows heads and other regions through the samples of a shot.

A region is a (2, 2) array: the start and stop on each axis, as fractions of the source.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cycle_ir.features.box_decoding import THRESHOLDS
from cycle_ir.features.focus import rasterise_box, select_subject
from cycle_ir.features.types import FeatureMaps
from cycle_ir.layout.camera_path import solve_camera_path
from cycle_ir.layout.diagnostics import MAIN_IMPORTANCE
from cycle_ir.layout.solve_shot import POSITION_COUNT
from cycle_ir.layout.types import Detections
from cycle_ir.models.detector_layers import CLASS_NAMES

_MAX_STEP = 0.12  # between two samples, of a region that is smaller than this
_MIN_PAIR_FREQUENCY = 0.6
_MAX_GROUP_SIZE = 6  # more people, on average, are a crowd
_SLACK = 0.06  # of the view's length, by which a region moves before the view does


class Timeline(NamedTuple):
    frame_indices: np.ndarray  # (S,) of the samples
    frame_count: int
    frame_rate: float


def _find_nearest(region: np.ndarray, candidates: np.ndarray) -> np.ndarray | None:
    """Return the one of (N, 2, 2) `candidates` that continues `region`, if any does."""
    distances = np.abs(candidates - region).mean(axis=2).max(axis=1)
    if not len(candidates) or distances.min() > max(_MAX_STEP, np.diff(region).min()):
        return None
    return candidates[distances.argmin()]


def track_head(heads: Sequence[Detections], regions: Sequence[np.ndarray | None]) -> np.ndarray:
    """Return (S, 2, 2) regions of one head: the most typical of `regions`, in every sample."""
    indices = [index for index, region in enumerate(regions) if region is not None]
    known = np.array([regions[index] for index in indices])
    start = int(np.abs(known[:, None] - known).sum(axis=(1, 2, 3)).argmin())
    track = np.tile(known[start], (len(heads), 1, 1))
    for steps in (range(indices[start], len(heads)), range(indices[start], -1, -1)):
        region = known[start]
        for index in steps[1:]:
            nearest = _find_nearest(region, heads[index].spans[heads[index].confidence > 0.3])
            region = track[index] = region if nearest is None else nearest
    return track


def _list_main_heads(heads: Detections) -> list[np.ndarray]:
    """Return the region of each main head once, from left to right."""
    regions: list[np.ndarray] = []
    for index in np.argsort(-heads.importance)[: (heads.importance > MAIN_IMPORTANCE).sum()]:
        centre = heads.spans[index].mean(axis=1)
        if not any(((centre > other[:, 0]) & (centre < other[:, 1])).all() for other in regions):
            regions.append(heads.spans[index])
    return sorted(regions, key=lambda region: region[1, 0])


def track_pair(heads: Sequence[Detections]) -> np.ndarray | None:
    """Return (2, S, 2, 2) regions of the left and right heads, if most samples have just two."""
    main = [_list_main_heads(sample) for sample in heads]
    if np.mean([len(regions) == 2 for regions in main]) < _MIN_PAIR_FREQUENCY:
        return None
    sides = ([regions[n] if len(regions) == 2 else None for regions in main] for n in (0, 1))
    return np.stack([track_head(heads, regions) for regions in sides])


def track_focus(samples: Sequence[FeatureMaps], x: float, y: float) -> Iterator[np.ndarray]:
    """Yield `FeatureMaps.focus` for each of `samples`, for what is at (x, y) in the first.

    A detected subject is followed. Anything else is selected at that point in every sample.
    """
    class_name, region = "", None
    for maps in samples:
        boxes = {
            name: maps.boxes[CLASS_NAMES.index(name)]
            for name in ("heads", "faces", "people", "objects")
        }
        spans = {
            name: array[array[:, 4] > THRESHOLDS[name], :4].reshape(-1, 2, 2)
            for name, array in boxes.items()
        }
        if maps is samples[0]:
            hits = (
                (name, candidate)
                for name, candidates in spans.items()
                for candidate in candidates
                if ((candidate[:, 0] <= (y, x)) & (candidate[:, 1] >= (y, x))).all()
            )
            class_name, region = next(hits, ("", None))
        elif (
            region is not None and (nearest := _find_nearest(region, spans[class_name])) is not None
        ):
            region, (y, x) = nearest, nearest.mean(axis=1)
        yield select_subject(maps, x, y)


def remove_onlookers(samples: list[FeatureMaps]) -> list[FeatureMaps]:
    """In a shot of a crowd, keep only the boxes of the person with the most attention.

    A group photo has to hold everyone, but a crowd in a clip is there to watch somebody.
    """
    people, *parts = (CLASS_NAMES.index(name) for name in ("people", "faces", "heads"))
    is_person = [maps.boxes[people, :, 4] > THRESHOLDS["people"] for maps in samples]
    if np.sum(is_person) <= _MAX_GROUP_SIZE * len(samples):
        return samples

    def select_performer(maps: FeatureMaps) -> FeatureMaps:
        boxes, cells = maps.boxes.copy(), len(maps.attention)
        performer = max(
            boxes[people],
            key=lambda box: box[4] * (maps.attention**2)[rasterise_box(box[:4], cells)].sum(),
        )
        spans = performer[:4].reshape(2, 2)
        for index in (people, *parts):
            centres = boxes[index, :, :4].reshape(-1, 2, 2).mean(axis=2)
            boxes[index, :, 4] *= ((centres >= spans[:, 0]) & (centres <= spans[:, 1])).all(axis=1)
        return maps._replace(boxes=boxes)

    return [select_performer(maps) for maps in samples]


def follow_centres(centres: np.ndarray, lengths: np.ndarray, timeline: Timeline) -> np.ndarray:
    """Return the (frame_count, 2) centres of a view of (2,) `lengths` that follows `centres`.

    `centres` are (S, 2). The view is static for as long as they stay near its own centre.
    """
    grid, paths = np.linspace(0, 1, POSITION_COUNT), []
    for targets, length in zip(centres.T, lengths, strict=True):
        offsets = np.abs(grid - targets[:, None])
        costs = 0.02 * offsets + np.maximum(offsets / length - _SLACK, 0)
        windows = grid[:, None] + (-length / 2, length / 2)
        path = solve_camera_path(costs, windows, *timeline, has_one_subject=True)
        paths.append(path / (POSITION_COUNT - 1))
    return np.stack(paths, axis=1)
