"""The crops, rotations and image groups of AVIF and HEIC files."""

import io
import struct
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from cycle_ir import InputError
from cycle_ir.io.codecs.boxes import build_box, find_box, iter_boxes
from cycle_ir.io.read import choose_lossless_suffix, decode_picture
from tests.helpers.readers import read_stored_pixels, transcode_file

pytestmark = pytest.mark.usefixtures("cli")  # for its empty working directory
TRANSFORMS = {
    "clap": struct.pack(">8i", 40, 1, 20, 1, -12, 2, 4, 1),
    "irot": b"\1",
    "imir": b"\1",
}


def replace_meta(data, boxes):
    """Append a new `meta` box and blank the old one, so that no data offset changes."""
    meta = build_box(b"meta", bytes(4), *(build_box(*box) for box in boxes.items()))
    return data.replace(b"meta", b"free", 1) + meta


def add_properties(data, properties):
    """Associate `properties` with the first item of a still image that has no other."""
    boxes = dict(iter_boxes(find_box(data, b"meta")[4:]))
    container, table = (bytes(find_box(boxes[b"iprp"], name)) for name in (b"ipco", b"ipma"))
    for name, content in properties:
        container += build_box(name.encode(), content)
        index = len(list(iter_boxes(container)))
        table = table[:10] + bytes([table[10] + 1]) + table[11:] + bytes([0x80 | index])
    boxes[b"iprp"] = build_box(b"ipco", container) + build_box(b"ipma", table)
    return replace_meta(data, boxes)


def add_track_property(data, box):
    """Append a copy of `moov` with `box` in its sample entry, and blank the old one."""
    movie = bytearray(build_box(b"moov", find_box(data, b"moov")))
    for name in b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"av01":
        start = movie.rindex(name, 0, movie.index(b"av1C")) - 4
        length = int.from_bytes(movie[start : start + 4])
        movie[start : start + 4] = (length + len(box)).to_bytes(4)
    movie[start + length : start + length] = box
    return data.replace(b"moov", b"free", 1) + movie


def encode_gradient(suffix, frame_count=1):
    rows, columns = np.mgrid[:256:4, :256:4].astype(np.uint8)
    image, file = Image.fromarray(np.dstack([rows, columns, rows * 0 + 99])), io.BytesIO()
    if suffix == "heic":
        pillow_heif.from_pillow(image).save(file, quality=95)
    else:
        image.save(
            file, "AVIF", quality=95, save_all=True, append_images=[image] * (frame_count - 1)
        )
    return file.getvalue()


@pytest.mark.parametrize("suffix", ["avif", "heic"])
@pytest.mark.parametrize("order", ["clap", "clap irot imir", "clap imir irot", "irot clap"])
def test_decode_applies_transforms_in_order(suffix, order):
    properties = [(name, TRANSFORMS[name]) for name in order.split()]
    Path(name := f"in.{suffix}").write_bytes(add_properties(encode_gradient(suffix), properties))
    expected = read_stored_pixels(name)
    assert sorted(expected.shape[:2]) == [20, 40]
    np.testing.assert_allclose(
        read_stored_pixels(transcode_file(name, "out.png")), expected, atol=0.02
    )


@pytest.mark.parametrize("location", ["item", "track"])
def test_decode_crops_every_frame_of_animated_avif(location):
    data = encode_gradient("avif", 2)
    if location == "item":
        cropped = add_properties(data, [("clap", TRANSFORMS["clap"])])
    else:
        cropped = add_track_property(data, build_box(b"clap", TRANSFORMS["clap"]))
    expected = np.asarray(Image.open(io.BytesIO(data)))[26:46, 6:46]
    frames = decode_picture(cropped).frames
    assert [frame.size for frame in frames] == [(20, 40)] * 2
    np.testing.assert_allclose([frame.pixels for frame in frames], [expected] * 2, atol=5)


def test_decode_rejects_empty_clean_aperture():
    with pytest.raises(InputError, match="clean aperture contains no pixels"):
        decode_picture(add_properties(encode_gradient("avif"), [("clap", bytes(32))]))


@pytest.mark.parametrize(
    ("image_count", "members", "expected"),
    [
        (2, [], [1, 0]),
        (2, [0, 1], [1]),
        (3, [0, 2], [1]),
        (3, [0, 1], [1, 2]),
        (4, [2, 3], [1, 0, 2]),
    ],
)
def test_decode_reads_stereo_pair_as_one_page(image_count, members, expected):
    heif = pillow_heif.HeifFile()
    for index in range(image_count):
        heif.add_from_pillow(Image.new("RGB", (64, 64), (60 * index,) * 3))
    heif.save(file := io.BytesIO(), primary_index=1)
    data = file.getvalue()
    if members:
        group = build_box(b"ster", struct.pack(">5I", 0, 99, 2, *(index + 1 for index in members)))
        data = replace_meta(data, dict(iter_boxes(find_box(data, b"meta")[4:])) | {b"grpl": group})
    assert [round(frame.pixels.mean() / 60) for frame in decode_picture(data).frames] == expected
    Path("in.heic").write_bytes(data)
    assert choose_lossless_suffix(Path("in.heic")) == (".tif" if expected[1:] else ".jpg")
