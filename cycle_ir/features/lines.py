"""Where an image has slanted straight edges, which a change of scale would bend."""

from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

_PATCH = 8
_MIN_EDGE_GRADIENT = 0.03  # steps smaller than this, per pixel, hardly count


def _make_tent_weights(side: int) -> np.ndarray:
    """Return (patches, side - 1) weights that average the gradients round each patch."""
    count = max(side // _PATCH, 1)
    positions = (np.arange(side - 1) + 0.5) * count / max(side - 1, 1)
    weights = np.maximum(1 - np.abs(positions - (np.arange(count)[:, None] + 0.5)), 0)
    return (weights / (weights.sum(axis=1, keepdims=True) + 1e-12)).astype(np.float32)


def line_map(image: ArrayLike) -> Array:
    """Map the slanted edges of an image.

    The value comes from the structure tensor: the edges' coherence times |sin 2 theta|, squared,
    since horizontal and vertical lines stay straight in any axis-aligned warp.

    Args:
        image: A small (H, W, C) float image in 0..1.

    Returns:
        (H // 8, W // 8) values in 0..1.
    """
    planes = jnp.moveaxis(jnp.asarray(image), 2, 0)
    # Differences along the two diagonals of each 2x2 block give both gradients at its centre.
    falling = planes[:, 1:, 1:] - planes[:, :-1, :-1]
    rising = planes[:, 1:, :-1] - planes[:, :-1, 1:]
    rows, columns = (_make_tent_weights(side) for side in planes.shape[1:])
    falling, rising = (
        jnp.linalg.multi_dot([rows, reduce(jnp.add, each**2), columns.T], precision="highest")
        for each in (falling, rising)
    )
    slant, energy = ((falling + sign * rising) / (2 * len(planes)) for sign in (-1, 1))
    return jnp.square(slant / (energy + _MIN_EDGE_GRADIENT**2))
