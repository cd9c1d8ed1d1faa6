"""Filtering one axis of an image at traced positions, by gathers, with a cheap derivative."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap

from cycle_ir.warp.filters import Filter, compute_filter_scale, compute_tap_weights, get_kernel

_UNROLLED_TAPS = 16


@custom_vmap
def _reduce_all(conditions: Array) -> Array:
    """Return `conditions.all()`, under `vmap` over the batch too.

    A conditional with a batched predicate would run both of its branches.
    """
    return conditions.all()


_reduce_all.def_vmap(lambda _, __, conditions: (_reduce_all(conditions), False))


def _materialise_result(taps: Array, compute: Callable[[], Any]) -> Any:
    """Return `compute()` in a buffer, so that XLA does not recompute it for every consumer.

    On a CPU, XLA fuses through `optimization_barrier`, but not through a conditional. This one is
    always true, since `taps` are indices.
    """
    shapes = jax.eval_shape(compute)
    is_true = _reduce_all(taps[0, 0] >= 0)
    return jax.lax.cond(is_true, compute, lambda: jax.tree.map(jnp.zeros_like, shapes))


def _get_tap_indices(centre: Array, tap_count: int, source_length: int) -> Array:
    tap_count = min(tap_count, source_length)
    first = jnp.floor(centre - (tap_count - 1) / 2).astype(int)
    return jnp.clip(first, 0, source_length - tap_count)[:, None] + jnp.arange(tap_count)[None]


def _accumulate_taps(
    image: Array, taps: Array, weights: Array, axis: int, unroll: int = _UNROLLED_TAPS
) -> Array:
    def add_tap(total: Array, tap: tuple[Array, Array]) -> tuple[Array, None]:
        index, weight = tap
        if axis == 0:
            selection = image.at[index]
        elif taps.shape[1] <= 2:
            selection = image.at[:, index]
        else:  # pixel by pixel, or XLA would write its buffer column by column, at half the speed
            row_starts = jnp.arange(len(image))[:, None] * image.shape[1]
            selection = image.reshape(-1, image.shape[2]).at[row_starts + index[None]]
        values = selection.get(mode="promise_in_bounds", wrap_negative_indices=False)
        return total + values * jnp.expand_dims(weight, (1 - axis, 2)), None

    shape = (*image.shape[:axis], len(taps), *image.shape[axis + 1 :])
    zeros = jnp.zeros_like(image, shape=shape)
    return jax.lax.scan(add_tap, zeros, (taps.T, weights.T), unroll=unroll)[0]


def _compute_taps(
    filter: Filter, tap_count: int, source_length: int, footprint: list[Array]
) -> tuple[Array, Array]:
    taps = _get_tap_indices(footprint[0], tap_count, source_length)
    return taps, compute_tap_weights(filter, taps, source_length, *footprint)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def _filter_axis(
    filter: Filter, tap_count: int, axis: int, image: Array, footprint: list[Array]
) -> Array:
    taps, weights = _compute_taps(filter, tap_count, image.shape[axis], footprint)
    if tap_count <= 2:  # so few taps that the loop is best fused with its consumers
        stored_taps, stored_weights = _materialise_result(taps, lambda: (taps, weights))
        return _accumulate_taps(image, stored_taps, stored_weights, axis)
    if len(footprint) == 1:
        return _materialise_result(taps, lambda: _accumulate_taps(image, taps, weights, axis))
    # `tap_count` is for the widest filter allowed. Most warps need at most two thirds of it.
    reduced_count = math.ceil(tap_count * 2 / 3)
    fewer_taps = _compute_taps(filter, reduced_count, image.shape[axis], footprint)
    return jax.lax.cond(
        _reduce_all(2 * get_kernel(filter).radius * footprint[1] <= reduced_count),
        lambda: _accumulate_taps(image, *fewer_taps, axis),
        lambda: _accumulate_taps(image, taps, weights, axis),
    )


@_filter_axis.defjvp
def _differentiate_filter_axis(
    filter: Filter, tap_count: int, axis: int, primals: Any, tangents: Any
) -> tuple[Array, Array]:
    """An output line depends on its centre and filter scale: two derivatives, not one per tap."""
    (image, footprint), (image_tangent, footprint_tangent) = primals, tangents
    # Along the first axis, where the reverse pass scatters whole rows at a time. Not unrolled,
    # since it would then hold an image-sized buffer for every tap.
    primal_taps = _compute_taps(filter, tap_count, image.shape[axis], footprint)
    tangent = _accumulate_taps(image_tangent.swapaxes(0, axis), *primal_taps, 0, unroll=1)
    tangent = tangent.swapaxes(0, axis)
    # One tap more, since a tap at the filter's radius has weight 0 but a non-zero derivative.
    taps = _get_tap_indices(footprint[0], tap_count + 1, image.shape[axis])
    compute_weights = partial(compute_tap_weights, filter, taps, image.shape[axis])
    for index, change in enumerate(footprint_tangent):
        unit = [jnp.full_like(other, n == index) for n, other in enumerate(footprint)]
        weights = jax.jvp(compute_weights, footprint, unit)[1]
        slope = _materialise_result(taps, partial(_accumulate_taps, image, taps, weights, axis))
        tangent += slope * jnp.expand_dims(change, (1 - axis, 2))
    return _filter_axis(filter, tap_count, axis, image, footprint), tangent


def resample_axis(
    image: Array,
    axis: int,
    centre: Array,
    extent: Array,
    filter: Filter,
    max_filter_scale: float,
) -> Array:
    """Sample an (H, W, C) float `image` along `axis`, 0 or 1, at the (L,) coordinates `centre`.

    Each sample's `filter` is widened to its `extent`, up to the static `max_filter_scale`.
    """
    footprint = [centre]
    if max_filter_scale > 1:
        footprint.append(jnp.minimum(compute_filter_scale(extent), max_filter_scale))
    tap_count = math.ceil(2 * get_kernel(filter).radius * max_filter_scale)
    return _filter_axis(filter, tap_count, axis, image, footprint)
