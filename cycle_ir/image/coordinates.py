"""Points (x, y) and boxes (left, top, right, bottom), given in pixels or percentages."""

import math
from collections.abc import Sequence
from typing import Any

from cycle_ir.errors import InputError
from cycle_ir.image.sizes import Size

Coordinates = tuple[float | str, ...]  # pixels as floats; percentages as strings such as "10%"

_SYNTAX = {2: "a point is X,Y", 4: "a box is LEFT,TOP,RIGHT,BOTTOM"}


def format_coordinates(coordinates: Sequence[float | str]) -> str:
    """Return `coordinates` as they are typed on the command line, such as "10%,5"."""
    return ",".join(value if isinstance(value, str) else f"{value:g}" for value in coordinates)


def _parse_coordinate(value: Any) -> float | str:
    text = value.strip().lower() if isinstance(value, str) else ""
    number = float(text.removesuffix("%" if text.endswith("%") else "px") if text else value)
    if not math.isfinite(number):
        raise ValueError(value)
    return text if text.endswith("%") else number


def _refuse_fractions(name: str, coordinates: Coordinates) -> None:
    """Raise if the pixel values are all within 0..1, and so were probably meant as fractions."""
    pixels = [value for value in coordinates if not isinstance(value, str)]
    is_ambiguous = any(value % 1 for value in pixels) or len(pixels) == len(coordinates)
    if is_ambiguous and 0 < max(pixels) <= 1 and min(pixels) > -1:
        percentages = [v if isinstance(v, str) else f"{v * 100:g}%" for v in coordinates]
        raise InputError(
            f"{name} {format_coordinates(coordinates)} is in pixels, not fractions; "
            f"did you mean {format_coordinates(percentages)}?"
        )


def parse_coordinates(name: str, values: Any, count: int) -> Coordinates:
    """Validate the option `name`, a point (`count` 2) or a box (`count` 4).

    `values` is a sequence of numbers and strings such as "10%", or one comma-separated string.
    """
    try:
        items = values.replace(",", " ").split() if isinstance(values, str) else values
        coordinates = tuple(map(_parse_coordinate, items))
    except (TypeError, ValueError):
        coordinates = ()
    if len(coordinates) != count:
        shown = " ".join(repr(values).split())
        raise InputError(f"{name}: {_SYNTAX[count]} in pixels or percentages, not {shown:.80}")
    _refuse_fractions(name, coordinates)
    return coordinates


def resolve_coordinates(coordinates: Coordinates, size: Size) -> tuple[float, ...]:
    """Return `coordinates`, which alternate x and y, in pixels of a (height, width) image."""
    return tuple(
        float(value[:-1]) * side / 100 if isinstance(value, str) else value
        for value, side in zip(coordinates, size[::-1] * 2, strict=False)
    )
