"""Reads the files that a test has written, leaving none open."""

import io
from pathlib import Path

from PIL import Image


def read_tree(directory="."):
    files = (path for path in Path(directory).rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def read_image(path):
    return Image.open(io.BytesIO(Path(path).read_bytes()))
