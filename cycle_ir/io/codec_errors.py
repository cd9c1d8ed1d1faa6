"""Distinguishes a codec library's rejection of its input from an internal error."""

import re
from traceback import walk_tb

from cycle_ir.errors import InputError

_CODEC_PACKAGES = {"PIL", "imagecodecs", "pillow_heif", "simplejpeg", "tifffile"}
# Python parsers raise these on corrupt input; from a C binding they mean a wrong call.
_PYTHON_PARSERS, _WRONG_CALL_ERRORS = {"PIL", "tifffile"}, (AttributeError, TypeError)
_ENVIRONMENT_ERRORS = (ImportError, MemoryError, NameError, Warning)


class DamagedImageError(InputError):
    """A file whose data cannot be decoded. The argument is the reason."""

    def __str__(self) -> str:
        return f"damaged image ({self.args[0]})"


def is_codec_rejection(error: Exception) -> bool:
    """Return whether a codec library raised `error` because of the data that it was given.

    Exception types alone cannot tell: on corrupt data the libraries raise almost any of them.
    """
    if isinstance(error, _ENVIRONMENT_ERRORS) or getattr(error, "errno", None):
        return False
    # A Cython frame has no module name, but a relative file name that starts with its package.
    packages = {
        re.split(r"[./\\]", frame.f_globals.get("__name__") or frame.f_code.co_filename)[0]
        for frame, _ in walk_tb(error.__traceback__)
    }
    return bool(
        packages & (_PYTHON_PARSERS if isinstance(error, _WRONG_CALL_ERRORS) else _CODEC_PACKAGES)
    )
