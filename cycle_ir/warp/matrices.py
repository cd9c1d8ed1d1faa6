"""The warp as two dense matrix products, for accelerators.

The cost does not depend on the scales, so no filter has to be truncated, and a GPU runs it on its
matrix units. On a CPU, `grid_warp` and the NumPy warp are much faster.
"""

import jax.numpy as jnp
from jax import Array
from jax.lax import PrecisionLike

from cycle_ir.image.sizes import Size
from cycle_ir.warp.filters import compute_filter_scale, compute_tap_weights
from cycle_ir.warp.sampling import apply_scales, compute_footprints
from cycle_ir.warp.seams import compute_seam_blend, get_collapse_threshold


def multiply_image(
    image: Array, vertical: Array, horizontal: Array, precision: PrecisionLike = None
) -> Array:
    """Apply (h, H) `vertical` and (w, W) `horizontal` weights to an (H, W, C) `image`."""
    # Planar, so that both are plain matrix products with no 3-element minor axis.
    planes = jnp.moveaxis(image, 2, 0)
    planes = jnp.einsum("ih,chw,jw->cij", vertical, planes, horizontal, precision=precision)
    return jnp.moveaxis(planes, 0, 2)


def compute_warp_matrices(
    scales: Array, window: Array, margins: Array, source_size: Size, size: Size
) -> tuple[Array, Array]:
    """Return the Lanczos weights (height, H) and (width, W) of a layout.

    Args:
      scales: (2, N) scales of equal strips of rows and of columns.
      window: (2, 2) start and stop of the crop on each axis, as fractions of the source.
      margins: (2, 2) padding before and after on each axis, in pixels. It repeats the edge pixel.
      source_size: (H, W).
      size: (height, width), padding included.
    """
    footprints, medians = [], []
    for axis in (0, 1):
        indices, length = jnp.arange(size[axis]), size[axis] - margins[axis].sum()
        start, stop = apply_scales(scales[axis], window[axis]).clip(0, 1)
        uncropped_length = length / (stop - start)
        outputs = (indices - margins[axis, 0]).clip(0, length - 1)
        centre, extent = compute_footprints(
            scales[axis], outputs + start * uncropped_length, source_size[axis], uncropped_length
        )
        footprints.append((centre, extent))
        is_inside = outputs == indices - margins[axis, 0]
        medians.append(jnp.nanmedian(jnp.where(is_inside, extent, jnp.nan)))
    threshold = get_collapse_threshold(jnp.stack(medians))

    def compute_matrix(axis: int) -> Array:
        (centre, extent), taps = footprints[axis], jnp.arange(source_size[axis])[None]
        filter_scale = compute_filter_scale(extent)
        weights = compute_tap_weights("lanczos", taps, source_size[axis], centre, filter_scale)
        start, stop = margins[axis, 0], size[axis] - margins[axis, 1]
        blend = compute_seam_blend(extent > threshold, start, stop)
        before, after = weights[blend.before], weights[blend.after]
        return before + blend.weight[:, None] * (after - before)

    return compute_matrix(0), compute_matrix(1)
