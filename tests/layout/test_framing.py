"""The options that steer the frame: focus, zoom, protect="subject" and safe_area."""

import numpy as np
import pytest

from tests.helpers.scenes import is_intact, make_blob, make_scene, measure_box

pytestmark = pytest.mark.usefixtures("quick_compilation")

LARGE_HEAD, LARGE_BODY = (60, 30, 140, 120), (30, 28, 170, 300)
SMALL_HEAD, SMALL_BODY = (275, 110, 305, 145), (260, 108, 320, 280)
PAIR = make_scene(
    heads=[LARGE_HEAD, SMALL_HEAD], people=[LARGE_BODY, SMALL_BODY], subject=[LARGE_BODY]
)


def get_centre(plan, box):
    return plan.map_boxes(box).reshape(2, 2).mean(axis=0) / plan.size[::-1]


def test_focus_centres_the_person_at_that_point():
    assert is_intact(PAIR.plan(aspect="9:16"), LARGE_HEAD)
    plan = PAIR.plan(aspect="9:16", focus=(268, 250))
    assert get_centre(plan, SMALL_BODY)[0] == pytest.approx(0.5, abs=0.03)
    assert (is_intact(plan, SMALL_BODY), plan.codes, plan.focus) == (True, (), (268, 250))


def test_focus_on_a_body_that_cannot_fit_frames_its_head():
    plan = PAIR.plan(aspect="3:1", focus=(100, 250))
    assert (is_intact(plan, LARGE_HEAD), plan.margin) == (True, 0)


def test_focus_centres_the_subject_and_not_its_attention():
    vehicle = (180, 100, 300, 200)
    analysis = make_scene(9 * make_blob(0.48, radius=0.03), objects=[vehicle])
    plan = analysis.plan(aspect="3:4", focus=(250, 150))
    assert get_centre(plan, vehicle)[0] == pytest.approx(0.5, abs=0.03)


def test_focus_centres_a_part_of_the_subject_map():
    subjects = [(10, 50, 170, 280), (250, 100, 320, 200)]
    plan = make_scene(subject=subjects).plan(aspect="9:16", focus=("65%", "40%"))
    assert get_centre(plan, subjects[1])[0] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(("x", "expected"), [(270, 0.5), (390, 159 / 169)])
def test_focus_on_nothing_centres_the_point_as_far_as_the_image_allows(x, expected):
    plan = make_scene(heads=[LARGE_HEAD], subject=[LARGE_BODY]).plan(aspect="9:16", focus=(x, 20))
    assert plan.map_points([x, 20])[0] / plan.size[1] == pytest.approx(expected, abs=0.04)
    assert plan.margin == 0


def test_default_focus_is_the_main_head():
    assert PAIR.plan(aspect="9:16").focus == pytest.approx((100, 75), abs=1)


@pytest.mark.parametrize(("focus", "head"), [(None, LARGE_HEAD), ((290, 130), SMALL_HEAD)])
def test_zoom_to_a_head_fits_a_circular_mask(focus, head):
    plan = PAIR.plan(width=100, height=100, zoom="head", focus=focus)
    corners = plan.map_boxes(head).reshape(2, 2)
    assert np.diff(corners[:, 1]) == pytest.approx(57, abs=1)
    assert np.linalg.norm(np.abs(corners - 50).max(axis=0)) < 50
    assert (is_intact(plan, head), plan.margin, plan.codes) == (True, 0, ())


def test_zoom_prefers_a_face_to_a_larger_head_without_one():
    face = (280, 100, 320, 150)
    plan = make_scene(heads=[LARGE_HEAD], faces=[face]).plan(width=100, height=100, zoom="head")
    assert is_intact(plan, face)


@pytest.mark.parametrize("product", [(10, 20, 110, 70), (100, 25, 300, 275), (300, 200, 350, 275)])
def test_zoom_to_a_product_leaves_the_same_even_space(product):
    analysis = make_scene(subject=[product], things=[product])
    plan = analysis.plan(width=100, height=100, zoom="subject")
    assert np.diff(plan.map_boxes(product).reshape(2, 2), axis=0).max() == pytest.approx(80, abs=5)
    assert get_centre(plan, product) == pytest.approx([0.5, 0.5], abs=0.03)
    assert is_intact(plan, product)


def test_zoom_applies_at_the_sources_own_aspect_ratio():
    assert PAIR.plan(width=200, height=150, zoom="head").kept < 0.3


def test_zoom_with_no_target_gives_the_normal_layout_and_a_flag():
    analysis = make_scene(make_blob(0.3))
    normal, zoomed = (analysis.plan(aspect="1:1", zoom=zoom) for zoom in ("none", "head"))
    assert (zoomed.window, zoomed.codes) == (normal.window, ("no_zoom_target",))


@pytest.mark.parametrize(("side", "expected"), [(306, ()), (326, ("upscaled",))])
def test_zoom_flags_an_enlargement_of_over_two_times(side, expected):
    assert PAIR.plan(width=side, height=side, zoom="head").codes == expected


def test_protected_subject_is_whole():
    body = (30, 80, 370, 260)
    dog = make_scene(heads=[(290, 80, 370, 160)], subject=[body])
    assert measure_box(dog.plan(aspect="9:16"), body)[0] < 0.8
    assert is_intact(dog.plan(aspect="9:16", protect="subject"), body)


@pytest.mark.parametrize("seed", range(12))
def test_heads_and_text_stay_in_the_safe_area(seed):
    rng = np.random.default_rng(seed)
    head, text = np.add(np.tile(rng.uniform(0, 200, (2, 2)), 2), [[0, 0, 60, 70], [0, 0, 190, 50]])
    area = np.concatenate([rng.uniform(0, 25, 2), rng.uniform(70, 100, 2)]).round()
    plan = make_scene(heads=[head], text=[text]).plan(
        aspect=np.exp(rng.uniform(-0.7, 0.7)), safe_area=[f"{side}%" for side in area]
    )
    mapped = plan.map_boxes([head, text]) / np.tile(plan.size[::-1], 2) * 100
    assert ((mapped - area) * (-1, -1, 1, 1)).max() < 1
    assert is_intact(plan, head)
    assert "outside_safe_area" not in plan.codes


def test_safe_area_that_needs_padding_is_flagged_when_none_is_allowed():
    plan = PAIR.plan(aspect="9:16", safe_area=("6%", "30%", "94%", "75%"), fill="never")
    assert (plan.margin, "outside_safe_area" in plan.codes) == (0, True)
