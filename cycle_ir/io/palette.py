"""Colour quantisation that preserves flat colours exactly, unlike median cut."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from cycle_ir.image import pixels as px

_FREQUENT_CANDIDATE_COUNT = 1024  # palette candidates, besides one per coarse cell
_COARSE_CELL_MASK = 0xF0F0F0F0
_CHUNK_SIZE = 4096


def pack_rgba(pixels: np.ndarray) -> np.ndarray:
    """Pack each pixel's RGBA into a uint32, with 0 for fully transparent pixels."""
    rgba = np.asarray(px.to_pillow(pixels).convert("RGBA"))
    return rgba.view(np.uint32)[..., 0] * (rgba[..., 3] > 0)


def embed_colours(packed: np.ndarray) -> np.ndarray:
    """Return (N, 4) premultiplied coordinates, whose distances approximate visible differences."""
    points = packed.view(np.uint8).reshape(-1, 4).astype(np.float32)
    points[:, :3] = (points[:, :3] - 127.5) * (points[:, 3:] / 255)
    points[:, 3] -= 127.5
    return points


def _select_palette(colours: np.ndarray, counts: np.ndarray, max_colours: int) -> np.ndarray:
    """Greedily select the colour with the largest count-weighted quantisation error."""
    if len(colours) <= max_colours:
        return colours
    order = np.argsort(-counts, kind="stable")
    frequent, rare = order[:_FREQUENT_CANDIDATE_COUNT], order[_FREQUENT_CANDIDATE_COUNT:]
    _, first, cell = np.unique(
        colours[rare] & _COARSE_CELL_MASK, return_index=True, return_inverse=True
    )
    colours = colours[np.concatenate([frequent, rare[first]])]
    weights = np.concatenate([counts[frequent], np.bincount(cell, counts[rare])]).astype(np.float32)
    points = embed_colours(colours).T.copy()
    errors = np.full(len(colours), np.inf, np.float32)
    selected = [int(colours.argmin()) if not colours.all() else 0]  # keep transparency
    while len(selected) < max_colours:
        np.minimum(errors, np.square(points - points[:, selected[-1:]]).sum(axis=0), out=errors)
        selected.append(int((errors * weights).argmax()))
    return np.unique(colours[selected])


def _map_to_palette(packed: np.ndarray, palette: np.ndarray) -> np.ndarray:
    # One lookup per run of equal pixels is fast on flat artwork.
    flat = packed.ravel()
    starts = np.flatnonzero(np.diff(flat, prepend=~flat[:1]))
    colours, inverse = np.unique(flat[starts], return_inverse=True)
    points, palette_points = embed_colours(colours), embed_colours(palette)
    squared_norms, doubled = np.square(palette_points).sum(axis=1), 2 * palette_points.T
    nearest = np.concatenate(
        [
            (squared_norms - points[start : start + _CHUNK_SIZE] @ doubled)
            .argmin(axis=1)
            .astype(np.uint8)
            for start in range(0, len(points), _CHUNK_SIZE)
        ]
    )
    return nearest[inverse].repeat(np.diff(starts, append=flat.size)).reshape(packed.shape)


def quantise_frames(frames: Sequence[np.ndarray], max_colours: int) -> list[Image.Image]:
    """Convert (H, W, C) uint8 `frames` to mode P, with one RGBA palette of `max_colours` <= 256."""
    histograms = [np.unique(pack_rgba(pixels), return_counts=True) for pixels in frames]
    colours, counts = map(np.concatenate, zip(*histograms, strict=True))
    colours, inverse = np.unique(colours, return_inverse=True)
    counts = np.bincount(inverse, counts)
    palette = _select_palette(colours, counts, max_colours)
    # With the background at index 0, its runs continue through PNG's filter bytes.
    palette = palette[np.argsort(-counts[np.searchsorted(colours, palette)], kind="stable")]
    entries = palette.view(np.uint8).reshape(-1, 4)
    entries = entries[:, :3] if entries[:, 3].min() == 255 else entries
    images = [Image.fromarray(_map_to_palette(pack_rgba(pixels), palette)) for pixels in frames]
    for image in images:
        image.putpalette(entries.tobytes(), "RGBA"[: entries.shape[1]])
    return images


def limit_colours(pixels: np.ndarray, max_colours: int | None) -> Image.Image:
    """Convert (H, W, C) uint8 `pixels` to an image with at most `max_colours`; grey stays grey."""
    if not max_colours:
        return px.to_pillow(pixels)
    (image,) = quantise_frames([pixels], max_colours)
    if pixels.shape[2] > 2:
        return image
    if pixels.shape[2] == 1 and set(image.getpalette() or ()) <= {0, 255}:
        return image.convert("1", dither=Image.Dither.NONE)
    return image.convert("LA"[: pixels.shape[2]])


def find_colours(frames: Sequence[np.ndarray]) -> np.ndarray | None:
    """Return the distinct packed colours of (H, W, C) `frames`, or None if there are over 256."""
    colours = np.zeros(0, np.uint32)
    for pixels in frames:
        histogram = px.to_pillow(pixels).getcolors() if pixels.dtype == np.uint8 else None
        if not histogram:
            return None
        row = np.array([colour for _, colour in histogram], np.uint8).reshape(1, len(histogram), -1)
        if len(colours := np.union1d(colours, pack_rgba(row))) > 256:
            return None
    return colours
