"""Recursive file discovery."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from cycle_ir.io.formats import READABLE_SUFFIXES


def _raise_error(error: OSError) -> None:
    raise error


def find_files(
    directory: Path,
    on_error: Callable[[OSError], None] = _raise_error,
    *,
    leave_out: Path | None = None,
) -> Iterator[str]:
    """Yield the relative paths of the non-hidden files under `directory`, in sorted order.

    Symbolic links are followed unless they form a cycle.

    Args:
        directory: the root of the search.
        on_error: called for each directory that cannot be listed.
        leave_out: a subdirectory to exclude.
    """
    excluded_path = leave_out and os.path.realpath(leave_out)
    ancestors_by_path = {str(directory): [Path(os.path.realpath(directory))]}
    for parent, subdirectories, names in os.walk(directory, onerror=on_error, followlinks=True):
        ancestors, candidates = ancestors_by_path.pop(parent), sorted(subdirectories)
        subdirectories.clear()
        for name in candidates:
            real_path = os.path.realpath(path := os.path.join(parent, name))  # noqa: PTH118
            is_cycle = any(ancestor.is_relative_to(real_path) for ancestor in ancestors)
            if not (name.startswith(".") or is_cycle or real_path == excluded_path):
                subdirectories.append(name)
                ancestors_by_path[path] = [*ancestors, Path(real_path)]
        relative_parent = Path(parent).relative_to(directory)
        yield from (
            str(relative_parent / name) for name in sorted(names) if not name.startswith(".")
        )


def find_pictures(directory: Path) -> Iterator[str]:
    """Yield the relative paths under `directory` that have a readable image suffix."""
    return (
        name for name in find_files(directory) if Path(name).suffix.lower() in READABLE_SUFFIXES
    )
