"""Indexed images to train on, from a directory or from tensorflow-datasets."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from cycle_ir.errors import InputError, format_error
from cycle_ir.image.pixels import is_transposed, read_orientation
from cycle_ir.image.sizes import Size, format_size, has_same_aspect_ratio
from cycle_ir.io.discovery import find_pictures
from cycle_ir.io.read import decode_picture, read_picture
from cycle_ir.training.config import Config
from cycle_ir.training.data.coco import Annotations, complete_boxes, orient_boxes, read_annotations


class Photo(NamedTuple):
    pixels: np.ndarray
    profile: bytes | None
    mask: np.ndarray | None = None
    boxes: np.ndarray | None = None


class Source(NamedTuple):
    length: int
    read_photo: Callable[[int], Photo]
    get_name: Callable[[int], str]


def _list_images(directory: Path) -> list[str]:
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory")
    if not (names := list(find_pictures(directory))):
        raise InputError(f"{directory}: no images in this directory")
    return names


def _read_mask(path: Path, size: Size) -> np.ndarray:
    mask = read_picture(path).frames[0]
    if mask.size != size:
        raise InputError(f"it is {format_size(size)}, its mask {format_size(mask.size)}")
    return mask.pixels


def _open_directory_source(directory: Path, masks: str | None, min_size: Size) -> Source:
    names = _list_images(directory)
    mask_names = _list_images(Path(masks)) if masks else []
    mask_by_stem = {Path(name).with_suffix(""): name for name in mask_names}

    def read_photo(index: int) -> Photo:
        photo = read_picture(directory / names[index], lambda _: min_size).frames[0]
        if not masks:
            return Photo(photo.pixels, photo.profile)
        if not (mask_name := mask_by_stem.get(Path(names[index]).with_suffix(""))):
            raise InputError(f"no mask of that name in {masks}")
        return Photo(photo.pixels, photo.profile, _read_mask(Path(masks, mask_name), photo.size))

    return Source(len(names), read_photo, lambda index: str(directory / names[index]))


def _match_masks(names: list[str], directory: Path) -> dict[str, Path]:
    """Return each name's mask: the one whose path in `directory` ends that name, bar the suffix."""
    paths = {Path(name).with_suffix("").parts: directory / name for name in _list_images(directory)}
    masks = {}
    for name in names:
        parts = Path(name).with_suffix("").parts
        if matches := [paths[parts[i:]] for i in range(len(parts)) if parts[i:] in paths]:
            masks[name] = matches[0]
    if not masks:
        raise InputError(f"{directory}: no mask is named as one of the photos, such as {names[0]}")
    return masks


def _orient_annotations(annotations: Annotations, path: Path, size: Size) -> Annotations:
    """Return `annotations` for the photo at `path` as it is displayed, which is at `size`."""
    stated = round(annotations.size[0]), round(annotations.size[1])
    if has_same_aspect_ratio(stated, size):
        return annotations
    with suppress(OSError), Image.open(path) as image:
        orientation = read_orientation(image)
        if is_transposed(orientation) and has_same_aspect_ratio(stated[::-1], size):
            return annotations._replace(boxes=orient_boxes(annotations.boxes, orientation))
    raise InputError(f"it is {format_size(size)}, but its boxes are for {format_size(stated)}")


def _open_annotated_source(config: Config, min_size: Size) -> Source:
    """Only the photos that the COCO files list, since nothing is known of the others."""
    directory, annotations = Path(config.data), read_annotations(list(map(Path, config.boxes)))
    names = sorted(annotations)
    if not any((directory / name).is_file() for name in names):
        raise InputError(f"{directory}: holds none of the photos in --boxes, such as {names[0]}")
    masks = _match_masks(names, Path(config.masks)) if config.masks else {}

    def read_photo(index: int) -> Photo:
        name = names[index]
        photo = read_picture(directory / name, lambda _: min_size).frames[0]
        mask = _read_mask(masks[name], photo.size) if name in masks else None
        oriented = _orient_annotations(annotations[name], directory / name, photo.size)
        boxes = complete_boxes(oriented, has_mask=mask is not None)
        return Photo(photo.pixels, photo.profile, mask, boxes)

    return Source(len(names), read_photo, lambda index: str(directory / names[index]))


def _open_tfds_source(name: str, min_size: Size) -> Source:
    try:
        import tensorflow_datasets as tfds
    except ImportError as error:
        raise InputError(
            f"tfds:{name} needs Python 3.14, since tensorflow-datasets does not run on 3.15, "
            "and the extra: pip install '.[tfds]'"
        ) from error

    # The community index would access the network on every look-up.
    visibility = tfds.core.visibility
    visibility.set_availables([visibility.DatasetType.TFDS_PUBLIC])
    try:
        records: Any = tfds.data_source(
            name, split="train", decoders={"image": tfds.decode.SkipDecoding()}
        )
        records[0]["image"]
    except Exception as error:
        raise InputError(
            f"tfds:{name}: need a train split with an 'image' feature ({format_error(error)})"
        ) from error

    def read_photo(index: int) -> Photo:
        photo = decode_picture(records[index]["image"], lambda _: min_size).frames[0]
        return Photo(photo.pixels, photo.profile)

    return Source(len(records), read_photo, lambda index: f"tfds:{name}[{index}]")


def open_source(config: Config, min_size: Size) -> Source:
    data, masks = config.data, config.masks
    if config.boxes:
        return _open_annotated_source(config, min_size)
    if not data.startswith("tfds:"):
        return _open_directory_source(Path(data), masks, min_size)
    if masks:
        raise InputError(f"masks needs a directory as data, not {data}")
    return _open_tfds_source(data.removeprefix("tfds:"), min_size)
