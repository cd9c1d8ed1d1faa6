"""Expands the command's inputs to source files."""

import os
import stat
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cycle_ir.errors import InputError, format_error
from cycle_ir.io import video
from cycle_ir.io.discovery import find_files
from cycle_ir.io.formats import READABLE_SUFFIXES, UNREADABLE_SUFFIXES


class Source(NamedTuple):
    path: Path
    relative_path: Path  # in the output directory
    is_discovered: bool = False  # in a directory, not named on the command line
    error_message: str | None = None


def _check_regular_file(path: Path) -> str | None:
    """Return an error message unless `path` is a regular file: reading a FIFO could block."""
    try:
        return None if stat.S_ISREG(path.stat().st_mode) else "not a regular file"
    except OSError as error:
        return format_error(error)


def _find_in_directory(
    directory: Path, prefix: Path, output: Path, skipped: Counter[str]
) -> list[Source]:
    errors: list[OSError] = []
    supported_suffixes = READABLE_SUFFIXES | (
        video.READABLE_SUFFIXES if video.is_installed() else set()
    )
    sources = []
    for name in find_files(directory, errors.append, leave_out=output):
        path = directory / name
        suffix = path.suffix.lower()
        if suffix in supported_suffixes:
            sources.append(Source(path, prefix / name, True, _check_regular_file(path)))
        elif suffix in UNREADABLE_SUFFIXES or suffix in video.READABLE_SUFFIXES:
            skipped[suffix] += 1
        elif not suffix and not os.path.exists(path):  # noqa: PTH110 (a dangling link)
            sources.append(Source(path, prefix / name, True, _check_regular_file(path)))
    return sources + [Source(Path(e.filename), prefix, True, format_error(e)) for e in errors]


def _format_notices(skipped: Counter[str]) -> list[str]:
    notices = []
    for is_clip, reason in ((False, "that format cannot be read"), (True, video.HOW_TO_INSTALL)):
        suffixes = sorted(
            suffix for suffix in skipped if (suffix in video.READABLE_SUFFIXES) == is_clip
        )
        if count := sum(skipped[suffix] for suffix in suffixes):
            files = f"{count} file{'s' * (count > 1)} ({', '.join(suffixes)})"
            notices.append(f"skipped {files}, since {reason}")
    return notices


def find_sources(inputs: Sequence[str], output: Path) -> tuple[list[Source], list[str]]:
    """Return the sources in `inputs`, excluding `output`, and notices of unsupported files."""
    sources = []
    skipped: Counter[str] = Counter()
    for path in dict.fromkeys(map(Path, inputs)):
        if not path.is_dir():
            sources.append(Source(path, Path(path.name)))
            continue
        prefix, skipped_before = (
            Path(path.resolve().name if len(inputs) > 1 else ""),
            skipped.total(),
        )
        sources += (discovered := _find_in_directory(path, prefix, output, skipped))
        if not discovered and skipped.total() == skipped_before:
            raise InputError(f"{path}: no images in this directory")
    if not sources:
        raise InputError("; ".join(["nothing to do", *_format_notices(skipped)]))
    return sources, _format_notices(skipped)
