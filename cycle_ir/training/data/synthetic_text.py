"""Synthetic signs, logos and watermarks, since few training images contain real text."""

import math
import string
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont

from cycle_ir.errors import InputError
from cycle_ir.training.data.photometric import sample_colour

_EM = 40  # pixels, as drawn before scaling
_LINE_COUNT = 12_000  # different lines, each drawn once
_HAN = [bytes([a, b]).decode("gb2312") for a in range(0xB0, 0xD7) for b in range(0xA1, 0xFF)]

Box = tuple[float, float, float, float]


def _has_glyph(font: Any, character: str) -> bool:
    return bytes(font.getmask(character)) != bytes(font.getmask("\U0010ffff"))


@cache
def load_fonts(directory: str | None) -> tuple[list[Any], list[Any]]:
    """Return the fonts in `directory` with Latin letters, and those with Chinese characters."""
    if not directory:
        return [ImageFont.load_default(_EM)], []
    fonts = []
    for path in sorted(Path(directory).rglob("*.[otOT][tT][fcFC]")):
        try:
            fonts.append(ImageFont.truetype(path, _EM, layout_engine=ImageFont.Layout.BASIC))
        except OSError as error:
            raise InputError(f"{path}: not a font that can be used ({error})") from error
    if not (latin := [font for font in fonts if _has_glyph(font, "g")]):
        raise InputError(f"{directory}: no font with Latin letters in this directory")
    return latin, [font for font in fonts if _has_glyph(font, _HAN[0])]


def _sample_text(rng: np.random.Generator) -> str:
    if rng.random() < 0.15:
        return "".join(rng.choice(list(string.digits * 3 + "ABCK-. "), rng.integers(2, 11))) + "0"
    letters = list(string.ascii_lowercase + "aaeeeiioounrst")
    words = ("".join(rng.choice(letters, rng.integers(2, 9))) for _ in range(rng.integers(1, 4)))
    return (str.upper, str.upper, str.title, str.title, str.lower)[rng.integers(5)](" ".join(words))


def _draw_emblem(rng: np.random.Generator) -> Image.Image:
    draw = ImageDraw.Draw(mask := Image.new("L", (_EM, _EM)))
    for index in range(rng.integers(2, 5)):
        centre = rng.uniform(0.4, 0.6, 2) * _EM
        circle = *centre, _EM * 0.45 * 0.7**index
        sides = int(rng.choice([3, 4, 6, 24]))
        draw.regular_polygon(circle, sides, rng.uniform(0, 360), fill=255 * (1 - index % 2))
    return mask


@lru_cache(_LINE_COUNT)
def _render_line(directory: str | None, index: int) -> Image.Image:
    """Return a tight mask of the random line of text that `index` seeds."""
    rng, (latin, chinese) = np.random.default_rng(index), load_fonts(directory)
    is_chinese = bool(chinese) and rng.random() < 0.4
    font = (fonts := chinese if is_chinese else latin)[rng.integers(len(fonts))]
    text = (
        [_HAN[n] for n in rng.integers(len(_HAN), size=rng.integers(2, 9))]
        if is_chinese
        else _sample_text(rng)
    )
    is_vertical, stroke_width = (
        is_chinese and rng.random() < 0.15,
        int(rng.choice([0, 0, 1, 1 + (rng.random() < 0.3)])),
    )
    gap = stroke_width + _EM * rng.exponential(0.15 if is_chinese else 0.05)
    steps = [gap + (_EM if is_vertical else font.getlength(character)) for character in text]
    size = math.ceil(sum(steps)) + 3 * _EM, 2 * _EM
    draw, position = (
        ImageDraw.Draw(mask := Image.new("L", size[::-1] if is_vertical else size)),
        1.4 * _EM,
    )
    for character, step in zip(text, steps, strict=True):
        draw.text(
            (8, position) if is_vertical else (position, 8),
            character,
            255,
            font,
            stroke_width=stroke_width,
        )
        position += step
    if not is_vertical and rng.random() < 0.1:
        mask.paste(_draw_emblem(rng), (4, 12))
    return mask.crop(mask.getbbox())


