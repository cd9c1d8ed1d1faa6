from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.optimize import minimize

from cycle_ir import InputError, cell_scales, line_map
from cycle_ir.layout import deformation, weights
from cycle_ir.layout.energy import CropCosts
from cycle_ir.layout.solver import solve_position
from tests.helpers.scenes import SOURCE, X, Y, is_intact, make_blob, make_scene, measure_box

pytestmark = pytest.mark.usefixtures("quick_compilation")

HALF = (300, 200)
LEFT_FACE, RIGHT_FACE = (30, 40, 80, 100), (310, 50, 365, 115)
LEFT_BODY, RIGHT_BODY = (5, 30, 130, 300), (260, 40, 398, 300)
COUPLE = make_scene(faces=[LEFT_FACE, RIGHT_FACE], people=[LEFT_BODY, RIGHT_BODY])


def compute_scales(attention, size=HALF, faces=0 * X, keep=0.0, strength=1.0, **options):
    both = cell_scales(
        attention, SOURCE, size, faces=faces, keep=keep, strength=strength, **options
    )
    return [np.asarray(axis) for axis in both]


def get_strip(axis, fraction):
    return axis[int(fraction * len(axis))]


@pytest.mark.parametrize("seed", range(3))
def test_deformation_matches_a_general_optimiser(seed):
    stiffness, power = np.random.default_rng(seed).uniform(0.1, 2, 8), weights.EVENNESS
    best = minimize(
        lambda scales: (stiffness * (scales ** (1 - power) - 1) / (power - 1)).mean(),
        np.full(8, 0.7),
        bounds=[(0.05, 1)] * 8,
        constraints={"type": "eq", "fun": lambda scales: scales.mean() - 0.7},
        tol=1e-10,
    )
    squeezed = 1 / deformation.compute_deformation_factors(np.float32(stiffness))
    length_changes, required = (1 - squeezed).mean(axis=1), np.float32(0.3)
    np.testing.assert_allclose(
        deformation.solve_strip_scales(squeezed, length_changes, required), best.x, atol=0.04
    )
    assert deformation.compute_deformation_cost(length_changes[None], required[None, None])[
        0, 0
    ] == pytest.approx(best.fun, rel=0.08)


@pytest.mark.parametrize("seed", range(3))
def test_position_is_the_cheapest_of_all(seed):
    start, stop = np.random.default_rng(seed).normal(0, 0.05, (2, 193)).cumsum(axis=1)
    costs = CropCosts(*map(np.float32, (start, stop, 0.3, 0.2)))
    positions, boundaries = np.linspace(0, 0.6, 2001), np.linspace(0, 1, 193)
    expected = np.interp(positions, boundaries, start) + np.interp(
        positions + 0.4, boundaries, stop
    )
    expected += 0.2 * np.abs(positions + 0.2 - 0.3)
    window = jax.jit(solve_position)(costs, np.ones(96, np.float32), 0.4)
    assert window[1] - window[0] == pytest.approx(0.4, abs=1e-5)
    assert np.interp(window[0], positions, expected) < expected.min() + 0.02


@pytest.mark.parametrize("seed", range(25))
def test_scales_fill_the_target_and_crop_only_borders(seed):
    rng = np.random.default_rng(seed)
    size, keep = tuple(rng.integers(1, 1200, 2).tolist()), rng.random()
    rows, columns = compute_scales(make_blob(*rng.random(2).tolist()) * (seed > 0), size, keep=keep)
    assert (rows > 0).mean() * (columns > 0).mean() >= keep - 1e-6
    for axis, zoom in zip((rows, columns), np.divide(size, SOURCE), strict=True):
        assert axis.mean() == pytest.approx(zoom, rel=1e-4)
        assert np.trim_zeros(axis).min() > 0


@pytest.mark.parametrize("seed", range(25))
def test_no_face_is_deformed_or_cut_at_any_size(seed):
    rng = np.random.default_rng(seed)
    faces = [(x, y, x + 45, y + 55) for x, y in rng.uniform(0, [350, 240], (2, 2))]
    height, width = rng.integers(150, 700, 2).tolist()
    analysis = make_scene(make_blob(*rng.random(2).tolist()), faces=faces)
    for fill in ("auto", "never"):
        plan = analysis.plan(width=width, height=height, fill=fill)
        assert all(measure_box(plan, face)[1] > 0.97 for face in faces)
        assert any(is_intact(plan, face) for face in faces)
        assert fill == "auto" or plan.margin == 0


