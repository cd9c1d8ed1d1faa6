"""From feature maps to the scales that `grid_warp` takes."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from cycle_ir.features.types import FeatureMaps
from cycle_ir.layout.options import DEFAULT_KEEP, LAYOUTS, Layout
from cycle_ir.layout.profiles import get_boundaries
from cycle_ir.layout.solve import compute_paper_strips, solve_layout
from cycle_ir.layout.types import STRIPS, LayoutParams


@partial(jax.jit, static_argnames="layout")
def cell_scales(
    attention: ArrayLike,
    source_size: tuple[int, int] | ArrayLike,
    size: tuple[int, int] | ArrayLike,
    *,
    layout: Layout = "joint",
    keep: ArrayLike = DEFAULT_KEEP,
    strength: ArrayLike = 1.0,
    **maps: ArrayLike | None,
) -> tuple[Array, Array]:
    """Compute the row and column scales of a layout without padding, as `fill="never"` gives it.

    All arguments but `layout` may be traced.

    Args:
        attention: A 2-D map in 0..1 over the whole image, at any resolution.
        source_size: The image's (height, width).
        size: The output's (height, width).
        layout: "joint", "crop" or "paper". The paper's uses only `attention` and `strength`.
        keep: The minimum fraction of the image that stays visible, in 0..1.
        strength: From plain scaling (0) to the full effect (1).
        **maps: Other fields of `FeatureMaps`, such as `picture_maps` returns.

    Returns:
        For rows and for columns, each strip's output length over its source length, and 0 for a
        cropped strip: 480 strips, or with the paper's layout one for each of the attention's.
    """
    fields = FeatureMaps(attention, **maps)
    features = FeatureMaps(*(None if m is None else jnp.asarray(m, jnp.float32) for m in fields))
    for name, cells in features._replace(boxes=None, bars=None)._asdict().items():
        if cells is not None and cells.ndim != 2:
            raise ValueError(f"{name} must be a 2-D map, not of shape {cells.shape}")
    if layout not in LAYOUTS:
        raise ValueError(f"layout must be one of {', '.join(LAYOUTS)}, not {layout!r}")

    zoom = jnp.asarray(size, jnp.float32) / jnp.asarray(source_size, jnp.float32)
    keep, strength = jnp.asarray(keep, jnp.float32), jnp.asarray(strength, jnp.float32)
    params = LayoutParams(zoom, keep, strength, jnp.array(False), jnp.array(False))
    if layout == "paper":
        rows, columns = compute_paper_strips(features.attention, params)
    else:
        scales, window, _ = solve_layout(features, params, layout)[0]
        edges = get_boundaries(STRIPS)[None]
        is_visible = (edges[:, 1:] > window[:, :1] + 1e-5) & (edges[:, :-1] < window[:, 1:] - 1e-5)
        rows, columns = jnp.where(is_visible | (jnp.diff(window) < 2e-5), scales, 0)
    return zoom[0] * rows / rows.mean(), zoom[1] * columns / columns.mean()
