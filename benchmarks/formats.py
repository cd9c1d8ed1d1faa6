"""Measure each format's equivalent of JPEG's qualities, and output file sizes.

python -m benchmarks.formats PHOTO...
"""

import argparse
from pathlib import Path

import numpy as np

from cycle_ir.image import pixels as px
from cycle_ir.image.sizes import Target
from cycle_ir.io.formats import import_codec
from cycle_ir.io.picture import EncoderOptions, Picture, make_frame
from cycle_ir.io.read import decode_picture, read_picture
from cycle_ir.io.write import encode_picture
from cycle_ir.pipeline.convert_image import AnalysedPicture, Request
from cycle_ir.pipeline.retargeter import Retargeter

LOSSY = ("JPEG", "WEBP", "AVIF", "JXL", "HEIF")
QUALITIES = (10, 30, 50, 75, 85, 95)
LUMA = (0.299, 0.587, 0.114)


def load_reference(path: Path) -> Picture:
    """Load a photo at half size, which removes its compression artefacts."""
    pixels = px.to_pillow(read_picture(path).frames[0].pixels).convert("RGB").reduce(2)
    return Picture([make_frame(np.asarray(pixels))], "PNG")


def measure_psnr(pictures: list[Picture], format: str, quality: int) -> float:
    """Return the mean luma PSNR, in decibels, after a round trip through `format`."""
    errors = []
    for picture in pictures:
        decoded = (
            decode_picture(import_codec(format).encode(picture, EncoderOptions(quality)))
            .frames[0]
            .pixels
        )
        errors.append(np.mean(((decoded.astype(float) - picture.frames[0].pixels) @ LUMA) ** 2))
    return float(np.mean(10 * np.log10(255**2 / np.array(errors))))


def print_equivalents(pictures: list[Picture]) -> None:
    target_psnrs = [measure_psnr(pictures, "JPEG", quality) for quality in QUALITIES]
    probe_qualities = (1, 15, 30, 45, 60, 75, 85, 92, 99)
    for format in LOSSY:
        psnrs = [measure_psnr(pictures, format, quality) for quality in probe_qualities]
        equivalent_qualities = (
            QUALITIES
            if format == "JPEG"
            else np.interp(target_psnrs, psnrs, probe_qualities).round()
        )
        print(format, *map(int, equivalent_qualities), sep="\t")


def print_sizes(pictures: list[Picture]) -> None:
    """Print the file size of an output at 75% width, relative to its quality-75 source."""
    retargeter = Retargeter()
    for format in LOSSY[:-1]:
        ratios = []
        for picture in pictures:
            source = encode_picture(picture, format, 75)
            analysed = AnalysedPicture(retargeter, decode_picture(source))
            ratios.append(len(analysed.convert(Request(Target(width="75%"))).data) / len(source))
        print(format, f"mean {np.mean(ratios):.2f}", f"max {max(ratios):.2f}", sep="\t")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+", type=Path)
    parser.add_argument("--only", choices=["equivalents", "sizes"])
    args = parser.parse_args()
    for name, print_table in {"equivalents": print_equivalents, "sizes": print_sizes}.items():
        if args.only in (None, name):
            print_table([load_reference(path) for path in args.photos])
