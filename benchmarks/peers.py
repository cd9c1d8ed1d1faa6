"""Other resizers. Each gives its image, and where the scoring grid's corners land in it."""

import io
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.scoring import make_grid_corners

WidthHeight = tuple[int, int]
Resized = tuple[Image.Image, np.ndarray]


def _get_crop_size(image: Image.Image, size: WidthHeight) -> WidthHeight:
    zoom = max(size[0] / image.width, size[1] / image.height)
    return round(size[0] / zoom), round(size[1] / zoom)


def _crop_at(image: Image.Image, size: WidthHeight, left: int, top: int) -> Resized:
    width, height = _get_crop_size(image, size)
    result = image.resize(size, Image.Resampling.LANCZOS, (left, top, left + width, top + height))
    return result, (make_grid_corners(image.size) - [left, top]) * size / [width, height]


def run_plain_scaling(image: Image.Image, size: WidthHeight) -> Resized:
    return image.resize(size, Image.Resampling.LANCZOS), make_grid_corners(size)


def crop_centre(image: Image.Image, size: WidthHeight) -> Resized:
    width, height = _get_crop_size(image, size)
    return _crop_at(image, size, (image.width - width) // 2, (image.height - height) // 2)


def run_smart_crop(image: Image.Image, size: WidthHeight) -> Resized:
    width, height = _get_crop_size(image, size)
    with tempfile.TemporaryDirectory() as directory:
        source, result = Path(directory, "in.ppm"), Path(directory, "out.ppm")
        image.save(source)
        command = ["vips", "smartcrop", str(source), str(result), str(width), str(height)]
        subprocess.run([*command, "--interesting", "attention"], check=True)
        crop = np.asarray(Image.open(result))
    windows = np.lib.stride_tricks.sliding_window_view(np.asarray(image), crop.shape)[:, :, 0]
    top, left = next(
        corner for corner in np.ndindex(windows.shape[:2]) if (windows[corner] == crop).all()
    )
    return _crop_at(image, size, left, top)


def _count_kept_pixels(source_row: np.ndarray, result_row: np.ndarray) -> np.ndarray:
    """Seam carving keeps a row's pixels in order, so the result is a subsequence of the source."""
    expected, counts = result_row.tolist(), [0]
    for pixel in source_row.tolist():
        counts.append(counts[-1] + (counts[-1] < len(expected) and pixel == expected[counts[-1]]))
    if counts[-1] != len(expected):
        raise ValueError("liquid rescale changed pixels, so its map cannot be recovered")
    return np.array(counts)


def run_liquid_rescale(image: Image.Image, size: WidthHeight) -> Resized:
    """Only for a narrower image of the same height."""
    image.save(source := io.BytesIO(), "PPM")
    command = ["convert", "ppm:-", "-liquid-rescale", f"{size[0]}x{size[1]}!", "ppm:-"]
    output = subprocess.run(command, input=source.getvalue(), capture_output=True, check=True)
    result = Image.open(io.BytesIO(output.stdout)).convert("RGB")
    before, after, mapped = np.asarray(image), np.asarray(result), make_grid_corners(image.size)
    for points in mapped:
        y = min(int(points[0, 1]), image.height - 1)
        counts = _count_kept_pixels(before[y], after[y])
        points[:, 0] = np.interp(points[:, 0], np.arange(image.width + 1), counts)
    return result, mapped
