import io

import numpy as np
import pytest
from PIL import Image

from cycle_ir import InputError
from cycle_ir.features.user_masks import GRID, rasterise_region

SIZE = GRID, 2 * GRID
FIRST, SECOND = np.zeros((2, *SIZE), np.uint8)
FIRST[16:48, 32:64] = SECOND[64:80, 96:160] = 1
BOTH = FIRST | SECOND


def rasterise_protect(region):
    return rasterise_region(region, SIZE, "protect")


def add_nearly_opaque_alpha(levels):
    pixels = np.dstack([levels] * 3 + [np.full_like(levels, 255)])
    pixels[0, 0, 3] = 254
    return pixels


@pytest.mark.parametrize(
    "mask",
    [
        BOTH.astype(bool),
        FIRST + 2 * SECOND,
        FIRST + 255 * SECOND,
        255 * FIRST + 100 * SECOND,
        FIRST * 0.3 + SECOND,
        245 * BOTH + 10,
        add_nearly_opaque_alpha(255 * BOTH),
        np.dstack(
            [255 - 255 * BOTH] * 3 + [255 * FIRST + 90 * SECOND]
        ),  # opaque black on transparent white
        BOTH[::2, ::2],
        [(32.5, 16.5, 63.5, 47.5), (f"{4825 / GRID}%", 64.5, 159.5, f"{7950 / GRID}%")],
    ],
)
def test_region_marks_exactly_its_cells(mask):
    np.testing.assert_array_equal(rasterise_protect(mask), BOTH[:, ::2].astype(bool), strict=True)


def test_jpeg_ringing_marks_nothing():
    y, x = np.indices(SIZE)
    disc = np.hypot(x - 90, y - 50) < 30
    Image.fromarray(disc).convert("L").save(file := io.BytesIO(), "JPEG", quality=85)
    np.testing.assert_array_equal(rasterise_protect(Image.open(file)), rasterise_protect(disc))


@pytest.mark.parametrize(("mask", "message"), [(0 * FIRST, "nothing"), (1 - FIRST, "whole border")])
def test_empty_or_inverted_mask_warns(mask, message):
    with pytest.warns(UserWarning, match=message):
        rasterise_protect(mask)


@pytest.mark.parametrize("box", [(1, 2, 3), ("a%", 0, 5, 5), (0, 0, None, 5)])
def test_box_must_have_four_coordinates(box):
    with pytest.raises(InputError, match="LEFT,TOP,RIGHT,BOTTOM"):
        rasterise_protect(box)
