"""Colour spaces without an embedded profile, HDR, and gain maps."""

import io
import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image, PngImagePlugin
from PIL.ExifTags import IFD, Base

from cycle_ir import InputError, Plan
from cycle_ir.image import pixels as px
from cycle_ir.io.read import decode_picture, read_picture
from cycle_ir.io.write import encode_picture
from cycle_ir.pipeline.frames import warp_picture
from tests.helpers.files import read_image
from tests.helpers.readers import (
    read_srgb_pixels,
    read_stored_pixels,
    read_tags,
    run_program,
    transcode_file,
)

pytestmark = pytest.mark.usefixtures("cli")  # for its empty working directory
ORANGE = np.full((16, 16, 3), (200, 90, 40), np.uint8)
# The same in sRGB, by the matrices of CSS Color 4, if those numbers are Display P3 or Adobe RGB.
FROM_P3, FROM_ADOBE = (215, 81, 12), (227, 89, 32)
PQ, HLG = 16, 18
# ITU-R BT.2408: the signal of an 18% grey card and of reference white, and that of 1,000 nits.
LEVELS = {PQ: (0.38, 0.58, 0.752), HLG: (0.38, 0.75, 1)}
ROTATED_PROFILE = imagecodecs.cms_profile(
    "rgb", whitepoint=(0.3127, 0.329), primaries=(0.3, 0.6, 0.15, 0.06, 0.64, 0.33), gamma=2.2
)


def write_cicp_file(suffix, pixels, primaries, curve):
    """Write a file whose colour space is specified only by CICP codes."""
    path, high_bit_depth = Path(f"in.{suffix}"), pixels.dtype == np.uint16
    if suffix == "avif":
        codes = {"primaries": primaries, "transfer": curve, "matrix": 9, "pixelformat": "yuv444"}
        bits = {"bitspersample": 10} if high_bit_depth else {}
        path.write_bytes(imagecodecs.avif_encode(pixels >> 6 * high_bit_depth, 99, **bits, **codes))
    elif suffix == "heic":
        codes = {"color_primaries": primaries, "transfer_characteristics": curve}
        file = pillow_heif.from_bytes(
            "RGB" + ";16" * high_bit_depth, pixels.shape[1::-1], pixels.tobytes()
        )
        file.save(path, quality=-1, chroma=444, matrix_coefficients=0, full_range_flag=1, **codes)
    else:
        (info := PngImagePlugin.PngInfo()).add(b"cICP", bytes([primaries, curve, 0, 1]))
        Image.new("L", (1, 1)).save(stub := io.BytesIO(), "PNG", pnginfo=info)
        png = imagecodecs.png_encode(pixels)
        path.write_bytes(png[:33] + stub.getvalue()[33:49] + png[33:])
    return path


def make_hdr_steps(curve):
    """Return patches of black, 18% grey, reference white and a highlight, 16 pixels each."""
    levels = np.round(np.array([0, *LEVELS[curve]]) * 65535).astype(np.uint16)
    return np.tile(levels.repeat(16)[:, None], (16, 1, 3))


@pytest.mark.parametrize("suffix", ["avif", "heic", "png"])
def test_decode_reads_display_p3_from_cicp(suffix):
    pixels = ORANGE.copy()
    pixels[:, :3] = np.array([10, 20, 30])[:, None]
    displayed = read_srgb_pixels(transcode_file(write_cicp_file(suffix, pixels, 12, 13), "out.png"))
    np.testing.assert_allclose(displayed[8, 12], FROM_P3, atol=4)
    np.testing.assert_allclose(displayed[8, :3, 1], [10, 20, 30], atol=1)


