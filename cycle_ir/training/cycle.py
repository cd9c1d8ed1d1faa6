"""The paper's cycle: an image is shrunk and restored (top), and enlarged and restored (bottom)."""

from collections.abc import Callable

import jax
import numpy as np
from jax import Array

from cycle_ir.image.sizes import Size
from cycle_ir.layout.scales import cell_scales
from cycle_ir.training.config import VARIANT_STREAM, Config
from cycle_ir.warp.grid import grid_warp

Ratios = tuple[float, float]
# For each branch, the retargeted images (LR or HR) and those restored to the source size.
RoundTrips = dict[str, tuple[Array, Array]]
# Each of the nine pairs is a set of shapes, and so one compilation.
RATIOS = (0.25, 0.375, 0.5)


def draw_ratios(config: Config, step: int) -> Ratios:
    """Return the paper's (phi_h, phi_w) for `step`."""
    vertical, horizontal = np.random.default_rng([config.seed, VARIANT_STREAM, step]).choice(
        RATIOS, 2
    )
    return float(vertical), float(horizontal)


def compute_intermediate_sizes(size: Size, ratios: Ratios, config: Config) -> dict[str, Size]:
    """Return the sizes of LR ("top") and HR ("bottom"), for the branches in `config.cycle`."""
    zooms = {"top": ratios, "bottom": (config.mu / ratios[0], config.mu / ratios[1])}
    return {
        branch: (round(size[0] * vertical), round(size[1] * horizontal))
        for branch, (vertical, horizontal) in zooms.items()
        if config.cycle in ("pair", branch)
    }


def compute_cycle_scales(
    attention: Array, source_size: Size, size: Size, psi: float
) -> tuple[Array, Array]:
    """Return the paper's row and column scales for an (h, w) `attention` map."""

    # One axis at a time, since `cell_scales` scales uniformly if the aspect ratio is unchanged.
    def compute_axis_scales(axis: int, axis_size: Size) -> Array:
        # It enlarges by 2 - S, which this offset turns into 1 - S + psi.
        offset = 1 - psi if size[axis] > source_size[axis] else 0
        return cell_scales(attention + offset, source_size, axis_size, layout="paper")[axis]

    return (
        compute_axis_scales(0, (size[0], source_size[1])),
        compute_axis_scales(1, (source_size[0], size[1])),
    )


def run_paper_cycle(
    compute_attention: Callable[[Array], Array],
    images: Array,
    attention: Array,
    ratios: Ratios,
    config: Config,
) -> RoundTrips:
    """Retarget (N, H, W, C) `images` by their (N, h, w) `attention`, and back to (H, W).

    The scales of the way back come from `compute_attention` of the retargeted images.
    """

    def retarget_images(images: Array, attention: Array, size: Size) -> Array:
        def warp_image(image: Array, attention: Array) -> Array:
            scales = compute_cycle_scales(
                attention, (image.shape[0], image.shape[1]), size, config.psi
            )
            return grid_warp(image, *scales, size, max_squeeze=2)

        return jax.vmap(warp_image)(images, attention)

    size, trips = (images.shape[1], images.shape[2]), {}
    for branch, intermediate_size in compute_intermediate_sizes(size, ratios, config).items():
        intermediate = retarget_images(images, attention, intermediate_size)
        trips[branch] = (
            intermediate,
            retarget_images(intermediate, compute_attention(intermediate), size),
        )
    return trips
