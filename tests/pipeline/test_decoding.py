"""The scales at which a large JPEG is decoded."""

import io
from contextvars import copy_context

import numpy as np
import pytest
from PIL import Image

from cycle_ir import Plan
from cycle_ir.errors import LimitError
from cycle_ir.image.sizes import Target, pixel_limit
from cycle_ir.io.picture import Picture, make_frame
from cycle_ir.pipeline.convert_image import Request, convert_image
from cycle_ir.pipeline.decoding import ImageDecoder
from cycle_ir.pipeline.frames import warp_picture
from cycle_ir.runtime.threads import start_in_thread

SIZE = 2240, 2800


@pytest.fixture(scope="module")
def large_jpeg(photo):
    Image.fromarray(photo).resize(SIZE[::-1], Image.BILINEAR).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def test_analysis_is_the_same_for_any_output_size(retargeter, large_jpeg):
    expected = retargeter.analyse(large_jpeg)
    for width, decoded_width in ((90, 350), (400, 1400), (1260, 2800)):
        request = Request(Target(width=width, aspect="9:16"))
        (converted,) = convert_image(lambda: retargeter, large_jpeg, [request])
        np.testing.assert_array_equal(converted.result.analysis.attention, expected.attention)
        assert converted.source.frames[0].pixels.shape[1] == decoded_width
        assert Image.open(io.BytesIO(converted.data)).width == width


@pytest.mark.parametrize("targets", [[], [Target(200, 160)]])
def test_tight_crop_is_never_enlarged_from_a_reduced_decode(large_jpeg, targets):
    decoder = ImageDecoder(large_jpeg, targets)
    for fraction, expected_width in ((1, 350), (0.2, 1400), (0.05, 2800)):
        plan = Plan(SIZE, (160, 200), [1], [1], window=(0, fraction, 0, fraction))
        assert decoder.decode_for_plans([plan]).frames[0].pixels.shape[1] == expected_width


@pytest.mark.parametrize(
    ("layout", "is_view"),
    [
        ({}, True),
        ({"window": (0, 1, 0.2525, 0.7525)}, False),
        ({"window": (0, 1, 0.25, 0.8)}, False),
        ({"columns": [1, 2]}, False),
        ({"margins": (0, 0, 0, 5)}, False),
    ],
)
def test_only_a_plain_crop_skips_the_warp(photo, layout, is_view):
    layout = {"rows": [1], "columns": [1], "window": (0, 1, 0.25, 0.75)} | layout
    plan = Plan((160, 200), (160, 100), **layout)
    (frame,) = warp_picture(Picture([make_frame(photo)], "PNG"), [plan], True).frames
    np.testing.assert_array_equal(frame.pixels, plan.warp_pixels(photo))
    assert np.shares_memory(frame.pixels, photo) == is_view


def test_decode_thread_inherits_the_pixel_limit_and_reports_errors(large_jpeg):
    (context := copy_context()).run(pixel_limit.set, 1000)
    with pytest.raises(LimitError):
        context.run(start_in_thread, lambda: ImageDecoder(large_jpeg))()
