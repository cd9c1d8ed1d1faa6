"""The JAX stages of `retarget_batch` against the NumPy ones, and the whole on several devices."""

import os
from functools import partial

import jax
import numpy as np
import pytest
from PIL import Image

from cycle_ir import InputError, Plan
from cycle_ir.image.pixels import make_thumbnail
from cycle_ir.warp.device_render import make_device_thumbnail, pad_image, warp_image

pytestmark = pytest.mark.usefixtures("quick_compilation")

SIZE = 120, 100


@partial(jax.jit, static_argnames="fill")
def render_image(image, scales, window, margins, is_flat, fill):
    canvas = warp_image(image, scales, window, margins, SIZE)
    return pad_image(canvas, margins, is_flat, False, image.dtype, fill)


def assert_matches_plan(image, fill, device_fill, scales, window, margins, tolerance):
    plan = Plan(image.shape[:2], SIZE, *scales, window=window, margins=margins, fill=fill)
    geometry = np.float32(scales), np.reshape(window, (2, 2)), np.reshape(margins, (2, 2))
    actual = render_image(image, *geometry, fill == "extend", device_fill)
    assert actual.dtype == image.dtype
    error = np.abs(np.float32(actual) - plan.warp_pixels(image))
    assert error.max() <= tolerance
    assert error.mean() <= tolerance / 20


@pytest.mark.parametrize("fill", ["blur", "extend"])
@pytest.mark.parametrize("margins", [(20, 31, 0, 0), (0, 0, 11, 10)])
def test_device_render_matches_plan(photo, rng, fill, margins):
    scales = rng.uniform(0.4, 1, (2, 48))
    scales[1, 20:26] = 0  # a seam
    # NumPy's blur reads every second row here, and its seam is blended after clipping.
    assert_matches_plan(photo, fill, "auto", scales, (0.1, 1, 0.153, 0.9), margins, 8)


def test_device_render_copies_plain_crop(photo):
    window = 13 / 160, 133 / 160, 77 / 200, 177 / 200
    assert_matches_plan(photo, "blur", "auto", np.ones((2, 48)), window, (0, 0, 0, 0), 0)


def test_device_render_matches_plan_for_float_alpha_and_colour(photo, rng):
    image = np.float32(np.dstack([photo, 55 + photo[::-1, :, 0] // 2]) / 255)
    scales, colour = rng.uniform(0.4, 1, (2, 5)), (255, 128, 0, 51)
    assert_matches_plan(image, colour, colour, scales, (0, 1, 0, 0.8), (3, 4, 5, 6), 1e-3)


@pytest.mark.parametrize(("shape", "dtype"), [((99, 70, 3), np.uint8), ((40, 20, 2), np.uint16)])
def test_device_thumbnail_matches_make_thumbnail(rng, shape, dtype):
    image = rng.integers(0, np.iinfo(dtype).max, shape, dtype)
    actual = jax.jit(make_device_thumbnail, static_argnums=1)(image, (24, 32))
    difference = np.abs(np.asarray(actual, int) - make_thumbnail(image, (24, 32)))
    assert difference.max() <= 1
    assert difference.mean() < 0.02


def test_retarget_batch_scales_uniformly_and_checks_float_range(retargeter, rng):
    images = rng.uniform(0.2, 0.8, (2, 12, 16, 1)).astype(np.float32)
    outputs = retargeter.retarget_batch(images, width=8, height=6)
    assert isinstance(outputs, np.ndarray)
    expected = Image.fromarray(images[1, ..., 0]).resize((8, 6), Image.Resampling.LANCZOS)
    np.testing.assert_allclose(outputs[1, ..., 0], expected, atol=1e-5)
    with pytest.raises(InputError, match=r"0\.\.1|\[0, 1\]"):
        retargeter.retarget_batch(255 * images, width=8, height=6)


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        (np.zeros((8, 8, 3), np.uint8), {}, r"shape \(N, H, W, C\).*not \(8, 8, 3\)"),
        (np.zeros((1, 3, 8, 8), np.uint8), {}, "C from 1 to 4"),
        (np.zeros((1, 8, 8, 3), np.int32), {}, "int32"),
        ([np.zeros((8, 8, 3), np.uint8)], {}, "not list"),
        (np.zeros((1, 8, 8, 3), np.uint8), {"fill": (0, 0, 0, 0)}, "no alpha"),
        (np.zeros((1, 8, 8, 3), np.uint8), {"layout": "crop", "protect": (0, 0, 2, 2)}, "protect"),
        (np.zeros((1, 8, 8, 3), np.uint8), {"protect": "subject"}, "protect='subject'"),
        (np.zeros((1, 8, 8, 3), np.uint8), {"focus": (2, 2)}, "focus"),
        (np.zeros((1, 8, 8, 3), np.uint8), {"zoom": "head"}, "zoom"),
        (np.zeros((1, 8, 8, 3), np.uint8), {"safe_area": (0, 0, 3, 6)}, "safe_area"),
    ],
)
def test_retarget_batch_rejects_invalid_arguments(retargeter, images, options, message):
    with pytest.raises(InputError, match=message):
        retargeter.retarget_batch(images, width=4, **options)


SHARDED_SCRIPT = """
import sys
import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from cycle_ir import Retargeter

retargeter, images = Retargeter(), np.load(sys.argv[1])
mesh = jax.make_mesh((2,), ("batch",), devices=jax.devices()[1:])
sharded = jax.device_put(images, NamedSharding(mesh, PartitionSpec("batch")))
outputs = retargeter.retarget_batch(sharded, width=70, keep=0.7)
assert outputs.sharding.is_equivalent_to(sharded.sharding, 4), outputs.sharding
np.save(sys.argv[1], outputs)
single = jax.device_put(images[:1, :8, :8], jax.devices()[2])
assert retargeter.retarget_batch(single, width=4, height=4).devices() == single.devices()
"""


def test_retarget_batch_keeps_sharding_and_matches_plan(python, retargeter, photo, tmp_path):
    product = np.full_like(photo, 240)
    product[30:90, 10:170] = photo[:60, :160]
    images = np.stack([photo, photo[:, ::-1], product, np.roll(photo, 70, axis=1)])
    np.save(path := tmp_path / "images.npy", images)
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    process = python("-c", SHARDED_SCRIPT, path, env=environment, text=True)
    assert process.returncode == 0, process.stderr
    plans = [retargeter.plan(image, width=70, keep=0.7) for image in images]
    assert {plan.fill for plan in plans if plan.margin} == {"blur", "extend"}
    for image, plan, actual in zip(images, plans, np.load(path), strict=True):
        assert np.abs(np.float32(actual) - plan.apply(image)).mean() < 0.5
