"""The network's thumbnail is anti-aliased, symmetric, and independent of the decoding scale."""

import io

import numpy as np
import pytest
from PIL import Image

from cycle_ir.image import pixels as px
from cycle_ir.io.read import decode_picture


@pytest.mark.parametrize("shape", [(160, 192, 3), (161, 203, 4), (166, 95, 1), (5, 333, 2)])
@pytest.mark.parametrize("size", [(1, 1), (9, 11), (40, 47), (120, 150)])
def test_make_thumbnail_commutes_with_mirroring(rng, shape, size):
    pixels = rng.integers(0, 256, shape, np.uint8)
    expected = px.make_thumbnail(pixels, size)
    for axis in 0, 1:
        actual = px.make_thumbnail(np.flip(pixels, axis).copy(), size)
        np.testing.assert_array_equal(np.flip(actual, axis), expected)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("size", [(19, 23), (50, 64), (120, 150)])
def test_make_thumbnail_ignores_memory_layout(photo, orientation, size):
    view = px.apply_orientation(photo[1:, 3:], orientation)
    thumbnail = px.make_thumbnail(view, size)
    np.testing.assert_array_equal(thumbnail, px.make_thumbnail(view.copy(), size))
    expected = Image.fromarray(view).resize(size[::-1], Image.BILINEAR)
    assert np.abs(thumbnail.astype(int) - expected).mean() < 6


@pytest.mark.parametrize("side", [512, 515])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_make_thumbnail_averages_fine_detail(side, dtype):
    pixels = np.zeros((side, side, 3), dtype)
    pixels[::4, :, 0] = pixels[:, ::4, 1] = pixels[..., 2] = px.get_white_level(pixels.dtype)
    for size in (16, 16), (60, 50):
        assert np.abs(px.make_thumbnail(pixels, size) - np.array([64, 64, 255])).max() <= 1


def test_make_thumbnail_ignores_colour_of_transparent_pixels():
    pixels = np.zeros((16, 16, 4), np.uint8)
    pixels[::2], pixels[1::2] = (255, 0, 0, 0), (0, 0, 255, 255)
    np.testing.assert_allclose(px.make_thumbnail(pixels, (2, 2))[0, 0], (64, 64, 191), atol=1)


@pytest.mark.parametrize(
    ("size", "scale_count", "tolerance"), [((640, 512), 4, 0.6), ((642, 514), 2, 1.5)]
)
def test_make_thumbnail_is_independent_of_jpeg_scale(photo, rng, size, scale_count, tolerance):
    grain = rng.integers(0, 50, (*size[::-1], 1), np.uint8)
    pixels = np.asarray(Image.fromarray(photo).resize(size)) // 5 * 4 + grain
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=90, subsampling=0)
    thumbnails = {}
    for divisor in 1, 2, 4, 8:
        min_size = size[1] // divisor, size[0] // divisor
        decoded = decode_picture(file.getvalue(), lambda _, s=min_size: s).frames[0].pixels
        thumbnails[decoded.shape] = px.make_thumbnail(decoded, (48, 64))
    assert len(thumbnails) == scale_count
    assert np.ptp(list(thumbnails.values()), axis=0).mean() < tolerance