@pytest.mark.parametrize("size", [HALF, (180, 400), (300, 600), (450, 400)])
@pytest.mark.parametrize("keep", [0.0, 1.0])
def test_subject_keeps_its_shape(size, keep):
    rows, columns = compute_scales(make_blob(0.3, 0.6), size, keep=keep)
    assert get_strip(columns, 0.3) == pytest.approx(get_strip(rows, 0.6), rel=0.1)


def test_map_of_faces_alone_is_enough_for_the_pure_function():
    face = 1.0 * ((abs(X - 0.85) < 0.07) & (abs(Y - 0.3) < 0.1))
    assert get_strip(compute_scales(make_blob(0.3, radius=0.15))[1], 0.85) < 0.7
    rows, columns = compute_scales(make_blob(0.3, radius=0.15), faces=np.float32(face))
    np.testing.assert_allclose(columns[378:438], get_strip(rows, 0.3), rtol=0.02)


def test_subject_with_clearance_gets_a_plain_crop():
    plan = make_scene(faces=[(250, 60, 300, 120)], people=[(220, 50, 330, 300)]).plan(aspect="9:16")
    assert (plan.margin, plan.needs_look, plan.worst_shape) == (0, False, pytest.approx(1))
    assert is_intact(plan, (220, 0, 330, 300))
    assert plan.map_points([275, 0])[0] == pytest.approx(plan.size[1] / 2, abs=12)


def test_two_people_far_apart_both_stay_in_shape():
    plan = COUPLE.plan(aspect="9:16")
    assert is_intact(plan, LEFT_FACE)
    assert is_intact(plan, RIGHT_FACE)
    assert min(measure_box(plan, LEFT_BODY)[1], measure_box(plan, RIGHT_BODY)[1]) > 0.9


def test_two_subjects_far_apart_both_stay():
    plan = make_scene(make_blob(0.12, radius=0.05) + 0.7 * make_blob(0.88, radius=0.05)).plan(
        width=200
    )
    assert min(min(measure_box(plan, (x - 12, 138, x + 12, 162))) for x in (48, 352)) > 0.8


@pytest.mark.parametrize("width", range(130, 360, 23))
def test_bystander_is_wholly_in_or_wholly_out(width):
    bystander = (250, 120, 290, 230)
    analysis = make_scene(faces=[(90, 30, 150, 100)], people=[(50, 20, 190, 300), bystander])
    plan = analysis.plan(width=width)
    assert not 0.2 < measure_box(plan, bystander)[0] < 0.8
    assert plan.margin < 0.1


def test_wide_text_gets_padding_unless_that_is_forbidden():
    analysis = make_scene(text=[text := (40, 120, 360, 170)])
    plan = analysis.plan(aspect="9:16", fill="red")
    assert (is_intact(plan, text), plan.margin > 0.1, plan.fill) == (True, True, "red")
    plan = analysis.plan(aspect="9:16", fill="never")
    assert (plan.margin, measure_box(plan, text)[1] > 0.97) == (0, True)


def test_scales_change_gradually_between_two_equal_subjects():
    scene, attention = make_scene(), make_blob(0.2) + make_blob(0.8)
    analysis = replace(scene, maps=scene.maps._replace(attention=attention, detail=0 * X))
    plans = (analysis.plan(width=n, height=300, keep=0.5, fill="never") for n in range(60, 480))
    points = np.linspace(0, SOURCE[::-1], 481)
    edges = [plan.map_points(points)[:, 0].clip(0, plan.size[1]) for plan in plans]
    assert np.abs(np.diff(edges, axis=0)).max() < 2.5


@pytest.mark.parametrize(
    "analysis", [make_scene(make_blob(0.7)), COUPLE, make_scene(make_blob(0.2) + make_blob(0.8))]
)
def test_plans_change_gradually(analysis):
    plans = [analysis.plan(width=width, height=300) for width in range(150, 460)]
    windows = np.array([plan.window for plan in plans]) * 400
    assert np.abs(np.diff(windows, axis=0)).max() < 12
    assert np.abs(np.diff([plan.margin for plan in plans])).max() < 0.08


@pytest.mark.parametrize("options", [{"width": "150%"}, {"width": 800}, {"height": "140%"}])
def test_growing_one_side_crops_nothing(options):
    plan = make_scene(subject=[subject := (130, 90, 250, 220)]).plan(**options)
    assert (plan.kept, plan.margin, is_intact(plan, subject)) == (
        pytest.approx(1, abs=1e-9),
        0,
        True,
    )


def test_growing_with_both_sides_given_may_crop():
    assert make_scene(subject=[(130, 90, 250, 220)]).plan(width=600, height=300).kept < 0.9


