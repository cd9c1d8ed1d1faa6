"""Target sizes and size limits. Sizes are (height, width)."""

import math
import re
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from numbers import Integral

from cycle_ir.errors import InputError, LimitError

MAX_PIXELS = 300_000_000
MAX_SIDE = 65_500  # also JPEG's limit
pixel_limit = ContextVar("pixel_limit", default=MAX_PIXELS)  # a server sets a lower one
TIMES = "\N{MULTIPLICATION SIGN}"

Size = tuple[int, int]
Length = int | str


def format_size(size: tuple[int, ...]) -> str:
    """Return (height, width, ...) as "WIDTHxHEIGHT"."""
    return f"{size[1]}x{size[0]}"


def check_limits(size: Size, label: str, frames: int = 1) -> None:
    """Raise a LimitError that starts with `label` if `frames` of `size` are too large."""
    if max(size) > MAX_SIDE:
        raise LimitError(f"{label} has a side of {max(size)} pixels, past the limit of {MAX_SIDE}")
    if size[0] * size[1] * frames > (limit := pixel_limit.get()):
        count = f" in {frames} frames" if frames > 1 else ""
        raise LimitError(
            f"{label} is {format_size(size)}{count}, past the limit of {limit / 10**6:g} megapixels"
        )


def is_uniform_scaling(source: Size, size: Size) -> bool:
    """Return whether `size` is `source` scaled by one factor, up to rounding."""
    (height, width), (new_height, new_width) = source, size
    if height == new_height or width == new_width:
        return source == size
    return abs(new_width * height - new_height * width) <= (height + width) / 2


def has_same_aspect_ratio(first: Size, second: Size) -> bool:
    """Return whether `first` and `second` can be one image at two resolutions."""
    return is_uniform_scaling(max(first, second), min(first, second))


def normalise_number(text: str) -> str:
    """Remove the spaces around `text` and its %, and replace a decimal comma by a point.

    A comma before three digits may separate thousands, so it stays, and fails to parse.
    """
    return re.sub(r",(?!\d{3})", ".", re.sub(r"\s+%", "%", text.strip()))


def _parse_positive(text: object) -> float:
    number = float(str(text))
    if not 1e-9 < number < 1e15:
        raise ValueError
    return number


def _normalise_length(name: str, length: Length) -> Length:
    """Return `length` as an integer, or as a string such as "640" or "50.5%"."""
    text, hint = normalise_number(str(length)).lower().removesuffix("px").strip(), ""
    with suppress(ValueError):
        number = _parse_positive(text.removesuffix("%"))
        if isinstance(length, str | Integral) and (text.endswith("%") or text.isdecimal()):
            return text if isinstance(length, str) else length
        hint = f"; did you mean {number * 100:g}%?" if number < 10 else ""
    raise InputError(
        f"{name} must be whole pixels (640) or a percentage (50%), not {length!r}{hint}"
    )


def _resolve_length(length: Length | None, source: int) -> int:
    if isinstance(length, str) and length.endswith("%"):
        return max(math.floor(source * float(length[:-1]) / 100 + 0.5), 1)
    return source if length is None else int(length)


def _normalise_aspect(aspect: str | float) -> str | float:
    """Return `aspect` as a number, or as a string such as "16:9" or "1.5"."""
    terms = [normalise_number(term) for term in re.split(f"[:/x{TIMES}]", str(aspect).lower())]
    with suppress(ValueError):
        if len(list(map(_parse_positive, terms))) <= 2:
            return ":".join(terms) if isinstance(aspect, str) else aspect
    raise InputError(f"aspect must be a ratio such as 16:9 or 1.5, not {aspect!r}")


def _resolve_aspect(aspect: str | float) -> float:
    numerator, _, denominator = str(aspect).partition(":")
    return float(numerator) / float(denominator or 1)


@dataclass(frozen=True)
class Target:
    """An output size, possibly relative to the source's."""

    width: Length | None = None
    height: Length | None = None
    aspect: str | float | None = None

    def __post_init__(self) -> None:
        is_set = [value is not None for value in (self.width, self.height, self.aspect)]
        if not any(is_set):
            raise InputError("give a width, a height or an aspect")
        if all(is_set):
            raise InputError("give at most two of width, height and aspect")
        for name in ("width", "height"):
            if (length := getattr(self, name)) is not None:
                object.__setattr__(self, name, _normalise_length(name, length))
        if self.aspect is not None:
            object.__setattr__(self, "aspect", _normalise_aspect(self.aspect))
        self.resolve((1, 1))

    def resolve(self, source: Size) -> Size:
        """Return the output size. An unset side is unchanged; `aspect` alone shortens one side."""
        height = _resolve_length(self.height, source[0])
        width = _resolve_length(self.width, source[1])
        if self.aspect is not None:
            ratio = _resolve_aspect(self.aspect)
            if self.width is None and (self.height is not None or width > height * ratio):
                width = max(round(height * ratio), 1)
            else:
                height = max(round(width / ratio), 1)
        check_limits((height, width), "the output")
        return height, width
