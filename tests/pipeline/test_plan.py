from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cycle_ir import InputError, Plan
from cycle_ir.layout.concerns import Concern
from cycle_ir.pipeline.report import build_report


@pytest.fixture(scope="module")
def scene(photo):
    scene = np.full((160, 400, 3), 150, np.uint8)
    scene[:, 200:] = photo
    return scene


@pytest.fixture(scope="module")
def plan(retargeter, scene):
    return retargeter.plan(scene, width=170)


def test_map_points_agrees_with_the_warp(plan):
    y, x = np.mgrid[:160, :400].astype(np.float32) + 0.5
    source_points = np.dstack([plan.apply(x), plan.apply(y)])[2:-2, 2:-2]
    centres = np.dstack(np.meshgrid(np.arange(170), np.arange(160)))[2:-2, 2:-2] + 0.5
    np.testing.assert_allclose(plan.map_points(source_points), centres, atol=0.15)
    np.testing.assert_allclose(plan.unmap_points(centres), source_points, atol=0.15)


def test_cropped_points_map_outside_and_back(plan):
    boxes = [[0, 0, 30, 160], [250, 20, 330, 90]]
    mapped = plan.map_boxes(boxes)
    assert mapped[0, 2] < 0 < mapped[1, 0] < mapped[1, 2] < 170
    np.testing.assert_allclose(plan.unmap_boxes(mapped), boxes, atol=1e-6)
    assert plan.map_boxes([]).shape == (0, 4)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.uint16, np.int64])
def test_apply_never_blends_labels(plan, rng, dtype):
    labels = rng.choice([0, 7, 2**40 + 200], (160, 400)).astype(dtype)
    result = plan.apply(labels)
    assert (result.dtype, set(np.unique(result))) == (dtype, set(np.unique(labels)))


def test_apply_keeps_the_palette_of_a_mask(plan, rng):
    mask = Image.fromarray(rng.choice([0, 2], (160, 400)).astype(np.uint8))
    mask.putpalette([0, 0, 0, 1, 1, 1, 255, 0, 0])
    result = plan.apply(mask)
    assert (result.mode, result.getpalette()) == ("P", mask.getpalette())
    assert set(np.unique(result)) == {0, 2}


def test_apply_keeps_depth_range_and_holes(plan):
    depth = np.full((160, 400), 80.0)
    depth[:, 300:] = 2.5
    assert (plan.apply(depth).min(), plan.apply(depth).max()) == (2.5, 80)
    depth[80:84, 300:304] = np.nan
    assert 0 < np.isnan(plan.apply(depth)).sum() < 40


@pytest.mark.parametrize("box", [(0, 40, 70, 110), (100, 0, 150, 160), (10, 60, 190, 100)])
@pytest.mark.parametrize("width", [170, 600])
@pytest.mark.parametrize("as_mask", [False, True])
def test_protected_region_keeps_its_aspect_ratio(retargeter, scene, box, width, as_mask):
    mask = Image.new("1", (400, 160))
    mask.paste(1, box)
    plan = retargeter.plan(scene, width=width, protect=mask if as_mask else [box])
    left, top, right, bottom = plan.map_boxes(box)
    assert left >= 0
    assert (right - left) / (bottom - top) == pytest.approx(
        (box[2] - box[0]) / (box[3] - box[1]), rel=0.04
    )


def test_discarded_subject_is_cropped(retargeter, scene, photo):
    both = np.hstack([photo, photo])
    plan = retargeter.plan(both, width=200, discard=(200, 0, 400, 160))
    assert plan.map_points([200, 0])[0] > 170


def test_size_mismatch_error_names_both_sizes(retargeter, scene, plan):
    with pytest.raises(InputError, match=r"30x20.*400x160"):
        retargeter.plan(scene, width=99, protect=np.ones((20, 30)))
    with pytest.raises(InputError, match=r"400x160.*30x20"):
        plan.apply(np.ones((20, 30)))
    with pytest.raises(InputError, match="holds nothing"):
        retargeter.plan(scene, width=99, protect=[(500, 0, 600, 50)])


def test_plan_round_trips_through_a_file(plan, scene, tmp_path):
    replace(plan, focus=(3, 4.5)).save(path := tmp_path / "a.plan")
    np.testing.assert_array_equal(Plan.load(path).apply(scene), plan.apply(scene))
    assert Plan.load(path).focus == (3, 4.5)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged"):
        Plan.load(path)


def test_format_1_plan_loads():
    plan = Plan.load(Path(__file__).parents[1] / "data" / "format-1.plan")
    np.testing.assert_allclose(plan.map_points([[20, 10], [30, 20]]), [[2.5, 10], [10, 20]])


def test_format_2_plan_loads():
    plan = Plan.load(Path(__file__).parents[1] / "data" / "format-2.plan")
    np.testing.assert_allclose(plan.map_points([[10, 0], [20, 10]]), [[0, 1], [16 / 3, 11]])
    assert (plan.fill, plan.worst_shape, plan.sample.tolist()) == (
        "red",
        0.5,
        [[1, 2, 3], [4, 5, 6]],
    )
    assert (plan.crop, plan.focus) == ((10, 0, 30, 20), (20, 10))
    assert plan.codes == ("faces_cut", "wide_padding")


@pytest.mark.parametrize("size", [{"aspect": "9:16"}, {"width": 171}, {"height": 61}])
def test_crop_box_of_the_crop_layout_gives_the_output(retargeter, scene, size):
    plan = retargeter.plan(scene, layout="crop", **size)
    expected = Image.fromarray(scene).crop(plan.report()["crop"])
    np.testing.assert_array_equal(plan.apply(scene), expected, strict=True)


def test_build_report_has_the_worst_metrics_and_first_coordinates():
    first = Plan((10, 20), (10, 10), [1], [1], window=(0, 1, 0.5, 1), worst_shape=0.9)
    concerns = (Concern.TEXT_CUT, Concern.WIDE_PADDING)
    second = Plan((8, 8), (4, 8), [1], [1], margins=(0, 0, 2, 2), concerns=concerns)
    assert build_report([first, second, second]) == {
        "width": 10,
        "height": 10,
        "crop": [10, 0, 20, 10],
        "focus": [15, 5],
        "kept": 0.5,
        "margin": 0.5,
        "worst_shape": 0.9,
        "needs_look": True,
        "concerns": list(concerns),
        "codes": ["text_cut", "wide_padding"],
    }
