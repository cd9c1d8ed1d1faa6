"""Assigns output paths to the inputs, before any file is written."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cycle_ir.cli import STREAM
from cycle_ir.cli.sources import Source, find_sources
from cycle_ir.errors import InputError
from cycle_ir.image.sizes import Target
from cycle_ir.io import video
from cycle_ir.io.formats import KEPT_SUFFIXES, READABLE_SUFFIXES
from cycle_ir.pipeline.option_parser import FORMAT_NAMES, OUTPUT_FORMAT_BY_SUFFIX, CliOptions

_IS_INPUT = "is an input"


class Output(NamedTuple):
    target: Target
    path: Path | None  # None for standard output
    format: str | None  # None for the input's own
    explanation: Path | None


@dataclass
class Job:
    source: Path | None  # None for standard input
    outputs: list[Output] = field(default_factory=list)
    error_message: str | None = None
    is_clip: bool = False
    is_discovered: bool = False  # in a directory, not named on the command line

    @property
    def name(self) -> str:
        return str(self.source or "standard input")

    @property
    def paths(self) -> list[Path]:
        return [
            path for output in self.outputs for path in (output.path, output.explanation) if path
        ]


def _format_target_label(target: Target) -> str:
    parts = {"w": target.width, "h": target.height, "": target.aspect}
    if target.width and target.height:
        parts = {"": f"{target.width}x{target.height}"}
    label = "-".join(f"{prefix}{value}" for prefix, value in parts.items() if value)
    return label.replace("%", "pct").replace(":", "by")


def _is_clip(suffix: str | None) -> bool:
    return (suffix or "").lower() in video.READABLE_SUFFIXES


def _choose_suffix(source: Source, requested: str | None) -> str:
    """Return the output suffix. In a directory, `requested` applies to images or to clips."""
    source_suffix = source.path.suffix
    if requested and (_is_clip(requested) == _is_clip(source_suffix) or not source.is_discovered):
        return requested
    if source_suffix.lower() in {*KEPT_SUFFIXES, *video.CONTAINER_BY_SUFFIX}:
        return source_suffix
    if _is_clip(source_suffix):
        return ".mp4"
    if not os.path.isfile(source.path):  # noqa: PTH113 (a pipe can be read only once)
        return ".png"
    from cycle_ir.io.read import choose_lossless_suffix

    return choose_lossless_suffix(source.path)


def _build_job(
    source: Path | None, destination: Path | None, options: CliOptions, explain: bool
) -> Job:
    suffix = destination.suffix.lower() if destination else options.suffix
    job = Job(source, is_clip=_is_clip(suffix))
    for target in options.targets:
        path = explanation = None
        if destination:
            stem = destination.stem + (
                f"-{_format_target_label(target)}" if len(options.targets) > 1 else ""
            )
            path = destination.with_stem(stem)
            explanation = destination.with_name(f"{stem}-explain.jpg") if explain else None
        job.outputs.append(
            Output(target, path, suffix and OUTPUT_FORMAT_BY_SUFFIX[suffix], explanation)
        )
    from_clip = bool(source and _is_clip(source.suffix))
    if (job.is_clip or from_clip) and not (source and destination):
        job.error_message = "a clip is read from a file and written to one, not through a pipe"
    elif from_clip and not job.is_clip:
        job.error_message = "a clip can be written as mp4, mov, webm or mkv"
    elif job.is_clip and not video.is_installed():
        job.error_message = video.HOW_TO_INSTALL
    return job


def _build_jobs(
    inputs: Sequence[str], output: str, options: CliOptions, explain: bool
) -> tuple[list[Job], list[str]]:
    path, suffix = Path(output), options.suffix
    is_single_file = len(inputs) == 1 and (inputs[0] == STREAM or not Path(inputs[0]).is_dir())
    is_directory = output.endswith(("/", os.sep)) or path.is_dir()
    if output == STREAM or (path.suffix.lower() in OUTPUT_FORMAT_BY_SUFFIX and not is_directory):
        if not is_single_file:
            raise InputError(f"several inputs need an output directory, not {output}")
        if output == STREAM and (len(options.targets) > 1 or explain):
            raise InputError("standard output takes one image: one size, and no --explain")
        if (
            output != STREAM
            and suffix
            and options.format != OUTPUT_FORMAT_BY_SUFFIX[path.suffix.lower()]
        ):
            raise InputError(f"--format {suffix[1:]} disagrees with the name {output}")
        endpoints = [None if name == STREAM else Path(name) for name in (inputs[0], output)]
        return [_build_job(endpoints[0], endpoints[1], options, explain)], []
    if is_single_file and not is_directory:
        raise InputError(
            f"cannot infer a writable format from {output}: end it with one of "
            f"{FORMAT_NAMES}, or with / for a directory"
        )
    if STREAM in inputs:
        raise InputError("standard input goes alone, to an output file or to -")
    sources, notices = find_sources(inputs, path)
    jobs = []
    for source in sources:
        if source.error_message:
            jobs.append(Job(source.path, error_message=source.error_message))
            continue
        relative_path = source.relative_path.with_suffix(_choose_suffix(source, suffix))
        jobs.append(job := _build_job(source.path, path / relative_path, options, explain))
        job.is_discovered = source.is_discovered
    return jobs, notices


def _get_file_identity(path: Path) -> object:
    """Return a key that is equal for all names of a file, including links and case variants."""
    try:
        status = path.stat()
    except OSError:
        name = os.path.realpath(path)
        return name if sys.platform == "linux" else name.casefold()
    return status.st_dev, status.st_ino


def _exclude_previous_outputs(jobs: list[Job]) -> list[Job]:
    """Drop each job whose source is another job's output under a suffixed name.

    a.jpg beside a.png may be an original, so it stays an input and is not replaced.
    """
    output_identities: set[object] = set()
    kept = set()
    for job in sorted(jobs, key=lambda job: len(Path(job.name).stem)):  # outputs' names are longer
        source = Path(job.name)
        if _get_file_identity(source) not in output_identities:
            kept.add(id(job))
            output_identities |= {
                _get_file_identity(path) for path in job.paths if path.stem != source.stem
            }
    return [job for job in jobs if id(job) in kept]


def _refuse_collisions(jobs: list[Job], inputs: Sequence[Path], report: Path | None) -> None:
    """Fail each job whose output is one of `inputs`, the `report`, or an earlier job's output."""
    reserved = {_get_file_identity(path): _IS_INPUT for path in inputs}
    if report:
        # Typically the first image in `--report *.jpg`.
        if report.suffix.lower() in READABLE_SUFFIXES or _is_clip(report.suffix):
            raise InputError(f"the report is text, so it cannot be named {report}")
        if _get_file_identity(report) in reserved:
            raise InputError(f"the report would replace an input, {report}")
        reserved[_get_file_identity(report)] = "is the report"
    for job in jobs:
        for path in [] if job.error_message else job.paths:
            identity = _get_file_identity(path)
            if identity in reserved:
                job.error_message = f"not written, since {path} {reserved[identity]}"
                break
            reserved[identity] = f"is already the output for {job.name}"


def plan_jobs(
    inputs: Sequence[str],
    output: str,
    options: CliOptions,
    *,
    explain: bool,
    skip_existing: bool,
    report: Path | None,
    other_inputs: Sequence[Path],
) -> tuple[list[Job], list[str]]:
    """Return the jobs for `inputs` and `output`, and notices about skipped files."""
    jobs, notices = _build_jobs(inputs, output, options, explain)
    named_sources = [job.source for job in jobs if job.source and not job.is_discovered]
    jobs = _exclude_previous_outputs(jobs)
    sources = [job.source for job in jobs if job.source]
    _refuse_collisions(jobs, [*other_inputs, *options.masks, *named_sources, *sources], report)
    for job in jobs if skip_existing else []:
        job.outputs = [
            output for output in job.outputs if not (output.path and output.path.exists())
        ]
        if job.is_discovered and not job.outputs and (job.error_message or "").endswith(_IS_INPUT):
            job.error_message = None  # a directory converted in place again
    return [job for job in jobs if job.outputs or job.error_message], notices
