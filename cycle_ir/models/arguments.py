"""Checking the static arguments of the pure functions."""

import operator
from typing import Any

import jax

from cycle_ir.errors import InputError


def check_static_size(size: Any, name: str, min_side: int = 1) -> tuple[int, int]:
    """Return `size`, the argument `name`, as a concrete (height, width) of integers."""
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(size)):
        raise InputError(
            f"{name} sets an array's shape, so it cannot be traced: "
            f"pass a tuple of Python integers, or use static_argnames={name!r}"
        )
    try:
        height, width = map(operator.index, size)
        if min(height, width) >= min_side:
            return height, width
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"{name} must be (height, width), integers of at least {min_side}, not {size!r}"
    )
