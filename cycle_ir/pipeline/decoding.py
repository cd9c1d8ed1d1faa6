"""Chooses the scales at which a file is decoded, where its codec can decode at a reduced size.

The analysis reads a decode whose scale depends on the file alone, so that the layout does not
depend on the requested sizes. The warp reads the smallest decode that has enough detail.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from cycle_ir.image.sizes import Size, Target
from cycle_ir.io.picture import Picture
from cycle_ir.io.read import decode_picture
from cycle_ir.runtime.threads import start_in_thread

if TYPE_CHECKING:
    from cycle_ir.pipeline.plan import Plan

_REDUCTIONS = (8, 4, 2, 1)  # JPEG's scale denominators
# A 1/8 decode with this many pixels, and this short side, covers the network's input.
_MIN_ANALYSED_AREA, _MIN_ANALYSED_SIDE = 90_000, 160
_MIN_OVERSAMPLING = 4 / 3  # decoded pixels per output pixel, along each axis


def _choose_analysis_reduction(size: Size) -> int:
    """Return 8 or 1. A scale between them saves less than the second decode costs."""
    height, width = size[0] // 8, size[1] // 8
    is_large = height * width >= _MIN_ANALYSED_AREA and min(height, width) >= _MIN_ANALYSED_SIDE
    return 8 if is_large else 1


def _choose_warp_reduction(scale: float) -> int:
    """Return the largest reduction for an output with `scale` pixels per source pixel."""
    return next((n for n in _REDUCTIONS if n * scale * _MIN_OVERSAMPLING <= 1), 1)


def _predict_warp_reduction(source_size: Size, size: Size) -> int:
    """Return the reduction for the largest crop of `source_size` that fills `size`."""
    return _choose_warp_reduction(max(size[0] / source_size[0], size[1] / source_size[1]))


def _reduce_size(size: Size, reduction: int) -> Size:
    return max(size[0] // reduction, 1), max(size[1] // reduction, 1)


def _measure_scale(plan: "Plan") -> float:
    """Return the output pixels per source pixel, along the axis that has more."""
    left, top, right, bottom = plan.crop
    height, width = plan.size[0] - sum(plan.margins[:2]), plan.size[1] - sum(plan.margins[2:])
    return max(height / (bottom - top), width / (right - left))


class ImageDecoder:
    """Decodes the file `data` for the analysis now, and for the warp on demand.

    The decodes that `targets` will probably need start in other threads, beside the analysis.
    That only saves time: an output never depends on which other `targets` are given.
    """

    def __init__(self, data: bytes, targets: Sequence[Target] = ()) -> None:
        self._data = data
        self._analysis_reduction: int | None = None  # None if the codec decodes only at full size
        self._decodes: dict[int, Callable[[], Picture]] = {}
        self.analysis_picture = decode_picture(data, partial(self._choose_analysis_size, targets))

    def _choose_analysis_size(self, targets: Sequence[Target], size: Size) -> Size:
        """Called by the codec once it has read the header: the earliest time to start a thread."""
        self._analysis_reduction = _choose_analysis_reduction(size)
        for target in targets:
            self._start_decode(_predict_warp_reduction(size, target.resolve(size)))
        return _reduce_size(size, self._analysis_reduction)

    def _start_decode(self, reduction: int) -> None:
        if reduction != self._analysis_reduction and reduction not in self._decodes:
            get_min_size = partial(_reduce_size, reduction=reduction)
            self._decodes[reduction] = start_in_thread(
                partial(decode_picture, self._data, get_min_size)
            )

    def decode_at(self, reduction: int) -> Picture:
        """Return the image at 1 / `reduction` of its size, or larger if the codec cannot reduce."""
        if self._analysis_reduction in (None, reduction):
            return self.analysis_picture
        self._start_decode(reduction)
        return self._decodes[reduction]()

    def decode_for_plans(self, plans: Sequence["Plan"]) -> Picture:
        """Return the image with enough detail for `plans`, one for each frame or page."""
        scale = max(map(_measure_scale, plans))
        reduction = _predict_warp_reduction(plans[0].source_size, plans[0].size)
        if reduction * scale > 1:  # it would be enlarged
            reduction = _choose_warp_reduction(scale)
        return self.decode_at(reduction)
