"""One axis of a warp as spans of small matrices, each span one batched matrix product."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cycle_ir.runtime.matmul import multiply_matrices
from cycle_ir.warp.axis_mapping import Axis
from cycle_ir.warp.filters import Filter, compute_filter_scale, compute_tap_weights, get_kernel

_COPY_TOLERANCE = 0.01  # an output within this distance of a pixel centre copies that pixel
_MIN_COPY_LENGTH = 32
_MAX_WINDOW_OVERHEAD = 1.5  # a window's length over the length that its outputs read


class Span(NamedTuple):
    """Consecutive outputs. Each block of them reads a window, `stride` after the previous one."""

    source: range  # may exceed the image's bounds, where the weights are 0
    output: range
    weights: np.ndarray | None = None  # (blocks, outputs, window); None if the source is copied
    stride: int = 0

    def interleave_channels(self, channels: int) -> "Span":
        """Return the span for rows of pixels with `channels` interleaved values each."""
        if self.weights is None:
            return self
        blocks, outputs, window = self.weights.shape
        interleaved_weights = np.zeros((blocks, window * channels, outputs * channels), np.float32)
        for channel in range(channels):
            interleaved_weights[:, channel::channels, channel::channels] = self.weights.mT
        return self._replace(weights=interleaved_weights.mT, stride=self.stride * channels)

    def filter_values(self, values: np.ndarray, axis: int) -> np.ndarray:
        """Filter a contiguous float32 matrix along `axis`, keeping the last block's excess."""
        if self.weights is None:
            return values
        blocks, outputs, window = self.weights.shape
        other_length = values.shape[1 - axis]
        shape = (other_length, blocks * outputs) if axis else (blocks * outputs, other_length)
        result = np.empty(shape, np.float32)
        axis_stride, other_stride = values.strides[axis], values.strides[1 - axis]
        strides = self.stride * axis_stride, axis_stride, other_stride
        windows = np.ndarray((blocks, window, other_length), np.float32, values, strides=strides)
        multiply_matrices(
            self.weights, windows, result.swapaxes(0, axis).reshape(blocks, outputs, other_length)
        )
        return result

    def split_copy(self, length: int) -> list["Span"]:
        """Split a copied span into parts of at most `length`. A filtered span stays whole."""
        if self.weights is not None:
            return [self]
        cuts = (slice(start, start + length) for start in range(0, len(self.output), length))
        return [Span(self.source[cut], self.output[cut]) for cut in cuts]


def _find_runs(centre: np.ndarray, filter_scale: np.ndarray) -> Iterator[tuple[int, int, bool]]:
    """Yield (start, stop, is_copy) for runs of outputs; a copy is consecutive source pixels."""
    is_aligned = (np.abs(centre - np.floor(centre) - 0.5) < _COPY_TOLERANCE) & (
        filter_scale < 1 + _COPY_TOLERANCE
    )
    if is_aligned.all() and np.array_equal(np.diff(centre.astype(int)), np.ones(len(centre) - 1)):
        yield 0, len(centre), True
        return
    # An enlargement may hit a pixel's centre occasionally, but never twice in succession.
    is_consecutive = is_aligned[1:] & is_aligned[:-1] & (np.diff(centre) > 0.5)
    copies = np.flatnonzero(np.diff(is_consecutive, prepend=False, append=False)).reshape(-1, 2)
    copies[:, 1] += 1
    copies = copies[copies[:, 1] - copies[:, 0] >= _MIN_COPY_LENGTH]
    for index, (start, stop) in enumerate(pairwise([0, *copies.ravel().tolist(), len(centre)])):
        if start < stop:
            yield start, stop, index % 2 == 1


def build_spans(
    axis: Axis, source_length: int, length: int, filter: Filter, block_size: int, max_extent: int
) -> list[Span]:
    """Cover `length` outputs with spans, in blocks of `block_size` outputs.

    A filtered span reads up to `max_extent` source pixels, or three windows if that is more.
    """
    start, stop = (axis.source[[0, -1]] * source_length).tolist()
    first = round(start)
    error = max(abs(start - first), abs(stop - first - length))
    if len(axis.source) == 2 and error < _COPY_TOLERANCE:  # a plain crop
        return [Span(range(first, first + length), range(length))]
    centre, extent = axis.compute_footprints(source_length, length)
    filter_scale = compute_filter_scale(extent)
    radius = get_kernel(filter).radius * filter_scale
    firsts = np.maximum(np.floor(centre - radius + 0.5), 0).astype(int)
    ends = np.minimum(np.ceil(centre + radius - 0.5), source_length).astype(int)

    def build_filtered_spans(indices: np.ndarray) -> Iterator[Span]:
        first, end = firsts[indices].min(axis=1), ends[indices].max(axis=1)
        count, read_length = len(indices), int((end - first).max())
        stride = max(round(int(first[-1] + end[-1] - first[0] - end[0]) / 2 / max(count - 1, 1)), 0)
        steps = stride * np.arange(count)
        origin = int((first - steps).min())
        window = int((end - steps).max()) - origin
        parts = -(-stride * count // max(max_extent, 3 * read_length))
        if count > 1 and (parts > 1 or window > _MAX_WINDOW_OVERHEAD * read_length):
            for part in np.array_split(indices, max(parts, 2)):
                yield from build_filtered_spans(part)
            return
        taps = np.add.outer(origin + steps, np.arange(window), dtype=np.float32)[:, None]
        footprint = centre[indices].astype(np.float32), filter_scale[indices]
        yield Span(
            range(origin, origin + int(steps[-1]) + window),
            range(indices[0, 0], indices[-1, -1] + 1),
            compute_tap_weights(filter, taps, source_length, *footprint),
            stride,
        )

    spans = []
    for start, stop, is_copy in _find_runs(centre, filter_scale):
        if is_copy:
            first = int(centre[start])
            spans.append(Span(range(first, first + stop - start), range(start, stop)))
        else:
            indices = np.arange(start, stop, block_size)[:, None] + np.arange(
                min(block_size, stop - start)
            )
            spans += build_filtered_spans(np.minimum(indices, stop - 1))
    return spans
