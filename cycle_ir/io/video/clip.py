"""The properties of a video stream, and its frames as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from cycle_ir.image.colour import HLG, PQ, Cicp, build_cicp_profile
from cycle_ir.image.sizes import Size

# Code points of ITU-T H.273, which FFmpeg shares.
BT709, UNSPECIFIED, BT601, BT2020 = 1, 2, 6, 9
LIMITED_RANGE, FULL_RANGE = 1, 2


class ColourTags(NamedTuple):
    """H.273 code points."""

    matrix: int
    range: int
    primaries: int
    transfer: int


@dataclass(frozen=True)
class Clip:
    path: Path
    stream_index: int  # of the main video stream
    size: Size  # as displayed: oriented, in square pixels
    orientation: int  # as in EXIF
    is_high_bit_depth: bool  # more than 8 bits
    colour: ColourTags
    crop: tuple[int, ...]  # the container's: top, bottom, left and right, in stored pixels
    time_base: Fraction
    start_time: Fraction  # in seconds; subtracted from the timestamps of every stream
    end_pts: int | None  # the end of the last frame, in `time_base`, if the header has it
    frame_rate: Fraction  # the average, in frames per second
    frame_count: int | None  # an estimate from the header
    light_levels: dict[str, bytes]  # FFmpeg's side data about HDR mastering, by type

    @property
    def pixel_format(self) -> str:
        return "yuv420p10le" if self.is_high_bit_depth else "yuv420p"

    @property
    def profile(self) -> bytes | None:
        """The ICC profile of HDR or wide-gamut RGB. Other video colour spaces are near sRGB."""
        primaries, transfer = self.colour.primaries, self.colour.transfer
        needs_profile = transfer in (PQ, HLG) or primaries >= BT2020
        return build_cicp_profile(Cicp(primaries, transfer)) if needs_profile else None

    @property
    def matrix(self) -> int:
        """The tagged matrix coefficients, or else those that players assume."""
        return guess_matrix(self.size) if self.colour.matrix == UNSPECIFIED else self.colour.matrix


def guess_matrix(size: Size) -> int:
    """Return the matrix code point that players assume for untagged (height, width) `size`."""
    return BT709 if size[0] > 576 or size[1] >= 1280 else BT601


def get_plane_views(frame: av.VideoFrame) -> list[np.ndarray]:
    """Return an (H, W, 1) uint8 or uint16 view of each plane of the planar `frame`."""
    dtype = np.uint16 if frame.format.components[0].bits > 8 else np.uint8
    return [
        np.frombuffer(memoryview(plane), dtype).reshape(plane.height, -1, 1)[:, : plane.width]
        for plane in frame.planes
    ]


def get_scaler_matrix(matrix: int) -> int:
    """Return the code point by which libswscale knows the H.273 `matrix`."""
    return {BT601: 5, 10: BT2020}.get(matrix, matrix if matrix in (1, 4, 5, 7, 9) else BT709)


def rgb_to_yuv(rgb: Sequence[int], clip: Clip) -> list[int]:
    """Return Y, U and V at the bit depth of `clip`, for `rgb` (0..255) in its colour space."""
    swatch = av.VideoFrame.from_ndarray(np.full((2, 2, 3), rgb, np.uint8)).reformat(
        format=clip.pixel_format,
        dst_colorspace=get_scaler_matrix(clip.matrix),
        dst_color_range=clip.colour.range or LIMITED_RANGE,
    )
    return [int(plane[0, 0, 0]) for plane in get_plane_views(swatch)]
