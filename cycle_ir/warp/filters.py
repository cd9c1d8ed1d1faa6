"""The resampling filters, for NumPy and JAX arrays alike.

Coordinates are continuous: pixel i covers [i, i + 1), so its centre is i + 0.5.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from cycle_ir.errors import InputError

Array = Any
Filter = Literal["nearest", "bilinear", "cubic", "lanczos"]


def _evaluate_box(x: Array) -> Array:
    return ((x > -0.5) & (x <= 0.5)).astype(x.dtype)


def _evaluate_tent(x: Array) -> Array:
    # sign() and maximum() both average the one-sided derivatives, so that the slope at an integer
    # coordinate, where an identity warp samples, is the central difference.
    xp = x.__array_namespace__()
    return xp.maximum(1 - x * xp.sign(x), 0)


def _evaluate_catmull_rom(x: Array) -> Array:
    xp, x = x.__array_namespace__(), abs(x)
    inner = (1.5 * x - 2.5) * x * x + 1
    outer = ((-0.5 * x + 2.5) * x - 4) * x + 2
    return xp.where(x < 1, inner, xp.where(x < 2, outer, 0))


def _evaluate_lanczos3(x: Array) -> Array:
    # sinc(x) sinc(x / 3) by the triple-angle formula, since the sine is most of the cost.
    xp = x.__array_namespace__()
    squared = xp.sinc(x / 3) ** 2
    return xp.where(abs(x) < 3, squared * (1 - 4 / 27 * (xp.pi * x) ** 2 * squared), 0)


class Kernel(NamedTuple):
    radius: float
    evaluate: Callable[[Array], Array]


_KERNELS = {
    "nearest": Kernel(0.5, _evaluate_box),
    "bilinear": Kernel(1, _evaluate_tent),
    "cubic": Kernel(2, _evaluate_catmull_rom),
    "lanczos": Kernel(3, _evaluate_lanczos3),
}


def get_kernel(name: str) -> Kernel:
    """Return the kernel of the filter `name`, or raise an `InputError`."""
    if not isinstance(name, str) or name not in _KERNELS:
        raise InputError(f"filter must be one of {', '.join(_KERNELS)}, not {name!r}")
    return _KERNELS[name]


def compute_filter_scale(extent: Array) -> Array:
    """Return max(1, `extent`), smoothed over its first 2% to be differentiable at the identity.

    `extent` is the number of source pixels that an output pixel covers.
    """
    xp = extent.__array_namespace__()
    excess = xp.maximum(extent - 1, 0)
    return 1 + excess * xp.minimum(50 * excess, 1)


def compute_tap_weights(
    name: str, taps: Array, source_length: Any, centre: Array, filter_scale: Any = 1
) -> Array:
    """Return the normalised weights (..., outputs, taps) of the source pixel indices `taps`.

    `centre` and `filter_scale` are (..., outputs). Indices outside `source_length` get weight 0.
    """
    xp = centre.__array_namespace__()
    filter_scale = xp.asarray(filter_scale, dtype=centre.dtype)
    distance = (taps + 0.5 - centre[..., None]) / filter_scale[..., None]
    weights = xp.where((taps >= 0) & (taps < source_length), get_kernel(name).evaluate(distance), 0)
    return weights / weights.sum(axis=-1, keepdims=True)