def test_discarded_region_is_removed_first():
    analysis = make_scene(people=[main := (100, 30, 190, 300), other := (250, 100, 290, 250)])
    plain, discarded = (analysis.plan(width="88%", discard=region) for region in (None, other))
    assert is_intact(plain, other)
    assert np.diff(discarded.map_boxes(other)[::2]) < 20
    assert is_intact(discarded, main)


@pytest.mark.parametrize("options", [{"strength": 0.0}, {"size": (150, 200)}])
def test_plain_scaling_when_nothing_is_asked_of_the_layout(options):
    assert max(np.ptp(axis) for axis in compute_scales(make_blob(0.3), **options)) < 1e-5


def test_uniform_attention_is_plain_scaling():
    assert max(np.ptp(axis) for axis in compute_scales(1 + 0 * X)) < 1e-4


@pytest.mark.parametrize("seed", range(25))
def test_protection_is_a_guarantee(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, [300, 200], (2, 2))
    regions = np.hstack([corners, corners + rng.uniform(5, 100, (2, 2))]).tolist()
    plan = COUPLE.plan(aspect=np.exp(rng.uniform(-1.7, 1.7)), protect=regions)
    assert all(is_intact(plan, region) for region in regions)
    assert not any(concern.startswith("protected") for concern in plan.concerns)


def test_protection_that_needs_padding_is_reported_when_none_is_allowed():
    plan = COUPLE.plan(aspect="9:16", protect=(0, 0, 400, 300), fill="never")
    assert plan.needs_look
    assert plan.concerns[0].startswith("protected")


def test_crop_never_warps_or_pads_and_refuses_what_it_cannot_meet():
    plan = COUPLE.plan(aspect="9:16", layout="crop", protect=RIGHT_FACE)
    assert (plan.margin, is_intact(plan, RIGHT_FACE)) == (0, True)
    assert measure_box(plan, (0, 0, 400, 300))[1] == pytest.approx(1, abs=1e-4)
    assert "faces cut or left out" in plan.concerns
    with pytest.raises(InputError, match=r"keeps 0\.42 of the frame, not 0\.5"):
        COUPLE.plan(aspect="9:16", layout="crop", keep=0.5)
    with pytest.raises(InputError, match="protected"):
        COUPLE.plan(aspect="9:16", layout="crop", protect=[LEFT_FACE, RIGHT_FACE])


def test_report_gives_the_worst_shape():
    plan = COUPLE.plan(width=200, strength=0)
    assert plan.worst_shape == pytest.approx(0.5)
    assert "faces out of shape" in plan.concerns


def test_slanted_lines_bend_less():
    y, x = np.mgrid[:96, :96]
    slanted, level = (line_map(np.sin(wave / 2)[..., None] / 2 + 0.5) for wave in (x + y, y))
    assert level.max() < 0.01 < 0.8 < slanted.mean()
    plans = [
        make_scene(make_blob(0.3), lines).plan(width=200, keep=1, fill="never") for lines in (1, 0)
    ]
    with_lines, without = (measure_box(plan, (0, 0, 400, 300))[1] for plan in plans)
    assert with_lines > 1.15 * without


def test_papers_rule(rng):
    attention = rng.random((5, 7))
    shrink = attention.mean(axis=0) + 0.1
    for width, expected in [(200, shrink), (600, 2 - shrink)]:
        rows, columns = compute_scales(attention, (300, width), layout="paper")
        np.testing.assert_allclose(rows, 1, rtol=1e-5)
        np.testing.assert_allclose(columns, expected / expected.mean() * width / 400, rtol=1e-5)


def test_vmap_and_grad():
    def get_subject_scale(attention):
        return cell_scales(attention, SOURCE, HALF, keep=1.0)[1][330]

    # Off centre, so that each strip has one peak: a tie is a kink.
    batch = np.stack([make_blob(0.3, 0.49), make_blob(0.5, 0.49)]) + 0.2 * make_blob(
        0.49, 0.49, radius=0.3
    )
    direction = make_blob(0.69) * 0.001
    evaluate = jax.jit(jax.vmap(jax.value_and_grad(get_subject_scale)))
    (values, gradients), ahead, behind = (evaluate(batch + sign * direction) for sign in (0, 1, -1))
    assert float(values[1]) == pytest.approx(compute_scales(batch[1], keep=1.0)[1][330], abs=1e-4)
    change = (ahead[0] - behind[0]) / 2
    np.testing.assert_allclose((gradients * direction).sum(axis=(1, 2)), change, rtol=0.15)
