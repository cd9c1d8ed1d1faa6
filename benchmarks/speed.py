"""Time Cycle-IR beside Pillow, libvips and ImageMagick in one run. Needs GNU `time`."""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from PIL import Image

import cycle_ir
from benchmarks.measure import time_process, time_warm_call
from benchmarks.report import print_table_header
from benchmarks.speed_features import time_features, time_formats
from benchmarks.speed_inputs import (
    LANCZOS,
    PHOTO_COUNTS,
    QUALITY,
    SIZES,
    TITLES,
    Inputs,
    build_half_width_command,
    print_comparison,
)
from benchmarks.speed_libvips import time_libvips
from benchmarks.speed_pure import time_pure_functions


def _measure_mean_seconds(
    function: Callable[[Any], object], cases: Sequence[Any], repeats: int = 7
) -> float:
    return fmean(time_warm_call(partial(function, case), repeats) for case in cases)


def _retarget_file(source: Path, **options: Any) -> None:
    source.with_stem("out").write_bytes(cycle_ir.retarget(source, width="50%", **options))


def _resize_with_pillow(source: Path) -> None:
    image = Image.open(source)
    result = image.resize((image.width // 2, image.height), LANCZOS)
    result.save(source.with_stem("out"), quality=QUALITY)


def _build_liquid_rescale_command(source: Path) -> list[object]:
    return ["convert", source, "-liquid-rescale", "50%x100%!", source.with_stem("out")]


def time_files(inputs: Inputs) -> None:
    for name, size in SIZES.items():
        sources = [inputs.write_jpeg(size, index) for index in range(PHOTO_COUNTS[name])]
        carved = sources if size[0] < 2000 else sources[:1]
        liquid = fmean(
            time_process(_build_liquid_rescale_command(source)).seconds for source in carved
        )
        warm = _measure_mean_seconds(_retarget_file, sources)
        print_comparison(
            f"{name}, warm", warm, "Pillow", _measure_mean_seconds(_resize_with_pillow, sources)
        )
        print_comparison("", warm, "liquid rescale", liquid)
        seconds, megabytes = time_process(build_half_width_command(sources[0]), 9)
        print_comparison(f"{name}, whole process", seconds, "liquid rescale", liquid, megabytes)


def time_huge_image(inputs: Inputs) -> None:
    large, source = inputs.write_jpeg(SIZES["12 MP"]), inputs.write_jpeg((12_650, 9_487))
    ours, megabytes = (
        _measure_mean_seconds(_retarget_file, [source], 3),
        time_process(build_half_width_command(source)).megabytes,
    )
    print_comparison(
        "120 MP, warm",
        ours,
        "ours at 12 MP",
        _measure_mean_seconds(_retarget_file, [large]),
        megabytes,
    )


def time_library(inputs: Inputs) -> None:
    retargeter = cycle_ir.Retargeter()
    for name, size in SIZES.items():
        images = [inputs.make_image(size, index) for index in range(PHOTO_COUNTS[name])]
        half = partial(Image.Image.resize, size=(size[0] // 2, size[1]), resample=LANCZOS)
        pillow, analysed = (
            _measure_mean_seconds(half, images),
            [(retargeter.analyse(i), i) for i in images],
        )
        further = _measure_mean_seconds(
            lambda pair: pair[0].plan(width="50%").apply(pair[1]), analysed
        )
        print_comparison(f"{name} in memory, a further size", further, "Pillow", pillow)
        whole = _measure_mean_seconds(partial(retargeter.retarget, width="50%"), images)
        print_comparison(f"{name} in memory, `retarget`", whole, "Pillow", pillow)

        # The same box and the same scaling, so that only the margins differ.
        sources = [inputs.write_jpeg(size, index) for index in range(4)]
        everything = partial(_retarget_file, protect=np.array([0, 0, *size]))
        padded, plain = (
            _measure_mean_seconds(partial(everything, fill=fill), sources)
            for fill in ("blur", "never")
        )
        print_comparison(
            f"{name}, warm, half of it blurred margins", padded, "ours with none", plain
        )


def main() -> None:
    groups = {
        "libvips": time_libvips,
        "pure": time_pure_functions,
        "files": time_files,
        "huge": time_huge_image,
        "library": time_library,
        "features": time_features,
        "formats": time_formats,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a directory of JPEGs, to make the inputs from")
    parser.add_argument("--only", nargs="+", choices=groups, default=["libvips", "pure"])
    args = parser.parse_args()
    if not any(args.photos.glob("*.jpg")):
        parser.error(f"{args.photos} contains no .jpg file")
    Image.MAX_IMAGE_PIXELS = None
    with tempfile.TemporaryDirectory() as scratch:
        print_table_header(*TITLES)
        for name in args.only:
            groups[name](Inputs(args.photos, Path(scratch)))


if __name__ == "__main__":
    main()
