"""Kinds of image that resizers get wrong, through the network and the layout together."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from tests.helpers.files import read_image
from tests.helpers.scenes import is_intact, measure_box

EXAMPLES = Path(__file__).parents[2] / "examples"


def load_example(name, size):
    return read_image(EXAMPLES / f"{name}.jpg").resize(size)


def test_two_protected_people_stay_whole_and_in_shape(retargeter):
    regions = [(310, 20, 560, 407), (110, 165, 240, 407)]
    plan = retargeter.plan(load_example("astronaut", (610, 407)), aspect="9:16", protect=regions)
    assert all(is_intact(plan, region) for region in regions)


def test_discard_acts_locally(retargeter):
    analysis = retargeter.analyse(load_example("rocket", (640, 427)))
    points = np.linspace((0, 0), (640, 427), 50)
    plain, discarded = (
        analysis.plan(width="50%", keep=1, discard=region).map_points(points)
        for region in (None, (0, 0, 2, 2))
    )
    assert np.abs(plain - discarded).max() < 4


@pytest.mark.parametrize("degrees", [0, 90])
def test_letterbox_bars_go_first(retargeter, degrees):
    image, boxed = load_example("coffee", (480, 270)), Image.new("RGB", (480, 360))
    boxed.paste(image, (0, 45))
    image, boxed = (each.rotate(degrees, expand=True) for each in (image, boxed))
    result = retargeter.retarget(boxed, width=image.width, height=image.height)
    np.testing.assert_array_equal(result, image)
    # They go from the other axis too.
    plan = retargeter.plan(boxed, aspect="16:9" if degrees else "9:16")
    start, stop = plan.window[2:] if degrees else plan.window[:2]
    assert 0.125 <= start < 0.14 < 0.86 < stop <= 0.875


@pytest.mark.parametrize("colour", ["white", "grey"])
def test_foreground_on_transparency_stays_whole(retargeter, colour):
    image, square, disc = Image.new("RGBA", (800, 400)), (20, 120, 180, 280), (600, 130, 740, 270)
    ImageDraw.Draw(image).rectangle(square, colour)
    ImageDraw.Draw(image).ellipse(disc, "black")
    for aspect in ("1:1", "1:3"):
        plan = retargeter.plan(image, aspect=aspect)
        assert is_intact(plan, square)
        assert is_intact(plan, disc)
        assert not np.asarray(plan.apply(image))[[0, -1], :, 3].any()


@pytest.mark.parametrize("left", [520, 680])
def test_product_on_white_is_centred_and_its_background_extended(retargeter, left):
    image, product = Image.new("RGB", (1000, 600), "white"), (left, 200, left + 300, 400)
    image.paste(load_example("coffee", (300, 200)), product)
    plan = retargeter.plan(image, width=500, height=500)
    assert is_intact(plan, product)
    assert plan.map_points([left + 150, 300]) == pytest.approx([250, 250], abs=15)
    story = retargeter.plan(image, aspect="1:6")
    assert (is_intact(story, product), story.margin > 0.1) == (True, True)
    assert np.asarray(story.apply(image))[[0, 20, -1]].min() == 255


def test_caption_on_a_photo_is_neither_cut_nor_deformed(retargeter):
    draw = ImageDraw.Draw(photo := load_example("coffee", (640, 427)))
    caption = {"xy": (60, 340), "text": "Morning Coffee Club", "font_size": 46, "stroke_width": 2}
    draw.text(**caption, fill="white", stroke_fill="black")
    plan = retargeter.plan(photo, aspect="9:16")
    visible, shape = measure_box(plan, draw.textbbox(**caption))
    assert (visible > 0.95, shape > 0.9, plan.fill) == (True, True, "blur")


def test_headline_beside_a_person_stays_whole(retargeter):
    poster = load_example("rocket", (768, 512))
    poster.paste(load_example("astronaut", (260, 260)), (60, 200))
    draw, words = ImageDraw.Draw(poster), ((120, 40), "OPEN TONIGHT")
    draw.text(*words, "white", font_size=60, stroke_width=1)
    assert is_intact(retargeter.plan(poster, aspect="9:16"), draw.textbbox(*words, font_size=60))
