"""The paper's two round trips, registered with the source image before they are compared.

As published, a round trip leaves pixels displaced, since enlarging by 2 - S does not undo
shrinking by S, and uniform attention minimises the loss. After registration a trip can lose only
detail, and loses least by allocating pixels to the salient regions.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cycle_ir.image.sizes import Size
from cycle_ir.training.config import Config
from cycle_ir.training.cycle import (
    Ratios,
    RoundTrips,
    compute_cycle_scales,
    compute_intermediate_sizes,
)
from cycle_ir.warp.grid import grid_warp
from cycle_ir.warp.sampling import invert_scales

# Standard deviations of Gaussians.
_ATTENTION_SIGMA = 2.3  # in cells; scales that can follow every cell teach outlines, not objects
_LOW_PASS_SIGMA = 0.6  # in reduced pixels; detail fades gradually towards their Nyquist limit
_FINE_STRIPS = 256

Scales = tuple[Array, ...]  # of the rows and of the columns


def _compute_cosine_weights(length: int, source_length: int, sigma: float) -> np.ndarray:
    """Return the (length, source_length) matrix that resizes by the cosine transform."""
    frequencies = np.pi * np.arange(min(length, source_length))
    output_basis, source_basis = (
        np.cos(np.outer(frequencies, (np.arange(n) + 0.5) / n)) for n in (length, source_length)
    )
    gains = np.exp(-0.5 * np.square(frequencies * sigma / length)) * np.where(frequencies, 2, 1)
    return (output_basis.T @ (gains[:, None] * source_basis) / source_length).astype(np.float32)


def _resize_image(image: Array, size: Size, sigma: float = 0) -> Array:
    """Resize uniformly without aliasing, whose gradient would dominate that of the lost detail."""
    vertical, horizontal = (
        _compute_cosine_weights(size[axis], image.shape[axis], sigma) for axis in (0, 1)
    )
    return jnp.einsum("ih,hw...,jw->ij...", vertical, image, horizontal, precision="highest")


def _warp_image(image: Array, scales: Scales, size: Size) -> Array:
    # Cubic, because bilinear sampling blurs by an amount that depends on where a pixel lands.
    return grid_warp(image, scales[0], scales[1], size, filter="cubic", antialias=False)


def _compute_relative_scales(start: Scales, end: Scales | None = None) -> Scales:
    """Return the scales that take an image warped by `start` to one warped by `end`, or none."""

    def compute_axis_scales(axis: int) -> Array:
        edges = invert_scales(start[axis], jnp.linspace(0, 1, _FINE_STRIPS + 1))
        if end:
            output_edges = jnp.cumulative_sum(end[axis], include_initial=True)
            edges = jnp.interp(edges, jnp.linspace(0, 1, len(output_edges)), output_edges)
        return jnp.diff(edges)

    return compute_axis_scales(0), compute_axis_scales(1)


def _run_image_trips(
    image: Array, attention: Array, sizes: dict[str, Size], psi: float
) -> RoundTrips:
    size = image.shape[0], image.shape[1]
    attention = _resize_image(attention, (attention.shape[0], attention.shape[1]), _ATTENTION_SIGMA)
    shrink, enlarge = (compute_cycle_scales(attention, (2, 2), (n, n), psi) for n in (1, 4))
    trips = {}
    if "top" in sizes:
        small = _resize_image(_warp_image(image, shrink, size), sizes["top"], _LOW_PASS_SIGMA)
        restored = _resize_image(small, size)
        trips["top"] = small, _warp_image(restored, _compute_relative_scales(shrink), size)
    if "bottom" in sizes:
        # The exact inverse would lose nothing, and teach nothing. So the way back is the paper's:
        # each strip shrinks by its S, and ends with fewer pixels than it had if S is low.
        large = _warp_image(
            _resize_image(image, large_size := sizes["bottom"]), enlarge, large_size
        )
        net = tuple(a * b for a, b in zip(enlarge, shrink, strict=True))
        restored = _resize_image(
            _warp_image(large, _compute_relative_scales(enlarge, net), large_size),
            size,
            _LOW_PASS_SIGMA,
        )
        trips["bottom"] = (
            large,
            _warp_image(_resize_image(restored, large_size), _compute_relative_scales(net), size),
        )
    return trips


def run_registered_cycle(
    images: Array, attention: Array, ratios: Ratios, config: Config
) -> RoundTrips:
    """Run both round trips of (N, H, W, C) `images` by their (N, h, w) `attention`."""
    sizes = compute_intermediate_sizes((images.shape[1], images.shape[2]), ratios, config)
    return jax.vmap(partial(_run_image_trips, sizes=sizes, psi=config.psi))(images, attention)