@pytest.mark.parametrize("name", ["in.jpg", "in.tif"])
def test_decode_reads_adobe_rgb_from_exif(name):
    Image.fromarray(ORANGE).save(name, **({"quality": 98} if name == "in.jpg" else {}))
    run_program("exiftool", "-n", "-ColorSpace=65535", "-InteropIndex=R03", name)
    np.testing.assert_allclose(
        read_srgb_pixels(transcode_file(name, "out.jpg"))[8, 8], FROM_ADOBE, atol=3
    )
    if name == "in.jpg":
        assert px.from_pillow(read_image(name))[1] == read_image("out.jpg").info["icc_profile"]


@pytest.mark.parametrize("source", ["in.bmp", "in.jxl", "in.jxl[lossless]", "in.heic[Q=95]"])
def test_decode_reads_profile_from_bmp_jxl_and_heic(source):
    Image.fromarray(ORANGE).save("in.png", icc_profile=ROTATED_PROFILE)
    run_program(*(["convert"] if "bmp" in source else ["vips", "copy"]), "in.png", source)
    displayed = read_srgb_pixels(transcode_file(source.split("[")[0], "out.png"))
    np.testing.assert_allclose(displayed[8, 8], read_srgb_pixels("in.png")[8, 8], atol=5)


@pytest.mark.parametrize("output", ["out.jxl", "out.heic"])
def test_encode_writes_profile_to_jxl_and_heic(output):
    Image.fromarray(ORANGE).save("in.png", icc_profile=ROTATED_PROFILE)
    displayed = read_srgb_pixels(transcode_file("in.png", output, quality=100))
    np.testing.assert_allclose(displayed[8, 8], read_srgb_pixels("in.png")[8, 8], atol=3)


def test_decode_avoids_banding_in_lossy_jxl_with_profile():
    ramp = np.tile(np.arange(32, dtype=np.uint8).repeat(4)[:, None], (16, 1, 3))
    Image.fromarray(ramp).save("in.png", icc_profile=ROTATED_PROFILE)
    run_program("vips", "copy", "in.png", "in.jxl[Q=98]")
    displayed = read_srgb_pixels(transcode_file("in.jxl", "out.png"))
    assert np.abs(displayed - read_srgb_pixels("in.png")).max() <= 2


@pytest.mark.parametrize("suffix", ["avif", "heic", "png"])
@pytest.mark.parametrize("curve", [PQ, HLG])
def test_encode_tone_maps_hdr_for_sdr_formats(suffix, curve):
    source = write_cicp_file(suffix, make_hdr_steps(curve), 9, curve)
    black, grey_card, reference_white, highlight = read_srgb_pixels(
        transcode_file(source, "out.jpg")
    )[8, 8::16, 1]
    assert black < 3
    assert abs(grey_card - 100) < 4  # 26 of 203 nits, in sRGB
    assert 215 < reference_white < highlight - 10
    frame = read_picture(source).frames[0]
    thumbnail = px.make_thumbnail(frame.pixels, (16, 64), frame.profile)[8, 8::16, 1]
    np.testing.assert_allclose(thumbnail, [black, grey_card, reference_white, highlight], atol=3)


