"""The source coordinates of output pixels along one axis, in differentiable JAX."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def sanitise_scales(scales: Array) -> Array:
    """Treat negative and NaN scales as 0, and all zeros as uniform. Traced ones cannot raise."""
    scales = jnp.where(scales >= 0, scales, 0)
    return jnp.where(scales.sum() > 0, scales, 1)


def apply_scales(scales: Array, source_fraction: Array) -> Array:
    """Map `source_fraction`, of any shape, to fractions of the output length.

    `scales` are the (N,) scales of equal strips. The first and the last positive scale are
    extrapolated, so that a position in a cropped end maps outside 0..1.
    """
    scales = sanitise_scales(scales)
    starts = jnp.cumulative_sum(scales, include_initial=True)
    position = source_fraction * len(scales)
    first, last = jnp.argmax(scales > 0), len(scales) - 1 - jnp.argmax(scales[::-1] > 0)
    strip = jnp.clip(jnp.floor(position).astype(int), first, last)
    return (starts[strip] + (position - strip) * scales[strip]) / starts[-1]


def invert_scales(scales: Array, output_fraction: Array) -> Array:
    """Map `output_fraction`, of any shape and in 0..1, to fractions of the source length.

    `scales` are the (N,) scales of equal strips. No result lies inside a strip of scale 0.
    """
    scales = sanitise_scales(scales)
    ends = jnp.cumsum(scales)
    position = output_fraction * ends[-1]

    # Sums round differently from entry to entry, so the search may stop at a strip of scale 0.
    # It is replaced by the last positive strip before it, or else by the first.
    is_positive = scales > 0
    substitute = jax.lax.cummax(
        jnp.where(is_positive, jnp.arange(len(scales)), jnp.argmax(is_positive))
    )
    index = jnp.searchsorted(ends, position, side="right", method="scan_unrolled")
    strip = substitute[jnp.minimum(index, len(scales) - 1)]
    offset = 1 + (position - ends[strip]) / scales[strip]
    offset = jnp.where(jnp.abs(offset - 0.5) < 0.51, offset, jnp.clip(offset, 0, 1))
    return (strip + offset) / len(scales)


def snap_centres(centre: Array, source_length: ArrayLike) -> Array:
    """Undo the rounding error that would push an identity warp off the pixel centres."""
    error = jnp.floor(centre) + 0.5 - centre
    tolerance = 4 * jnp.finfo(centre.dtype).eps * source_length
    return centre + jax.lax.stop_gradient(jnp.where(jnp.abs(error) < tolerance, error, 0))


def compute_footprints(
    scales: Array, outputs: Array, source_length: ArrayLike, output_length: ArrayLike
) -> tuple[Array, Array]:
    """Return the centre and the extent, in source pixels, of each pixel index in `outputs`."""
    fractions = (outputs[None] + jnp.array([[0.0], [0.5], [1.0]], scales.dtype)) / output_length
    start, centre, end = invert_scales(scales, fractions) * source_length
    return snap_centres(centre, source_length), end - start
