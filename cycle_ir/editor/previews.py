"""The cache behind the page's previews: each photo's analysis and a downscaled copy."""

import io
import threading
from collections import OrderedDict
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cycle_ir.errors import InputError
from cycle_ir.image import pixels as px
from cycle_ir.image.sizes import Size, Target
from cycle_ir.io.codecs import jpeg
from cycle_ir.io.formats import WRITABLE
from cycle_ir.io.picture import EncoderOptions, Picture, check_total_pixels
from cycle_ir.io.write import check_frames_fit, choose_default_format
from cycle_ir.pipeline.analysis import Analysis
from cycle_ir.pipeline.convert_image import AnalysedPicture
from cycle_ir.pipeline.plan import Plan
from cycle_ir.pipeline.retargeter import Retargeter

MAX_PREVIEW_SIDE = 1280
_JPEG_QUALITY = 90
_MIN_SAMPLES_PER_PIXEL = 0.9  # along each axis of a preview


def _fit_size(size: Size, side: int) -> Size:
    scale = min(side, MAX_PREVIEW_SIDE, max(size)) / max(size)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def _downscale_first_frame(analysed: AnalysedPicture) -> np.ndarray:
    """Return the first frame downscaled, as (H, W, C) uint8 sRGB with its own channel count."""
    source_size, uniform_scales = analysed.picture.frames[0].size, np.ones(1)
    size = _fit_size(source_size, MAX_PREVIEW_SIDE)
    plan = Plan(source_size, size, uniform_scales, uniform_scales)
    frame = analysed.decode_source([plan]).frames[0]
    small = plan.warp_pixels(frame.pixels)
    colour, alpha = np.split(small, [3 if small.shape[2] > 2 else 1], axis=2)
    srgb = px.make_thumbnail(colour, size, frame.profile)[..., : colour.shape[2]]
    return np.dstack([srgb, px.convert_dtype(alpha, np.uint8)])


def _collect_format_errors(picture: Picture) -> dict[str, str]:
    errors = {}
    for name, capabilities in WRITABLE.items():
        try:
            check_frames_fit(picture, name)
        except InputError as error:
            errors[capabilities.suffixes[0][1:]] = str(error)
    return errors


def encode_preview(pixels: np.ndarray) -> tuple[bytes, str]:
    """Return (H, W, C) uint8 `pixels` as a file and its media type, for speed and not for size."""
    if not px.has_alpha(pixels):
        options = EncoderOptions(_JPEG_QUALITY, full_chroma=True)
        return jpeg.build_header() + jpeg.compress_pixels(pixels, options), "image/jpeg"
    px.to_pillow(pixels).save(file := io.BytesIO(), "png", compress_level=1)
    return file.getvalue(), "image/png"


@dataclass(frozen=True)
class CachedPhoto:
    analyses: list[Analysis]  # one per page; the same that a download uses
    pixels: np.ndarray  # of the first page or frame, downscaled
    suffix: str  # of the default output format
    format_errors: dict[str, str]  # by suffix: why that format cannot hold the photo

    @classmethod
    def from_bytes(cls, retargeter: Retargeter, data: bytes) -> "CachedPhoto":
        analysed = AnalysedPicture.from_bytes(retargeter, data)
        suffix = WRITABLE[choose_default_format(analysed.picture)].suffixes[0][1:]
        format_errors = _collect_format_errors(analysed.picture)
        return cls(analysed.analyses, _downscale_first_frame(analysed), suffix, format_errors)

    @cached_property
    def _half_size_pixels(self) -> np.ndarray:
        """A second mipmap level: the warp's time grows with the pixels that it reads."""
        return np.atleast_3d(np.asarray(px.to_pillow(self.pixels).reduce(2)))

    def compute_plans(self, target: Target, **options: Any) -> list[Plan]:
        """Return one plan per page, so that a preview fails and is flagged as its download is."""
        check_total_pixels([target.resolve(page.size) for page in self.analyses], "the output")
        return [page.plan(**asdict(target), **options) for page in self.analyses]

    def render_preview(self, plan: Plan, max_side: int) -> np.ndarray:
        """Return the output of `plan` as (H, W, C) uint8, at most `max_side` pixels long."""
        size = _fit_size(plan.size, max_side)
        visible_size = np.diff(plan.window)[::2] * self._half_size_pixels.shape[:2]
        is_half_enough = all(visible_size >= np.multiply(size, _MIN_SAMPLES_PER_PIXEL))
        return plan.resized(size).warp_pixels(
            self._half_size_pixels if is_half_enough else self.pixels
        )


class PhotoCache:
    """A thread-safe LRU cache, so that an abandoned tab cannot exhaust the capacity."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._photos: OrderedDict[str, CachedPhoto] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, key: str, photo: CachedPhoto) -> None:
        with self._lock:
            self._photos[key] = photo
            if len(self._photos) > self._capacity:
                self._photos.popitem(last=False)

    def get(self, key: str) -> CachedPhoto | None:
        with self._lock:
            if key in self._photos:
                self._photos.move_to_end(key)
            return self._photos.get(key)
