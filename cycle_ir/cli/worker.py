"""Converts the source of one job to its outputs."""

import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from cycle_ir.cli.jobs import Job, Output
from cycle_ir.cli.report import ClipProgress, FatalError
from cycle_ir.errors import InputError, format_error
from cycle_ir.io.picture import Frame, Picture
from cycle_ir.io.read import install_decoder_limits, read_picture
from cycle_ir.io.write import encode_picture
from cycle_ir.pipeline.convert_image import Request, convert_image
from cycle_ir.pipeline.option_parser import REGION_OPTIONS, CliOptions
from cycle_ir.pipeline.report import Report
from cycle_ir.runtime.storage import OutputExistsError

if TYPE_CHECKING:
    import numpy as np

    from cycle_ir.pipeline.retargeter import Retargeter


class JobOutput(NamedTuple):
    output: Output
    data: bytes | None  # None for a clip, which is already written
    explanation: bytes | None
    report: Report
    notices: tuple[str, ...] = ()


def _load_region(region: Any) -> Any:
    try:
        return read_picture(region).frames[0].pixels if isinstance(region, Path) else region
    except InputError as error:
        raise FatalError(f"{region}: {error}") from error


def _read_source(source: Path | None) -> bytes:
    if not (source or sys.stdin):
        raise InputError("it is closed")
    try:
        return source.read_bytes() if source else sys.stdin.buffer.read()
    except OSError as error:
        raise InputError(format_error(error)) from error


def _encode_jpeg(sheet: "np.ndarray") -> bytes:
    return encode_picture(Picture([Frame(sheet, (sheet.shape[0], sheet.shape[1]))], "JPEG"), "JPEG")


def _import_jax() -> None:
    import_module("cycle_ir.pipeline.retargeter")
    if not gc.isenabled():  # as `run` left it
        gc.freeze()
        gc.enable()


class Worker:
    def __init__(
        self, weights: str | None, vgg: str | None, options: CliOptions, *, overwrite: bool
    ) -> None:
        install_decoder_limits()
        self._overwrite = overwrite
        self._weights, self._vgg, self._quality = weights, vgg, options.quality
        self._options: dict[str, Any] = {
            name: list(map(_load_region, value)) if name in REGION_OPTIONS else value
            for name, value in options.options.items()
        }
        self._retargeter: Retargeter | None = None
        self._load_error: str | None = None
        self._lock = threading.Lock()
        self._import_thread = threading.Thread(target=_import_jax, daemon=True)

    def start_jax_import(self) -> None:
        """Import JAX while the first image is read. Invalid input is refused without waiting."""
        self._import_thread.start()

    def get_retargeter(self) -> "Retargeter":
        self._import_thread.join()
        from cycle_ir.pipeline.retargeter import Retargeter

        with self._lock:
            if not (self._retargeter or self._load_error):
                try:
                    self._retargeter = Retargeter(self._weights, vgg=self._vgg)
                except (InputError, OSError) as error:
                    self._load_error = str(error)
        if not self._retargeter:
            raise FatalError(self._load_error)
        return self._retargeter

    def _convert_image(self, job: Job) -> Iterator[JobOutput]:
        requests = [Request(output.target, output.format, self._quality) for output in job.outputs]
        results = convert_image(
            self.get_retargeter, _read_source(job.source), requests, **self._options
        )
        for output, (data, _, source, result) in zip(job.outputs, results, strict=True):
            explanation = None
            if output.explanation:
                from cycle_ir.pipeline.explain import render_explanation

                before, after = source.frames[0], result.picture.frames[0]
                sheet = render_explanation(before, result.analysis.maps, result.plan, after)
                explanation = _encode_jpeg(sheet)
            yield JobOutput(output, data, explanation, result.report)

    def _convert_clip(self, job: Job, output: Output) -> JobOutput:
        from cycle_ir.pipeline.convert_video import convert_clip

        assert job.source and output.path and output.format
        if os.path.lexists(output.path) and not (self._overwrite or output.path.is_fifo()):
            raise OutputExistsError(output.path)  # before minutes of encoding
        with closing(ClipProgress(output.path.name)) as progress:
            clip = convert_clip(
                self.get_retargeter,
                job.source,
                output.path,
                output.format,
                output.target,
                quality=self._quality,
                explain=bool(output.explanation),
                overwrite=self._overwrite,
                progress=progress,
                **self._options,
            )
        explanation = None if clip.explanation is None else _encode_jpeg(clip.explanation)
        report = progress.report | {"shots": clip.shots}
        return JobOutput(output, None, explanation, report, tuple(clip.notices))

    def run_job(self, job: Job) -> Iterator[JobOutput | OutputExistsError]:
        """Yield a result for each output of `job`. Raise an InputError that affects them all."""
        if not job.is_clip:
            yield from self._convert_image(job)
            return
        for output in job.outputs:
            try:
                yield self._convert_clip(job, output)
            except OutputExistsError as error:
                yield error
