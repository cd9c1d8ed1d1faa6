from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cycle_ir.pipeline.shot_detection import compute_signature, detect_transitions


def read_example(name):
    with Image.open(Path(__file__).parents[2] / f"examples/{name}.jpg") as image:
        return np.asarray(image.resize((192, 72)), float)


ROOM, OTHER = read_example("coffee"), read_example("astronaut")


def make_pan(pixels, count, step=1):
    return [pixels[:, n * step : n * step + 128] for n in range(count)]


def compute_signatures(frames):
    signatures = []
    for frame in frames:
        signatures.append(compute_signature(np.uint8(frame), signatures))
    return signatures


def find_transitions(frames):
    transitions = list(detect_transitions(compute_signatures(frames), 24))
    assert len(transitions) == len(frames)
    return {index: radius for index, radius in enumerate(transitions[1:], 1) if radius is not None}


def test_detection_finds_a_cut_between_two_speakers_in_a_dark_room():
    frames = [ROOM[:, :128].copy() for _ in range(12)]
    for index, frame in enumerate(frames):
        left = 4 + index % 2 if index < 6 else 90
        frame[25:, left : left + 30] = OTHER[:47, 70:100]
    assert find_transitions([0.15 * frame for frame in frames]) == {6: 0}


def test_detection_finds_the_middle_of_a_dissolve():
    weights = np.interp(range(44), (16, 28), (0, 1))
    shots = zip(make_pan(ROOM, 44), make_pan(OTHER, 44), weights, strict=True)
    ((index, radius),) = find_transitions([a + weight * (b - a) for a, b, weight in shots]).items()
    assert 20 <= index <= 24 and 4 <= radius <= 13


@pytest.mark.parametrize("level", [0, 255])
def test_detection_splits_a_fade_once_at_its_blank_frames(level):
    gains = np.interp(range(40), (0, 6, 12, 19, 21, 28), (0, 1, 1, 0, 0, 1))
    frames = zip(make_pan(ROOM, 20) + make_pan(OTHER, 20), gains, strict=True)
    (index,) = find_transitions([level + gain * (frame - level) for frame, gain in frames])
    assert 19 <= index <= 23


def test_detection_ignores_a_flash_a_caption_and_repeated_frames():
    frames = [ROOM[:, :128].copy() for _ in range(16)]
    frames[4] = np.minimum(frames[4] + 120, 255)
    for frame in frames[10:]:
        frame[58:70, 10:118] = 255
    assert find_transitions(frames) == {}
    assert find_transitions([frame for frame in make_pan(OTHER, 8, 8) for _ in range(2)]) == {}
