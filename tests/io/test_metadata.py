"""Every format preserves credits, dates and resolution, and none preserves location."""

import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base

from cycle_ir import Plan
from cycle_ir.io.panorama import scale_panorama
from cycle_ir.io.picture import make_frame
from cycle_ir.io.read import read_picture
from cycle_ir.io.write import encode_picture
from cycle_ir.pipeline.frames import warp_picture
from tests.helpers.readers import read_stored_pixels, read_tags, run_program, transcode_file

pytestmark = pytest.mark.usefixtures("cli")  # for its empty working directory
OUTPUTS = [
    f"out.{suffix}" for suffix in ("jpg", "png", "webp", "avif", "jxl", "heic", "tif", "gif")
]
XML_MARKUP = '</rdf:li> <b a="1">&amp; ]]> <?xpacket end="w"?>'
XMP = {
    "XMP-dc:Creator": "Zoë Ōno",
    "XMP-dc:Rights": "All rights reserved",
    "XMP-dc:Rights-de": "Alle Rechte vorbehalten",
    "XMP-dc:Description": XML_MARKUP,
    "XMP-photoshop:Credit": "An Agency",
    "XMP-photoshop:DateCreated": "2003:12:14 12:01:44+02:00",
    "XMP-xmpRights:WebStatement": "https://example.org/licence?a=1&b=2",
    "XMP-plus:LicensorURL": "https://example.org/buy",
    "XMP-iptcExt:DigitalSourceType": "http://cv.iptc.org/newscodes/digitalsourcetype/digitalCapture",
}
PRIVATE_TAGS = [
    "XMP:City",
    "XMP:LocationShownCity",
    "GPSMapDatum",
    "IPTC:City",
    "SerialNumber",
    "Comment",
]


def write_source(name, *tag_arguments, **options):
    Image.new("RGB", (40, 30), "teal").save(name, **options)
    if tag_arguments:
        run_program("exiftool", "-m", *tag_arguments, name)
    return name


def test_xmp_round_trips_through_every_format():
    tag_arguments = [f"-{name}={value}" for name, value in XMP.items()]
    transcode_file(
        write_source("in.jpg", *tag_arguments, *(f"-{name}=SECRET" for name in PRIVATE_TAGS)),
        *OUTPUTS,
    )
    round_trips = [transcode_file(output, f"{output}.jpg") for output in OUTPUTS]
    for tags in read_tags(*OUTPUTS, *round_trips):
        name = tags["SourceFile"]
        assert {tag: tags.get(tag) for tag in XMP} == XMP, name
        assert b"SECRET" not in Path(name).read_bytes()
        if name != "out.gif":
            assert tags["IFD0:Copyright"] == "All rights reserved"
            assert tags["IFD0:Artist"] == "Zoë Ōno"
            group = "IFD0" if name == "out.tif" else "ExifIFD"
            assert tags[f"{group}:DateTimeOriginal"] == "2003:12:14 12:01:44"
    assert read_stored_pixels("out.gif").shape[:2] == (30, 40)


@pytest.mark.parametrize("name", ["in.jpg", "in.tif", "in.png"])
def test_read_credits_decodes_latin_1_iptc(name):
    fields = ["CopyrightNotice=© Zoë", "By-line=Ann", "By-line=Bo", "Credit=Agency"]
    fields += ["Caption-Abstract=Été", "DateCreated=1999:12:31", "TimeCreated=23:59:58-05:00"]
    write_source(name, *(f"-IPTC:{field}" for field in fields))
    (tags,) = read_tags(transcode_file(name, "out.webp"))
    assert (tags["XMP-dc:Rights"], tags["XMP-dc:Description"]) == ("© Zoë", "Été")
    assert (tags["XMP-dc:Creator"], tags["XMP-photoshop:Credit"]) == (["Ann", "Bo"], "Agency")
    assert tags["XMP-photoshop:DateCreated"] == "1999:12:31 23:59:58-05:00"
    assert tags["ExifIFD:DateTimeOriginal"] == "1999:12:31 23:59:58"


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
def test_read_credits_detects_exif_encoding(encoding):
    exif = Image.Exif()
    exif[Base.Copyright], exif[Base.Artist] = "© Zoë".encode(encoding), b"A\x01B"
    exif[Base.DateTime] = "0000:00:00 00:00:00"
    stale = b"\xff\xd8 SECRET thumbnail"
    transcode_file(write_source("in.jpg", exif=exif.tobytes() + stale), "out.jpg")
    (tags,) = read_tags("out.jpg")
    assert (tags["XMP-dc:Rights"], tags["IFD0:Copyright"]) == ("© Zoë", "© Zoë")
    assert tags["XMP-dc:Creator"] == "A B"  # XML cannot hold a control character
    assert "XMP-xmp:ModifyDate" not in tags
    assert b"SECRET" not in Path("out.jpg").read_bytes()


def test_read_credits_reads_exif_date():
    names = ["in.jpg", "in.tif", "in.webp"]
    for name in names:
        write_source(name)
    run_program("exiftool", "-EXIF:DateTimeOriginal=2003:12:14 12:01:44", *names)
    for tags in read_tags(*(transcode_file(name, f"{name}.png") for name in names)):
        assert tags["ExifIFD:DateTimeOriginal"] == "2003:12:14 12:01:44"
        assert tags["XMP-photoshop:DateCreated"] == "2003:12:14 12:01:44"


