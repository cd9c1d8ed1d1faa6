import io
import json
from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps

from cycle_ir import InputError, Plan

UNIFORM = np.ones(1)


def make_padding_plan(pixels, margins, fill):
    """Return a plan that only adds padding."""
    height, width = pixels.shape[:2]
    size = height + sum(margins[:2]), width + sum(margins[2:])
    return Plan((height, width), size, UNIFORM, UNIFORM, margins=margins, fill=fill)


@pytest.fixture
def plan():
    return Plan(
        (160, 200),
        (150, 120),
        UNIFORM,
        [1, 0.6, 1, 0.8],
        window=(0, 0.9, 0.2013, 0.85),
        margins=(10, 20, 6, 0),
        fill=(10, 20, 30),
        worst_shape=0.75,
        concerns=["a face is cut"],
    )


def test_plan_window_matches_pillow_box(photo):
    plan = Plan((160, 200), (70, 90), UNIFORM, UNIFORM, window=(0.103, 0.9, 0.2013, 0.85))
    box = np.multiply([0.2013, 0.103, 0.85, 0.9], [200, 160, 200, 160])
    grey = photo[..., 1:2] / np.float32(510) + 0.25
    expected = Image.fromarray(grey[..., 0]).resize((90, 70), Image.BILINEAR, tuple(box))
    np.testing.assert_allclose(plan.warp_pixels(grey, "bilinear")[..., 0], expected, atol=1e-3)


def test_map_points_follows_pixels_and_skips_padding(plan):
    y, x = np.mgrid[:160, :200].astype(np.float32) + 0.5
    source_positions = np.dstack([plan.apply(x), plan.apply(y)])[12:130, 6:]
    centres = np.dstack(np.meshgrid(np.arange(120), np.arange(150))) + 0.5
    np.testing.assert_allclose(plan.map_points(source_positions), centres[12:130, 6:], atol=0.15)
    np.testing.assert_allclose(plan.map_points(plan.unmap_points(centres)), centres, atol=1e-3)
    cropped = plan.map_points([[40.2, 144.1], [0, 160]])
    assert (cropped[:, 0] < 0).all()
    assert (cropped[:, 1] > 150).all()
    np.testing.assert_allclose(plan.unmap_points(cropped), [[40.2, 144.1], [0, 160]], atol=1e-6)
    np.testing.assert_allclose(plan.map_boxes([40.26, 0, 170, 144]), [6, 10, 120, 130], atol=1e-3)


def test_saved_plan_keeps_output_and_report(plan, photo, tmp_path):
    plan.save(tmp_path / "plan")
    loaded = Plan.load(tmp_path / "plan")
    np.testing.assert_array_equal(loaded.apply(photo), plan.apply(photo))
    assert loaded.report() == plan.report()
    expected = {
        "kept": round(0.9 * (0.85 - 0.2013), 4),
        "margin": 0.24,
        "worst_shape": 0.75,
        "needs_look": True,
        "concerns": ["a face is cut"],
    }
    assert json.loads(json.dumps(loaded.report())).items() >= expected.items()


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32, np.float32])
def test_map_padding_defaults_to_zero(plan, dtype):
    ones = np.ones((160, 200), dtype)
    assert plan.apply(ones).sum() == pytest.approx(120 * 114)
    assert (plan.apply(ones, fill=255)[:10] == np.array(255).astype(dtype)).all()


@pytest.mark.parametrize(
    ("channels", "dtype", "fill", "expected"),
    [
        (3, np.uint8, "#ff8000", (255, 128, 0)),
        (3, np.uint16, "red", (65535, 0, 0)),
        (1, np.uint8, "red", (76,)),
        (4, np.float32, (0, 0, 255), (0, 0, 1, 1)),
        (2, np.uint8, "clear", (255, 0)),
        (3, np.uint8, (1, 2, 3, 4), (1, 2, 3, 4)),
    ],
)
def test_fill_colour_matches_pixel_format(channels, dtype, fill, expected):
    pixels = np.zeros((4, 4, channels), dtype)
    result = make_padding_plan(pixels, (1, 2, 3, 4), fill).warp_pixels(pixels)
    assert (result == expected).all(axis=2).sum() == 7 * 11 - 16
    assert not result[1:5, 3:7, :channels].any()
    assert (result[1:5, 3:7, channels:] == 255).all()


