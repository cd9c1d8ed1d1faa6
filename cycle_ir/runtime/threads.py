"""Runs jobs on several CPU cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from threading import Thread
from typing import Any


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_in_threads(function: Callable[[Any], None], jobs: Sequence[Any], threads: int) -> None:
    """Call `function` on each of `jobs` in up to `threads` threads, including the caller's.

    The threads last for one call: a pool would not survive a fork or the main thread's exit.
    """
    pending, workers = iter(jobs), []
    errors: list[BaseException] = []

    def run_pending_jobs() -> None:
        try:
            for job in pending:
                if not errors:
                    function(job)
        except BaseException as error:
            errors.append(error)

    with suppress(RuntimeError):  # cannot start a thread: the caller's runs the remaining jobs
        for _ in range(min(threads, count_cores(), len(jobs)) - 1):
            (worker := Thread(target=run_pending_jobs)).start()
            workers.append(worker)
    run_pending_jobs()
    for worker in workers:
        worker.join()
    if errors:
        raise errors[0]


def start_in_thread[Result](function: Callable[[], Result]) -> Callable[[], Result]:
    """Start `function` in a thread with this context. Return a function that awaits its result."""
    future: Future[Result] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    try:
        Thread(target=copy_context().run, args=[run_function]).start()
    except RuntimeError:  # cannot start a thread
        run_function()
    return future.result
