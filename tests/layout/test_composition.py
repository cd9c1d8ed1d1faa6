"""What an editor would do with heads, subjects and discarded regions, and what gets flagged."""

from functools import partial

import jax
import numpy as np
import pytest

from cycle_ir.layout.options import Options
from cycle_ir.layout.solve import solve_layout
from cycle_ir.pipeline.analysis import resolve_options
from tests.helpers.scenes import SOURCE, is_intact, make_scene, measure_box, rasterise_boxes

pytestmark = pytest.mark.usefixtures("quick_compilation")

HEAD, FACE, BODY = (170, 70, 230, 140), (177, 85, 223, 137), (140, 68, 260, 300)
PERSON = make_scene(heads=[HEAD], faces=[FACE], people=[BODY], subject=[BODY])
DOG_HEAD, DOG_BODY = (290, 80, 370, 160), (30, 80, 370, 260)
DOG = make_scene(heads=[DOG_HEAD], objects=[DOG_BODY], subject=[DOG_BODY])
BIRD = (40, 110, 360, 190)
solve_in_jax = jax.jit(solve_layout, static_argnums=2)


@pytest.mark.parametrize("height", [110, 133, 170, 200])
def test_person_is_cropped_from_the_head_down_with_headroom(height):
    plan = PERSON.plan(width=400, height=height)
    assert 0.05 <= plan.map_boxes(HEAD)[1] / height <= 0.13
    assert (plan.margin, is_intact(plan, HEAD), plan.codes) == (0, True, ())


def test_head_has_headroom_without_a_subject_map():
    plan = make_scene(heads=[HEAD], people=[BODY]).plan(aspect="2:1")
    assert 0.05 <= plan.map_boxes(HEAD)[1] / plan.size[0] <= 0.13


def test_face_that_cannot_fit_is_not_padded():
    face, head = (115, 55, 285, 245), (90, 0, 310, 255)
    assert make_scene(faces=[face], heads=[head], subject=[head]).plan(aspect="3:1").margin == 0


def test_animal_wider_than_the_output_keeps_its_head():
    plan = DOG.plan(aspect="9:16")
    assert (plan.margin, is_intact(plan, DOG_HEAD), plan.codes) == (0, True, ())
    assert plan.map_boxes(DOG_HEAD)[2] < 0.96 * plan.size[1]


def test_close_up_that_cannot_fit_keeps_its_eyes_without_padding():
    head, eyes = (90, 10, 310, 290), (140, 120, 260, 160)
    plan = make_scene(heads=[head], faces=[(115, 70, 285, 280)], subject=[head]).plan(aspect="3:1")
    assert (plan.margin, is_intact(plan, eyes)) == (0, True)
    assert "heads_cut" in plan.codes


def test_head_outranks_signage():
    head, sign = (20, 100, 90, 170), (300, 40, 380, 58)
    plan = make_scene(heads=[head], subject=[(10, 100, 150, 300)], text=[sign]).plan(aspect="9:16")
    assert (plan.margin, is_intact(plan, head), measure_box(plan, sign)[0]) == (0, True, 0)


def test_subject_has_clearance_on_both_sides():
    subject = (200, 90, 350, 220)
    attention = 3 * rasterise_boxes([(20, 0, 90, 300)])
    plan = make_scene(0.1 * attention, subject=[subject]).plan(aspect="2:3")
    left, _, right, _ = plan.map_boxes(subject) / plan.size[1]
    assert min(left, 1 - right) > 0.02


def test_warp_keeps_a_subject_that_is_slightly_too_wide():
    plan = make_scene(subject=[subject := (100, 120, 285, 190)]).plan(aspect="9:16")
    assert (plan.margin, is_intact(plan, subject)) == (0, True)


def test_two_subjects_of_like_size_both_stay():
    subjects = [(15, 110, 95, 200), (300, 100, 385, 200)]
    plan = make_scene(subject=subjects).plan(width=200)
    assert all(is_intact(plan, subject) for subject in subjects)


def test_top_of_a_tall_subject_is_preferred():
    plan = make_scene(rasterise_boxes([(150, 10, 250, 290)])).plan(aspect="4:1", layout="crop")
    assert plan.window[0] < 0.1


