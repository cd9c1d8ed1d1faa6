"""How `plan.apply` classifies an array."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from cycle_ir import InputError

Y, X = np.mgrid[:160, :200]
IDS = Y // 16 * 15 + X * 15 // 200  # 150 blocks


@pytest.fixture(scope="module")
def make_plan(retargeter):
    def make_plan(source):
        plan = retargeter.plan(source, width=90, strength=0)
        layout = {"rows": [1], "columns": [1], "window": (0, 1, 0, 1), "margins": (20, 0, 0, 0)}
        return replace(plan, **layout, fill="white")

    return make_plan


def get_unique_colours(pixels):
    return set(map(tuple, np.atleast_3d(pixels).reshape(-1, np.atleast_3d(pixels).shape[2])))


def test_apply_treats_a_channel_as_alpha_only_if_the_source_had_alpha(make_plan, photo):
    plan = make_plan(photo)
    flow = np.full((160, 200, 2), (0.8, 0), np.float32)
    np.testing.assert_allclose(plan.apply(flow)[20:], flow[20:, :90], atol=1e-6)
    one_hot = np.eye(2, dtype=np.float32)[IDS % 2]
    np.testing.assert_allclose(plan.apply(one_hot)[20:].sum(axis=2), 1, atol=1e-5)
    assert not plan.apply(one_hot)[:20].any()
    banded = np.dstack([photo, (X < 100) * np.uint8(255)])
    difference = plan.apply(banded)[..., :3] - plan.apply(photo).astype(int)
    assert np.abs(difference).max() <= 1
    for transparent in (make_plan(banded).apply(banded), plan.apply(Image.fromarray(banded))):
        assert not np.asarray(transparent)[20:, 50:].any()


@pytest.mark.parametrize("grey", [False, True])
def test_apply_preserves_label_values(make_plan, photo, rng, grey):
    plan, table = (
        make_plan(photo[..., 1] if grey else photo),
        rng.integers(1, 256, (150, 3), np.uint8),
    )
    for labels in (np.uint16(IDS * 7 + 1), np.uint8(IDS + 1), table[IDS], table[IDS % 3]):
        result = plan.apply(labels)
        assert get_unique_colours(result[20:]) == get_unique_colours(labels)
        assert not result[:20].any()
    mask = Image.fromarray(np.uint8(IDS))
    mask.putpalette(table.tobytes())
    result = plan.apply(mask)
    assert (result.mode, result.getpalette()) == ("P", mask.getpalette())
    assert get_unique_colours(np.asarray(result)) == get_unique_colours(IDS)


def test_apply_filters_photos_with_lanczos(make_plan, photo):
    plan = make_plan(photo)
    for variant in (photo[..., 1], photo[..., 1] * np.uint16(257), photo[::-1] // 2):
        np.testing.assert_array_equal(plan.apply(variant), plan.apply(variant, filter="lanczos"))
    assert (plan.apply(photo[::-1] // 2)[:20] == 255).all()


def test_apply_keeps_depth_holes_sharp(make_plan, photo):
    depth = np.where(IDS % 7, 900 + 9 * X + Y, 0).astype(np.uint16)
    assert get_unique_colours(make_plan(photo).apply(depth)) <= get_unique_colours(depth)


def test_apply_distinguishes_a_drawing_from_its_mask(make_plan):
    drawing = Image.new("RGB", (200, 160), "white")
    ImageDraw.Draw(drawing).ellipse((50, 30, 150, 130), "red")
    drawing = np.asarray(drawing)
    plan = make_plan(drawing)
    np.testing.assert_array_equal(plan.apply(drawing), plan.warp_pixels(drawing))
    assert get_unique_colours(plan.apply(255 - drawing)) == {(0, 0, 0), (0, 255, 255)}


def test_apply_requires_a_filter_for_ambiguous_content(make_plan, photo, rng):
    plan, scattered = make_plan(photo), rng.integers(0, 150, (160, 200), np.uint16) * np.uint16(3)
    with pytest.raises(InputError, match="filter="):
        plan.apply(scattered)
    assert get_unique_colours(plan.apply(scattered, filter="nearest")) <= get_unique_colours(
        scattered
    )


@pytest.mark.parametrize("zoom", [2, 0.5, 3.33])
def test_apply_accepts_any_resolution(make_plan, photo, zoom):
    plan, image = replace(make_plan(photo), window=(0, 1, 0.2, 0.9)), Image.fromarray(photo)
    result = plan.apply(image.resize((round(200 * zoom), round(160 * zoom)), Image.LANCZOS))
    assert result.size == (round(90 * zoom), round(160 * zoom))
    small = [np.asarray(output.resize((45, 80)), float) for output in (result, plan.apply(image))]
    assert np.abs(small[0] - small[1]).mean() < 2
