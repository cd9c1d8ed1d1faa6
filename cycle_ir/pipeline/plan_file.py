"""Converts a plan's fields to and from the tensors of a plan file."""

import json
from typing import Any

import numpy as np

from cycle_ir.runtime.schema import Contents, VersionedSchema

_TEXT_FIELDS = ("fill", "concerns")


def to_arrays(fields: dict[str, Any]) -> Contents:
    return {
        name: np.frombuffer(json.dumps(value).encode(), np.uint8)
        if name in _TEXT_FIELDS
        else np.asarray(value)
        for name, value in fields.items()
        if value is not None
    }


def from_arrays(arrays: Contents) -> dict[str, Any]:
    return {
        name: json.loads(array.tobytes()) if name in _TEXT_FIELDS else array.tolist()
        for name, array in arrays.items()
    }


def _add_margins(old: Contents) -> Contents:
    """Format 1 showed every strip that had a scale, and treated a last channel as alpha."""
    return old | to_arrays({"alpha": True, "window": (0, 1, 0, 1), "margins": (0, 0, 0, 0)})


def _add_focus(old: Contents) -> Contents:
    """Format 2 had no `focus`. Without that tensor, `Plan` uses the centre of the crop."""
    return old


FORMAT = VersionedSchema("plan", (_add_margins, _add_focus))