def _render_sign(
    rng: np.random.Generator, directory: str | None, side: int, background_level: float
) -> tuple[Image.Image, list[Box]]:
    """Return RGBA lines of text, with or without a board, and their boxes. Some have no text."""
    height, lines = side * math.exp(rng.uniform(math.log(0.028), math.log(0.3))), []
    for _ in range(rng.choice([1, 1, 1, 2, 2, 3])):
        line = _render_line(directory, int(rng.integers(_LINE_COUNT)))
        zoom = min(height / min(line.size), 1.1 * side / max(line.size))
        size = np.ceil(np.multiply(line.size, zoom) * (rng.uniform(0.75, 1.25), 1)).astype(int)
        lines.append(line.resize(tuple(size.tolist()), Image.Resampling.BILINEAR))
        if line.height > line.width:
            break
        height = max(lines[-1].height * rng.uniform(0.45, 1.2), 0.025 * side)
    has_board = rng.random() < 0.55
    pad = (min(lines[0].size) * rng.uniform(0.15, 1.8 if has_board else 0.3, 2) + 2).astype(int)
    gap = round(min(lines[0].size) * rng.uniform(0.15, 0.7))
    inner = max(line.width for line in lines), sum(line.height + gap for line in lines) - gap
    size = tuple((inner + 2 * pad).tolist())
    board_colour = sample_colour(rng)
    text_colour = sample_colour(
        rng, float(np.dot(board_colour, (0.3, 0.59, 0.11))) if has_board else background_level
    )
    sign = Image.new("RGBA", size, (*board_colour, 255) if has_board else (*text_colour, 0))
    if has_board and rng.random() < 0.4:
        frame = (0, 0, size[0] - 1, size[1] - 1)
        ImageDraw.Draw(sign).rectangle(
            frame, outline=sample_colour(rng), width=max(pad.min() // 4, 1)
        )
    boxes: list[Box] = []
    top, shadow = int(pad[1]), sample_colour(rng) if rng.random() < 0.3 else None
    for line in [] if has_board and rng.random() < 0.12 else lines:
        left, shadow_offset = (size[0] - line.width) // 2, 1 + min(line.size) // 20
        if shadow:
            sign.paste((*shadow, 255), (left + shadow_offset, top + shadow_offset), line)
        sign.paste((*text_colour, 255), (left, top), line)
        boxes.append((left, top, left + line.width, top + line.height))
        top += line.height + gap
    return sign, boxes


def draw_sign(
    rng: np.random.Generator, image: Image.Image, directory: str | None
) -> tuple[Box, list[Box]]:
    """Draw a sign on the RGB `image`. Return the occluded box and each line's box, in pixels."""
    centre = rng.uniform(0.12, 0.88, 2) * image.size
    neighbourhood = image.crop((*(centre - 16).tolist(), *(centre + 16).tolist()))
    sign, boxes = _render_sign(
        rng, directory, max(image.size), float(np.asarray(neighbourhood).mean())
    )
    angle = rng.choice(
        [rng.normal(0, 0.02), rng.normal(0, 0.2), rng.uniform(-1.7, 1.7)], p=[0.5, 0.38, 0.12]
    )
    rotation = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    matrix = rotation @ [[1, rng.normal(0, 0.12)], [0, 1]]
    shift = centre - matrix @ sign.size / 2

    def transform_box(box: Box) -> Box:
        corners = np.array([(x, y) for x in box[::2] for y in box[1::2]]) @ matrix.T + shift
        return *corners.min(axis=0), *corners.max(axis=0)

    occluded = transform_box((0, 0, *sign.size))
    corner = np.maximum(occluded[:2], 0).astype(int)
    size = np.ceil(np.minimum(occluded[2:], image.size) - corner).astype(int)
    inverse = np.linalg.inv(matrix)
    affine = np.column_stack([inverse, inverse @ (corner - shift)]).ravel().tolist()
    sign = sign.transform(
        tuple(size.tolist()), Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR
    )
    if rng.random() < 0.2:
        sign = sign.filter(ImageFilter.BoxBlur(rng.uniform(0.2, 0.7)))
    # Uneven light, and some of the photo showing through, so that it looks less pasted on.
    light = Image.fromarray(rng.integers(150, 256, (3, 3), np.uint8)).resize(
        sign.size, Image.Resampling.BILINEAR
    )
    image.paste(
        sign,
        tuple(corner.tolist()),
        ImageChops.multiply(sign.getchannel("A"), light) if rng.random() < 0.6 else sign,
    )
    return occluded, [transform_box(box) for box in boxes]


def draw_watermark(rng: np.random.Generator, image: Image.Image, directory: str | None) -> None:
    """Draw small, translucent text on the RGB `image`, mostly near a corner. It gets no box."""
    line = _render_line(directory, int(rng.integers(_LINE_COUNT)))
    zoom = min(
        rng.uniform(0.025, 0.05) * image.height / line.height, 0.4 * image.width / line.width
    )
    size = np.ceil(np.multiply(line.size, zoom)).astype(int)
    opacity = rng.uniform(0.2, 0.5)
    mask = line.resize(tuple(size.tolist())).point(lambda level: round(level * opacity))
    position = rng.choice([0.02, 0.5, 0.98], 2, p=(0.35, 0.1, 0.55)) * (image.size - size)
    image.paste("white", tuple(position.astype(int).tolist()), mask)
