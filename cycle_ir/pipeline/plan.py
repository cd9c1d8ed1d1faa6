"""A solved layout, to apply to an image, its masks and its annotations."""

import math
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any, BinaryIO, cast, overload

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from cycle_ir.errors import InputError
from cycle_ir.image import pixels as px
from cycle_ir.image.containers import (
    AnyImage,
    Encoded,
    apply_palette,
    repack_image,
    to_array,
    unpack_image,
)
from cycle_ir.image.content_type import classify_content
from cycle_ir.image.sizes import Size, check_limits, format_size, has_same_aspect_ratio
from cycle_ir.io.picture import Frame
from cycle_ir.layout.concerns import Concern
from cycle_ir.pipeline.encoded import rewrite_file
from cycle_ir.pipeline.frames import warp_frame
from cycle_ir.pipeline.plan_file import FORMAT, from_arrays, to_arrays
from cycle_ir.runtime.storage import StrPath, get_file_name, load_arrays, save_arrays
from cycle_ir.warp.axis_mapping import Axis
from cycle_ir.warp.filters import Filter
from cycle_ir.warp.margins import GENERATED_FILLS, Margins, parse_rgba
from cycle_ir.warp.render import warp_with_margins

_CODE_BY_MESSAGE = {concern.value: concern.code for concern in Concern}
_FILTERS: dict[str, Filter] = {
    "picture": "lanczos",
    "grey": "lanczos",
    "map": "bilinear",
    "labels": "nearest",
}


def _to_coordinates(values: ArrayLike, count: int) -> np.ndarray:
    array = to_array(values).astype(float)
    if array.shape == (0,):
        return array.reshape(0, count)
    if array.shape[-1:] != (count,):
        raise InputError(f"expected coordinates of shape (N, {count}), not {array.shape}")
    return array


