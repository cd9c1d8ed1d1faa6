"""Runs the network on some frames of a clip, and groups the results by shot."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise, tee
from typing import NamedTuple

import numpy as np

from cycle_ir.image.sizes import Size
from cycle_ir.models import Params
from cycle_ir.models.registry import get_thumbnail_size
from cycle_ir.pipeline.analysis import Analysis, analyse_frame
from cycle_ir.pipeline.shot_detection import (
    SAMPLING_SIZE,
    Signature,
    compute_signature,
    detect_transitions,
)

ClipFrame = tuple[np.ndarray, bytes | None]  # (H, W, C) pixels and an ICC profile
# Returns one frame, at a resolution that is at least the given (height, width) or its own.
FrameRenderer = Callable[[Size], ClipFrame]

_SAMPLE_SECONDS = 0.25  # below MIN_GRADUAL_SHOT_SECONDS, so that every shot has a sample
_MAX_SEGMENT_SECONDS = 30  # bounds the memory of a long shot
_MAX_STATIC_DIFFERENCE = 3  # in 8-bit levels, of any pixel of a signature
# A frame is fading or blank below these fractions of the greatest contrast nearby, and overall.
_FADING_CONTRAST, _FADE_SECONDS, _BLANK_CONTRAST = 0.7, 0.8, 0.2


class Sample(NamedTuple):
    frame_index: int  # within the segment
    analysis: Analysis  # the same object for as long as the image does not change
    signature: Signature


class Segment(NamedTuple):
    """A shot, or a part of a long one."""

    samples: list[Sample]  # one or more, without blank, fading and dissolving frames
    all_samples: list[Sample]  # with those, which may show a caption too
    frame_count: int
    starts_shot: bool
    is_still_image: bool  # whether the whole clip so far, and all of this shot, is one image


def _add_signatures(frames: Iterable[FrameRenderer]) -> Iterator[tuple[FrameRenderer, Signature]]:
    history: deque[Signature] = deque(maxlen=8)
    for render in frames:
        history.append(compute_signature(render(SAMPLING_SIZE)[0], history))
        yield render, history[-1]


def _analyse_frames(
    params: Params, frames: Iterable[FrameRenderer], size: Size, frame_rate: float
) -> Iterator[tuple[Signature, Analysis | None]]:
    """Analyse frames at intervals, on both sides of a possible cut, and at the clip's end."""
    interval, thumbnail_size = (
        max(round(_SAMPLE_SECONDS * frame_rate), 1),
        get_thumbnail_size(*size),
    )
    next_index, analysis, analysed_grey = 0, None, np.array(np.inf)
    for index, (current, following) in enumerate(pairwise(chain(_add_signatures(frames), [None]))):
        assert current is not None
        render, signature = current
        if index < next_index and following and not (signature.is_spike or following[1].is_spike):
            yield signature, None
            continue
        if np.abs(signature.grey - analysed_grey).max() >= _MAX_STATIC_DIFFERENCE:
            analysis = analyse_frame(params, *render(thumbnail_size), size)
            analysed_grey = signature.grey
        next_index = index + interval
        yield signature, analysis


def _select_reliable(
    samples: list[Sample], start: int, stop: int, frame_rate: float
) -> list[Sample]:
    """Return the samples of frames `start` to `stop` that are neither fading nor blank."""
    samples = [sample for sample in samples if start <= sample.frame_index < stop] or samples
    times = np.array([sample.frame_index for sample in samples]) / frame_rate
    contrasts = np.array([sample.signature.contrast for sample in samples])
    nearby = (contrasts * (np.abs(times[:, None] - times) <= _FADE_SECONDS)).max(axis=1)
    thresholds = np.maximum(_FADING_CONTRAST * nearby, _BLANK_CONTRAST * contrasts.max())
    return [samples[index] for index in np.flatnonzero(contrasts >= thresholds)]


def sample_segments(
    params: Params, frames: Iterable[FrameRenderer], size: Size, frame_rate: float
) -> Iterator[Segment]:
    """Yield the segments of a clip of (height, width) `size`, at `frame_rate` frames per second.

    At most three of `frames` are referenced at any time.
    """
    records, lookahead = tee(_analyse_frames(params, frames, size, frame_rate))
    transitions = detect_transitions((signature for signature, _ in lookahead), frame_rate)
    samples: list[Sample] = []
    frame_count, mixed_count, starts_shot, is_still = 0, 0, True, True
    for transition, (signature, analysis) in zip(transitions, records, strict=True):
        is_full = analysis is not None and frame_count >= _MAX_SEGMENT_SECONDS * frame_rate
        if samples and (transition is not None or is_full):
            is_still &= transition is None
            stop = frame_count - (transition or 0)
            reliable = _select_reliable(samples, mixed_count, stop, frame_rate)
            yield Segment(reliable, samples, frame_count, starts_shot, is_still)
            samples, frame_count, mixed_count = [], 0, transition or 0
            starts_shot = transition is not None
        if analysis:
            samples.append(Sample(frame_count, analysis, signature))
            difference = np.abs(signature.grey - samples[0].signature.grey).max()
            is_still &= bool(difference < 2 * _MAX_STATIC_DIFFERENCE)
        frame_count += 1
    if samples:
        reliable = _select_reliable(samples, mixed_count, frame_count, frame_rate)
        yield Segment(reliable, samples, frame_count, starts_shot, is_still)
