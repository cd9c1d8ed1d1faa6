"""Measures wall-clock time and peak memory."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax


class ProcessCost(NamedTuple):
    seconds: float
    megabytes: float


def time_warm_call(function: Callable[[], object], repeats: int = 7) -> float:
    """Return the median seconds of `repeats` calls of `function`, after one warm-up call."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        jax.block_until_ready(function())
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def time_process(command: Sequence[object], repeats: int = 1) -> ProcessCost:
    """Return the median run's cost. GNU time measures it: a direct child inherits our RSS."""
    runs = []
    with tempfile.NamedTemporaryFile("r") as report:
        for _ in range(repeats):
            start = time.perf_counter()
            subprocess.run(["time", "-f", "%M", "-o", report.name, *map(str, command)], check=True)
            seconds = time.perf_counter() - start
            report.seek(0)
            runs.append(ProcessCost(seconds, int(report.read()) * 1024 / 1e6))
    return sorted(runs)[len(runs) // 2]
