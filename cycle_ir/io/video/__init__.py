"""Video files, through PyAV. Only this module can be imported without PyAV."""

from importlib.util import find_spec

CONTAINER_BY_SUFFIX = {
    ".mp4": "mp4",
    ".m4v": "mp4",
    ".mov": "mov",
    ".webm": "webm",
    ".mkv": "matroska",
}
# The containers of the additional suffixes are read, but not written.
READABLE_SUFFIXES = frozenset(CONTAINER_BY_SUFFIX) | {
    *(".3gp", ".avi", ".flv", ".m2ts", ".mpeg", ".mpg", ".mts", ".wmv")
}
HOW_TO_INSTALL = 'video needs the [video] extra: pip install ".[video]", or pip install av'


def is_installed() -> bool:
    """Return whether PyAV can be imported."""
    return find_spec("av") is not None
