"""Runs jobs concurrently. A failed job does not stop the others.

Only the main thread writes files, so an interrupt cleans up without waiting for other threads.
"""

from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from cycle_ir.cli import IfExists
from cycle_ir.cli.jobs import Job
from cycle_ir.cli.report import (
    FatalError,
    ReportWriter,
    make_progress_bar,
    open_standard_output,
    print_diagnostic,
)
from cycle_ir.cli.worker import JobOutput, Worker
from cycle_ir.errors import InputError, format_error
from cycle_ir.layout.concerns import Concern
from cycle_ir.runtime.storage import OutputExistsError, write_atomically
from cycle_ir.runtime.threads import count_cores

_MAX_THREADS = 4  # each holds a decoded image
_MAX_QUEUED_JOBS = 12  # enough that one slow file leaves no thread idle; only their results wait

Outcome = list[JobOutput | InputError]  # a job's outputs and errors, in order


def _try_job(worker: Worker, job: Job) -> Outcome:
    if job.error_message:
        return [InputError(job.error_message)]
    outcome: Outcome = []
    try:
        outcome.extend(worker.run_job(job))
    except InputError as error:
        outcome.append(error.with_traceback(None))  # its frames hold the decoded image
    except MemoryError:
        outcome.append(InputError("not enough memory"))
    except FatalError:
        raise
    except Exception as error:  # a bug that one file triggers must not stop the others
        outcome.append(InputError(f"internal error in cycle-ir ({type(error).__name__})"))
    return outcome


def _run_concurrently(worker: Worker, jobs: list[Job]) -> Generator[Outcome]:
    """Yield each job's outcome in order, overlapping one's codecs with another's analysis."""
    pool = ThreadPoolExecutor(min(count_cores() + 1, _MAX_THREADS))
    # A clip uses all cores and is written while it is converted, so it runs in this thread.
    pending = (job for job in jobs if not job.is_clip)
    futures: deque[Future[Outcome]] = deque()
    try:
        for job in jobs:
            while len(futures) < _MAX_QUEUED_JOBS and (next_job := next(pending, None)):
                futures.append(pool.submit(_try_job, worker, next_job))
            yield _try_job(worker, job) if job.is_clip else futures.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _write_file(path: Path | None, data: bytes, if_exists: IfExists) -> None:
    try:
        if path:
            write_atomically(path, data, overwrite=if_exists is IfExists.OVERWRITE)
        else:
            with open_standard_output() as stream:
                stream.write(data)
    except OSError as error:
        raise InputError(f"cannot write {path or 'the output'}: {format_error(error)}") from error


def _write_output(job: Job, result: JobOutput, report: ReportWriter, if_exists: IfExists) -> None:
    """Write the file, report line, notices and explanation of one output."""
    path = result.output.path
    if result.data is not None:
        _write_file(path, result.data, if_exists)
    report.write_line(job.source, path, result.report)
    for notice in result.notices:
        print_diagnostic(f"{path or job.name}: {notice}")
    if Concern.PROTECTED_HARMED.code in result.report["codes"]:
        print_diagnostic(f"{path or job.name}: {Concern.PROTECTED_HARMED}")
    if result.explanation:
        _write_file(result.output.explanation, result.explanation, if_exists)


def _write_outcome(job: Job, outcome: Outcome, report: ReportWriter, if_exists: IfExists) -> bool:
    """Write the outputs in `outcome` and print its errors. Return whether `job` failed."""
    has_failed = False
    for result in outcome:
        try:
            if isinstance(result, InputError):
                raise result
            _write_output(job, result, report, if_exists)
        except InputError as error:
            if not (isinstance(error, OutputExistsError) and if_exists is IfExists.SKIP):
                print_diagnostic(f"{job.name}: {error}")
                has_failed = True
    return has_failed


def run_jobs(worker: Worker, jobs: list[Job], report: ReportWriter, if_exists: IfExists) -> int:
    """Run `jobs` and return the number that failed."""
    if any(not job.error_message for job in jobs):
        worker.start_jax_import()
    if len(jobs) < 2:
        return sum(_write_outcome(job, _try_job(worker, job), report, if_exists) for job in jobs)
    with (
        closing(_run_concurrently(worker, jobs)) as outcomes,
        make_progress_bar("file", iterable=jobs) as bar,
    ):
        pairs = zip(bar, outcomes, strict=True)
        return sum(_write_outcome(job, outcome, report, if_exists) for job, outcome in pairs)
