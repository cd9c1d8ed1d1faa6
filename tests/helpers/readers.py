"""Independent programs that read and write image files."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile

from cycle_ir.io.formats import FORMAT_BY_SUFFIX
from cycle_ir.io.read import read_picture
from cycle_ir.io.write import encode_picture


def run_program(program, *args):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    process = subprocess.run([program, *map(str, args)], capture_output=True, timeout=120)
    assert not process.returncode, process.stderr
    return process.stdout.decode()


def read_tags(*paths):
    """Return each file's tags by "group:name", as exiftool reads them."""
    return json.loads(run_program("exiftool", "-json", "-G1", "-n", "-a", *paths))


def read_stored_pixels(path):
    """Return the pixels as libvips decodes them, in [0, 1]."""
    run_program("vips", "copy", path, "stored.tif")
    pixels = np.atleast_3d(tifffile.imread("stored.tif"))
    return pixels / (np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1)


def read_srgb_pixels(path):
    """Return the pixels after libvips converts them to 8-bit sRGB."""
    run_program("vips", "icc_transform", path, "screen.tif", "srgb", "--embedded")
    return tifffile.imread("screen.tif").astype(int)


def transcode_file(source, *outputs, quality=None):
    """Decode `source` and encode it to each of `outputs`, without resizing."""
    picture = read_picture(Path(source))
    for output in map(Path, outputs):
        output.write_bytes(encode_picture(picture, FORMAT_BY_SUFFIX[output.suffix], quality))
    return outputs[0]
