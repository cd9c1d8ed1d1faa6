"""Synthetic analyses replace the network, so that these tests do not depend on its weights."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, shift

from cycle_ir.models.detector_layers import CLASS_NAMES
from cycle_ir.pipeline import clip_planning, shot_sampling
from cycle_ir.pipeline.motion import estimate_background_path
from tests.helpers.scenes import SOURCE, make_scene, measure_box

TIMES = np.arange(8) / 4
BODY, LEFT_END, RIGHT_END = (60, 120, 360, 220), (60, 120, 110, 170), (310, 120, 360, 170)


def make_pan(rng, step, count):
    """Return (36, 64) images of a texture that moves right by `step` pixels in each."""
    texture = 128 + 150 * gaussian_filter(rng.normal(size=(36, 200)), 1)
    return [shift(texture, (0, n * step))[:, 68:132].clip(0, 255) for n in range(count)]


@pytest.mark.parametrize("step", [0, 0.5, -1, 7])
def test_background_path_ignores_a_subject_that_fills_most_of_the_frame(rng, step):
    greys, subject = make_pan(rng, step, 8), rng.uniform(0, 255, (26, 64))
    for grey in greys:
        grey[10:] = subject
    maps = make_scene(subject=[(0, 75, 400, 300)]).maps
    path = estimate_background_path(greys, [maps] * 8, TIMES)
    assert 64 * np.diff(path) == pytest.approx(step, abs=0.2)


def test_background_path_bridges_a_blank_frame_but_not_unrelated_ones(rng):
    greys, samples = make_pan(rng, 2, 8), [make_scene().maps] * 8
    greys[4] *= 0
    assert 64 * estimate_background_path(greys, samples, TIMES)[-1] == pytest.approx(14, abs=0.5)
    assert estimate_background_path(rng.uniform(0, 255, (8, 36, 64)), samples, TIMES) is None


@pytest.mark.parametrize(
    ("step", "confidence", "others", "expected"),
    [
        (-0.5, 0.6, {}, RIGHT_END),  # the background moves left, so the animal moves right
        (0.5, 0.6, {}, LEFT_END),
        (0, 0.6, {}, LEFT_END),
        (-0.5, 0.9, {}, LEFT_END),
        (-0.5, 0.6, {"people": [(60, 120, 110, 220)]}, LEFT_END),
    ],
)
def test_window_shows_the_leading_end_of_an_animal_whose_head_is_uncertain(
    rng, monkeypatch, step, confidence, others, expected
):
    scene = make_scene(subject=[BODY], objects=[BODY], heads=[LEFT_END], **others)
    scene.maps.boxes[CLASS_NAMES.index("heads"), 0, 4] = confidence
    monkeypatch.setattr(shot_sampling, "analyse_frame", lambda *_: scene)
    frames = [(np.uint8(grey)[..., None], None) for grey in make_pan(rng, step, 40)]
    plans = clip_planning.plan_clip(None, frames, SOURCE, aspect="9:16", layout="crop")
    assert {measure_box(plan, expected)[0] for plan in plans} == {1}
