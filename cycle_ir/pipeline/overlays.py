"""Finds the captions, watermarks and letterbox bars of a shot, and removes them from its maps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cycle_ir.features.box_decoding import THRESHOLDS
from cycle_ir.features.types import FeatureMaps
from cycle_ir.layout.profiles import resample_nearest
from cycle_ir.models.detector_layers import CLASS_NAMES
from cycle_ir.pipeline.shot_detection import SIGNATURE_SIZE
from cycle_ir.pipeline.shot_sampling import Sample, Segment

# A box is top, bottom, left and right, as fractions of the frame.
_TEXT, _FACES = map(CLASS_NAMES.index, ("text", "faces"))
_TOP_ZONE, _BOTTOM_ZONE = 0.2, 0.66  # captions end above the first, or start below the second
_CAPTION_CONFIDENCE, _FAINT_CONFIDENCE = 0.55, 0.2
_WIDE_CAPTION_WIDTH, _WIDE_CAPTION_CONFIDENCE = 0.4, 0.4  # little else is so wide and centred
_MAX_CAPTION_OFFSET, _MIN_CAPTION_WIDTH = 0.06, 0.07  # of its centre from the frame's
_MIN_TITLE_SIZE = (0.065, 0.25)  # the height and width from which text is no watermark
_MAX_DRIFT = 0.02  # of a caption's box between two samples
_BAND_PADDING = (0.012, 0.03)
_BORDER_ZONE, _MAX_WATERMARK_HEIGHT, _MIN_WATERMARK_FREQUENCY = 0.18, 0.12, 0.25
_CORNER_WIDTH, _MIN_LOGO_EDGE = 0.25, 12  # a fraction of the width; 8-bit levels
_MAX_BAR_LEVEL = 20


class Overlays(NamedTuple):
    bands: list[np.ndarray]  # the box of all captions at the top, and of all at the bottom
    mask: np.ndarray  # booleans of SIGNATURE_SIZE: the bands' rows, and the watermarks


def _rasterise_boxes(boxes: np.ndarray) -> np.ndarray:
    rows, columns = (
        (np.arange(1, count + 1) > count * start[:, None])
        & (np.arange(count) < count * stop[:, None])
        for count, (start, stop) in zip(
            SIGNATURE_SIZE, boxes[:, :4].T.reshape(2, 2, -1), strict=True
        )
    )
    return rows.T @ columns


def _dilate_mask(mask: np.ndarray) -> np.ndarray:
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(mask, ((1, 1), (2, 2))), (3, 5))
    return windows.any(axis=(2, 3))


def _select_text(boxes: np.ndarray) -> np.ndarray:
    """Return the (N, 5) text boxes of `FeatureMaps.boxes`, but none within a face, as teeth are."""
    text, faces = boxes[_TEXT].copy(), boxes[_FACES][boxes[_FACES, :, 4] > THRESHOLDS["faces"]]
    overhangs = (text[:, None, :4] - faces[:, :4]) * (-1, 1, -1, 1)
    text[(overhangs < _MAX_DRIFT).all(axis=2).any(axis=1), 4] = 0
    return text


def _find_band(boxes: np.ndarray, at_top: bool, known: Sequence[np.ndarray]) -> np.ndarray | None:
    """Return the box of the captions among (samples, N, 5) text `boxes`, if there are any.

    A caption is centred or large, and it stays in one position, or lies in a `known` band.
    """
    top, bottom, left, right, confidence = np.moveaxis(boxes, -1, 0)
    is_centred = np.abs((left + right) / 2 - 0.5) < _MAX_CAPTION_OFFSET
    is_title = (bottom - top > _MIN_TITLE_SIZE[0]) & (right - left > _MIN_TITLE_SIZE[1])
    is_candidate = (bottom < _TOP_ZONE) & is_centred if at_top else top > _BOTTOM_ZONE
    is_candidate &= (is_centred | is_title) & (right - left > _MIN_CAPTION_WIDTH)
    is_candidate &= confidence > _FAINT_CONFIDENCE
    drift = np.abs(boxes[1:, :, None, :4] - boxes[:-1, None, :, :4]).max(axis=-1)
    is_static = (drift < _MAX_DRIFT) & is_candidate[1:, :, None] & is_candidate[:-1, None]
    is_wide = is_centred & (right - left > _WIDE_CAPTION_WIDTH)
    is_confident = confidence > np.where(is_wide, _WIDE_CAPTION_CONFIDENCE, _CAPTION_CONFIDENCE)
    is_caption = np.pad(is_static.any(axis=2), ((1, 0), (0, 0))) & is_confident
    known = [band for band in known if (band[1] < 0.5) == at_top]
    for band in known:
        is_inside = (top > band[0] - _MAX_DRIFT) & (bottom < band[1] + _MAX_DRIFT)
        is_caption |= is_candidate & is_inside & (confidence > _CAPTION_CONFIDENCE / 2)
    if not is_caption.any():
        return None
    # Fainter and briefer lines count too, if they are in the band's rows or next to them.
    first, last = top[is_caption].min(), bottom[is_caption].max()
    is_caption |= (
        is_candidate & (bottom > first) & (top < last) & (bottom - top < last - first + _MAX_DRIFT)
    )
    is_caption |= is_candidate & is_centred & (confidence > _CAPTION_CONFIDENCE)
    padded = boxes[is_caption][:, :4] + np.outer(_BAND_PADDING, (-1, 1)).ravel()
    # A box may miss faint ends, but a centred caption is symmetric.
    mirrored = padded[is_centred[is_caption]][:, [0, 1, 3, 2]] * (1, 1, -1, -1) + (0, 0, 1, 1)
    # The same band in every shot keeps the captions at one size.
    padded = np.vstack(
        [padded, mirrored, *(band for band in known if band[0] < last and band[1] > first)]
    )
    return np.where([True, False] * 2, padded.min(axis=0), padded.max(axis=0)).clip(0, 1)


def _find_text_watermarks(boxes: np.ndarray) -> np.ndarray:
    top, bottom, left, right, confidence = np.moveaxis(boxes, -1, 0)
    is_title = (bottom - top > _MIN_TITLE_SIZE[0]) & (right - left > _MIN_TITLE_SIZE[1])
    is_mark = (bottom < _BORDER_ZONE) | (top > 1 - _BORDER_ZONE)
    is_mark &= (bottom - top < _MAX_WATERMARK_HEIGHT) & (confidence > _FAINT_CONFIDENCE) & ~is_title
    masks = [_rasterise_boxes(row[selected]) for row, selected in zip(boxes, is_mark, strict=True)]
    return np.mean(masks, axis=0) >= _MIN_WATERMARK_FREQUENCY


def _find_logos(greys: np.ndarray) -> np.ndarray:
    """Return the edges in the corners that stay in place while the image's other edges move."""
    gradients = np.stack(np.gradient(greys, axis=(1, 2)))
    persistent, total = (
        np.hypot(*values) for values in (gradients.mean(axis=1), np.abs(gradients).mean(axis=1))
    )
    is_edge = total > _MIN_LOGO_EDGE / 2
    is_static = is_edge & (persistent > 0.9 * total)
    rows, columns = (np.abs(np.linspace(-0.5, 0.5, count)) for count in SIGNATURE_SIZE)
    is_corner = np.outer(rows > 0.5 - _BORDER_ZONE, columns > 0.5 - _CORNER_WIDTH)
    is_camera_moving = is_static[~is_corner].sum() < 0.3 * is_edge[~is_corner].sum()
    return is_static & is_corner & is_camera_moving


