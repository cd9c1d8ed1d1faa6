"""Uncommon format variants, damaged files, and animation timing."""

import io
import tempfile
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageOps
from PIL.ExifTags import Base

from cycle_ir import InputError
from cycle_ir.io.read import decode_picture, read_picture
from cycle_ir.io.write import encode_picture
from tests.helpers.readers import read_stored_pixels, read_tags, run_program, transcode_file

pytestmark = pytest.mark.usefixtures("cli")  # for its empty working directory


def make_frames(count):
    return [Image.new("RGB", (32, 16), (67 * index % 256, 90, 200)) for index in range(count)]


def save_frames(name, images, **options):
    images[0].save(name, save_all=True, append_images=images[1:], **options)
    return name


def test_decode_rejects_tiff_truncated_anywhere(rng):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for _ in range(4):
            writer.write(rng.integers(0, 65535, (8, 8), np.uint16), metadata=None)
    data = file.getvalue()
    assert len(decode_picture(data).frames) == 4
    for length in range(8, len(data), 23):
        with pytest.raises(InputError, match="damaged"):
            decode_picture(data[:length])


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "avif"])
def test_decode_rejects_animation_truncated_anywhere(suffix):
    data = Path(save_frames(f"in.{suffix}", make_frames(4), duration=50)).read_bytes()
    assert len(decode_picture(data + b"\0" * (suffix == "gif")).frames) == 4
    trailer_length = (
        25 if suffix == "png" else 0
    )  # checksums and the end mark, after the last pixel
    for length in range(16, len(data) - trailer_length, 1 if suffix == "gif" else 7):
        with pytest.raises(InputError, match="damaged"):
            decode_picture(data[:length])


@pytest.mark.parametrize(
    "suffix", ["jpg", "png", "webp", "avif", "jxl", "heic", "gif", "bmp", "ppm"]
)
def test_cli_rejects_truncated_still(cli, photo, suffix):
    Image.fromarray(photo[:64, :64]).save("in.png")
    complete = Path(transcode_file("in.png", f"whole.{suffix}")).read_bytes()
    Path("cut").write_bytes(complete[: len(complete) * 4 // 5])
    status, (line,) = cli("cut", "--width", 9, "-o", "out.png")
    assert (status, "damaged image" in line, Path("out.png").exists()) == (1, True, False)


def test_decode_accepts_jpeg_with_extraneous_bytes(photo):
    Image.fromarray(photo).save(file := io.BytesIO(), "JPEG")
    malformed = file.getvalue().replace(b"\xff\xdb", b"\1\2\xff\xdb", 1)
    np.testing.assert_array_equal(decode_picture(malformed).frames[0].pixels, Image.open(file))


@pytest.mark.parametrize("order", "<>")
def test_decode_reads_16_bit_bigtiff(rng, order):
    pixels = rng.integers(0, 65535, (9, 7, 3), np.uint16)
    tifffile.imwrite("in.tif", pixels, photometric="rgb", bigtiff=True, byteorder=order)
    np.testing.assert_array_equal(
        read_stored_pixels(transcode_file("in.tif", "out.png")), pixels / 65535
    )


def test_decode_unpremultiplies_planar_tiff():
    planes = np.tile(np.uint8([100, 50, 20, 128])[:, None, None], (1, 9, 7))
    tifffile.imwrite(
        "in.tif", planes, photometric="rgb", planarconfig="separate", extrasamples=["assocalpha"]
    )
    actual = 255 * read_stored_pixels(transcode_file("in.tif", "out.png"))
    np.testing.assert_allclose(actual[4, 4], (199, 100, 40, 128), atol=0.6)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.uint16])
