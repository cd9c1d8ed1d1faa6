import inspect
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

from cycle_ir import InputError, retarget
from cycle_ir.image.sizes import Target


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"width": "50%"}, (383, 102)),
        ({"height": 574}, (574, 204)),
        ({"width": 408, "height": 766}, (766, 408)),
        ({"width": 100, "height": "400"}, (400, 100)),
        ({"width": "0.01%", "height": 1}, (1, 1)),
        ({"aspect": "1:1"}, (204, 204)),
        ({"aspect": 0.25}, (383, 96)),
        ({"aspect": "16:9", "height": 90}, (90, 160)),
        ({"aspect": "16:9", "width": 320}, (180, 320)),
    ],
)
def test_retarget_returns_the_exact_size(photo, options, size):
    assert retarget(Image.fromarray(photo).resize((204, 383)), **options).size == size[::-1]


@pytest.mark.parametrize("shape", [(1, 1), (200, 1), (1, 200), (5, 7), (53, 37), (100, 12000)])
@pytest.mark.parametrize("size", [(1, 1), (40, 40), (3, 700)])
def test_retarget_handles_extreme_shapes(rng, shape, size):
    result = retarget(rng.uniform(0.4, 0.6, shape), height=size[0], width=size[1])
    assert result.shape == size
    assert 0.4 <= result.min() <= result.max() <= 0.6


@pytest.mark.parametrize("length", [0, -5, 1.5, "wide", "nan%", "-1%", "", True, 10_000_000])
def test_target_rejects_invalid_lengths(length):
    with pytest.raises(InputError, match=r"whole pixels|limit"):
        Target(width=length)


@pytest.mark.parametrize("channels", [(), (1,), (3,), (4,)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float16, np.float64])
def test_retarget_preserves_dtype_and_channels(photo, dtype, channels):
    white = np.iinfo(dtype).max if np.issubdtype(dtype, np.integer) else 1
    grey = photo[..., 1]
    planes = np.dstack([grey, grey, grey, np.full_like(grey, 255)])
    planes = planes[..., : channels[0]] if channels else grey
    image = (planes / 255 * white).round(0 if white > 1 else 9).astype(dtype)
    image.flags.writeable = False
    result = retarget(image, width=90)
    assert (result.shape, result.dtype) == ((160, 90, *channels), dtype)
    assert (
        np.abs(np.atleast_3d(result)[..., 0] / white - retarget(grey, width=90) / 255).mean() < 0.01
    )


def test_retarget_preserves_jax_and_pillow_types(photo):
    expected = retarget(photo, width=90)
    result = retarget(jnp.asarray(photo), width=90)
    assert isinstance(result, jax.Array)
    np.testing.assert_array_equal(result, expected)
    np.testing.assert_array_equal(retarget(Image.fromarray(photo), width=90), expected)
    for mode in ("L", "LA", "RGBA", "I;16"):
        assert retarget(Image.fromarray(photo[..., 0]).convert(mode), width=90).mode == mode


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((3, 20, 20), np.uint8), "channels last"),
        (np.zeros((1, 20, 20, 3), np.uint8), r"\(H, W, C\)"),
        (np.zeros((0, 4), np.uint8), r"\(H, W, C\)"),
        (np.full((9, 9), 255.0), r"0\.\.1"),
        (np.full((9, 9), np.nan), r"0\.\.1"),
        (np.zeros((9, 9), np.int64), "uint8, uint16 or float"),
        ([[0, 1]], "Pillow image or an array"),
        ("absent.jpg", "absent.jpg: No such file"),
        (b"text", "in a known format"),
    ],
)
def test_invalid_images_raise_descriptive_errors(image, message):
    with pytest.raises(InputError, match=message):
        retarget(image, width=5)


def test_same_size_copies_the_pixels(rng):
    image = rng.integers(0, 256, (30, 40, 4), np.uint8)
    result = retarget(image, width=40)
    np.testing.assert_array_equal(result, image)
    assert not np.shares_memory(result, image)