def find_overlays(segment: Segment, known_bands: Sequence[np.ndarray]) -> Overlays:
    """Return the overlays of `segment`. `known_bands` are those of earlier shots."""
    boxes, all_boxes = (
        np.stack([_select_text(sample.analysis.maps.boxes) for sample in samples])
        for samples in (segment.samples, segment.all_samples)
    )
    greys = np.stack([sample.signature.grey for sample in segment.samples])
    mask = _dilate_mask(_find_text_watermarks(boxes) | _find_logos(greys))
    found = (_find_band(all_boxes, at_top, known_bands) for at_top in (True, False))
    bands = [band for band in found if band is not None]
    for top, bottom, _, _ in bands:
        mask |= _rasterise_boxes(np.array([[top, bottom, 0, 1]]))
    return Overlays(bands, mask)


def measure_bars(samples: Sequence[Sample], overlays: Overlays) -> np.ndarray:
    """Return `FeatureMaps.bars` for a whole shot: bars that never hold more than `overlays`."""
    per_frame = np.stack([sample.analysis.maps.bars for sample in samples])
    greys = np.stack([sample.signature.grey for sample in samples])
    is_dark = (greys.max(axis=0) < _MAX_BAR_LEVEL) | overlays.mask
    bars = per_frame.min(axis=0)
    for axis, count in enumerate(SIGNATURE_SIZE):
        is_bar = is_dark.all(axis=1 - axis)
        dark_count = int(np.argmin(is_bar & is_bar[::-1]))
        measured = per_frame[per_frame[:, axis] > 0, axis]
        if len(measured) and np.median(measured) * count <= dark_count + 2 and dark_count:
            bars[axis] = np.median(measured)
        elif axis == 0 and dark_count and overlays.mask.any() and len(overlays.bands) < 2:
            # A caption or watermark in a bar hides both from the per-frame measurement.
            is_picture = greys.mean(axis=0)[[dark_count + 1, -dark_count - 2]] > _MAX_BAR_LEVEL
            bars[axis] = max(bars[axis], (dark_count + 1) / count * (is_picture.mean() > 0.6))
    return bars


def remove_overlays(maps: FeatureMaps, mask: np.ndarray) -> FeatureMaps:
    """Return `maps` without whatever would move the window under the boolean `mask`.

    The text map stays, since it only resists deformation.
    """
    if not mask.any():
        return maps

    def clear_map(cells: np.ndarray) -> np.ndarray:
        return cells * ~resample_nearest(mask, cells.shape)

    boxes = maps.boxes.copy()
    centres = boxes[_TEXT, :, :4].reshape(-1, 2, 2).mean(axis=2).clip(0, 0.999)
    boxes[_TEXT, :, 4] *= ~mask[tuple((centres * mask.shape).astype(int).T)]
    names = ("attention", "subject", "things")
    return maps._replace(boxes=boxes, **{name: clear_map(getattr(maps, name)) for name in names})
