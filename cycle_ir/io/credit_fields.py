"""The allowlist of metadata fields that outputs keep, by XMP name.

Unlisted fields, such as location, serial numbers and thumbnails, are dropped wherever they are.
"""

from typing import NamedTuple

from PIL.ExifTags import Base


class Text(NamedTuple):
    text: str
    language: str = "x-default"


Credits = dict[str, list[Text]]


class Field(NamedTuple):
    """A field's XMP container type, and its EXIF tag, IPTC dataset and PNG keyword."""

    container: str | None = None
    exif: int | None = None
    iptc: int | None = None
    png: str | None = None


class Date(NamedTuple):
    exif: int
    exif_zone: int
    iptc_day: int | None = None
    iptc_time: int | None = None


DATES = {
    "photoshop:DateCreated": Date(Base.DateTimeOriginal, Base.OffsetTimeOriginal, 55, 60),
    "xmp:CreateDate": Date(Base.DateTimeDigitized, Base.OffsetTimeDigitized, 62, 63),
    "xmp:ModifyDate": Date(Base.DateTime, Base.OffsetTime),
}
# GPano's lengths in pixels, vertical and then horizontal. The first is the image's own side.
PANORAMA_LENGTHS = tuple(
    (
        f"GPano:CroppedAreaImage{side}Pixels",
        f"GPano:FullPano{side}Pixels",
        f"GPano:CroppedArea{edge}Pixels",
    )
    for side, edge in [("Height", "Top"), ("Width", "Left")]
)
PANORAMA_TAGS = (
    *("GPano:ProjectionType", "GPano:UsePanoramaViewer", "GPano:InitialHorizontalFOVDegrees"),
    *(
        f"GPano:{kind}{angle}Degrees"
        for kind in ("Pose", "InitialView")
        for angle in ("Heading", "Pitch", "Roll")
    ),
    *PANORAMA_LENGTHS[0],
    *PANORAMA_LENGTHS[1],
)
FIELDS = {
    "dc:creator": Field("Seq", Base.Artist, 80, "Author"),
    "dc:rights": Field("Alt", Base.Copyright, 116, "Copyright"),
    "dc:description": Field("Alt", Base.ImageDescription, 120, "Description"),
    "dc:title": Field("Alt", iptc=5, png="Title"),
    "photoshop:Headline": Field(iptc=105),
    "photoshop:Credit": Field(iptc=110),
    "photoshop:Source": Field(iptc=115),
    "photoshop:AuthorsPosition": Field(iptc=85),
    "photoshop:CaptionWriter": Field(iptc=122),
    "photoshop:Instructions": Field(iptc=40),
    "xmpRights:Marked": Field(),
    "xmpRights:Owner": Field("Bag"),
    "xmpRights:UsageTerms": Field("Alt"),
    "xmpRights:WebStatement": Field(),
    "cc:license": Field(),
    "cc:attributionName": Field(),
    "cc:attributionURL": Field(),
    "plus:Licensor/plus:LicensorURL": Field("Seq"),
    "plus:DataMining": Field(),
    "Iptc4xmpCore:AltTextAccessibility": Field("Alt"),
    "Iptc4xmpExt:DigitalSourceType": Field(),
} | dict.fromkeys((*DATES, *PANORAMA_TAGS), Field())
