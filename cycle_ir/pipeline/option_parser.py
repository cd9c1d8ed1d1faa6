"""Parses the output options, from a command line or from a query string.

Every error is an InputError. Nothing here reads a file or imports NumPy or JAX.
"""

import argparse
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from itertools import product
from pathlib import Path
from typing import Any, NoReturn

from cycle_ir.errors import InputError
from cycle_ir.image.coordinates import Coordinates, parse_coordinates
from cycle_ir.image.sizes import TIMES, Target
from cycle_ir.io.formats import FORMAT_BY_SUFFIX, WRITABLE
from cycle_ir.io.video import CONTAINER_BY_SUFFIX
from cycle_ir.layout.options import CLIP_LAYOUTS, SUBJECT, ZOOMS, Options

REGION_OPTIONS = ("protect", "discard")
OUTPUT_FORMAT_BY_SUFFIX = FORMAT_BY_SUFFIX | CONTAINER_BY_SUFFIX
FORMAT_NAMES = ", ".join(
    suffix[1:]
    for suffix in [*(format.suffixes[0] for format in WRITABLE.values()), *CONTAINER_BY_SUFFIX]
)


@dataclass(frozen=True)
class CliOptions:
    targets: list[Target]
    options: dict[str, Any]  # of `Analysis.plan`, except the size; a mask is still a Path
    suffix: str | None  # of the requested format
    quality: int | None  # None to match the source

    @property
    def format(self) -> str | None:
        return OUTPUT_FORMAT_BY_SUFFIX[self.suffix] if self.suffix else None

    @property
    def masks(self) -> list[Path]:
        regions = (region for name in REGION_OPTIONS for region in self.options.get(name, []))
        return [region for region in regions if isinstance(region, Path)]


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("size (repeat an option for several sizes)").add_argument
    add("--width", action="append", help="pixels, or a percentage such as 50%%")
    add("--height", action="append", help="likewise; a side that is not given stays as it is")
    add("--size", action="append", metavar="WxH", help="both at once, such as 1080x1080")
    add("--aspect", action="append", metavar="W:H", help="such as 9:16; alone, it shortens a side")

    add = parser.add_argument_group("layout").add_argument
    add("--keep", help=f"minimum fraction kept; 1 never crops ({Options.keep:g})")
    add("--fill", help="padding: auto (the default), never, blur, transparent, or a colour")
    add("--strength", help="0 is plain scaling, 1 the full effect (1)")
    region: dict[str, Any] = {"action": "append", "metavar": "MASK|L,T,R,B"}
    add("--protect", **region, help="keep whole: a mask, a box in pixels or %%, or 'subject'")
    add("--discard", **region, help="crop or compress first")
    add(
        "--layout",
        type=str.lower,
        choices=CLIP_LAYOUTS,
        help="'paper' is the published rule; 'split' is for clips",
    )

    add = parser.add_argument_group("framing").add_argument
    add("--focus", metavar="X,Y", help="frame the subject at this point, in pixels or %%")
    add(
        "--zoom",
        type=str.lower,
        choices=ZOOMS,
        help="crop both axes to the head or the subject (none)",
    )
    add("--safe-area", metavar="L,T,R,B", help="the box of the output for heads and text")

    add = parser.add_argument_group("encoding").add_argument
    add("--format", type=str.lower, help=FORMAT_NAMES)
    add("--quality", help="1 to 100; by default about the source's own")


def _parse_size(size: str) -> Target:
    """Parse WIDTHxHEIGHT. ImageMagick's trailing "!", for an exact size, is ignored."""
    sides = [side.strip() for side in re.split(f"(?<!p)[x{TIMES}]", size.lower().removesuffix("!"))]
    match sides:
        case [width, height] if width.isdecimal() and height.endswith("%"):
            raise InputError(
                f"size {size!r} is ambiguous; did you mean {width}%x{height}, "
                f"or --width {width} --height {height}?"
            )
        case [width, height] if width and height:
            return Target(width, height)
        case [width, height] if width or height:
            hint = f"; did you mean {f'--width {width}' if width else f'--height {height}'}?"
        case [ratio] if re.fullmatch(r"[\d.]+[:/][\d.]+", ratio):
            hint = f"; did you mean --aspect {ratio}?"
        case [length] if re.fullmatch(r"[\d.]+(%|px)?", length):
            hint = f"; did you mean {length}x{length}?"
        case _:
            hint = ""
    raise InputError(f"size must be WIDTHxHEIGHT, such as 1080x1080, not {size!r}{hint}")


def _parse_quality(text: str | None) -> int | None:
    if text is None:
        return None
    with suppress(ValueError):
        if 1 <= (quality := int(text.removesuffix("%"))) <= 100:
            return quality
    raise InputError(f"quality must be a whole number from 1 to 100, not {text!r}")


def _parse_targets(args: argparse.Namespace) -> list[Target]:
    targets = [_parse_size(size) for size in args.size or []]
    if args.width or args.height or args.aspect:
        choices = (args.width or [None], args.height or [None], args.aspect or [None])
        targets += [Target(*choice) for choice in product(*choices)]
    if not targets:
        raise InputError("give --width, --height, --size or --aspect")
    return list(dict.fromkeys(targets))


def _parse_region(name: str, text: str, masks: bool) -> Coordinates | Path | str:
    if text.lower() == SUBJECT:
        return SUBJECT
    if masks and (not re.fullmatch(r"([-\d.,% ]|px)+", text) or Path(text).is_file()):
        return Path(text)
    return parse_coordinates(name, text, 4)


def parse_options(args: argparse.Namespace, *, masks: bool) -> CliOptions:
    """Validate `args`, from a parser with `add_options`. `masks` allows paths of mask files."""
    targets = _parse_targets(args)
    names = {field.name for field in fields(Options)} - {field.name for field in fields(Target)}
    options = {name: value for name in names if (value := getattr(args, name)) is not None}
    for name in options.keys() & REGION_OPTIONS:
        options[name] = [_parse_region(name, text, masks) for text in options[name]]
    validated = Options(**asdict(targets[0]), **options)
    options = {name: getattr(validated, name) for name in options}
    suffix = f".{args.format.removeprefix('.')}" if args.format else None
    if suffix and suffix not in OUTPUT_FORMAT_BY_SUFFIX:
        raise InputError(f"cannot write the format {args.format!r}")
    return CliOptions(targets, options, suffix, _parse_quality(args.quality))


class _QueryParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message.removeprefix("argument "))


def parse_query(pairs: Iterable[tuple[str, str]]) -> CliOptions:
    """Parse untrusted (name, value) `pairs` such as ("aspect", "9:16"). No value is a path."""
    parser = _QueryParser(add_help=False, allow_abbrev=False)
    add_options(parser)
    known_names = vars(parser.parse_args([]))
    arguments = []
    for name, value in pairs:
        if name.replace("-", "_") not in known_names:
            raise InputError(f"unknown option {name!r}; there are {', '.join(known_names)}")
        if value == "--":  # argparse would drop it, and return an empty list
            raise InputError(f"{name} needs a value")
        arguments.append(f"--{name.replace('_', '-')}={value}")
    args = parser.parse_args(arguments)
    # Widths and heights multiply, so count them before building targets.
    if any(len(getattr(args, name) or []) > 1 for name in ("width", "height", "size", "aspect")):
        raise InputError("give one size")
    cli_options = parse_options(args, masks=False)
    if len(cli_options.targets) > 1:
        raise InputError("give one size")
    if cli_options.suffix in CONTAINER_BY_SUFFIX:
        raise InputError(f"an image cannot be written as {args.format}")
    return cli_options