def test_decode_inverts_miniswhite_tiff(dtype):
    pixels = np.zeros((8, 8), dtype)
    pixels[:4] = 1 if dtype is bool else np.iinfo(dtype).max
    tifffile.imwrite("in.tif", pixels, photometric="miniswhite")
    assert read_stored_pixels(transcode_file("in.tif", "out.png"))[[0, 7], 0, 0].tolist() == [0, 1]


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "avif", "heic", "jxl"])
def test_decode_applies_format_specific_orientation(suffix):
    """In 16 bits, and in the formats with their own rotation metadata."""
    image = Image.new("L", (32, 16))
    image.paste(255, (0, 0, 16, 8))
    (exif := image.getexif())[Base.Orientation] = 6
    pixels_16_bit, name = np.asarray(image).astype(np.uint16) * 257, f"in.{suffix}"
    if suffix in ("png", "tif"):
        Image.fromarray(pixels_16_bit).save(name, exif=exif)
    elif suffix == "heic":
        pillow_heif.from_bytes("L", image.size, image.tobytes()).save(name, exif=exif.tobytes())
    elif suffix == "jxl":
        image.save(file := io.BytesIO(), "JPEG", exif=exif)
        repacked = imagecodecs.jpegxl_encode_jpeg(file.getvalue())
        Path(name).write_bytes(repacked)
        assert read_picture(Path(name)).frames[0].size == (32, 16)
        Path(name).write_bytes(repacked.replace(b"jbrd", b"free"))  # no longer a JPEG
    else:
        image.save(name, exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(image)) / 255
    np.testing.assert_allclose(
        read_stored_pixels(transcode_file(name, "out.png"))[..., 0], upright, atol=0.1
    )


def test_decode_skips_tiff_pyramid_levels():
    """Its levels would pass the limit if each counted at full size."""
    with tifffile.TiffWriter("in.tif") as writer:
        writer.write(np.full((2000, 2000), 7, np.uint8), compression="packbits")
        for _ in range(80):
            writer.write(np.zeros((4, 4), np.uint8), subfiletype=1)
    (frame,) = read_picture(Path("in.tif")).frames
    assert (frame.size, frame.pixels[9, 9, 0]) == ((2000, 2000), 7)


def test_cli_limits_total_pixels_of_pages(cli):
    save_frames("in.tif", [Image.new("L", size) for size in [(8, 8), (1000, 800), (1000, 801)]])
    status, (line,) = cli("in.tif", "--size", "1500%x1500%", "-o", "out.tif")
    assert (status, "360 megapixels in 3 pages" in line) == (1, True)


def test_decode_accepts_avif_near_pixel_limit(monkeypatch):
    Image.new("RGB", (64, 64)).save("in.avif")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 64 * 64)
    assert read_picture(Path("in.avif")).frames[0].size == (64, 64)


def test_decode_rejects_oversized_jxl_header(monkeypatch):
    data = imagecodecs.jpegxl_encode(np.zeros((1, 66_000), np.uint8), effort=1)
    monkeypatch.setattr(imagecodecs, "jpegxl_decode", None)
    with pytest.raises(InputError, match="66000 pixels, past the limit"):
        decode_picture(data)


@pytest.mark.parametrize("bits", [5, 10])
def test_jxl_round_trips_any_bit_depth_without_files(monkeypatch, bits):
    monkeypatch.setattr(tempfile, "tempdir", "missing")
    ramp = np.arange(1 << bits, dtype=np.uint8 if bits < 8 else np.uint16)[None]
    picture = decode_picture(imagecodecs.jpegxl_encode(ramp, bitspersample=bits))
    Path("out.jxl").write_bytes(encode_picture(picture, "JXL"))
    np.testing.assert_allclose(read_stored_pixels("out.jxl")[..., 0], ramp / ramp.max(), atol=1e-4)


