"""Common image files, converted through the command line."""

import io
import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps, ImageSequence, PngImagePlugin
from PIL.ExifTags import IFD, Base

from cycle_ir import retarget
from tests.helpers.files import read_image

# A valid profile whose channels are rotated, so that ignoring it causes a large error.
ROTATED_PROFILE = imagecodecs.cms_profile(
    "rgb", whitepoint=(0.3127, 0.329), primaries=(0.3, 0.6, 0.15, 0.06, 0.64, 0.33), gamma=2.2
)


@pytest.fixture
def convert(cli):
    def convert_file(source, output, *options):
        assert cli(source, "--width", "50%", "-o", output, *options) == (0, [])
        return read_image(output)

    return convert_file


def compute_mean_error(a, b):
    return np.abs(np.asarray(a, float) - np.asarray(b, float)).mean()


def convert_to_srgb(image):
    if profile := image.info.get("icc_profile"):
        source, screen = io.BytesIO(profile), ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(image, source, screen, outputMode="RGB")
    return image.convert("RGB")


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 10))
def test_cli_applies_exif_orientation(cli, photo, orientation, suffix):
    stored = Image.fromarray(photo)
    stored.getexif()[Base.Orientation] = orientation
    stored.save(f"in.{suffix}", exif=stored.getexif(), lossless=True)
    upright = np.asarray(ImageOps.exif_transpose(stored))
    mask = np.zeros(upright.shape[:2], bool)
    mask[10:50, 10:50] = True
    Image.fromarray(mask).save("mask.png")
    assert cli(f"in.{suffix}", "--width", "50%", "--protect", "mask.png", "-o", "out.png") == (
        0,
        [],
    )
    result = read_image("out.png")
    for image in (upright, read_image(f"in.{suffix}")):
        expected = retarget(image, width="50%", protect=mask)
        np.testing.assert_array_equal(ImageOps.exif_transpose(result), expected)


def test_cli_downscales_large_rotated_jpeg(cli, photo):
    exif = Image.Exif()
    exif[Base.Orientation] = 6
    Image.fromarray(photo).resize((3001, 2403)).save("in.jpg", exif=exif)
    assert cli("in.jpg", "--size", "5%x100", "--strength", 0, "-o", "out.png") == (0, [])
    expected = ImageOps.exif_transpose(read_image("in.jpg")).resize((120, 100), Image.LANCZOS)
    assert compute_mean_error(read_image("out.png"), expected) < 1.5


@pytest.mark.parametrize(
    ("mode", "expected"), [("1", "L"), ("L", "L"), ("LA", "LA"), ("P", "RGBA")]
)
def test_cli_preserves_pixel_mode(convert, photo, mode, expected):
    source = Image.fromarray(photo).convert(mode)
    if mode == "P":
        source.paste(0, (0, 0, 200, 40))
        source.info["transparency"] = 0
    source.save("in.png")
    result = convert("in.png", "out.png", "--strength", 0, "--quality", 100)
    assert result.mode == expected
    resized = source.convert(expected).resize((100, 160), Image.LANCZOS)
    assert (
        compute_mean_error(
            result.convert("RGBA").convert("RGBa"), resized.convert("RGBA").convert("RGBa")
        )
        < 1
    )


def test_cli_composites_alpha_on_white_for_jpeg(convert):
    Image.new("RGBA", (40, 30), (255, 0, 0, 51)).save("in.png")
    assert compute_mean_error(convert("in.png", "out.jpg"), (255, 204, 204)) < 1.5


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(("source", "output"), [("in.png", "out.tif"), ("in.tif", "out.png")])
def test_cli_preserves_16_bit_values(cli, channels, source, output):
    colour = np.array([40001, 30003, 20005, 50007], np.uint16)[:channels]
    pixels = np.tile(colour, (30, 40, 1))
    Path("in.png").write_bytes(imagecodecs.png_encode(pixels))
    extra = {"extrasamples": ["unassalpha"], "planarconfig": "contig"} if channels % 2 == 0 else {}
    photometric = "rgb" if channels > 2 else "minisblack"
    tifffile.imwrite("in.tif", pixels.squeeze(), photometric=photometric, byteorder=">", **extra)
    for name in (output, "out.webp"):
        assert cli(source, "--width", 20, "-o", name, "--quality", 100) == (0, [])
    assert (np.atleast_3d(imagecodecs.imread(output)) == colour).all()
    assert read_image("out.webp").getpixel((3, 3))[0] == 156


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "avif", "tif", "gif", "bmp"])
def test_cli_preserves_displayed_colours(convert, suffix):
    Image.new("RGB", (40, 30), (200, 90, 20)).save("in.png", icc_profile=ROTATED_PROFILE)
    expected = convert_to_srgb(read_image("in.png")).getpixel((0, 0))
    assert compute_mean_error(expected, (200, 90, 20)) > 50
    assert compute_mean_error(convert_to_srgb(convert("in.png", f"out.{suffix}")), expected) < 2


def test_cli_honours_png_gamma(convert):
    (info := PngImagePlugin.PngInfo()).add(b"gAMA", struct.pack(">I", 100_000))
    Image.new("RGB", (40, 30), (55, 55, 55)).save("in.png", pnginfo=info)
    assert convert("in.png", "out.png").info["gamma"] == 1
    assert compute_mean_error(convert_to_srgb(convert("in.png", "out.jpg")), 128) < 2


