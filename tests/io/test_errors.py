"""A damaged file gets our own message, and an internal error is never reported as one."""

from contextlib import suppress
from contextvars import copy_context

import imagecodecs
import numpy as np
import pytest

from cycle_ir import InputError
from cycle_ir.image.sizes import pixel_limit
from cycle_ir.io.codecs import jxl
from cycle_ir.io.formats import WRITABLE
from cycle_ir.io.picture import Picture, make_frame
from cycle_ir.io.read import decode_picture
from cycle_ir.io.write import encode_picture


def encode_pixels(pixels, format):
    return encode_picture(Picture([make_frame(pixels)], "PNG"), format)


@pytest.mark.parametrize("error_type", [AttributeError, ValueError, IndexError, OSError])
def test_codec_propagates_internal_error(photo, monkeypatch, error_type):
    data = encode_pixels(photo[:8, :8], "JXL")

    def raise_error(*_):
        raise error_type("a bug")

    monkeypatch.setattr(jxl, "_split_container", raise_error)
    for call in lambda: decode_picture(data), lambda: encode_pixels(photo[:8, :8], "JXL"):
        with pytest.raises(error_type, match=r"^a bug$"):
            call()


def test_decode_propagates_wrong_library_call(photo, monkeypatch):
    data, get_info = encode_pixels(photo[:8, :8], "JXL"), imagecodecs.jpegxl_info
    monkeypatch.setattr(imagecodecs, "jpegxl_info", lambda data, **_: get_info(data, unknown=1))
    with pytest.raises(TypeError):
        decode_picture(data)


@pytest.mark.parametrize("format", WRITABLE)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_decode_reports_truncation_without_library_text(rng, format, dtype):
    data = encode_pixels(rng.integers(0, np.iinfo(dtype).max, (16, 16, 3), dtype), format)
    reasons = f"it is truncated|its {format} data is truncated, corrupt or of an unsupported kind"
    with pytest.raises(InputError, match=rf"^damaged image \(({reasons})\)$"):
        decode_picture(data[: len(data) * 3 // 4])


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "GIF", "BMP", "AVIF"])
@pytest.mark.filterwarnings("ignore:::PIL")
def test_decode_raises_only_input_error_for_corrupt_header(photo, format):
    data, decoded_count = encode_pixels(photo[:8, :8], format), 0
    offsets = range(0, min(len(data), 240), 3)
    context = copy_context()
    context.run(pixel_limit.set, 10_000)
    for offset in offsets:
        with suppress(InputError):
            context.run(decode_picture, data[:offset] + b"\x7f" + data[offset + 1 :])
            decoded_count += 1
    assert decoded_count < len(offsets)


def test_encode_names_webp_side_limit():
    with pytest.raises(InputError, match="side of 16384 pixels; its limit is 16383"):
        encode_pixels(np.zeros((1, 16384, 3), np.uint8), "WEBP")