@pytest.mark.parametrize(
    "change",
    [
        {"fill": "plaid"},
        {"fill": (0, 0, 300)},
        {"margins": (75, 75, 0, 0)},
        {"window": (1, 0, 0, 1)},
    ],
)
def test_plan_rejects_invalid_fields(plan, change):
    with pytest.raises(InputError, match=next(iter(change))):
        replace(plan, **change)


def test_fill_colour_is_converted_to_icc_profile():
    primaries = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
    wide = imagecodecs.cms_profile(
        "rgb", whitepoint=(0.3127, 0.329), primaries=primaries, gamma=2.2
    )
    image = Image.new("RGB", (4, 4))
    image.info["icc_profile"] = wide
    result = make_padding_plan(np.asarray(image), (1, 0, 0, 0), "red").apply(image)
    # sRGB's red is (0.8225, 0.0332, 0.0171) in linear Display P3.
    expected = 255 * np.array([0.8225, 0.0332, 0.0171]) ** (1 / 2.2)
    np.testing.assert_allclose(result.getpixel((0, 0)), expected, atol=1.5)


@pytest.mark.parametrize("margins", [(100, 60, 0, 0), (0, 0, 50, 150)])
def test_blur_fill_matches_enlarged_gaussian_blur(photo, margins):
    plan = make_padding_plan(photo, margins, "blur")
    result = plan.warp_pixels(photo)
    expected = ImageOps.fit(Image.fromarray(photo), plan.size[::-1])
    expected = np.asarray(expected.filter(ImageFilter.GaussianBlur(0.045 * max(plan.size))), float)
    is_margin = plan.warp_pixels(np.ones((160, 200, 1), bool), "nearest", fill=0)[..., 0] == 0
    assert np.abs(result - expected)[is_margin].mean() < 6
    np.testing.assert_array_equal(result[~is_margin].reshape(photo.shape), photo)


def test_blur_fill_has_no_banding_and_ignores_transparent_pixels():
    step = np.repeat(np.uint8([100, 101]), 200)[None, :, None].repeat(300, axis=0)
    margin = make_padding_plan(step, (40, 0, 0, 0), "blur").warp_pixels(step)[:40]
    assert np.abs(np.diff(margin.reshape(40, 100, 4).mean(axis=(0, 2)))).max() < 0.2
    layer = np.where(step > 100, np.uint8([200, 0, 0, 255]), np.uint8([0, 255, 0, 0]))
    margin = make_padding_plan(layer, (40, 0, 0, 0), "blur").warp_pixels(layer)[:40]
    assert (margin[margin[..., 3] > 0, :3] == (200, 0, 0)).all()


@pytest.mark.parametrize("fill", ["blur", "extend"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 90, 4), (70, 3, 3)])
@pytest.mark.parametrize("level", [np.uint8(77), np.uint16(65535), np.float16(0.5)])
def test_generated_fill_is_constant_for_constant_image(fill, shape, level):
    flat = np.full(shape, level)
    assert (make_padding_plan(flat, (5, 40, 1, 9), fill).warp_pixels(flat) == level).all()


@pytest.mark.parametrize("rotation_count", range(4))
def test_extend_fill_continues_gradient_without_streaks(rng, rotation_count):
    y, x = np.mgrid[-30:300, :400]
    background = 120 + 0.2 * y + 0.05 * x - 60 * (x >= 304)
    noisy = np.uint8(background[30:] + rng.normal(0.5, 3, (300, 400)))
    Image.fromarray(np.rot90(noisy, rotation_count)).save(file := io.BytesIO(), "JPEG", quality=80)
    image = np.atleast_3d(Image.open(file))
    margins = tuple(30 * (side == (0, 2, 1, 3)[rotation_count]) for side in range(4))
    result = make_padding_plan(image, margins, "extend").warp_pixels(image)[..., 0]
    error = (np.rot90(result, -rotation_count) - background)[:30]
    assert np.abs(error).mean() < 1.5
    assert np.abs(error).max() < 12  # the boundary stays sharp
    streaks = error[:, :288].reshape(30, -1, 4).mean(axis=(0, 2))
    assert np.diff(streaks).std() < 0.35


def test_resized_plan_applies_to_half_size_plane(plan, photo):
    plane = np.atleast_3d(Image.fromarray(photo[..., 0]).reduce(2))
    result = plan.resized((75, 60)).warp_pixels(plane, fill=128)[..., 0]
    expected = Image.fromarray(plan.warp_pixels(photo[..., :1], fill=128)[..., 0]).reduce(2)
    assert (result[:5] == 128).all()
    assert np.abs(result - np.asarray(expected, float)).mean() < 3  # `reduce` is a box filter
