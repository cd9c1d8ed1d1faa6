"""Outputs match the source's compression unless a quality is requested."""

import io
import tracemalloc
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import simplejpeg
from PIL import Image, ImageDraw

from cycle_ir import Plan
from cycle_ir.image import pixels as px
from cycle_ir.io.codecs import jpeg_stream
from cycle_ir.io.picture import Picture, make_frame
from cycle_ir.io.read import decode_picture
from cycle_ir.io.write import encode_picture
from cycle_ir.pipeline.frames import warp_picture
from tests.helpers.files import read_image
from tests.helpers.readers import read_stored_pixels, run_program, transcode_file

pytestmark = pytest.mark.usefixtures("cli")  # for its empty working directory


def encode_narrowed(name, format, width_fraction=0.75):
    picture = decode_picture(Path(name).read_bytes())
    height, width = size = picture.frames[0].size
    plan = Plan(size, (height, round(width_fraction * width)), [1], [1])
    result = warp_picture(picture, [plan] * len(picture.frames), True)
    return result, encode_picture(result, format)


@pytest.mark.parametrize(("quality", "chroma"), [(40, "4:2:0"), (75, "4:4:4"), (96, "4:2:0")])
def test_encode_preserves_jpeg_quality_and_subsampling(cli, photo, quality, chroma):
    Image.fromarray(photo).save("in.jpg", quality=quality, subsampling=chroma)
    assert cli("in.jpg", "--width", "75%", "-o", "out.jpg") == (0, [])
    actual = run_program("identify", "-format", "%Q %[jpeg:sampling-factor]\n", "in.jpg", "out.jpg")
    assert len(set(actual.splitlines())) == 1
    assert Path("out.jpg").stat().st_size <= Path("in.jpg").stat().st_size


def test_encode_stays_within_size_of_progressive_jpeg(photo):
    Image.fromarray(photo).save("in.jpg", quality=60, progressive=True)
    Path("out.jpg").write_bytes(data := encode_narrowed("in.jpg", "JPEG", 0.99)[1])
    assert len(data) <= Path("in.jpg").stat().st_size
    assert int(run_program("identify", "-format", "%Q", "out.jpg")) >= 54


@pytest.mark.parametrize("format", ["WEBP", "AVIF", "JXL"])
@pytest.mark.parametrize("quality", [50, 80])
def test_encode_approximates_lossy_source_quality(photo, format, quality):
    Image.fromarray(photo).save("in.png")
    name = f"in.{format.lower()}"
    if format == "JXL":
        run_program("vips", "copy", "in.png", f"{name}[Q={quality}]")
    else:
        Image.fromarray(photo).save(name, quality=quality)
    result, data = encode_narrowed(name, format)
    assert len(data) <= Path(name).stat().st_size
    lower, higher = (len(encode_picture(result, format, quality + step)) for step in (-15, 10))
    assert lower < len(data) < higher


def test_encode_converts_quality_between_formats(photo):
    for quality, equivalent_quality in (30, 50), (78, 85):
        Image.fromarray(photo).save("in.webp", quality=quality)
        actual = int(run_program("identify", "-format", "%Q", transcode_file("in.webp", "out.jpg")))
        assert abs(actual - equivalent_quality) < 12


@pytest.mark.parametrize("suffix", ["webp", "jxl"])
def test_encode_keeps_lossless_source_lossless(photo, suffix):
    Image.fromarray(photo[:64, :64]).save("in.png")
    run_program("vips", "copy", "in.png", f"in.{suffix}[lossless]")
    assert (
        read_stored_pixels(transcode_file(f"in.{suffix}", f"out.{suffix}"))
        == read_stored_pixels("in.png")
    ).all()