def test_encode_writes_no_clock_time_to_animated_avif():
    transcode_file(save_frames("in.png", [f.convert("RGBA") for f in make_frames(2)]), "out.avif")
    (tags,) = read_tags("out.avif")
    dates = {value for name, value in tags.items() if name.endswith("CreateDate")}
    assert dates == {"0000:00:00 00:00:00"}


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_cli_preserves_or_rejects_extra_band(cli, dtype):
    pixels = np.tile(dtype([200, 100, 50, 0]), (20, 40, 1))
    pixels[10:, :, 3] = 77
    tifffile.imwrite("in.tif", pixels, photometric="rgb", extrasamples=["unspecified"])
    assert cli("in.tif", "--width", 20, "--strength", 0, "-o", "out.tif") == (0, [])
    np.testing.assert_allclose(read_stored_pixels("out.tif") * np.iinfo(dtype).max, pixels[:, ::2])
    assert read_tags("out.tif")[0]["IFD0:ExtraSamples"] == 0
    status, (line,) = cli("in.tif", "--width", 20, "-o", "out.png")
    assert (status, "cannot hold its bands" in line) == (1, True)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_jxl_round_trips_losslessly(rng, channels, dtype):
    pixels = rng.integers(1, np.iinfo(dtype).max, (9, 12, channels), dtype)
    Path("in.png").write_bytes(imagecodecs.png_encode(pixels))
    run_program("vips", "copy", "in.png", "in.jxl[lossless]")
    np.testing.assert_array_equal(
        read_stored_pixels(transcode_file("in.jxl", "out.png")), read_stored_pixels("in.png")
    )
    written = np.atleast_3d(imagecodecs.imread(transcode_file("in.jxl", "out.jxl")))
    np.testing.assert_array_equal(written[..., -channels:], pixels)
    assert "=iec61966-2-1" in run_program(
        "ffprobe", "-show_entries", "stream=color_transfer", "out.jxl"
    )


def test_decode_rejects_animated_jxl():
    with pytest.raises(InputError, match="animated JPEG XL"):
        decode_picture(imagecodecs.jpegxl_encode(np.zeros((2, 8, 8, 3), np.uint8)))


def test_cli_writes_heic_only_on_request(cli):
    Path("in").mkdir()
    make_frames(1)[0].save("in.png")
    transcode_file("in.png", "in/a.heic", "in/b.jxl")
    assert cli("in", "--width", 16, "-o", "out/") == (0, [])
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.jpg", "b.jxl"]
    assert cli("in/a.heic", "--width", 16, "-o", "out.heic") == (0, [])
    for name in ("out.heic", "out/b.jxl"):
        np.testing.assert_allclose(read_stored_pixels(name)[15, 15] * 255, (0, 90, 200), atol=12)


def read_delays(name):
    return [10 * int(delay) for delay in run_program("identify", "-format", "%T ", name).split()]


def test_encode_preserves_duration_at_60_fps():
    transcode_file(
        save_frames("in.png", make_frames(60), duration=1000 / 60),
        "out.gif",
        "out.webp",
        "out.avif",
    )
    assert (sum(read_delays("out.gif")), min(read_delays("out.gif"))) == (1000, 20)
    assert sum(read_delays(transcode_file("out.avif", "again.gif"))) == 1000
    assert read_tags("out.webp")[0]["RIFF:Duration"] == pytest.approx(1)


def test_decode_gives_zero_delay_gif_the_browser_default():
    assert (
        read_delays(transcode_file(save_frames("in.gif", make_frames(3), duration=0), "out.gif"))
        == [100] * 3
    )


@pytest.mark.parametrize(("loop", "loop_count"), [({}, 1), ({"loop": 2}, 3), ({"loop": 0}, 0)])
def test_avif_preserves_loop_count(loop, loop_count):
    transcode_file(save_frames("in.gif", make_frames(2), duration=250, **loop), "out.avif")
    avif, webp = read_tags("out.avif", transcode_file("out.avif", "out.webp"))
    seconds = avif["Track1:TrackDuration"]
    assert seconds == loop_count / 2 if loop_count else seconds > 1e6
    assert webp["RIFF:AnimationLoopCount"] == loop_count
