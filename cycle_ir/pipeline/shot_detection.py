"""Finds the cuts, fades and dissolves of a clip, in one pass over tiny copies of its frames."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cycle_ir.image import pixels as px

SIGNATURE_SIZE = (36, 64)
SAMPLING_SIZE = (144, 256)  # enough point samples to average into a signature
MIN_GRADUAL_SHOT_SECONDS = 0.35  # a fade or dissolve ends no shorter shot

_ROWS = slice(4, 28)  # those that are compared; captions change in the others
_BLOCK_SIDE, _SEARCH_RADIUS = 4, 3  # of block matching
_NEIGHBOUR_COUNT = 3  # frames on each side of a cut, enough to span repeated frames and a flash
_MIN_DIFFERENCE, _NOISE = 0.6, 3  # the coding noise of a frame and of a block, in 8-bit levels
# A cut's difference over its neighbours' greatest, before and after motion compensation.
_DIFFERENCE_RATIO, _RESIDUAL_RATIO = 1.2, 1.4
_STOP_RATIO = 3  # over the following residuals alone, which is a cut whatever preceded it
# The fraction of blocks that a cut changes, by this fraction of the frame's contrast.
_MIN_CHANGED_AREA, _MIN_BLOCK_CHANGE = 0.1, 0.3
_FADE_DEPTH, _BLANK_CONTRAST = 0.2, 1.0  # a fraction of the shot's contrast; 8-bit levels
_DISSOLVE_RADII = (0.15, 0.3, 0.55, 1.0)  # in seconds
_MIN_DISSOLVE_SCORE = 0.25


class Signature(NamedTuple):
    """What shot detection needs of a frame. Levels are in 0..255."""

    grey: np.ndarray  # float32, of SIGNATURE_SIZE
    colour: np.ndarray  # (3, rows, columns) float32, of the compared rows
    contrast: float  # the mean absolute deviation of the compared rows
    edge_energy: float  # the mean squared gradient
    difference: float  # the mean absolute difference from the previous frame
    spike_ratio: float  # `_measure_spike` against the earlier frames

    @property
    def is_spike(self) -> bool:
        """Whether a cut may precede the frame, judging by earlier frames alone."""
        return self.spike_ratio > 1.1


def _compute_block_residuals(previous: Signature, current: Signature) -> np.ndarray:
    """Return each block's mean absolute difference from its best match nearby."""
    padded = np.pad(previous.colour, ((0, 0), *[(_SEARCH_RADIUS,) * 2] * 2), "edge")
    shifted = sliding_window_view(padded, current.colour.shape)[0]
    errors = np.abs(shifted - current.colour).sum(axis=2)
    for axis in (2, 3):
        errors = np.add.reduceat(errors, np.arange(0, errors.shape[axis], _BLOCK_SIDE), axis)
    return errors.min(axis=(0, 1)) / (3 * _BLOCK_SIDE**2)


def _measure_spike(previous: Signature, current: Signature, run: Sequence[Signature]) -> float:
    """Return the residual from `previous` to `current` over the greatest within `run`.

    Returns 0 for a change that is too slight, or too small in area, to be a cut.
    """
    baseline = max((item.difference for item in run[1:]), default=0)
    if current.difference < max(_MIN_DIFFERENCE, _DIFFERENCE_RATIO * baseline):
        return 0
    residuals = _compute_block_residuals(previous, current)
    contrast = max(previous.contrast, current.contrast)
    if (residuals > max(_MIN_BLOCK_CHANGE * contrast, _NOISE)).mean() < _MIN_CHANGED_AREA:
        return 0
    others = (_compute_block_residuals(*pair).mean() for pair in pairwise(run))
    # At a clip's end there is nothing to compare with, so fast motion is assumed.
    return float(residuals.mean() / (max(others, default=_MIN_BLOCK_CHANGE * contrast) + 1e-3))


def _is_cut(before: list[Signature], after: list[Signature]) -> bool:
    if not after[0].is_spike:
        return False
    ratio = _measure_spike(before[-1], after[0], after)
    # Fast motion leaves nearly the residual of a cut, but it does not stop within one frame.
    return min(ratio, after[0].spike_ratio) > _RESIDUAL_RATIO or ratio > _STOP_RATIO