@pytest.mark.parametrize("seed", range(10))
def test_mirrored_maps_give_the_mirrored_layout(seed):
    rng = np.random.default_rng(seed)
    boxes = np.tile(rng.integers(0, [30, 25], (3, 2)), 2) + np.pad(
        rng.integers(5, 18, (3, 2)), ((0, 0), (2, 0))
    )
    boxes = boxes * np.tile([400 / 48, 300 / 48], 2)
    mirrored = np.column_stack([400 - boxes[:, 2], boxes[:, 1], 400 - boxes[:, 0], boxes[:, 3]])
    first, second = (
        make_scene(heads=each[:1], subject=each[:2], people=each[2:]).plan(aspect="9:16").window
        for each in (boxes, mirrored)
    )
    assert first[2:] == pytest.approx([1 - second[3], 1 - second[2]], abs=0.01)


def test_discarded_border_strip_goes_wholly():
    analysis = make_scene(heads=[(40, 60, 200, 220)], subject=[(20, 60, 260, 300)])
    plan = analysis.plan(width="60%", discard=("0%", "0%", "20%", "100%"))
    assert (plan.window[2] >= 0.2, plan.margin) == (True, 0)


def test_discarded_region_in_the_middle_is_removed_or_flagged():
    analysis = make_scene(subject=[(20, 80, 120, 260), (180, 90, 220, 250), (280, 80, 380, 260)])
    removed, left = (
        analysis.plan(width=width, discard=(178, 85, 222, 255)) for width in (300, 380)
    )
    assert (np.diff(removed.map_boxes((180, 90, 220, 250))[::2]), removed.codes) == (0, ())
    assert np.diff(left.map_boxes((180, 90, 220, 250))[::2]) > 25
    assert left.codes == ("discard_visible",)


def test_discarded_bystander_is_not_flagged():
    face, body = (20, 60, 70, 120), (0, 50, 90, 300)
    analysis = make_scene(faces=[FACE, face], people=[BODY, body], subject=[BODY, body])
    assert "faces_cut" in analysis.plan(aspect="9:16", layout="crop").codes
    assert analysis.plan(aspect="9:16", layout="crop", discard=body).codes == ()


def test_cut_subject_is_flagged_at_any_strength():
    options = {"aspect": "9:16", "protect": BIRD, "fill": "never", "strength": 0.9}
    assert "protected_harmed" in make_scene(subject=[BIRD]).plan(**options).codes
    assert "subject_cut" in make_scene(subject=[BIRD]).plan(aspect="9:16", layout="crop").codes


def test_worst_shape_counts_the_subject_and_protected_regions():
    for plan in (
        make_scene(subject=[BIRD]).plan(width=200, strength=0),
        make_scene().plan(width=200, strength=0, protect=BIRD),
    ):
        assert plan.worst_shape == pytest.approx(0.5)


@pytest.mark.parametrize("analysis", [PERSON, DOG, make_scene(things=[(300, 100, 380, 200)])])
@pytest.mark.parametrize(
    "options", [{"aspect": "1:3"}, {"width": 200, "discard": (90, 0, 120, 60)}]
)
def test_numpy_and_jax_give_the_same_layout(analysis, options):
    _, masks, params = resolve_options(Options(**options), SOURCE)
    arguments = analysis.maps._replace(**masks), params
    expected, actual = solve_layout(*arguments, "joint"), solve_in_jax(*arguments, "joint")
    assert all(isinstance(array, np.ndarray) for array in jax.tree.leaves(expected))
    jax.tree.map(partial(np.testing.assert_allclose, atol=0.01), actual, expected)


@pytest.mark.parametrize(("spire", "expected"), [([(195, 10, 205, 180)], True), ([], False)])
def test_subject_that_loses_a_thin_top_is_flagged(spire, expected):
    scene = make_scene(subject=[(80, 180, 320, 280), *spire])
    plan = scene.plan(aspect="2:1", layout="crop", protect=(80, 180, 320, 290))
    assert ("subject_cut" in plan.codes) == expected


@pytest.mark.parametrize(("other", "expected"), [((20, 150, 120, 260), False), (DOG_BODY, True)])
def test_figure_is_flagged_only_if_it_loses_its_own_sides(other, expected):
    head, figure = (300, 80, 340, 120), (280, 80, 360, 260)
    plan = make_scene(heads=[head], subject=[figure, other]).plan(aspect="9:16", layout="crop")
    assert ("subject_cut" in plan.codes) == expected
