"""Training examples for the detector: augmented crops with their masks and boxes."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from cycle_ir.image.sizes import Size
from cycle_ir.models.detector_layers import STRIDE
from cycle_ir.training.data.coco import (
    ENCLOSING,
    HEADS,
    IGNORED,
    OCCLUDER,
    SUBJECT,
    TEXT,
    TRUSTED,
)
from cycle_ir.training.data.photometric import distort_colours, make_plain_background
from cycle_ir.training.data.synthetic_text import draw_sign, draw_watermark

MAX_BOXES = 80
_SIGN_COUNT_PROBABILITIES = (0.62, 0.25, 0.13)  # of 0, 1 and 2 signs
_CUTOUT_PROBABILITY, _ROTATION_PROBABILITY, _WATERMARK_PROBABILITY = 0.1, 0.15, 0.08
_MAX_ROTATION_DEGREES = 14
_MIN_VISIBLE_FRACTION = 0.25  # of a box or mask; a sliver may not be recognisable


class Scene(NamedTuple):
    image: Image.Image  # RGB
    mask: Image.Image  # L, of the subject; all 0 if unknown
    boxes: np.ndarray  # (N, 6), as `complete_boxes` returns them


def _sample_window(rng: np.random.Generator, source: tuple[int, int], size: Size) -> np.ndarray:
    """Return left, top, right and bottom in source pixels. They may lie outside the source."""
    stretch = math.exp(rng.uniform(-0.2, 0.2))
    extent = np.array([size[1] * stretch, size[0] / stretch])
    extent /= (extent / source).max()  # the largest window of this shape
    extent *= rng.choice(
        [1, rng.uniform(0.6, 1), rng.uniform(0.3, 0.6), rng.uniform(1, 1.7)],
        p=(0.35, 0.37, 0.08, 0.2),
    )
    corner = rng.uniform(-0.1, 1.1, 2).clip(0, 1) * (source - extent)
    return np.concatenate([corner, corner + np.maximum(extent, 2)]).round()


def measure_areas(boxes: np.ndarray) -> np.ndarray:
    return np.subtract(boxes[:, 2:4], boxes[:, :2]).prod(axis=1)


def _clip_boxes(boxes: np.ndarray) -> np.ndarray:
    """Clip `boxes` to 0..1, and stop trusting those that lose too much."""
    clipped = np.column_stack([boxes[:, :4].clip(0, 1), boxes[:, 4:]])
    visible = measure_areas(clipped) / (measure_areas(boxes) + 1e-9)
    min_visible = np.where(boxes[:, 5] == ENCLOSING, 0.95, _MIN_VISIBLE_FRACTION)
    is_exempt = np.isin(boxes[:, 4], (TEXT, OCCLUDER))
    clipped[(visible < min_visible) & ~is_exempt, 5] = IGNORED
    return clipped[visible > 0]


def _crop_scene(rng: np.random.Generator, scene: Scene, size: Size) -> Scene:
    window = _sample_window(rng, scene.image.size, size)
    resampling = Image.Resampling.BICUBIC if rng.random() < 0.3 else Image.Resampling.BILINEAR
    image = scene.image.crop(tuple(window)).resize(size[::-1], resampling)
    cropped_mask = scene.mask.crop(tuple(window))
    mask = cropped_mask.resize(size[::-1], Image.Resampling.NEAREST)
    start, stop = np.reshape(window, (2, 2)) / scene.image.size
    boxes = scene.boxes.astype(float)
    boxes[:, :4] = (boxes[:, :4] - np.tile(start, 2)) / np.tile(stop - start, 2)

    visible_area, area = (sum(each.histogram()[128:]) for each in (cropped_mask, scene.mask))
    if visible_area < _MIN_VISIBLE_FRACTION * area:  # something else is the subject now
        boxes = np.vstack([boxes, (0, 0, 1, 1, SUBJECT, IGNORED)])
    elif area and rng.random() < _CUTOUT_PROBABILITY:
        image = Image.composite(image, make_plain_background(rng, image.size), mask)
        # What stood in the background is gone, or partly so.
        centres = ((boxes[:, :2] + boxes[:, 2:4]) / 2 * image.size).astype(int)
        x, y = centres.clip(0, np.subtract(image.size, 1)).T
        boxes[np.asarray(mask)[y, x] < 128, 5] = IGNORED
    elif (window[:2] < 0).any() or (window[2:] > scene.image.size).any():
        inner = (np.array([-start, 1 - start]) / (stop - start)).clip(0, 1) * image.size
        left, top, right, bottom = inner.round().astype(int).ravel().tolist()
        padded = make_plain_background(rng, image.size)
        padded.paste(image.crop((left, top, right, bottom)), (left, top))
        image = padded

    if rng.random() < _ROTATION_PROBABILITY:
        degrees = rng.uniform(-_MAX_ROTATION_DEGREES, _MAX_ROTATION_DEGREES)
        image, mask = image.rotate(degrees, Image.Resampling.BILINEAR), mask.rotate(degrees)
        cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        centres = ((boxes[:, :2] + boxes[:, 2:4]) / 2 - 0.5) * image.size
        shifts = centres @ np.array([[cosine, -sine], [sine, cosine]]) - centres
        boxes[:, :4] += np.tile(shifts / image.size, 2)
        boxes[boxes[:, 4] == TEXT, 5] = IGNORED  # a rotated line no longer fills its box
    if rng.random() < 0.5:
        image, mask = ImageOps.mirror(image), ImageOps.mirror(mask)
        boxes[:, [0, 2]] = 1 - boxes[:, [2, 0]]
    return Scene(image, mask, _clip_boxes(boxes))


def _join_scenes(rng: np.random.Generator, first: Scene, second: Scene, size: Size) -> Scene:
    """Return crops of both scenes, side by side or one above the other."""
    axis = int(rng.random() < 0.5)  # of x and y
    extent, split = np.array(size[::-1]), round(size[1 - axis] * rng.uniform(0.4, 0.6))
    image, mask, boxes = Image.new("RGB", size[::-1]), Image.new("L", size[::-1]), []
    for scene, start, stop in ((first, 0, split), (second, split, extent[axis])):
        corner, panel_extent = np.zeros(2, int), extent.copy()
        corner[axis], panel_extent[axis] = start, stop - start
        panel = _crop_scene(rng, scene, (int(panel_extent[1]), int(panel_extent[0])))
        image.paste(panel.image, tuple(corner.tolist()))
        mask.paste(panel.mask, tuple(corner.tolist()))
        corners = (panel.boxes[:, :4].reshape(-1, 2) * panel_extent + corner) / extent
        boxes.append(np.column_stack([corners.reshape(-1, 4), panel.boxes[:, 4:]]))
    return Scene(image, mask, np.concatenate(boxes))


def sample_annotated_crop(
    rng: np.random.Generator, scenes: list[Scene], size: Size, fonts: str | None
) -> dict[str, np.ndarray]:
    """Return one augmented example from one scene, or from two side by side.

    Args:
        rng: The source of all randomness.
        scenes: One or two annotated images.
        size: The example's (H, W), in multiples of STRIDE.
        fonts: A directory of fonts for synthetic text, or None for Pillow's font.

    Returns:
        uint8 "image" (H, W, 3) and "mask" (H / STRIDE, W / STRIDE), and float32 "boxes"
        (MAX_BOXES, 6) in cells, padded with zeros.
    """
    image, mask, boxes = (
        _join_scenes(rng, scenes[0], scenes[1], size)
        if len(scenes) > 1
        else _crop_scene(rng, scenes[0], size)
    )
    drawn = []
    for _ in range(rng.choice(len(_SIGN_COUNT_PROBABILITIES), p=_SIGN_COUNT_PROBABILITIES)):
        occluded, lines = draw_sign(rng, image, fonts)
        drawn += [(*occluded, OCCLUDER, TRUSTED), *((*line, TEXT, TRUSTED) for line in lines)]
    if rng.random() < _WATERMARK_PROBABILITY:
        draw_watermark(rng, image, fonts)
    boxes = np.vstack([_clip_boxes(np.reshape(drawn, (-1, 6)) / (*image.size * 2, 1, 1)), boxes])

    priority = measure_areas(boxes) + (boxes[:, 5] == TRUSTED) * np.where(
        boxes[:, 4] == HEADS, 0.1, 0.05
    )
    boxes = boxes[np.argsort(-priority, kind="stable")[:MAX_BOXES]]
    padded = np.zeros((MAX_BOXES, 6), np.float32)
    padded[: len(boxes)] = boxes * (*[side / STRIDE for side in image.size * 2], 1, 1)
    return {
        "image": np.asarray(distort_colours(rng, image)),
        "mask": np.asarray(mask.reduce(STRIDE)),
        "boxes": padded,
    }