@pytest.mark.parametrize("mode", ["CMYK", "LAB"])
def test_cli_converts_cmyk_and_lab_to_srgb(convert, mode):
    Image.new("RGB", (40, 30), (200, 90, 20)).convert(mode).save(
        "in.tif", icc_profile=ROTATED_PROFILE
    )
    result = convert("in.tif", "out.png")
    assert "icc_profile" not in result.info
    assert compute_mean_error(result, (200, 90, 20)) < 2


@pytest.mark.parametrize("format", ["WEBP", "AVIF", "MPO", "PNG", "BMP"])
def test_cli_detects_format_from_content(convert, photo, format):
    image = Image.fromarray(photo)
    second = {"save_all": True, "append_images": [image.rotate(90)]} if format == "MPO" else {}
    image.save("été à.jpg", format, quality=95, **second)
    result = convert("été à.jpg", "OUT PUT.JPG", "--strength", 0)
    assert result.format == "JPEG"
    assert compute_mean_error(result, image.resize((100, 160), Image.LANCZOS)) < 4


@pytest.mark.parametrize(("name", "output"), [("8-bit", "8-bit.jpg"), ("10-bit", "10-bit.png")])
def test_cli_converts_heic_to_format_of_same_depth(cli, name, output):
    """Each is 64x48, red on the left and blue on the right."""
    assert cli(
        (Path(__file__).parents[1] / "data" / f"{name}.heic"), "--height", 24, "-o", "out/"
    ) == (0, [])
    result = imagecodecs.imread(f"out/{output}")
    assert result.dtype == (np.uint16 if name == "10-bit" else np.uint8)
    assert (
        compute_mean_error(result[12, [2, -2]] / np.iinfo(result.dtype).max, [(1, 0, 0), (0, 0, 1)])
        < 0.02
    )


def save_animation(path, **options):
    """Save a static red bar and a moving blue block on a transparent background."""
    frames = [Image.new("RGBA", (120, 40)) for _ in range(3)]
    for index, frame in enumerate(frames):
        frame.paste("red", (55, 0, 65, 15))
        frame.paste("blue", (5 + 45 * index, 25, 20 + 45 * index, 40))
    disposal = {"disposal": 2} if path.endswith("gif") else {}
    frames[0].save(
        path, save_all=True, append_images=frames[1:], duration=[40, 250, 70], **disposal, **options
    )


@pytest.mark.parametrize("source", ["in.gif", "in.png", "in.webp"])
@pytest.mark.parametrize("output", ["out.gif", "out.png", "out.webp"])
def test_cli_preserves_animation_timing_and_alpha(convert, source, output):
    save_animation(source, loop=2 if source == "in.gif" else 3, lossless=True)
    result = convert(source, output, "--quality", 100, "--strength", 0)
    assert result.info["loop"] == (2 if output == "out.gif" else 3)
    frames = [frame.convert("RGBA") for frame in ImageSequence.Iterator(result)]
    assert [frame.info["duration"] for frame in frames] == [40, 250, 70]
    opaque = np.stack([np.asarray(frame)[..., 3] > 128 for frame in frames])
    assert (opaque[:, :15] == opaque[0, :15]).all(), "the frames were warped differently"
    assert opaque[:, -1].any(axis=1).all(), "a block is missing"
    assert opaque[:, -1].sum(axis=0).max() == 1, "a block left a trail"


def test_cli_preserves_non_looping_gif(convert):
    save_animation("in.gif")
    assert "loop" not in convert("in.gif", "out.gif").info
    assert convert("in.gif", "out.webp").info["loop"] == 1


def test_cli_never_drops_frames_or_pages(cli, convert, photo):
    save_animation("in.gif")
    Image.fromarray(photo).save("in.tif", save_all=True, append_images=[Image.new("L", (30, 20))])
    for source, output in [("in.gif", "out.jpg"), ("in.tif", "out.png")]:
        status, (line,) = cli(source, "--width", 9, "-o", output)
        assert (status, "cannot hold" in line, Path(output).exists()) == (1, True, False)
    pages = ImageSequence.Iterator(convert("in.tif", "out.tif"))
    assert [(page.mode, page.size) for page in pages] == [("RGB", (100, 160)), ("L", (15, 20))]


def test_cli_writes_profile_to_16_bit_png(convert):
    tifffile.imwrite(
        "in.tif", np.ones((9, 9, 3), np.uint16), photometric="rgb", iccprofile=ROTATED_PROFILE
    )
    assert convert("in.tif", "out.png").info["icc_profile"] == ROTATED_PROFILE
    assert imagecodecs.imread("out.png").dtype == np.uint16


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "avif"])
def test_cli_writes_exif_dates_as_ascii(convert, photo, suffix):
    dates = {
        Base.DateTimeOriginal: "2003:12:14 12:01:44",
        Base.DateTimeDigitized: "2003:12:15 08:00:00",
        Base.OffsetTimeOriginal: "+02:00",
    }
    exif = Image.Exif()
    exif.get_ifd(IFD.Exif).update(dates)
    Image.fromarray(photo).save("in.jpg", exif=exif)
    assert convert("in.jpg", f"out.{suffix}").getexif().get_ifd(IFD.Exif) == dates
