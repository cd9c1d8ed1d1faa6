"""Images that the library's callers pass as a path or as a file's bytes."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from cycle_ir.errors import InputError, format_error
from cycle_ir.image.containers import Encoded
from cycle_ir.io.picture import Frame
from cycle_ir.io.read import decode_picture
from cycle_ir.io.write import choose_default_format, encode_picture


def read_bytes(source: Encoded) -> bytes:
    """Return the contents of `source`, a path or a bytes-like object."""
    if not isinstance(source, str | os.PathLike):
        return bytes(source)
    try:
        return Path(source).read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(f"{source}: {format_error(error)}") from error


def rewrite_file(source: Encoded, warp: Callable[[Frame], Frame], *, has_padding: bool) -> bytes:
    """Re-encode `source` with `warp` applied to each frame. Padding lifts a palette's limit."""
    picture = decode_picture(read_bytes(source))
    origin = picture.origin._replace(colours=None) if has_padding else picture.origin
    warped = replace(picture, frames=list(map(warp, picture.frames)), origin=origin)
    return encode_picture(warped, choose_default_format(picture))
