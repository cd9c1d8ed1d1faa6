"""Classification of an array as an image, labels or a continuous map, from its values."""

from typing import Literal

import numpy as np

from cycle_ir.errors import InputError
from cycle_ir.image.pixels import check_pixels, get_white_level

# A "picture" is filtered and padded with the plan's fill. Every other type is padded with 0:
# "labels" are never interpolated, and a "map" of measurements is interpolated without overshoot.
ContentType = Literal["picture", "labels", "map", "grey", "unclear"]

_SAMPLE_SIDE, _SCANLINE_COUNT = 32, 24
_MAX_LABEL_COUNT, _MIN_PHOTO_COLOUR_COUNT = 64, 1024
_IDENTICAL_SIMILARITY, _AMBIGUOUS_SIMILARITY = 0.99, 0.9  # see _compute_similarity


def _make_even_indices(length: int, count: int) -> np.ndarray:
    return ((np.arange(count) + 0.5) * length / count).astype(int)


def _hash_pixels(pixels: np.ndarray) -> np.ndarray:
    """Return the (N,) uint64 hashes of (N, C) `pixels`."""
    bits = pixels.astype(np.float32).view(np.uint32)
    return bits @ np.uint64(0x9E3779B97F4A7C15) ** np.arange(pixels.shape[1], dtype=np.uint64)


def sample_colours(pixels: np.ndarray) -> np.ndarray:
    """Return a fingerprint of (H, W, C) `pixels`: (N, C) uint8 colours, sorted for privacy."""
    points = pixels[np.ix_(*(_make_even_indices(side, _SAMPLE_SIDE) for side in pixels.shape[:2]))]
    levels = np.rint(points.astype(np.float32) * (255 / get_white_level(pixels.dtype))).astype(
        np.uint8
    )
    levels = levels.reshape(-1, pixels.shape[2])
    return levels[_hash_pixels(levels).argsort()]


def _compute_similarity(pixels: np.ndarray, sample: np.ndarray | None) -> float:
    """Return the smaller of the fractions of each fingerprint's colours found in the other."""
    if sample is None or sample.shape[1] != pixels.shape[2]:
        return 0
    pixel_hashes, sample_hashes = _hash_pixels(sample_colours(pixels)), _hash_pixels(sample)
    if np.array_equal(pixel_hashes, sample_hashes):
        return 1
    return min(
        np.isin(pixel_hashes, sample_hashes).mean(), np.isin(sample_hashes, pixel_hashes).mean()
    )


def _sample_scanlines(pixels: np.ndarray) -> np.ndarray:
    """Return evenly spaced rows and columns, concatenated to (N, C)."""
    views = pixels, pixels.swapaxes(0, 1)
    return np.vstack(
        [
            view[_make_even_indices(len(view), _SCANLINE_COUNT)].reshape(-1, view.shape[2])
            for view in views
        ]
    )


def _find_isolated_pixels(scanlines: np.ndarray) -> tuple[np.ndarray, int]:
    """Return a mask of interior pixels that differ from both neighbours, and the edge count."""
    colours = _hash_pixels(scanlines)
    changes = colours[1:] != colours[:-1]
    return changes[1:] & changes[:-1], int(changes.sum())


def is_piecewise_constant(pixels: np.ndarray) -> bool:
    """Return whether (H, W, C) `pixels` consist of constant regions, as a label map does."""
    isolated, changes = _find_isolated_pixels(_sample_scanlines(pixels))
    return bool(isolated.sum() <= 0.2 * changes)


def _is_smooth(scanlines: np.ndarray) -> bool:
    """Return whether most pixels lie between their neighbours, as in a photo or a soft edge."""
    isolated, _ = _find_isolated_pixels(scanlines)
    before, centre, after = (
        part[isolated].astype(np.float32)
        for part in (scanlines[:-2], scanlines[1:-1], scanlines[2:])
    )
    overshoot = np.abs(centre - (before + after) / 2) - np.abs(after - before) / 2
    return bool(np.mean(overshoot.max(axis=1) <= 0.1 * np.ptp(scanlines)) > 0.65)


def _has_missing_readings(scanlines: np.ndarray) -> bool:
    """Return whether 0 is far from all other values, as for invalid pixels in a depth map."""
    return (
        scanlines.dtype == np.uint16
        and not scanlines.all()
        and scanlines[scanlines > 0].min() > scanlines.max() / 100
    )


def classify_content(
    pixels: np.ndarray, colour: bool, sample: np.ndarray | None, indexed: bool
) -> ContentType:
    """Classify an array that a plan is applied to.

    "grey" is filtered like an image but cannot be the plan's source: a matte, a depth map, a band.

    Args:
        pixels: (H, W, C) values of any dtype.
        colour: whether the plan's source image has colour channels.
        sample: `sample_colours` of the source image, or None if unknown.
        indexed: whether `pixels` were expanded from a palette.
    """
    channel_count, is_float = pixels.shape[2], "float" in pixels.dtype.name
    try:
        check_pixels(pixels)
    except InputError:
        return "map" if is_float and np.isfinite(pixels).all() else "labels"
    if (similarity := _compute_similarity(pixels, sample)) >= _IDENTICAL_SIMILARITY:
        return "picture"
    may_be_source = channel_count > 2 if colour else channel_count < 3
    if sample is None and channel_count > 1 and may_be_source and not indexed:
        return "picture"
    scanlines = _sample_scanlines(pixels)
    value_count, piecewise_constant = (
        len(np.unique(_hash_pixels(scanlines))),
        is_piecewise_constant(pixels),
    )
    filtered_type: ContentType = "picture" if may_be_source else "map" if is_float else "grey"
    if channel_count > 1 and value_count > _MIN_PHOTO_COLOUR_COUNT:
        return filtered_type
    if is_float:
        return "map" if piecewise_constant else filtered_type
    if (indexed or channel_count == 1) and (
        value_count <= _MAX_LABEL_COUNT or _has_missing_readings(scanlines)
    ):
        return "labels"
    if piecewise_constant:
        return "unclear" if similarity >= _AMBIGUOUS_SIMILARITY and channel_count > 1 else "labels"
    if scanlines.max() <= 1:
        return "labels"
    achromatic = channel_count > 2 and not indexed and not np.ptp(scanlines[:, :3], axis=1).any()
    return filtered_type if achromatic or _is_smooth(scanlines) else "unclear"
