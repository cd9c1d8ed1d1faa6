"""The few operations that the layout spells differently for NumPy and for JAX arrays.

The layout is written once, for both. `Analysis.plan` runs it in NumPy, which is as fast as the
compiled program and needs no compilation. `cell_scales` and `retarget_batch` trace it in JAX.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cycle_ir.runtime.matmul import multiply_matrices

Array = Any  # of NumPy or of JAX
_HOST_TYPES = np.ndarray, np.generic, float, int, type(None)


def get_namespace(*arrays: Array) -> Any:
    """Return `jax.numpy` if any of `arrays` is JAX's, and otherwise `numpy`."""
    for array in arrays:
        if not isinstance(array, _HOST_TYPES):  # several times as fast as testing for `jax.Array`
            return jnp
    return np


def is_known_zero(array: Array) -> bool:
    """Return whether `array` is NumPy's and all 0, so that work on it can be skipped."""
    return isinstance(array, _HOST_TYPES) and not np.any(array)


def to_float(array: Array) -> Array:
    return array.astype(np.float32)


def clip_values(values: Array, low: Array, high: Array) -> Array:
    """Clip `values`, without the overhead that `numpy.clip` has on small arrays."""
    xp = get_namespace(values, low, high)
    return xp.minimum(xp.maximum(values, low), high)


def compute_product(left: Array, right: Array) -> Array:
    """Return the matrix product of `left` and `right`."""
    return multiply_matrices(left, right) if get_namespace(left, right) is np else left @ right


def compute_ramp(values: Array, start: Array, full: Array) -> Array:
    """Return 0 where `values` is at `start` or before, 1 at `full` or past it, linear between."""
    return clip_values((values - start) / (full - start), 0, 1)


def stop_gradient[Tree](tree: Tree) -> Tree:
    return jax.lax.stop_gradient(tree) if get_namespace(*jax.tree.leaves(tree)) is jnp else tree


# JAX locates a maximum by comparing it with its operand. XLA may compute that operand twice with
# different rounding; then nothing is equal, and the gradient is 0 / 0.
@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _reduce_max(values: Array, axis: int) -> Array:
    return values.max(axis=axis)


@_reduce_max.defjvp
def _differentiate_max(
    axis: int, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    index = primals[0].argmax(axis=axis, keepdims=True)
    return _reduce_max(primals[0], axis), jnp.take_along_axis(tangents[0], index, axis).squeeze(
        axis
    )


def reduce_max(values: Array, axis: int) -> Array:
    """Return the maximum of `values` along `axis`, with a gradient that survives compilation."""
    return _reduce_max(values, axis) if get_namespace(values) is jnp else values.max(axis=axis)


def reduce_min(values: Array, axis: int) -> Array:
    """Return the minimum of `values` along `axis`, with a gradient that survives compilation."""
    return -reduce_max(-values, axis)