@pytest.mark.parametrize("suffix", ["jpg", "webp", "avif", "jxl", "heic"])
def test_cli_applies_requested_quality(cli, photo, suffix):
    Image.fromarray(photo[:64, 60:156]).save("in.jpg", quality=80)
    errors = []
    for name, quality in (f"low.{suffix}", 20), (f"high.{suffix}", 95), ("exact.png", 100):
        assert cli("in.jpg", "--width", 64, "-o", name, "--quality", quality) == (0, [])
        errors.append(read_stored_pixels(name))
    low, high = (np.abs(pixels - errors[-1]).mean() for pixels in errors[:2])
    assert high < low / 2
    if suffix == "jpg":
        actual = run_program(
            "identify", "-format", "%Q %[jpeg:sampling-factor] ", "low.jpg", "high.jpg"
        )
        assert actual.split() == ["20", "2x2,1x1,1x1", "95", "1x1,1x1,1x1"]


def draw_chart(mode):
    image = Image.new("P", (400, 300))
    image.putpalette([255, 255, 255, 200, 30, 30, 30, 60, 200, 0, 0, 0])
    image.info = {"transparency": 0} if mode == "PA" else {}
    draw, rng = ImageDraw.Draw(image), np.random.default_rng(1)
    for index in range(40):
        draw.line(rng.integers(0, 300, 4).tolist(), 1 + index % 3, 3)
    draw.rectangle((320, 20, 390, 280), 2)
    return image.convert("1", dither=0) if mode == "1" else image


@pytest.mark.parametrize(
    ("mode", "format"),
    [("P", "PNG"), ("PA", "PNG"), ("1", "PNG"), ("P", "GIF"), ("PA", "GIF"), ("P", "BMP")],
)
def test_encode_stays_within_size_of_palette_source(mode, format):
    draw_chart(mode).save(name := f"in.{format}", format, optimize=True)
    result, data = encode_narrowed(name, format)
    assert len(data) <= Path(name).stat().st_size
    Path(f"out.{format}").write_bytes(data)
    run_program("convert", f"out.{format}", "png32:read.png")
    decoded = np.asarray(read_image("read.png"))
    expected = np.asarray(px.to_pillow(result.frames[0].pixels).convert("RGBA"))
    assert (
        np.abs(
            px.composite_alpha(decoded, 0.5).astype(int) - px.composite_alpha(expected, 0.5)
        ).mean()
        < 8
    )
    assert (decoded[150, 266] == expected[150, 266]).all(), "a flat colour shifted"
    assert decoded[5, -3, 3] == (0 if mode == "PA" else 255)


@pytest.mark.parametrize("kind", ["bars", "text"])
def test_encode_keeps_flat_artwork_in_its_colours_and_size(kind):
    image = Image.new("P", (400, 300))
    image.putpalette([255, 255, 255, 200, 30, 30, 30, 60, 200, 0, 0, 0, 128, 128, 128, 240, 200, 0])
    draw = ImageDraw.Draw(image)
    for index in range(5):
        if kind == "bars":
            draw.rectangle(
                (10 + 70 * index, 60 * index, 56 + 70 * index, 60 * index + 50), index + 1
            )
        else:
            draw.text((9, 60 * index + 5), "The quick brown fox", index + 1, font_size=36)
    image.save("in.png", optimize=True)
    Path("out.png").write_bytes(data := encode_narrowed("in.png", "PNG")[1])
    assert len(data) <= Path("in.png").stat().st_size
    source, output = read_stored_pixels("in.png"), read_stored_pixels("out.png")
    for top in range(0, 300, 60):
        ink, actual = (1 - pixels[top : top + 60].reshape(-1, 3) for pixels in (source, output))
        ink = ink.max(axis=0)
        assert (actual == ink).all(axis=1).any(), "the flat colour is missing"
        blends = np.outer(actual @ ink / (ink @ ink), ink)
        assert np.abs(actual - blends).max() < 0.13, "an edge has another hue"
    assert 1 - output.mean() == pytest.approx(1 - source.mean(), rel=0.1)


def test_encode_recompresses_optimised_palette_png(rng):
    indices = rng.integers(0, 4, (20, 15), np.uint8).repeat(9, axis=0).repeat(11, axis=1)
    (image := Image.fromarray(indices)).putpalette(range(0, 240, 20))
    image.save("plain.png", optimize=True)
    picture = decode_picture(Path("plain.png").read_bytes())
    picture = replace(picture, origin=picture.origin._replace(length=0))  # as if it were smaller
    Path("out.png").write_bytes(data := encode_picture(picture, "PNG"))
    assert len(data) < 0.95 * Path("plain.png").stat().st_size
    np.testing.assert_array_equal(read_stored_pixels("out.png"), read_stored_pixels("plain.png"))


