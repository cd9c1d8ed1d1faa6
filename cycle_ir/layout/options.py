"""The layout options and their validation. Imports no JAX, so the command validates at once."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, get_args

from cycle_ir.errors import InputError
from cycle_ir.image.coordinates import (
    Coordinates,
    format_coordinates,
    parse_coordinates,
    resolve_coordinates,
)
from cycle_ir.image.sizes import MAX_SIDE, Length, Size, Target, format_size, normalise_number

Layout = Literal["joint", "crop", "paper"]
Zoom = Literal["none", "head", "subject"]
LAYOUTS = get_args(Layout)
CLIP_LAYOUTS = (*LAYOUTS, "split")
ZOOMS = get_args(Zoom)
DEFAULT_KEEP = 0.0
FILLS = ("auto", "never", "blur")
SUBJECT = "subject"  # in `protect`: the detected subject


def _normalise_word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _is_colour(text: str) -> bool:
    from PIL import ImageColor

    with suppress(ValueError):
        return max(ImageColor.getrgb(text)) <= 255
    return False


def _parse_fill(fill: Any) -> str | tuple[int, ...]:
    value = _normalise_word(fill)
    if isinstance(value, tuple) and len(value) in (3, 4):
        if all(isinstance(level, Integral) and int(level) in range(256) for level in value):
            return value
    elif isinstance(value, str):
        if value in FILLS or _is_colour(value):
            return value
        if value == "transparent":
            return 0, 0, 0, 0
        if value == "none":
            raise InputError(f"fill {fill!r} is ambiguous; did you mean never, or transparent?")
        for colour in filter(_is_colour, (f"#{value}", f"rgb({value})")):
            raise InputError(f"fill {fill!r} is not a colour; did you mean {colour!r}?")
    raise InputError(
        f"fill must be {', '.join(FILLS)} or a colour such as white or #1a2b3c, not {fill!r}"
    )


def _parse_fraction(name: str, value: Any) -> Any:
    """Return a number in 0..1 for `value`: a scalar, or a string such as "0.8" or "80%"."""
    number, hint = value, ""
    if isinstance(value, str):
        text = normalise_number(value)
        with suppress(ValueError):
            number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    if isinstance(number, Real) or getattr(number, "shape", None) == ():
        if 0 <= number <= 1:
            return number
        if 5 <= number <= 100 and "%" not in str(value):
            hint = f"; did you mean {float(number):g}%?"
    raise InputError(f"{name} must be a number from 0 to 1, or a percentage, not {value!r}{hint}")


def _contains_subject(region: Any) -> bool:
    if isinstance(region, list | tuple):
        return any(map(_contains_subject, region))
    return isinstance(region, str) and region == SUBJECT


def _resolve_fractions(
    name: str, coordinates: Coordinates, size: Size, image_name: str
) -> tuple[float, ...]:
    """Return `coordinates` as fractions of `size`. They must lie inside it."""
    pixels = resolve_coordinates(coordinates, size)
    fractions = tuple(value / side for value, side in zip(pixels, size[::-1] * 2, strict=False))
    if not all(0 <= fraction <= 1 for fraction in fractions):
        raise InputError(f"{name} {format_coordinates(coordinates)} is outside the {image_name}")
    return fractions


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """Options:

    width, height: pixels, or a percentage of the source such as "50%".
    aspect: the output's aspect ratio, as "9:16" or a number.
    keep: the minimum fraction of the source that stays visible: 0..1, or a percentage.
    strength: from plain scaling (0) to the full effect (1).
    protect: what must stay whole and undistorted: an (H, W) mask, a box (left, top, right,
        bottom) in pixels or percentages, "subject", or a list of those.
    discard: what may be cropped or compressed first: a mask, a box, or a list of those.
    layout: "joint" (crop, warp and padding), "crop", "paper", or for clips "split".
    fill: what the padding shows: "auto", "blur", "transparent" or a colour; "never" for none.
    focus: the point (x, y) of the source to frame, in pixels or percentages.
    zoom: "head" or "subject" crops both axes to that; "none" does not.
    safe_area: the box of the output, in pixels or percentages, that heads and text stay inside.
    """

    width: Length | None = None
    height: Length | None = None
    aspect: str | float | None = None
    keep: float = DEFAULT_KEEP
    strength: float = 1.0
    protect: Any = None
    discard: Any = None
    layout: Layout | Literal["split"] = "joint"
    fill: str | tuple[int, ...] = "auto"
    focus: Any = None
    zoom: Zoom = "none"
    safe_area: Any = None

    def __post_init__(self) -> None:
        for name, choices in (("layout", CLIP_LAYOUTS), ("zoom", ZOOMS)):
            value = _normalise_word(getattr(self, name))
            if not (isinstance(value, str) and value in choices):
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
            object.__setattr__(self, name, value)
        for name in ("keep", "strength"):
            object.__setattr__(self, name, _parse_fraction(name, getattr(self, name)))
        object.__setattr__(self, "fill", _parse_fill(self.fill))
        self._parse_geometry()
        self._check_contradictions()
        self.target  # noqa: B018 (validates the size)

    def _parse_geometry(self) -> None:
        """Normalise `focus` and `safe_area`, and refuse values that fit no image of any size."""
        for name, count, image_name in (("focus", 2, "image"), ("safe_area", 4, "output")):
            if (values := getattr(self, name)) is not None:
                coordinates = parse_coordinates(name, values, count)
                _resolve_fractions(name, coordinates, (MAX_SIDE, MAX_SIDE), image_name)
                object.__setattr__(self, name, coordinates)
        if self.safe_area and len(set(map(type, self.safe_area))) == 1:
            self.resolve_safe_area((MAX_SIDE, MAX_SIDE))

    def _check_contradictions(self) -> None:
        if _contains_subject(self.discard):
            raise InputError(f"discard takes masks and boxes, not {SUBJECT!r}")
        zoom, strength = f"zoom {self.zoom}", f"strength {float(self.strength):g}"
        regions = [name for name in ("protect", "discard") if getattr(self, name) is not None]
        zooms = [zoom] if self.zoom != "none" else []
        framing = [name for name in ("focus", "safe_area") if getattr(self, name)] + zooms
        # Each option that is set, and the options that are set and that it excludes.
        exclusions = (
            ("layout paper", self.layout == "paper", regions + framing),
            ("layout split", self.layout == "split", zooms),
            (f"keep {float(self.keep):g}", self.keep > 0, zooms),
            (strength, self.strength < 1, framing if self.strength == 0 else zooms),
            (f"protect {SUBJECT}", self.protects_subject and self.zoom == "head", zooms),
        )
        for option, is_set, excluded in exclusions:
            if is_set and excluded:
                raise InputError(f"{option} cannot be combined with {excluded[0]}")

    @property
    def target(self) -> Target:
        return Target(self.width, self.height, self.aspect)

    @property
    def still_layout(self) -> Layout:
        """`layout` for a still image, which "split" does not apply to."""
        return "joint" if self.layout == "split" else self.layout

    @property
    def protects_subject(self) -> bool:
        return _contains_subject(self.protect)

    @property
    def is_one_sided(self) -> bool:
        """Whether exactly one of `width` and `height` is given, and no `aspect`."""
        return self.aspect is None and (self.width is None) != (self.height is None)

    def resolve_focus(self, source_size: Size) -> tuple[float, float] | None:
        """Return `focus` as (x, y) fractions of a (height, width) source, or None if unset."""
        if self.focus is None:
            return None
        x, y = _resolve_fractions(
            "focus", self.focus, source_size, f"{format_size(source_size)} image"
        )
        if self.discard is not None:
            from cycle_ir.features.user_masks import GRID, rasterise_region

            row, column = (min(int(fraction * GRID), GRID - 1) for fraction in (y, x))
            if rasterise_region(self.discard, source_size, "discard")[row, column]:
                raise InputError(f"focus {format_coordinates(self.focus)} is in a discard region")
        return x, y

    def resolve_safe_area(self, output_size: Size) -> tuple[float, float, float, float] | None:
        """Return `safe_area` as (left, top, right, bottom) fractions of a (height, width) output.

        Returns None if it is unset.
        """
        if self.safe_area is None:
            return None
        left, top, right, bottom = _resolve_fractions(
            "safe_area", self.safe_area, output_size, f"{format_size(output_size)} output"
        )
        if left >= right or top >= bottom:
            raise InputError(
                f"safe_area {format_coordinates(self.safe_area)} is empty: it is a box "
                "LEFT,TOP,RIGHT,BOTTOM, such as 6%,14%,94%,75%, not four insets"
            )
        return left, top, right, bottom


def document_options[Function: Callable[..., Any]](function: Function) -> Function:
    """Replace `**options` in the signature and docstring of `function` by `Options`' fields."""
    signature = inspect.signature(function)
    *own_parameters, _ = signature.parameters.values()
    parameters = [*own_parameters, *inspect.signature(Options).parameters.values()]
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    function.__doc__ = f"{inspect.getdoc(function)}\n\n{inspect.getdoc(Options)}"
    return function
