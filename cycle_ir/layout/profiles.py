"""Projections of maps and boxes onto the two axes, from which the energy is built.

A profile is (2, count): a value for each of `count` equal strips of rows, then of columns.
"""

from functools import cache

import numpy as np

from cycle_ir.layout.arrays import (
    Array,
    clip_values,
    compute_ramp,
    get_namespace,
    is_known_zero,
    reduce_max,
)


@cache
def get_boundaries(count: int) -> np.ndarray:
    """Return the (count + 1,) boundaries of `count` equal strips of 0..1."""
    return np.arange(count + 1, dtype=np.float32) / count


@cache
def get_centres(count: int) -> np.ndarray:
    """Return the (count,) centres of `count` equal strips of 0..1."""
    return (np.arange(count, dtype=np.float32) + 0.5) / count


@cache
def get_distances(count: int) -> np.ndarray:
    """Return the (count, count) distances between the centres of `count` strips."""
    return np.abs(get_centres(count)[:, None] - get_centres(count))


def resample_nearest(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the 2-D map `cells` at `shape`, by nearest-neighbour sampling."""
    pairs = zip(shape, cells.shape, strict=True)
    return cells[np.ix_(*((2 * np.arange(new) + 1) * old // (2 * new) for new, old in pairs))]


def measure_lengths(spans: Array) -> Array:
    """Return the (...) lengths of (..., 2) `spans`, each a start and a stop."""
    return spans[..., 1] - spans[..., 0]


def project_mean(cells: Array) -> Array:
    """Return the profile of the row and column means of the square map `cells`."""
    return get_namespace(cells).stack([cells.sum(axis=1), cells.sum(axis=0)]) / len(cells)


def project_max(cells: Array) -> Array:
    """Return the profile of the row and column maxima of the square map `cells`."""
    return get_namespace(cells).stack([reduce_max(cells, 1), reduce_max(cells, 0)])


def project_mass(cells: Array) -> Array:
    """Return a profile that sums to 1: half by area, half by extent, so that thin parts count."""
    area, extent = project_mean(cells), project_max(cells)
    return sum(part / (2 * part.sum(axis=1, keepdims=True) + 1e-6) for part in (area, extent))


def dilate_profile(profile: Array, radius: Array) -> Array:
    """Return `profile` with each value extended to both sides, falling to 0 over `radius`."""
    if is_known_zero(profile):
        return profile
    falloff = 1 - get_distances(profile.shape[1]) / radius  # a negative one never is the maximum
    return reduce_max(profile[:, :, None] * falloff[None], 1)


def measure_cover(spans: Array, count: int) -> Array:
    """Return (N, 2, count): the fraction of each strip that each of (N, 2, 2) `spans` covers."""
    edges = clip_values(get_boundaries(count)[None, None], spans[..., :1], spans[..., 1:])
    return count * (edges[..., 1:] - edges[..., :-1])


def spread_costs(spans: Array, costs: Array, count: int) -> Array:
    """Return the profile of (N, 1) or (N, 2) `costs`, each spread evenly over its span."""
    densities = costs / (count * measure_lengths(spans) + 1e-3)
    return (measure_cover(spans, count) * densities[..., None]).sum(axis=0)


def measure_depth(spans: Array, positions: np.ndarray) -> Array:
    """Return (N, 2, P): how far inside each span each of (P,) `positions` is; negative outside."""
    positions = positions[None, None]
    return get_namespace(spans).minimum(positions - spans[..., :1], spans[..., 1:] - positions)


def compute_cut_costs(spans: Array, costs: Array, fringe: float, count: int) -> Array:
    """Return (2, count + 1): the greatest of (N, 1) or (N, 2) `costs` that a boundary runs through.

    A cost counts fully once the boundary is the fraction `fringe` of its span deep.
    """
    depth = measure_depth(spans, get_boundaries(count))
    full_depth = fringe * measure_lengths(spans)[..., None] + 1e-4
    return (compute_ramp(depth, 0, full_depth) * costs[..., None]).max(axis=0)


def to_boundaries(profile: Array) -> Array:
    """Return the lesser of each boundary's two strips. The image's own edge cuts nothing."""
    xp, zeros = get_namespace(profile), np.zeros((2, 1), np.float32)
    return xp.concat([zeros, xp.minimum(profile[:, 1:], profile[:, :-1]), zeros], axis=1)
