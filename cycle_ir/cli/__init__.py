"""The command-line programs: argument parsing, diagnostics and exit statuses."""

from enum import Enum, auto

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130
STREAM = "-"  # standard input or output, instead of a path


class IfExists(Enum):
    """What to do with an existing file that has an output's name and different bytes."""

    FAIL = auto()
    SKIP = auto()
    OVERWRITE = auto()
