"""The command's diagnostics, progress bars and report file."""

import json
import os
import stat
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from cycle_ir.cli import STREAM, IfExists
from cycle_ir.errors import format_error
from cycle_ir.pipeline.report import Report, merge_reports

if TYPE_CHECKING:
    from cycle_ir.pipeline.plan import Plan

_LINE_START = b'{"input": '


class FatalError(Exception):
    """A failure that affects every job, and so ends the run."""


@cache
def _import_tqdm() -> Any:
    from tqdm import tqdm

    tqdm.set_lock(threading.RLock())  # the default is a semaphore, which os._exit would leak
    return tqdm


def make_progress_bar(unit: str, **options: Any) -> Any:
    """Return a tqdm progress bar, which is shown only on a terminal."""
    return _import_tqdm()(unit=unit, disable=None, **options)


def print_diagnostic(message: str) -> None:
    _import_tqdm().write(f"cycle-ir: {message}", file=sys.stderr)


@contextmanager
def redirect_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print_diagnostic(format_error(message))
        yield


def open_standard_output() -> IO[bytes]:
    """Open stdout buffered, even under PYTHONUNBUFFERED, so that a short write is an error."""
    if sys.stdout is None:
        raise OSError("standard output is closed")
    return open(sys.stdout.fileno(), "wb", closefd=False)


class ClipProgress:
    """Shows a clip's progress bar, and merges the reports of its frames."""

    def __init__(self, name: str) -> None:
        self._name, self._analysed_count = name, 0
        self._bar: Any = None
        self.report: Report = {}

    def on_start(self, frames: int | None) -> None:
        self._bar = make_progress_bar("frame", desc=self._name, total=frames, leave=False)

    def on_frame_analysed(self) -> None:
        self._analysed_count += 1
        if self._analysed_count % 30 == 0:  # a whole shot is analysed before any of it is written
            self._bar.set_postfix_str(f"looked at {self._analysed_count}")

    def on_frame_written(self, plan: "Plan") -> None:
        report = plan.report()
        self.report = merge_reports(self.report or report, report)
        self._bar.update()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _is_replaceable_report(path: Path) -> bool:
    """Return whether `path` is absent, a stream, empty, or has only a report's lines."""
    if not path.is_file():
        return True
    with path.open("rb") as file:
        if file.read(len(_LINE_START)) not in (b"", _LINE_START):
            return False
        file.seek(0)
        try:
            return all(
                {"input", "output", "needs_look"} <= json.loads(line).keys() for line in file
            )
        except (ValueError, AttributeError):
            return False


class ReportWriter:
    """Writes and flushes a JSON line for each output, so an interrupted run keeps its lines."""

    def __init__(self, name: str | None, if_exists: IfExists) -> None:
        """`name` is a path, STREAM, or None for no report. With SKIP, lines are appended."""
        self._name = name
        self._file: IO[bytes] | None = None
        # A previous report is kept until there is a new output, like the previous outputs.
        self._needs_truncation = False
        self.is_refused = False  # whether `name` is another file, so that no report is written
        try:
            if name == STREAM:
                self._file = open_standard_output()
            elif name and (if_exists is IfExists.OVERWRITE or _is_replaceable_report(Path(name))):
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                self._file = Path(name).open("ab")  # noqa: SIM115
                is_regular = stat.S_ISREG(os.fstat(self._file.fileno()).st_mode)
                self._needs_truncation = is_regular and if_exists is not IfExists.SKIP
            elif name:
                self.is_refused = True
                print_diagnostic(
                    f"{name} already exists and is not a report: replace it with --overwrite "
                    "(--skip-existing appends only to a report)"
                )
        except OSError as error:
            raise self._make_error(error) from error

    def _make_error(self, error: OSError) -> FatalError:
        return FatalError(f"cannot write the report {self._name}: {format_error(error)}")

    def write_line(self, source: Path | None, output: Path | None, report: Report) -> None:
        if not self._file:
            return
        line = {"input": str(source or STREAM), "output": str(output or STREAM), **report}
        try:
            if self._needs_truncation:
                self._needs_truncation = False
                self._file.truncate(0)
            self._file.write(json.dumps(line).encode() + b"\n")
            self._file.flush()
        except OSError as error:
            raise self._make_error(error) from error

    def close(self) -> None:
        if self._file:
            with suppress(OSError):  # `write_line` has reported it
                self._file.close()