@pytest.mark.parametrize(("quality", "channel_count"), [(80, 3), (95, 3), (80, 1)])
@pytest.mark.parametrize("orientation", [1, 4, 6])
def test_encode_joins_jpeg_strips_exactly(photo, monkeypatch, quality, channel_count, orientation):
    view = px.apply_orientation(photo[..., :channel_count].copy()[1:, 3:-4], orientation)
    expected = encode_picture(Picture([make_frame(view.copy())], "PNG"), "JPEG", quality)
    monkeypatch.setattr(jpeg_stream, "_MIN_STRIP_PIXELS", 2000)
    actual = encode_picture(Picture([make_frame(view)], "PNG"), "JPEG", quality)
    assert b"\xff\xd0" in actual
    np.testing.assert_array_equal(*(Image.open(io.BytesIO(data)) for data in (actual, expected)))
    simplejpeg.decode_jpeg(actual, strict=True)


@pytest.mark.parametrize("mode", ["P", "1"])
def test_encode_preserves_tiff_palette(mode):
    draw_chart(mode).save("in.tif")
    assert (
        read_stored_pixels(transcode_file("in.tif", "out.tif"))[..., :3]
        == read_stored_pixels("in.tif")[..., :3]
    ).all()
    assert read_image("out.tif").mode == mode


@pytest.mark.parametrize("format", ["GIF", "PNG"])
@pytest.mark.parametrize("mode", ["P", "PA"])
def test_encode_preserves_palette_animation(format, mode):
    first, name = draw_chart(mode), f"in.{format}"
    disposal = {"disposal": 2} if format == "GIF" else {}
    first.save(name, save_all=True, append_images=[first.rotate(180)], duration=50, **disposal)
    result, data = encode_narrowed(name, format)
    assert len(data) <= 1.25 * Path(name).stat().st_size
    if format == "PNG":
        decoded_frames = imagecodecs.apng_decode(data)
    else:
        Path("out.gif").write_bytes(data)
        run_program("convert", "out.gif", "-coalesce", "png32:%d.png")
        decoded_frames = [np.asarray(read_image(f"{index}.png")) for index in range(2)]
    for decoded, frame in zip(decoded_frames, result.frames, strict=True):
        error = px.composite_alpha(decoded, 0.5).astype(int) - px.composite_alpha(frame.pixels, 0.5)
        assert np.abs(error).mean() < 8


def test_encode_extends_palette_for_blurred_padding():
    draw_chart("P").save(file := io.BytesIO(), "PNG")
    plan = Plan((300, 400), (500, 400), [1], [1], margins=(100, 100, 0, 0), fill="blur")
    data = encode_picture(warp_picture(decode_picture(file.getvalue()), [plan], True), "PNG")
    assert len(Image.open(io.BytesIO(data)).getcolors()) > 100


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_composite_alpha_bounds_peak_memory(dtype):
    pixels = np.full((1500, 2000, 4), 99, dtype)
    tracemalloc.start()
    encode_picture(Picture([make_frame(pixels)], "PNG"), "JPEG")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * pixels.nbytes


def test_jpeg_round_trip_imports_no_other_codec(python, photo):
    Image.fromarray(photo).save("in.jpg")
    script = f"""if True:
        import sys
        import cycle_ir.pipeline.convert_image
        from cycle_ir.io.read import decode_picture
        from cycle_ir.io.write import encode_picture
        encode_picture(decode_picture(open({str(Path("in.jpg").resolve())!r}, "rb").read()), "JPEG")
        print(*sys.modules)"""
    loaded = set(python("-c", script, check=True).stdout.decode().split())
    assert "simplejpeg" in loaded
    assert not loaded & {"jax", "imagecodecs", "ftfy", "xml", "tifffile", "PIL.PngImagePlugin"}