def test_same_aspect_ratio_is_a_plain_resize(photo):
    expected = np.asarray(Image.fromarray(photo).resize((67, 53), Image.LANCZOS), float)
    assert np.abs(retarget(photo, width=67, height=53) - expected).mean() < 0.4


@pytest.mark.parametrize("level", [0, 128, 255])
def test_blank_image_is_scaled_uniformly(retargeter, level):
    blank = np.full((60, 80, 3), level, np.uint8)
    plan = retargeter.plan(blank, width=30)
    assert max(np.ptp(plan.rows), np.ptp(plan.columns)) < 1e-4
    assert (plan.apply(blank) == level).all()


def test_panorama_does_not_alias(retargeter, photo):
    panorama = np.full((160, 6000, 3), 128, np.uint8)
    panorama[:, 3000:3200] = photo
    plan = retargeter.plan(panorama, width=160, keep=1)
    stripes = np.zeros_like(panorama)
    stripes[:, ::2] = 255
    assert np.abs(plan.apply(stripes) - 127.5).mean() < 1.5


def test_transparent_pixels_cause_no_halo_or_attention(photo):
    y, x = np.mgrid[:160, :200]
    disc = np.repeat((np.hypot(x - 60, y - 80) < 30)[..., None], 4, axis=2) * np.uint8(255)
    result = retarget(disc, width=77)
    assert result[result[..., 3] > 0, :3].min() == 255
    disc[..., :3] = np.maximum(disc[..., :3], photo)
    is_visible = result[..., 3] > 0
    np.testing.assert_array_equal(retarget(disc, width=77)[is_visible], result[is_visible])

    ramp = np.dstack([np.full((160, 200, 3), (200, 40, 90)), x]).astype(np.uint8)
    result = retarget(ramp, width=77)
    assert (result[result[..., 3] > 0, :3] == (200, 40, 90)).all()


def test_concurrent_calls_match_serial_calls(photo):
    widths = list(range(50, 66))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda width: retarget(photo, width=width), widths))
    for width, result in zip(widths, results, strict=True):
        np.testing.assert_array_equal(result, retarget(photo, width=width))


def test_import_and_retarget_change_no_global_setting(python):
    code = """
import jax, numpy, warnings
from PIL import Image
def get_settings():
    return dict(jax.config.values), Image.MAX_IMAGE_PIXELS, "HEIF" in Image.OPEN
before = get_settings()
from cycle_ir import *
retarget(numpy.eye(9), width=4)
after = get_settings()
assert before[0].items() <= after[0].items() and before[1:] == after[1:]
"""
    assert python("-c", code, text=True).stderr == ""


def test_signatures_list_the_options(retargeter, photo):
    functions = retarget, retargeter.retarget, retargeter.plan, retargeter.analyse(photo).plan
    for function in functions:
        parameters = inspect.signature(function).parameters
        assert {"width", "aspect", "keep", "protect", "layout"} < set(parameters)
        assert parameters["strength"].default == 1


def test_analysis_detects_slanted_lines(retargeter):
    y, x = np.mgrid[:300, :400]
    lines = retargeter.analyse(np.sin(np.where(x < 200, x + y, y) / 6) / 2 + 0.5).maps.lines
    assert lines[:, :20].mean() > 0.7 > 0.05 > lines[:, 28:].mean()


def test_plan_clip_accepts_any_iterable_of_equal_size_frames(retargeter, photo):
    plans = retargeter.plan_clip((np.roll(photo, n, 1) for n in range(3)), width=90)
    assert [plan.apply(photo).shape for plan in plans] == [(160, 90, 3)] * 3
    for frames in ([], [photo, photo[1:]]):
        with pytest.raises(InputError, match="all of one size"):
            retargeter.plan_clip(frames, width=90)


@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (3, 5)])
@pytest.mark.parametrize("size", [(2, 3000), (3000, 2)])
def test_crop_thinner_than_a_source_pixel_is_valid(rng, shape, size):
    image = rng.integers(0, 255, (*shape, 3), np.uint8)
    assert retarget(image, height=size[0], width=size[1]).shape == (*size, 3)
