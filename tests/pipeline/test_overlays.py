"""Synthetic analyses replace the network, so that these tests do not depend on its weights."""

import numpy as np
import pytest

from cycle_ir.models.detector_layers import CLASS_NAMES
from cycle_ir.pipeline import shot_sampling
from cycle_ir.pipeline.overlays import find_overlays, remove_overlays
from tests.helpers.scenes import SOURCE, make_blob, make_scene


def sample_shot(frames, analysis, monkeypatch):
    monkeypatch.setattr(shot_sampling, "analyse_frame", lambda *_: analysis)
    renderers = [lambda _, frame=frame: (np.uint8(frame), None) for frame in frames]
    (segment,) = shot_sampling.sample_segments(None, renderers, SOURCE, 24)
    return segment


def make_pan(rng):
    texture = rng.integers(0, 200, (36, 100, 3))
    return [texture[:, index : index + 64].copy() for index in range(36)]


def test_sampling_omits_blank_and_fading_frames(rng, monkeypatch):
    gains = np.interp(range(36), (6, 18), (0, 1))
    frames = [gain * frame for gain, frame in zip(gains, make_pan(rng), strict=True)]
    samples = sample_shot(frames, make_scene(), monkeypatch).samples
    indices = [sample.frame_index for sample in samples]
    assert 14 <= indices[0] <= 20 and indices[-1] == 35


def test_overlays_remove_a_watermark_and_a_logo_but_not_a_sign(rng, monkeypatch):
    frames = make_pan(rng)
    for frame in frames:
        frame[1:5, 54:62], frame[2:4, 56:60] = 0, 255
    scene = make_scene(make_blob(0.9, 0.08), text=[(10, 10, 80, 30), (150, 130, 250, 160)])
    overlays = find_overlays(sample_shot(frames, scene, monkeypatch), [])
    maps = remove_overlays(scene.maps, overlays.mask)
    assert overlays.bands == []
    assert (maps.boxes[CLASS_NAMES.index("text"), :2, 4] > 0).tolist() == [False, True]
    assert scene.maps.attention[3, 43] > 0.9 and maps.attention[3, 43] == 0


@pytest.mark.parametrize(("left", "right", "expected"), [(60, 340, 1), (160, 240, 0), (0, 280, 0)])
def test_faint_text_is_a_caption_if_it_is_wide_and_centred(rng, monkeypatch, left, right, expected):
    scene = make_scene(text=[(left, 270, right, 285)])
    scene.maps.boxes[..., 4] /= 2
    assert len(find_overlays(sample_shot(make_pan(rng), scene, monkeypatch), []).bands) == expected


def test_caption_that_shows_only_in_a_fade_is_found(rng, monkeypatch):
    segment = sample_shot(make_pan(rng), make_scene(), monkeypatch)
    fading = [segment.samples[0]._replace(analysis=make_scene(text=[(60, 270, 340, 285)]))] * 2
    (band,) = find_overlays(segment._replace(all_samples=fading + segment.samples), []).bands
    assert band[0] < 270 / 300 < 285 / 300 < band[1]


@pytest.mark.parametrize(("left", "right", "expected"), [(150, 250, 0), (60, 340, 1)])
def test_text_within_a_face_is_no_caption(rng, monkeypatch, left, right, expected):
    scene = make_scene(text=[(left, 230, right, 250)], faces=[(110, 40, 290, 290)])
    assert len(find_overlays(sample_shot(make_pan(rng), scene, monkeypatch), []).bands) == expected
