"""Box annotations in COCO's format.

A box is a row of left, top, right, bottom (fractions of the image), class index and status.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cycle_ir.errors import InputError, format_error
from cycle_ir.models.detector_layers import CLASS_NAMES, FACE_TO_HEAD

PEOPLE, FACES, TEXT, OBJECTS, HEADS, SUBJECT, OCCLUDER = range(len(CLASS_NAMES) + 2)
# IGNORED is neither right nor wrong. ENCLOSING contains an instance whose own box is unknown.
IGNORED, TRUSTED, ENCLOSING = range(3)

_CLASS_BY_CATEGORY = {
    name + suffix: index
    for index, names in {
        PEOPLE: ("person", "people", "human", "pedestrian"),
        FACES: ("face",),
        TEXT: ("text", "logo"),
        HEADS: ("head",),
    }.items()
    for name in names
    for suffix in ("", "s")
}
_MIN_TRUSTED_SCORE = {PEOPLE: 0.85, FACES: 0.7, TEXT: 0.7, OBJECTS: 0.8, HEADS: 0.45}
_MIN_FRACTION_INSIDE = 0.5


class Annotations(NamedTuple):
    """Those of one image."""

    size: tuple[float, float]  # height and width, as the file states them
    boxes: np.ndarray  # (N, 6)
    classes: frozenset[int]  # the classes that have been annotated


def _parse_box(entry: dict[str, Any], image: dict[str, Any], class_index: int) -> list[float]:
    box, size = np.array(entry["bbox"], float), np.array([image["width"], image["height"]], float)
    corners = box.reshape(2, 2).cumsum(axis=0) / size
    problem = None
    if not np.isfinite(box).all():
        problem = "is not finite"
    elif box[2:].min() <= 0:
        problem = "has a width or height that is not positive"
    elif corners[1] @ size < 2.001 and box[2:].max() <= 1:
        problem = "looks normalised; give it in pixels"
    elif (
        np.diff(corners.clip(0, 1), axis=0).prod() < _MIN_FRACTION_INSIDE * (box[2:] / size).prod()
    ):
        problem = f"lies outside the {size[0]:g}x{size[1]:g} image"
    if problem:
        name = f"annotation {entry['id']}" if "id" in entry else "a box"
        raise InputError(f"{name} of {image['file_name']}, bbox {entry['bbox']}, {problem}")
    status = IGNORED
    if str(entry.get("iscrowd")).lower() in ("1", "1.0", "true"):
        status = ENCLOSING if class_index == HEADS else IGNORED
    elif float(entry.get("score", 1)) >= _MIN_TRUSTED_SCORE[class_index]:
        status = TRUSTED
    return [*corners.clip(0, 1).ravel(), class_index, status]


def _parse_coco(coco: dict[str, Any]) -> dict[str, Annotations]:
    for entry in coco["categories"]:
        if not isinstance(entry["name"], str):
            raise InputError(f"category {entry['id']!r} has the name {entry['name']!r}, not a text")
    class_by_id = {
        entry["id"]: _CLASS_BY_CATEGORY.get(entry["name"].strip().lower(), OBJECTS)
        for entry in coco["categories"]
    }
    images: dict[Any, dict[str, Any]] = {}
    for image in coco["images"]:
        if (first := images.setdefault(image["id"], image)) is not image:
            raise InputError(
                f"{first['file_name']} and {image['file_name']} both have the id {image['id']!r}"
            )
        if not all(0 < float(image[side]) < np.inf for side in ("width", "height")):
            raise InputError(
                f"{image['file_name']} has the size {image['width']}x{image['height']}"
            )
    rows: dict[str, list[list[float]]] = {image["file_name"]: [] for image in images.values()}
    for entry in coco["annotations"]:
        for key, known in (("image_id", images), ("category_id", class_by_id)):
            if entry[key] not in known:
                raise InputError(f"an annotation has the {key} {entry[key]!r}, which is not listed")
        image = images[entry["image_id"]]
        rows[image["file_name"]].append(_parse_box(entry, image, class_by_id[entry["category_id"]]))
    if not images:
        raise InputError("it lists no images")
    return {
        image["file_name"].replace("\\", "/"): Annotations(
            (float(image["height"]), float(image["width"])),
            np.array(rows[image["file_name"]], np.float32).reshape(-1, 6),
            frozenset(class_by_id.values()),
        )
        for image in images.values()
    }


def _read_coco(path: Path) -> dict[str, Annotations]:
    try:
        return _parse_coco(json.loads(path.read_bytes()))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except KeyError as error:
        raise InputError(f"{path}: not in COCO's format (found no {error})") from error
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path}: cannot read boxes in COCO's format ({format_error(error)})"
        ) from error


def read_annotations(paths: Sequence[Path]) -> dict[str, Annotations]:
    """Return the annotations in the COCO files `paths`, merged by `file_name`.

    A category that is no person, face, head, text or logo is an object.
    """
    merged: dict[str, Annotations] = {}
    for path in paths:
        for name, new in _read_coco(path).items():
            if old := merged.get(name):
                boxes = np.concatenate([old.boxes, new.boxes])
                new = Annotations(old.size, boxes, old.classes | new.classes)
            merged[name] = new
    return merged


def orient_boxes(boxes: np.ndarray, orientation: int) -> np.ndarray:
    """Return (N, 6) `boxes` of a stored image as its EXIF `orientation`, 5 to 8, displays them."""
    corners = boxes[:, :4].reshape(-1, 2, 2)[..., ::-1]
    corners = np.where([orientation in (6, 7), orientation in (7, 8)], 1 - corners, corners)
    return np.column_stack([np.sort(corners, axis=1).reshape(-1, 4), boxes[:, 4:]])


def contains_centre(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """Return (N, M) booleans: whether each of N `outer` boxes holds each `inner` box's centre."""
    centres = (inner[:, :2] + inner[:, 2:4]) / 2
    return ((outer[:, None, :2] < centres) & (centres < outer[:, None, 2:4])).all(axis=2)