def compute_signature(pixels: np.ndarray, history: Sequence[Signature]) -> Signature:
    """Return the signature of (H, W, C) `pixels`. `history` ends with the previous frame's."""
    step = max(min(pixels.shape[:2]) // SAMPLING_SIZE[0], 1)
    thumbnail = px.make_thumbnail(pixels[::step, ::step], SIGNATURE_SIZE)
    rgb = np.moveaxis(thumbnail, 2, 0).astype(np.float32, order="C")
    grey, colour = rgb.mean(axis=0), rgb[:, _ROWS]
    signature = Signature(
        grey,
        colour,
        contrast=float(np.abs(grey[_ROWS] - grey[_ROWS].mean()).mean()),
        edge_energy=float(sum(np.square(np.diff(grey[_ROWS], axis=n)).mean() for n in (0, 1))),
        difference=float(np.abs(colour - history[-1].colour).mean()) if history else 0.0,
        spike_ratio=0,
    )
    run = list(history)[-_NEIGHBOUR_COUNT - 1 :]
    return signature._replace(spike_ratio=_measure_spike(run[-1], signature, run) if run else 0)


def _iter_neighbourhoods[T](items: Iterable[T], radius: int) -> Iterator[tuple[list[T], list[T]]]:
    """Yield, for each item, up to `radius` items before it, and it with up to `radius` after it."""
    items = iter(items)
    before: deque[T] = deque(maxlen=radius)
    after = deque(islice(items, radius + 1))
    while after:
        yield list(before), list(after)
        before.append(after.popleft())
        after.extend(islice(items, 1))


def _score_dissolve(first: Signature, middle: Signature, last: Signature) -> float:
    """Return up to 1 if `middle` is an even mix of two unrelated frames, and about 0 if not.

    Such a mix has half of their mean edge energy, and lies halfway between them.
    """
    low, high = sorted((first.edge_energy, last.edge_energy))
    dip = 2 - 4 * middle.edge_energy / (low + high + 1e-6)
    if dip < _MIN_DISSOLVE_SCORE or low < 0.02 * high + _BLANK_CONTRAST:
        return 0
    a, b, c = (item.grey[_ROWS] - item.grey[_ROWS].mean() for item in (first, middle, last))
    correlation = np.vdot(a, c) / (np.linalg.norm(a) * np.linalg.norm(c))
    residual = np.square(b - (a + c) / 2).sum() / (np.square(a - c).sum() + 1e-6)
    # A hard cut has a residual of 1/4, and three unrelated frames have 3/4.
    return float(min(dip, 1) * (1 - residual / 0.4) * (correlation < 0.6))


class _Evidence(NamedTuple):
    signature: Signature
    is_cut: bool
    dissolve_score: float = 0
    dissolve_radius: int = 0


def _add_dissolve_score(
    before: list[_Evidence], after: list[_Evidence], radii: list[int]
) -> _Evidence:
    current = best = after[0]
    for radius in radii:
        span = before[-radius:] + after[: radius + 1]
        if len(span) <= 2 * radius or any(item.is_cut for item in span[1:]):
            break
        score = _score_dissolve(span[0].signature, current.signature, span[-1].signature)
        # A radius beyond the dissolve's own scores about the same.
        if score > max(1.2 * best.dissolve_score, _MIN_DISSOLVE_SCORE):
            best = current._replace(dissolve_score=score, dissolve_radius=radius)
    return best


def _is_dissolve_centre(
    before: list[_Evidence], after: list[_Evidence], min_contrast: float
) -> bool:
    radius, score = after[0].dissolve_radius, after[0].dissolve_score
    return radius > 0 and all(
        item.dissolve_score <= score and item.signature.contrast > min_contrast
        for item in before[-radius:] + after[: radius + 1]
    )


def detect_transitions(signatures: Iterable[Signature], frame_rate: float) -> Iterator[int | None]:
    """Yield None for each frame that continues a shot, and an integer for one that starts a shot.

    The integer counts the frames on each side that mix both shots: 0 except at a dissolve.
    `frame_rate` is in frames per second. The signatures are read about 2 seconds ahead.
    """
    radii = [max(round(seconds * frame_rate), 2) for seconds in _DISSOLVE_RADII]
    cuts = (
        _Evidence(after[0], _is_cut(before, after))
        for before, after in _iter_neighbourhoods(signatures, _NEIGHBOUR_COUNT)
    )
    evidence = (_add_dissolve_score(*pair, radii) for pair in _iter_neighbourhoods(cuts, radii[-1]))
    shot_length, peak, trough = 0, 0.0, np.inf  # the shot's greatest contrast, and the least since
    for before, after in _iter_neighbourhoods(evidence, radii[-1]):
        contrast = after[0].signature.contrast
        transition = 0 if after[0].is_cut or not before else None
        if transition is None and shot_length >= MIN_GRADUAL_SHOT_SECONDS * frame_rate:
            if trough < _FADE_DEPTH * peak and contrast > 1.5 * trough + _BLANK_CONTRAST:
                transition = 0
            elif _is_dissolve_centre(before, after, _FADE_DEPTH * peak):
                transition = after[0].dissolve_radius
        if transition is not None:
            shot_length, peak = 0, 0
        if contrast >= peak:
            peak, trough = contrast, np.inf
        shot_length, trough = shot_length + 1, min(trough, contrast)
        yield transition