def test_tone_map_converts_primaries():
    # sRGB red at 50 nits, in BT.2020 (by ITU-R BT.2087) and PQ.
    power = (np.array([0.6274, 0.0691, 0.0164]) * 50 / 10_000) ** (2610 / 16384)
    signal = ((107 / 128 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    pixels = np.full((16, 16, 3), signal * 65535).round().astype(np.uint16)
    displayed = read_srgb_pixels(transcode_file(write_cicp_file("png", pixels, 9, PQ), "out.tif"))
    np.testing.assert_allclose(displayed[8, 8], (136, 0, 0), atol=2)


@pytest.mark.parametrize("curve", [PQ, HLG])
def test_encode_preserves_hdr_and_credits(curve):
    source = write_cicp_file("png", make_hdr_steps(curve), 9, curve)
    run_program("exiftool", "-XMP:Creator=Zoe", source)
    outputs = ["out.avif", "out.heic", "out.png", "out.jxl"]
    transcode_file(source, *outputs, quality=98)
    for output, tags in zip(outputs, read_tags(*outputs), strict=True):
        assert (tags["XMP-dc:Creator"], tags["IFD0:Artist"]) == ("Zoe", "Zoe")
        codes = {name.split(":")[-1]: value for name, value in tags.items()}
        if output != "out.jxl":
            assert (codes["ColorPrimaries"], codes["TransferCharacteristics"]) == (9, curve)
            np.testing.assert_allclose(
                read_stored_pixels(output)[8, 24::16, 1], LEVELS[curve], atol=0.005
            )
        decoded = read_picture(Path(output)).frames[0]
        assert decoded.profile == read_picture(source).frames[0].profile
        np.testing.assert_allclose(decoded.pixels[8, 24::16, 1] / 65535, LEVELS[curve], atol=0.005)
    probed = run_program("ffprobe", "-show_entries", "stream=color_transfer", "out.jxl")
    assert {PQ: "smpte2084", HLG: "arib-std-b67"}[curve] in probed


@pytest.mark.parametrize("curve", [PQ, HLG])
def test_warp_pads_hdr_with_reference_white(curve):
    picture = read_picture(write_cicp_file("png", make_hdr_steps(curve), 9, curve))
    plan = Plan((16, 64), (24, 64), [1], [1], margins=(8, 0, 0, 0), fill="white")
    Path("out.png").write_bytes(encode_picture(warp_picture(picture, [plan], True), "PNG"))
    np.testing.assert_allclose(read_stored_pixels("out.png")[0, 0], LEVELS[curve][1], atol=0.005)
    Path("out.png").write_bytes(encode_picture(warp_picture(picture, [plan], False), "PNG"))
    assert (read_stored_pixels("out.png")[0, 0] == 1).all()


def make_ultra_hdr():
    """Return a grey 128x64 JPEG with a highlight in columns 32 to 64 of the upper half."""
    linear = np.full((64, 128, 4), 0.5, np.float16)
    linear[:32, 32:64, :3] = 4
    return bytes(imagecodecs.ultrahdr_encode(linear, scale=2))


def decode_hdr_luminance(data):
    """Return the linear green channel that libultrahdr computes for an HDR display."""
    return imagecodecs.ultrahdr_decode(data)[..., 1].astype(float)


@pytest.mark.parametrize("margins", [(0, 0, 0, 0), (0, 15, 21, 0)])
def test_warp_applies_plan_to_gain_map(margins):
    size = 64 + margins[1], 96 + margins[2]
    plan = Plan((64, 128), size, [1], [0, 2, 1, 1], margins=margins, fill="#808080")
    source = make_ultra_hdr()
    result = encode_picture(warp_picture(decode_picture(source), [plan], False), "JPEG")
    before, after = decode_hdr_luminance(source), decode_hdr_luminance(result)
    left = margins[2]
    assert before[16, 48] > 3 * before[48, 48]
    np.testing.assert_allclose(after[4:28, left + 4 : left + 44], before[16, 48], rtol=0.1)
    np.testing.assert_allclose(after[4:60, left + 54 :], before[48, 48], rtol=0.1)
    if left:
        np.testing.assert_allclose(after[16, 4], 0.216, rtol=0.1)


def build_gain_map_xmp(attributes="", elements=""):
    return f"""<x:xmpmeta xmlns:x="adobe:ns:meta/">
        <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description
        xmlns:HDRGainMap="http://ns.apple.com/HDRGainMap/1.0/"
        xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" {attributes}>{elements}
        </rdf:Description></rdf:RDF></x:xmpmeta>""".encode()


def make_gain_map_jpeg(packets, **primary_options):
    """Return a file whose gain map has the XMP `packets`, and is bright at the stored top left."""
    gain = Image.new("L", (32, 16), 85)
    gain.paste(255, (0, 0, 16, 8))
    contents = [b"http://ns.adobe.com/xap/1.0/\0" + packet for packet in packets]
    segments = b"".join(b"\xff\xe1" + (len(part) + 2).to_bytes(2) + part for part in contents)
    gain.encoderinfo = {"extra": segments, "xmp": b"", "exif": b""}
    Image.new("RGB", (128, 64), (188,) * 3).save(
        file := io.BytesIO(), "MPO", save_all=True, append_images=[gain], **primary_options
    )
    return file.getvalue()


def make_xmp_ultra_hdr(orientation):
    """Return an Android-style file, with the second XMP packet that GIMP adds to each image."""
    version = 'hdrgm:Version="1.0" '
    values = 'hdrgm:GainMapMin="-1" hdrgm:GainMapMax="2" hdrgm:HDRCapacityMax="2" at="SECRET"'
    (exif := Image.Exif())[Base.Orientation] = orientation
    packets = [build_gain_map_xmp(version + values), build_gain_map_xmp()]
    return make_gain_map_jpeg(packets, exif=exif, xmp=build_gain_map_xmp(version))


@pytest.mark.parametrize("headroom_source", ["xmp", "maker note"])
def test_warp_preserves_apple_gain_map(headroom_source):
    elements = "<HDRGainMap:HDRGainMapVersion>65536</HDRGainMap:HDRGainMapVersion>"
    exif = Image.Exif()
    if headroom_source == "xmp":
        elements += "<HDRGainMap:HDRGainMapHeadroom>3.5</HDRGainMap:HDRGainMapHeadroom>"
    else:
        entries = struct.pack(">H" + "HHII" * 3, 3, 17, 2, 8, 56, 33, 10, 1, 64, 48, 10, 1, 72)
        values = b"SECRET\0\0" + struct.pack(">4i", 3, 2, 1, 200)
        exif.get_ifd(IFD.Exif)[Base.MakerNote] = b"Apple iOS\0\0\1MM" + entries + bytes(4) + values
    source = make_gain_map_jpeg([build_gain_map_xmp(elements=elements)], exif=exif)
    plan = Plan((64, 128), (64, 64), [1], [1])
    result = encode_picture(warp_picture(decode_picture(source), [plan], False), "JPEG")
    before, after = decode_hdr_luminance(source), decode_hdr_luminance(result)
    assert before[8, 8] > 2 * before[56, 8]
    np.testing.assert_allclose(after[8::48, 8::48], before[8::48, 16::96], rtol=0.05)
    assert b"SECRET" not in result


def test_cli_preserves_rotated_xmp_gain_map(cli):
    Path("in.jpg").write_bytes(make_xmp_ultra_hdr(6))
    assert cli("in.jpg", "--height", 64, "--strength", 0, "-o", "out.jpg") == (0, [])
    result = Path("out.jpg").read_bytes()
    np.testing.assert_allclose(
        decode_hdr_luminance(result)[8::48, 8::48], [[0.5, 2], [0.5, 0.5]], rtol=0.1
    )
    assert b"SECRET" not in result
    (tags,) = read_tags("out.jpg")
    start, length = tags["MPImage2:MPImageStart"], tags["MPImage2:MPImageLength"]
    assert (result[start : start + 2], start + length) == (b"\xff\xd8", len(result))
    assert tags["XMP-Container:DirectoryItemLength"] == length


def test_warp_pads_gain_map_with_unit_gain():
    plan = Plan((64, 128), (96, 128), [1], [1], margins=(32, 0, 0, 0), fill="white")
    result = encode_picture(
        warp_picture(decode_picture(make_xmp_ultra_hdr(1)), [plan], False), "JPEG"
    )
    np.testing.assert_allclose(decode_hdr_luminance(result)[:12], 1, rtol=0.1)


def test_decode_rejects_truncated_gain_map():
    with pytest.raises(InputError, match="gain map is truncated"):
        decode_picture(make_ultra_hdr()[:-40])
