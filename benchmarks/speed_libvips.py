"""The headline rows: Cycle-IR beside libvips on the same files, and the cost of a first run."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean

import imagecodecs
import numpy as np
import pyvips

import cycle_ir
from benchmarks.measure import time_process, time_warm_call
from benchmarks.speed_inputs import (
    COMMAND,
    PHOTO_COUNTS,
    QUALITY,
    SIZES,
    Inputs,
    build_half_width_command,
    print_comparison,
)

_MIXED_SIZES = ((1600, 1200), (1200, 1600), (1920, 1080), (3000, 2000), (2000, 3000), (4000, 3000))
_FILE_COUNT, _DISTINCT_FILE_COUNT = 200, 36


def _crop_with_libvips(source: Path, width: int, height: int) -> object:
    image = pyvips.Image.thumbnail(str(source), width, height=height, crop="attention")
    return image.jpegsave_buffer(Q=QUALITY)


def _resize_png_with_libvips(data: bytes) -> object:
    return pyvips.Image.new_from_buffer(data, "").resize(0.5, vscale=1).write_to_buffer(".png")


def _compare_calls(
    case: str, peer: str, pairs: list[tuple[Callable[[], object], ...]], repeats: int
) -> None:
    """Print the mean times of `pairs` of (ours, the peer's), run in turn so that drift cancels."""
    seconds = [[time_warm_call(function, repeats) for function in pair] for pair in pairs]
    ours, theirs = map(fmean, zip(*seconds, strict=True))
    print_comparison(case, ours, peer, theirs)


def _time_jpeg_files(inputs: Inputs) -> None:
    for name, label, (width, height) in (
        ("1024x768", "half width", (512, 768)),
        ("12 MP", "half width", (2000, 3000)),
        ("12 MP", "1080x1080", (1080, 1080)),
    ):
        sources = [inputs.write_jpeg(SIZES[name], index) for index in range(PHOTO_COUNTS[name])]
        functions = cycle_ir.retarget, _crop_with_libvips
        pairs: list[tuple[Callable[[], object], ...]] = [
            tuple(partial(function, source, width=width, height=height) for function in functions)
            for source in sources
        ]
        _compare_calls(f"{name} to {label}, warm", "libvips smart crop", pairs, 7)


def _time_directory(inputs: Inputs) -> None:
    source_directory, output_directory = inputs.directory / "mixed", inputs.directory / "squares"
    source_directory.mkdir()
    sources = [source_directory / f"{index}.jpg" for index in range(_FILE_COUNT)]
    for index, source in enumerate(sources):
        size = _MIXED_SIZES[index % len(_MIXED_SIZES)]
        source.hardlink_to(inputs.write_jpeg(size, index % _DISTINCT_FILE_COUNT))
    size_option = ["--size", "1080x1080"]
    command = [*COMMAND, source_directory, *size_option, "--overwrite", "-o", output_directory]
    ours = time_process(command, 3)
    crop = ["--smartcrop", "attention", "-o", output_directory / f"vips-%s.jpg[Q={QUALITY}]"]
    theirs = time_process(["vipsthumbnail", *sources, *size_option, *crop], 3).seconds
    case = f"{_FILE_COUNT} photos of 2 to 12 MP to 1080x1080, whole process"
    print_comparison(case, ours.seconds, "`vipsthumbnail`", theirs, ours.megabytes)


def _time_first_run(inputs: Inputs) -> None:
    command = build_half_width_command(inputs.write_jpeg(SIZES["1024x768"]))
    commands = [["env", f"CYCLE_IR_CACHE={inputs.directory}/{n}", *command] for n in range(3)]
    first = sorted(time_process(command) for command in commands)[1]
    later = time_process(commands[0], 7).seconds
    print_comparison("First run, empty cache", first.seconds, "a later run", later, first.megabytes)


def _time_16_bit_png(inputs: Inputs) -> None:
    for name, size in SIZES.items():
        data = imagecodecs.png_encode(np.asarray(inputs.make_image(size)) * np.uint16(257), level=1)
        pair = (
            partial(cycle_ir.retarget, data, width="50%"),
            partial(_resize_png_with_libvips, data),
        )
        case = f"{name} 16-bit PNG to half width, warm"
        _compare_calls(case, "libvips resize", [pair], 5 if size[0] < 2000 else 1)


def time_libvips(inputs: Inputs) -> None:
    pyvips.cache_set_max(0)  # or it would answer each repeat from memory
    for time_case in (_time_jpeg_files, _time_directory, _time_first_run, _time_16_bit_png):
        time_case(inputs)