@dataclass(frozen=True, eq=False)
class Plan:
    """Sizes are (height, width). Points are (x, y), from (0, 0) to (width, height)."""

    source_size: Size
    size: Size
    rows: np.ndarray = field(repr=False)
    columns: np.ndarray = field(repr=False)
    colour: bool = True  # whether the image has colour; if so, a one-channel array is a map
    _: KW_ONLY
    alpha: bool = False  # whether the image has alpha; if so, an array's last channel may be
    sample: np.ndarray | None = field(default=None, repr=False)  # from `sample_colours`
    window: tuple[float, float, float, float] = (0, 1, 0, 1)  # top, bottom, left, right; 0..1
    margins: Margins = (0, 0, 0, 0)  # top, bottom, left, right, in output pixels
    fill: Any = "blur"  # or "extend", "clear", or a colour
    worst_shape: float = 1.0  # among the detections; 1 is undistorted
    concerns: tuple[str, ...] = ()
    focus: tuple[float, float] | None = None  # x, y in source pixels; None for the crop's centre
    _axes: tuple[Axis, Axis] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("source_size", "size"):
            height, width = map(int, getattr(self, name))
            if min(height, width) < 1:
                raise InputError(f"a plan's {name} must be at least 1x1, not {width}x{height}")
            check_limits((height, width), f"a plan's {name}")
            object.__setattr__(self, name, (height, width))
        for name in ("rows", "columns"):
            scales = np.array(getattr(self, name), np.float32)
            if scales.ndim != 1 or not (0 < scales.sum() < np.inf and scales.min() >= 0):
                raise InputError(f"a plan's {name} must be finite scales, none negative, not all 0")
            scales.flags.writeable = False
            object.__setattr__(self, name, scales)
        window, margins = tuple(map(float, self.window)), tuple(map(int, self.margins))
        try:
            top, bottom, left, right = window
            axes = (
                Axis.from_scales(self.rows, top, bottom),
                Axis.from_scales(self.columns, left, right),
            )
        except ValueError:
            raise InputError(f"a plan's window {window} must show part of the image") from None
        interior = [
            side - sum(margins[2 * axis : 2 * axis + 2]) for axis, side in enumerate(self.size)
        ]
        if len(margins) != 4 or min(margins) < 0 or min(interior) < 1:
            raise InputError(f"a plan's margins {margins} leave no pixels for the image")
        if not (isinstance(self.fill, str) and self.fill in GENERATED_FILLS):
            parse_rgba(self.fill)
        sample = None if self.sample is None else np.array(self.sample, np.uint8, ndmin=2)
        centre = tuple(axes[n].source[[0, -1]].mean() * self.source_size[n] for n in (1, 0))
        focus = tuple(map(float, centre if self.focus is None else self.focus))
        if len(focus) != 2 or not all(map(math.isfinite, focus)):
            raise InputError(f"a plan's focus must be a point (x, y), not {focus}")
        normalised = {
            "focus": focus,
            "_axes": axes,
            "colour": bool(self.colour),
            "alpha": bool(self.alpha) if sample is None else sample.shape[1] in (2, 4),
            "sample": sample,
            "window": window,
            "margins": margins,
            "fill": self.fill if isinstance(self.fill, str) else parse_rgba(self.fill),
            "worst_shape": float(self.worst_shape),
            "concerns": tuple(map(str, self.concerns)),
        }
        for name, value in normalised.items():
            object.__setattr__(self, name, value)

    @property
    def kept(self) -> float:
        """The fraction of the source's area that is visible."""
        visible = [np.diff(axis.source)[np.diff(axis.output) > 0].sum() for axis in self._axes]
        return float(visible[0] * visible[1])

    @property
    def margin(self) -> float:
        """The fraction of the output's area that is padding."""
        inner = (self.size[0] - sum(self.margins[:2])) * (self.size[1] - sum(self.margins[2:]))
        return 1 - inner / math.prod(self.size)

    @property
    def needs_look(self) -> bool:
        return bool(self.concerns)

    @property
    def codes(self) -> tuple[str, ...]:
        """The stable identifier of each of `concerns`; "other" for a caller's own message."""
        return tuple(_CODE_BY_MESSAGE.get(message, "other") for message in self.concerns)

    @cached_property
    def crop(self) -> tuple[int, int, int, int]:
        """The visible box of the source: left, top, right, bottom, in whole source pixels."""
        spans = []
        for axis, side in zip(self._axes, self.source_size, strict=True):
            start, stop = (axis.source[[0, -1]] * side).tolist()
            length = max(round(stop - start), 1)
            start = min(round(start), side - length)
            spans.append((start, start + length))
        (top, bottom), (left, right) = spans
        return left, top, right, bottom

    @property
    def is_affine(self) -> bool:
        """Whether the output is the crop, scaled by one factor on each axis, with no padding."""
        return not any(self.margins) and all(len(axis.source) == 2 for axis in self._axes)

    @property
    def is_plain_crop(self) -> bool:
        """Whether the output is exactly the source's pixels inside `crop`."""
        left, top, right, bottom = self.crop
        edges = [a.source[[0, -1]] * n for a, n in zip(self._axes, self.source_size, strict=True)]
        is_aligned = np.abs(np.subtract(edges, [[top, bottom], [left, right]])).max() < 1e-3
        return bool(self.is_affine and is_aligned and self.size == (bottom - top, right - left))

    def report(self) -> dict[str, Any]:
        """Return the output's size, coordinates, metrics and concerns, serialisable as JSON."""
        metrics = ("kept", "margin", "worst_shape")
        return {
            "width": self.size[1],
            "height": self.size[0],
            "crop": list(self.crop),
            "focus": [round(value, 1) for value in self.focus or ()],
            **{name: round(getattr(self, name), 4) for name in metrics},
            "needs_look": self.needs_look,
            "concerns": list(self.concerns),
            "codes": list(self.codes),
        }

    def resized(self, size: Size) -> "Plan":
        """Return the same layout with an output of `size`, (height, width) in pixels."""
        margins = []
        for old, new, (before, after) in zip(
            self.size, size, (self.margins[:2], self.margins[2:]), strict=True
        ):
            start = min(round(before * new / old), new - 1)
            margins += [start, min(round(after * new / old), new - 1 - start)]
        return replace(self, size=size, margins=cast(Margins, tuple(margins)))

    def warp_pixels(
        self,
        pixels: np.ndarray,
        filter: Filter = "lanczos",
        *,
        fill: Any = None,
        profile: bytes | None = None,
        alpha: bool | None = None,
    ) -> np.ndarray:
        """Warp an (H, W, C) array that covers the whole source, at any resolution.

        `fill` overrides the plan's, and may also be a number, which is stored unchanged. A
        colour is converted to the ICC `profile`; a translucent one adds an alpha channel.
        A second or fourth channel is treated as alpha, unless `alpha` is False.
        """
        fill = self.fill if fill is None else fill
        alpha = px.has_alpha(pixels) and alpha is not False
        return warp_with_margins(
            pixels, self._axes, self.size, self.margins, filter, fill, profile, alpha
        )

    def _rescale_to_source(self, size: Size) -> "Plan":
        """Return the plan for the source resized to `size`, with the output scaled alike."""
        if size == self.source_size:
            return self
        if not has_same_aspect_ratio(size, self.source_size):
            raise InputError(
                f"the plan is for a {format_size(self.source_size)} image, not {format_size(size)}"
            )
        # One factor keeps the output's aspect ratio. An unchanged side's keeps it unchanged.
        axis = max((0, 1), key=lambda n: (self.size[n] == self.source_size[n], size[n]))
        height, width = (
            max(round(side * size[axis] / self.source_size[axis]), 1) for side in self.size
        )
        return replace(self.resized((height, width)), source_size=size, focus=None)

    @overload
    def apply(self, image: Encoded, *, filter: Filter | None = ..., fill: Any = ...) -> bytes: ...
    @overload
    def apply(
        self, image: AnyImage, *, filter: Filter | None = ..., fill: Any = ...
    ) -> AnyImage: ...
    def apply(self, image: Any, *, filter: Filter | None = None, fill: Any = None) -> Any:
        """Warp the planned image, or a mask or map of it, and return the same type.

        Args:
            image: an (H, W) or (H, W, C) array or tensor, a Pillow image, a path or a file's
                bytes, with the source's aspect ratio at any resolution.
            filter: "nearest", "bilinear", "cubic" or "lanczos". By default images get "lanczos",
                labels "nearest" and float maps "bilinear".
            fill: the padding's value: a number, a colour, "blur", "extend" or "clear". By default
                images get the plan's, and masks and maps 0.
        """

        def warp_one_frame(frame: Frame) -> Frame:
            plan = self._rescale_to_source(frame.size)
            return warp_frame(
                frame, plan, *self._choose_filter_and_fill(frame.pixels, filter, fill)
            )

        if isinstance(image, Encoded):
            return rewrite_file(image, warp_one_frame, has_padding=any(self.margins))
        pixels, profile = unpack_image(image)
        plan, is_pillow = self._rescale_to_source(pixels.shape[:2]), isinstance(image, Image.Image)
        indexed = is_pillow and image.mode in ("1", "P")
        filter, fill = self._choose_filter_and_fill(pixels, filter, fill, indexed)
        if indexed and filter == "nearest" and isinstance(fill, Real):
            indices = px.apply_orientation(
                np.atleast_3d(np.asarray(image)), px.read_orientation(image)
            )
            return apply_palette(plan.warp_pixels(indices, filter, fill=fill), image)
        alpha = is_pillow or (self.alpha and pixels.shape[2] == (4 if self.colour else 2))
        warped = plan.warp_pixels(pixels, filter, fill=fill, profile=profile, alpha=alpha)
        return repack_image(warped, profile, image)

    def _choose_filter_and_fill(
        self, pixels: np.ndarray, filter: Filter | None, fill: Any, indexed: bool = False
    ) -> tuple[Filter, Any]:
        """Return `filter` and `fill`, each replaced by a default for `pixels` if it is None."""
        if filter and (fill is not None or not any(self.margins)):
            return filter, 0 if fill is None else fill
        content_type = classify_content(pixels, self.colour, self.sample, indexed)
        if content_type == "unclear":
            if not filter:
                raise InputError(
                    'cannot tell labels from an image here: give filter="nearest" or "lanczos"'
                )
            content_type = "labels" if filter == "nearest" else "picture"
        if fill is None:
            fill = self.fill if content_type == "picture" else 0
        return filter or _FILTERS[content_type], fill

    def _map_coordinates(self, xy: ArrayLike, *, back: bool) -> np.ndarray:
        points, margins = _to_coordinates(xy, 2), (self.margins[:2], self.margins[2:])
        mapped = [
            self._axes[n].map_coordinates(
                points[..., 1 - n], self.source_size[n], self.size[n], margins[n], back=back
            )
            for n in (1, 0)
        ]
        return np.stack(mapped, axis=-1)

    def map_points(self, xy: ArrayLike) -> np.ndarray:
        """Map (N, 2) points from source to output pixels. Cropped points map outside it."""
        return self._map_coordinates(xy, back=False)

    def unmap_points(self, xy: ArrayLike) -> np.ndarray:
        """Map (N, 2) points, as x and y, from output to source pixels."""
        return self._map_coordinates(xy, back=True)

    def map_boxes(self, boxes: ArrayLike) -> np.ndarray:
        """Map (N, 4) boxes (left, top, right, bottom) from source to output pixels, unclipped."""
        corners = _to_coordinates(boxes, 4)
        return self.map_points(corners.reshape(-1, 2)).reshape(corners.shape)

    def unmap_boxes(self, boxes: ArrayLike) -> np.ndarray:
        """Map (N, 4) boxes (left, top, right, bottom) from output to source pixels."""
        corners = _to_coordinates(boxes, 4)
        return self.unmap_points(corners.reshape(-1, 2)).reshape(corners.shape)

    def save(self, path: StrPath | BinaryIO) -> None:
        """Write the plan to `path`, which may also be an open binary file."""
        values = {item.name: getattr(self, item.name) for item in fields(self) if item.init}
        save_arrays(path, FORMAT, to_arrays(values))

    @classmethod
    def load(cls, path: StrPath | BinaryIO) -> "Plan":
        """Read a plan of any released format from `path`, or from an open binary file."""
        arrays = load_arrays(path, FORMAT)
        try:
            return cls(**from_arrays(arrays))
        except (TypeError, ValueError) as error:
            raise InputError(f"{get_file_name(path)}: damaged plan file ({error})") from error
