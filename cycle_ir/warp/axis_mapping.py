"""The mapping between source and output coordinates along one axis, in NumPy."""

from typing import NamedTuple

import numpy as np

# In source pixels. A point within `_WINDOW_TOLERANCE` of the crop window counts as inside it.
# Beyond that, the mapping crosses the padding in `_PADDING_STEP`, so no real point lands there.
_WINDOW_TOLERANCE, _PADDING_STEP = 1e-3, 1e-7


class Axis(NamedTuple):
    """A piecewise linear mapping of the crop window, given by its ascending knots."""

    source: np.ndarray  # fractions of the source length
    output: np.ndarray  # fractions of the output length without padding, from 0 to 1

    @classmethod
    def from_scales(cls, scales: np.ndarray, start: float = 0, stop: float = 1) -> "Axis":
        """Build the mapping for the (N,) `scales` of equal strips, cropped to a window.

        `start` and `stop` are the window's ends, as fractions of the source length.
        """
        if 0 <= start < stop <= 1 and 0 < scales.min() == scales.max():  # most axes: a shortcut
            return cls(np.array([start, stop], float), np.array([0.0, 1.0]))
        edges = np.arange(len(scales) + 1) / len(scales)
        visible = np.flatnonzero((scales > 0) & (edges[1:] > start) & (edges[:-1] < stop))
        if not (len(visible) and start < stop):
            raise ValueError(f"window [{start}, {stop}] contains no strip with a positive scale")
        scales, edges = scales[visible[0] : visible[-1] + 1], edges[visible[0] : visible[-1] + 2]
        run_starts = np.flatnonzero(np.diff(scales, prepend=-1))
        source = np.append(edges[run_starts], edges[-1]).clip(start, stop)
        output = np.append(0, np.cumsum(np.diff(source) * scales[run_starts]))
        return cls(source, output / output[-1])

    def compute_footprints(self, source_length: int, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the centre and the extent, in source pixels, of each of `length` outputs."""
        fractions = np.arange(2 * length + 1) / (2 * length)
        positions = np.interp(fractions, self.output, self.source * source_length)
        return positions[1::2], positions[2::2] - positions[:-1:2]

    def map_coordinates(
        self,
        positions: np.ndarray,
        source_length: int,
        length: int,
        margins: tuple[int, ...],
        *,
        back: bool = False,
    ) -> np.ndarray:
        """Map `positions` from source pixels to output pixels, or the reverse if `back`.

        `length` includes the two `margins`. Outside the window, the end slopes are extrapolated.
        """
        source = self.source * source_length
        output = margins[0] + self.output * (length - sum(margins))
        slopes = np.diff(output)[[0, -1]] / np.diff(source)[[0, -1]]
        for end, outward, border in ((0, -1, 0), (-1, 1, length)):
            if 0 < self.source[end] < 1 and margins[end]:  # cropped points skip the padding
                before = source[end] + outward * (_WINDOW_TOLERANCE + np.array([0, _PADDING_STEP]))
                after = np.array([output[end], border]) + outward * _WINDOW_TOLERANCE * slopes[end]
                source, output = np.sort([*source, *before]), np.sort([*output, *after])
        old, new, slopes = (output, source, 1 / slopes) if back else (source, output, slopes)
        excess = np.minimum(positions - old[0], 0), np.maximum(positions - old[-1], 0)
        return np.interp(positions, old, new) + excess[0] * slopes[0] + excess[1] * slopes[1]
