"""Augmentations that change an image's colours and texture, and leave its geometry alone."""

import io
import math

import numpy as np
from PIL import Image, ImageChops, ImageFilter

_LUMA = np.array([0.3, 0.59, 0.11])


def sample_colour(
    rng: np.random.Generator, background_level: float | None = None
) -> tuple[int, ...]:
    """Return an 8-bit RGB colour, often a muted one, that contrasts with `background_level`."""
    min_contrast = rng.uniform(30, 110)
    while True:
        saturation = rng.choice([0, 0.15, 0.5, 1])
        colour = saturation * rng.beta(0.6, 0.6, 3) + (1 - saturation) * rng.beta(0.6, 0.6)
        if background_level is None or abs(255 * colour @ _LUMA - background_level) > min_contrast:
            return tuple(int(255 * level) for level in colour)


def make_plain_background(rng: np.random.Generator, size: tuple[int, int]) -> Image.Image:
    """Return an RGB image of `size`, (width, height): white, black, a colour or a gradient."""
    draw = rng.random()
    if draw < 0.75:
        colour = "white" if draw < 0.3 else "black" if draw < 0.45 else sample_colour(rng)
        return Image.new("RGB", size, colour)
    corners = np.add(sample_colour(rng), rng.normal(0, 25, (2, 2, 3))).clip(0, 255)
    return Image.fromarray(corners.astype(np.uint8)).resize(size, Image.Resampling.BILINEAR)


def _render_as_drawing(rng: np.random.Generator, image: Image.Image) -> Image.Image:
    """Return `image` in a few flat colours with dark outlines."""
    smooth = image.filter(ImageFilter.BoxBlur(1))
    flat = smooth.quantize(int(rng.integers(6, 24)), Image.Quantize.FASTOCTREE).convert("RGB")
    threshold = rng.uniform(5, 14)
    edges = ImageChops.subtract(
        smooth.convert("L").filter(ImageFilter.BoxBlur(2)), image.convert("L")
    )
    flat.paste("black", mask=edges.point(lambda level: 200 * (level > threshold)))
    return flat


def distort_colours(rng: np.random.Generator, image: Image.Image) -> Image.Image:
    """Return the RGB `image` with random saturation, tone, sharpness, style and compression."""
    saturation = rng.choice([1, 0, rng.uniform(0.4, 1.7)], p=(0.65, 0.1, 0.25))
    if saturation != 1:
        matrix = saturation * np.eye(3, 4) + (1 - saturation) * np.array([*_LUMA, 0])
        image = image.convert("RGB", tuple(matrix.ravel()))
    draw = rng.random()
    if draw < 0.1:
        image = image.filter(ImageFilter.BoxBlur(rng.uniform(0.3, 1.2)))
    elif draw < 0.2:
        image = image.filter(ImageFilter.SHARPEN)
    elif draw < 0.26:
        image = _render_as_drawing(rng, image)
    elif draw < 0.34:
        image.save(buffer := io.BytesIO(), "JPEG", quality=int(rng.integers(20, 80)))
        image = Image.open(buffer)
    gain = math.exp(rng.uniform(-1.1, 0) if rng.random() < 0.12 else rng.normal(0, 0.15))
    cast = np.exp(rng.normal(0, 0.07 * (saturation > 0), (3, 1)))
    curve = np.linspace(0, 1, 256) ** math.exp(rng.normal(0, 0.25)) * gain * cast
    haze = min(rng.exponential(0.03), 0.3)
    return image.point((255 * (haze + (1 - haze) * curve).clip(0, 1)).astype(int).ravel().tolist())
