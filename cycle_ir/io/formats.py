"""File format signatures, and the features that each writer supports."""

import re
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from cycle_ir.errors import InputError

# Magic bytes. Each format has a module of the same name in `codecs`.
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "WEBP": rb"RIFF....WEBP",
    "AVIF": rb"....ftyp(avi[fs]|m[is]f1(....){1,8}?avi[fs])",
    "HEIF": rb"....ftyp(he[iv][cxms]|m[is]f1)",
    "JXL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{13}\0\0\0",
    "PPM": rb"P[1-6f]\s",
    "JPEG2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
}


class FormatCapabilities(NamedTuple):
    suffixes: tuple[str, ...]
    media_type: str
    alpha: bool = False
    profile: bool = False
    high_bit_depth: bool = False  # more than 8 bits, in a still image
    hdr: bool = False  # PQ and HLG, in a still image
    animation: bool = False
    pages: bool = False
    palette: bool = False
    max_side: int | None = None  # in pixels, where it is below our own limit
    opt_in: bool = False  # poorly supported elsewhere, so never the default output format


_ALPHA_AND_PROFILE = {"alpha": True, "profile": True}
_HDR = _ALPHA_AND_PROFILE | {"high_bit_depth": True, "hdr": True}
WRITABLE = {
    "JPEG": FormatCapabilities((".jpg", ".jpeg", ".jpe", ".jfif"), "image/jpeg", profile=True),
    "PNG": FormatCapabilities((".png", ".apng"), "image/png", **_HDR, animation=True, palette=True),
    "WEBP": FormatCapabilities(
        (".webp",), "image/webp", **_ALPHA_AND_PROFILE, animation=True, max_side=16383
    ),
    "AVIF": FormatCapabilities(
        (".avif", ".avifs"), "image/avif", **_ALPHA_AND_PROFILE, hdr=True, animation=True
    ),
    "JXL": FormatCapabilities((".jxl",), "image/jxl", **_HDR),
    "HEIF": FormatCapabilities(
        (".heic", ".heif", ".hif"), "image/heic", **_HDR, pages=True, opt_in=True
    ),
    "TIFF": FormatCapabilities(
        (".tif", ".tiff"),
        "image/tiff",
        **_ALPHA_AND_PROFILE,
        high_bit_depth=True,
        pages=True,
        palette=True,
    ),
    "GIF": FormatCapabilities((".gif",), "image/gif", alpha=True, animation=True, palette=True),
    "BMP": FormatCapabilities((".bmp",), "image/bmp", palette=True),
    "PPM": FormatCapabilities(
        (".ppm", ".pgm", ".pnm"), "image/x-portable-anymap", high_bit_depth=True
    ),
}
FORMAT_BY_SUFFIX = {suffix: name for name in WRITABLE for suffix in WRITABLE[name].suffixes}
# An output keeps these source suffixes unless a format is requested.
KEPT_SUFFIXES = {suffix for suffix, name in FORMAT_BY_SUFFIX.items() if not WRITABLE[name].opt_in}
READABLE_SUFFIXES = {*FORMAT_BY_SUFFIX, ".mpo", ".pbm", ".jp2"}
UNREADABLE_SUFFIXES = {
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".kdc", ".mos", ".mrw"),
    *(".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srw", ".x3f"),
    *(".psd", ".psb", ".xcf", ".kra", ".svg", ".eps", ".exr", ".hdr", ".jxr", ".tga", ".ico"),
}
DEFAULT_QUALITY = 92  # for a source without a quality setting


def detect_format(data: bytes) -> str:
    """Return the name of the format whose signature `data` starts with."""
    for name, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return name
    raise InputError("not a picture in a known format" if data else "empty file")


def import_codec(format: str) -> ModuleType:
    """Import the codec module of `format` lazily, which keeps start-up time low."""
    return import_module(f"cycle_ir.io.codecs.{format.lower()}")
