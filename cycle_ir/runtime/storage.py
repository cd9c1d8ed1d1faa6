"""Atomic file writes, and the safetensors container of weights and plans."""

import filecmp
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

import numpy as np
import safetensors
import safetensors.numpy
from platformdirs import user_cache_path

from cycle_ir.errors import InputError, format_error
from cycle_ir.runtime.schema import VersionedSchema

StrPath = str | os.PathLike[str]


def get_cache_directory() -> Path:
    return Path(os.environ.get("CYCLE_IR_CACHE") or user_cache_path("cycle-ir"))


class OutputExistsError(InputError):
    """A file that a write without `overwrite` would have replaced."""

    def __init__(self, path: StrPath) -> None:
        super().__init__(
            f"{path} already exists: replace it with --overwrite, or keep it with --skip-existing"
        )


def _move_exclusively(source: Path, destination: Path) -> None:
    """Give `source`'s contents the name `destination`, or raise FileExistsError, atomically."""
    try:
        destination.hardlink_to(source)
    except FileExistsError:
        raise
    except OSError:  # FAT and some network file systems have no hard links
        destination.touch(exist_ok=False)
        source.replace(destination)


@contextmanager
def open_atomic_path(path: Path, *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` on success, and deleted on failure.

    Without `overwrite`, a file or link at `path` is left alone, even if it appears meanwhile.
    That raises OutputExistsError, unless it has the bytes that were written.
    """
    if path.exists() and not path.is_file():
        yield path  # a device or pipe, which a rename would destroy
        return
    if overwrite:
        path = Path(os.path.realpath(path))  # resolve() raises RuntimeError on a symlink loop
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        temporary_path.touch(0o600 if overwrite and path.exists() else 0o666, exist_ok=False)
        yield temporary_path
        if overwrite:
            if path.exists():
                shutil.copymode(path, temporary_path)
            temporary_path.replace(path)
            return
        try:
            _move_exclusively(temporary_path, path)
        except FileExistsError:
            if not (os.access(path, os.R_OK) and filecmp.cmp(temporary_path, path, shallow=False)):
                raise OutputExistsError(path) from None
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes, *, overwrite: bool = True) -> None:
    """Write all of `data` to `path`, or nothing. `overwrite` is as for `open_atomic_path`."""
    with open_atomic_path(path, overwrite=overwrite) as temporary_path:
        temporary_path.write_bytes(data)


def get_file_name(file: StrPath | BinaryIO) -> str:
    return str(file if isinstance(file, str | os.PathLike) else getattr(file, "name", "the stream"))


def _compute_checksum(arrays: Mapping[str, np.ndarray]) -> str:
    return str(sum(crc32(array.data) for array in arrays.values()))


def save_arrays(
    file: StrPath | BinaryIO, schema: VersionedSchema, arrays: Mapping[str, np.ndarray]
) -> None:
    contiguous = {name: np.array(array, order="C") for name, array in arrays.items()}
    header = {
        "kind": f"cycle-ir {schema.kind}",
        "version": str(schema.version),
        "checksum": _compute_checksum(contiguous),
    }
    data = safetensors.numpy.save(contiguous, header)
    if isinstance(file, str | os.PathLike):
        write_atomically(Path(file), data)
    else:
        file.write(data)


def load_arrays(file: StrPath | BinaryIO, schema: VersionedSchema) -> dict[str, np.ndarray]:
    kind, path = schema.kind, get_file_name(file)
    if isinstance(file, str | os.PathLike) and not Path(file).is_file():
        raise InputError(f"{path}: no such {kind} file")
    try:
        data = Path(file).read_bytes() if isinstance(file, str | os.PathLike) else file.read()
        arrays = safetensors.numpy.load(data)
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{path}: damaged, or not a {kind} file ({format_error(error)})"
        ) from error
    # safetensors has checked the header, but gives its metadata only for a path.
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")]).get("__metadata__") or {}
    if header.get("kind") != f"cycle-ir {kind}":
        raise InputError(f"{path}: not a Cycle-IR {kind} file")
    current = schema.upgrade(arrays, header.get("version"), path)
    if header.get("checksum") != _compute_checksum(arrays):
        raise InputError(f"{path}: damaged {kind} file (its checksum does not match)")
    return current
