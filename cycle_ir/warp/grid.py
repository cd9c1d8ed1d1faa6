"""The grid warp, in which each strip of rows and of columns has its own scale, and its inverse."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Real

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from cycle_ir.errors import InputError
from cycle_ir.models.arguments import check_static_size
from cycle_ir.warp.filters import Filter, get_kernel
from cycle_ir.warp.resampling import resample_axis
from cycle_ir.warp.sampling import apply_scales, compute_footprints, sanitise_scales, snap_centres


def _check_scales(scales: ArrayLike, name: str) -> Array:
    """Return the argument `name` as an array. Its values can be checked only if it is concrete."""
    array = jnp.asarray(scales)
    if array.ndim != 1 or not array.size:
        raise InputError(f"{name} must have shape (N,) with N at least 1, not {array.shape}")
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(scales)):
        values = np.asarray(scales, float)
        if not (values.min() >= 0 and 0 < values.max() < math.inf):
            raise InputError(
                f"{name} must be finite scales, none negative and not all 0, "
                f"not {values.min():g} to {values.max():g}"
            )
    return array


@partial(jax.jit, static_argnums=(2, 3, 4, 5))
def _warp_axis(
    image: Array, scales: Array, axis: int, length: int, filter: Filter, max_filter_scale: float
) -> Array:
    footprint = compute_footprints(scales, jnp.arange(length), image.shape[axis], length)
    return resample_axis(image, axis, *footprint, filter, max_filter_scale)


@partial(jax.jit, static_argnums=(2, 3, 4, 5))
def _unwarp_axis(
    image: Array, scales: Array, axis: int, length: int, filter: Filter, max_filter_scale: float
) -> Array:
    indices, warped_length = np.arange(length), image.shape[axis]
    fractions = jnp.asarray((indices + np.array([[0], [0.5], [1]])) / length, scales.dtype)
    start, centre, end = apply_scales(scales, fractions).clip(0, 1) * warped_length
    footprint = snap_centres(centre, warped_length), end - start
    restored = resample_axis(image, axis, *footprint, filter, max_filter_scale)
    is_kept = sanitise_scales(scales)[(2 * indices + 1) * len(scales) // (2 * length)] > 0
    return jnp.where(jnp.expand_dims(is_kept, (1 - axis, 2)), restored, 0)


def _resample_image(
    resample: Callable[..., Array],
    image: ArrayLike,
    rows: ArrayLike,
    columns: ArrayLike,
    size: tuple[int, int],
    filter: Filter,
    antialias: bool,
    max_squeeze: float,
) -> Array:
    """Check the arguments, and apply `resample` to each axis, the more reduced one first."""
    image = jnp.asarray(image)
    if image.ndim not in (2, 3) or not image.size:
        raise InputError(f"image must have shape (H, W) or (H, W, C), not {image.shape}")
    if not (isinstance(max_squeeze, Real) and 0 < max_squeeze < math.inf):
        raise InputError(f"max_squeeze must be a static positive number, not {max_squeeze!r}")
    get_kernel(filter)
    scales = _check_scales(rows, "rows"), _check_scales(columns, "columns")
    dtype = jnp.promote_types(image.dtype, jnp.float32)
    values = jnp.atleast_3d(image).astype(dtype)
    for axis in sorted((0, 1), key=lambda axis: size[axis] / image.shape[axis]):
        reduction = max(image.shape[axis] / size[axis], 1)
        max_filter_scale = reduction * max_squeeze if antialias and filter != "nearest" else 1
        axis_scales = scales[axis].astype(dtype)
        values = resample(values, axis_scales, axis, size[axis], filter, max(max_filter_scale, 1))
    return _cast_pixels(values.reshape(*size, *image.shape[2:]), image.dtype)


def grid_warp(
    image: ArrayLike,
    rows: ArrayLike,
    columns: ArrayLike,
    size: tuple[int, int],
    *,
    filter: Filter = "bilinear",
    antialias: bool = True,
    max_squeeze: float = 3.0,
) -> Array:
    """Resize each of an image's equal strips of rows and of columns by its own scale.

    Args:
      image: (H, W) or (H, W, C), of any real type and range.
      rows: (R,) scales of R equal horizontal strips. A strip gets a fraction of the output
        height in proportion to its scale; a scale of 0 removes it. None may be negative, nor
        all 0; if they are traced, negative ones count as 0, and all 0 as uniform.
      columns: (K,) scales of K equal vertical strips, likewise.
      size: the output's (height, width), static.
      filter: "nearest", "bilinear", "cubic" or "lanczos".
      antialias: whether the filter widens where the image is reduced.
      max_squeeze: the widest filter, as a multiple of the axis's overall reduction. It fixes
        the number of taps, so the cost grows with it.

    Returns:
      (height, width) or (height, width, C), in the type of `image`. Integers are rounded;
      floats are not clipped.
    """
    size = check_static_size(size, "size")
    return _resample_image(_warp_axis, image, rows, columns, size, filter, antialias, max_squeeze)


def grid_unwarp(
    image: ArrayLike,
    rows: ArrayLike,
    columns: ArrayLike,
    source_size: tuple[int, int],
    *,
    filter: Filter = "bilinear",
    antialias: bool = True,
    max_squeeze: float = 3.0,
) -> Array:
    """Invert `grid_warp`: resample a warped image, or a map of it, onto the source's pixels.

    Args:
      image: (h, w) or (h, w, C), of any real type and range, at any resolution.
      rows: (R,) scales that `grid_warp` was given.
      columns: (K,) scales that `grid_warp` was given.
      source_size: the output's (H, W), static.
      filter: as in `grid_warp`.
      antialias: as in `grid_warp`.
      max_squeeze: as in `grid_warp`.

    Returns:
      (H, W) or (H, W, C), in the type of `image`. A pixel whose centre lies in a strip of scale 0
      is 0.
    """
    size = check_static_size(source_size, "source_size")
    return _resample_image(_unwarp_axis, image, rows, columns, size, filter, antialias, max_squeeze)


def warp_points(
    points: ArrayLike,
    rows: ArrayLike,
    columns: ArrayLike,
    source_size: tuple[int, int] | ArrayLike,
    size: tuple[int, int] | ArrayLike,
) -> Array:
    """Map source points to where `grid_warp` moves them.

    Args:
      points: (..., 2) x and y, from (0, 0) at the top left corner to (W, H).
      rows: (R,) scales, as in `grid_warp`.
      columns: (K,) scales, as in `grid_warp`.
      source_size: the source's (H, W). It may be traced.
      size: the output's (height, width). It may be traced.

    Returns:
      (..., 2) floats: x and y in the output. A point in a cropped border lands outside it, and one
      in a removed inner strip lands on the seam.
    """
    points = jnp.asarray(points)
    if points.shape[-1:] != (2,):
        raise InputError(f"points must have shape (..., 2), not {points.shape}")
    dtype = jnp.promote_types(points.dtype, jnp.float32)
    source_lengths, lengths = jnp.asarray(source_size, dtype), jnp.asarray(size, dtype)
    for name, value in (("source_size", source_lengths), ("size", lengths)):
        if value.shape != (2,):
            raise InputError(f"{name} must be (height, width), not of shape {value.shape}")
    scales = _check_scales(rows, "rows"), _check_scales(columns, "columns")
    y, x = (
        lengths[axis]
        * apply_scales(scales[axis].astype(dtype), points[..., 1 - axis] / source_lengths[axis])
        for axis in (0, 1)
    )
    return jnp.stack([x, y], axis=-1)


def _cast_pixels(values: Array, dtype: jnp.dtype) -> Array:
    if dtype == jnp.bool_:
        return values > 0.5
    if jnp.issubdtype(dtype, jnp.integer):
        limits = jnp.iinfo(dtype)
        values = jnp.clip(jnp.round(values), float(limits.min), float(limits.max))
    return values.astype(dtype)