def complete_boxes(annotations: Annotations, *, has_mask: bool) -> np.ndarray:
    """Return the (N, 6) boxes of `annotations`, and those that follow from them.

    A face implies a head. So does the upper half of a person, without locating it. A class that
    was not annotated is ignored over the whole image, except text and heads: their negatives
    matter most in the images that lack other labels.
    """
    boxes = annotations.boxes
    heads = boxes[boxes[:, 4] == FACES]
    growth = np.tile(heads[:, 2:4] - heads[:, :2], 2) * FACE_TO_HEAD * (-1, -1, 1, 1)
    heads[:, :4], heads[:, 4] = (heads[:, :4] + growth).clip(0, 1), HEADS
    annotated_heads = boxes[(boxes[:, 4] == HEADS) & (boxes[:, 5] == TRUSTED)]
    heads = heads[~contains_centre(annotated_heads, heads).any(axis=0)]
    is_located = (boxes[:, 5] == ENCLOSING) & contains_centre(boxes, annotated_heads).any(axis=1)
    boxes = boxes[~is_located]

    upper_halves = boxes[boxes[:, 4] == PEOPLE]
    upper_halves[:, 3], upper_halves[:, 4] = upper_halves[:, [1, 3]].mean(axis=1), HEADS
    located = np.concatenate([heads, annotated_heads])
    upper_halves = upper_halves[~contains_centre(upper_halves, located).any(axis=1)]
    is_head_in_frame = (upper_halves[:, 5] == TRUSTED) & (upper_halves[:, 1] > 0.02)
    upper_halves[:, 5] = np.where(is_head_in_frame, ENCLOSING, IGNORED)

    unknown = {PEOPLE, FACES, OBJECTS} - annotations.classes | (set() if has_mask else {SUBJECT})
    whole_image = np.reshape([(0, 0, 1, 1, index, IGNORED) for index in sorted(unknown)], (-1, 6))
    return np.concatenate([boxes, heads, upper_halves, whole_image], dtype=np.float32)