def test_resolution_round_trips_through_every_format():
    outputs = [*OUTPUTS[:-1], "out.bmp"]
    (exif := Image.Exif())[Base.Orientation] = 6
    transcode_file(write_source("in.jpg", dpi=(150, 300), exif=exif), *outputs)
    round_trips = [transcode_file(output, f"{output}.tif") for output in outputs]
    for tags in read_tags(*outputs, *round_trips):
        tags = {name.split(":")[-1]: value for name, value in tags.items()}
        dpi = [
            tags.get(f"{axis}Resolution")
            or 0.0254 * tags.get(f"PixelsPerUnit{axis}", tags.get(f"PixelsPerMeter{axis}", 0))
            for axis in "XY"
        ]
        np.testing.assert_allclose(dpi, (300, 150), atol=0.1, err_msg=tags["SourceFile"])


def build_xmp(properties):
    return f"""<x:xmpmeta xmlns:x="adobe:ns:meta/">
        <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description
        xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/" {properties}/>
        </rdf:RDF></x:xmpmeta>""".encode()


def test_read_credits_merges_all_xmp_packets():
    standard, extended = b"http://ns.adobe.com/xap/1.0/\0", b"http://ns.adobe.com/xmp/extension/\0"
    overflow = build_xmp('photoshop:Headline="News"')
    extended += b"A" * 32 + len(overflow).to_bytes(4)
    contents = [
        standard + build_xmp('photoshop:Credit="First"'),
        standard + b"<invalid",
        standard + build_xmp('photoshop:Credit="Last" photoshop:Source="Archive"'),
        extended + (50).to_bytes(4) + overflow[50:],
        extended + bytes(4) + overflow[:50],
    ]
    segments = b"".join(b"\xff\xe1" + (len(part) + 2).to_bytes(2) + part for part in contents)
    (tags,) = read_tags(transcode_file(write_source("in.jpg", extra=segments), "out.png"))
    actual = [tags[f"XMP-photoshop:{name}"] for name in ("Credit", "Source", "Headline")]
    assert actual == ["First", "Archive", "News"]


def test_read_credits_reads_16_bit_png_chunks_after_pixels():
    Image.new("I;16", (4, 4)).save("in.png")
    data, text = Path("in.png").read_bytes(), b"tEXtAuthor\0Zoe"
    chunk = (len(text) - 4).to_bytes(4) + text + zlib.crc32(text).to_bytes(4)
    Path("in.png").write_bytes(data[:-12] + chunk + data[-12:])
    assert read_tags(transcode_file("in.png", "out.png"))[0]["XMP-dc:Creator"] == "Zoe"


PANORAMA = {
    "FullPanoWidthPixels": 80,
    "FullPanoHeightPixels": 40,
    "CroppedAreaImageWidthPixels": 40,
    "CroppedAreaImageHeightPixels": 30,
    "CroppedAreaLeftPixels": 20,
    "CroppedAreaTopPixels": 4,
}


def test_scale_panorama_scales_lengths_and_rejects_other_aspect_ratios():
    source_tags = PANORAMA | {"ProjectionType": "equirectangular", "PoseHeadingDegrees": 90}
    write_source("in.jpg", *(f"-XMP-GPano:{name}={value}" for name, value in source_tags.items()))
    picture = read_picture(Path("in.jpg"))
    (frame,) = picture.frames
    assert scale_panorama(frame.panorama, (30, 30)) is None
    half = replace(
        make_frame(frame.pixels[::2, ::2]), panorama=scale_panorama(frame.panorama, (15, 20))
    )
    Path("out.webp").write_bytes(encode_picture(replace(picture, frames=[half]), "WEBP"))
    (tags,) = read_tags("out.webp")
    expected = source_tags | {name: value // 2 for name, value in PANORAMA.items()}
    assert {name: tags[f"XMP-GPano:{name}"] for name in expected} == expected


def test_warp_keeps_panorama_only_for_uniform_scaling_of_whole_frame():
    write_source("in.jpg", *(f"-XMP-GPano:{name}={value}" for name, value in PANORAMA.items()))
    build_plan = partial(Plan, (30, 40), (15, 20), [1])
    plans = {
        "scaled.jpg": build_plan([1]),
        "warped.jpg": build_plan([1, 2]),
        "cropped.jpg": build_plan([1], window=(0, 0.5, 0, 0.5)),
        "padded.jpg": build_plan([1], margins=(0, 3, 0, 4)),
    }
    for name, plan in plans.items():
        warped = warp_picture(read_picture(Path("in.jpg")), [plan], False)
        Path(name).write_bytes(encode_picture(warped, "JPEG"))
    widths = [tags.get("XMP-GPano:FullPanoWidthPixels") for tags in read_tags(*plans)]
    assert widths == [40, None, None, None]


def test_encode_adds_no_metadata():
    (exif := Image.Exif())[Base.Orientation] = 1
    (tags,) = read_tags(transcode_file(write_source("in.jpg", exif=exif), "out.webp"))
    assert not [name for name in tags if name.startswith(("XMP", "IFD0"))]


@pytest.mark.parametrize("name", ["in.png", "in.webp", "in.jpg"])
@pytest.mark.parametrize("broken", [b"nonsense", b"II*\0\x08\0\0\0\xff\xff\x12\x01"])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_decode_ignores_invalid_metadata(name, broken):
    write_source(name, exif=b"Exif\0\0" + broken, xmp=b"<x:xmpmeta")
    np.testing.assert_allclose(
        read_stored_pixels(transcode_file(name, "out.png"))[9, 9], (0, 0.5, 0.5), atol=0.02
    )
