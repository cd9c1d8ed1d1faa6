"""The generated fills of `margins.py` in JAX, for padding whose width is traced."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cycle_ir.warp.extension import extrapolate_background, get_sampled_rows
from cycle_ir.warp.margins import get_blur_grid
from cycle_ir.warp.matrices import multiply_image


def get_interior_mask(margins: Array, length: int) -> Array:
    """Return (length,) booleans: which pixels lie between the (2,) `margins` of an axis."""
    indices = jnp.arange(length)
    return (indices >= margins[0]) & (indices < length - margins[1])


def render_blur(canvas: Array, margins: Array) -> Array:
    """Return the interior of an (H, W, C) `canvas`, enlarged to cover it and blurred.

    `margins` is (2, 2), in pixels. Alpha, if there is any, is premultiplied.
    """
    size = canvas.shape[0], canvas.shape[1]
    interior_size = jnp.array(size) - margins.sum(axis=1)
    zoom = (jnp.array(size) / interior_size).max()
    sigma, knots = get_blur_grid(size)

    def compute_weights(
        targets: Array | np.ndarray, sources: Array | np.ndarray, mask: Array | None = None
    ) -> Array:
        distance = (targets[:, None] - sources[None]) / sigma
        return jax.nn.softmax(-0.5 * distance**2, where=None if mask is None else mask[None])

    reducing, enlarging = [], []
    for axis, length in enumerate(size):
        centres = np.arange(length) + 0.5
        positions = (centres - margins[axis, 0] - interior_size[axis] / 2) * zoom + length / 2
        mask = get_interior_mask(margins[axis], length)
        if axis == 0:  # as in NumPy, which does not read the rows beyond the canvas
            mask &= jnp.abs(positions - length / 2) <= length / 2 + zoom
        reducing.append(compute_weights(knots[axis], positions, mask))
        enlarging.append(compute_weights(centres, knots[axis]))
    coarse = multiply_image(canvas, reducing[0], reducing[1])
    return multiply_image(coarse, enlarging[0], enlarging[1])


def _extend_rows(canvas: Array, margins: Array, white: float) -> Array:
    """Fill the (2,) `margins` above and below the interior of `canvas`."""
    row_count, indices = len(canvas) - margins.sum(), jnp.arange(len(canvas))
    edges, inward = jnp.stack([margins[0], len(canvas) - 1 - margins[1]]), jnp.array([1, -1])

    def extrapolate_side(edge: Array, direction: Array) -> tuple[Array, Array]:
        distances = (edge - indices) * direction
        rows = canvas[edge + direction * get_sampled_rows(row_count)]
        weights, lines = extrapolate_background(rows, row_count, distances.clip(1), white)
        return weights * (distances > 0)[:, None], lines

    weights, lines = jax.vmap(extrapolate_side)(edges, inward)
    # Four terms, written out so that they fuse with the selection.
    padding = sum(
        weights[side, :, line, None, None] * lines[side, line][None]
        for side, line in np.ndindex(2, 2)
    )
    return jnp.where(get_interior_mask(margins, len(canvas))[:, None, None], canvas, padding)


def render_extension(canvas: Array, margins: Array, white: float) -> Array:
    """Return an (H, W, C) `canvas` with its background extrapolated into the (2, 2) `margins`."""
    canvas = _extend_rows(canvas, margins[0], white)
    return _extend_rows(canvas.swapaxes(0, 1), margins[1], white).swapaxes(0, 1)
