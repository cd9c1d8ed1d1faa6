"""Loading batches in threads, or in processes where the GIL would starve an accelerator."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor

from cycle_ir.io.read import install_decoder_limits
from cycle_ir.runtime.threads import count_cores
from cycle_ir.training.data.dataset import Dataset
from cycle_ir.training.recipes.base import Batch, Recipe

MAX_WORKERS = 32

_dataset: Dataset  # of a worker process


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _init_process(recipe: Recipe) -> None:
    global _dataset
    # A signal to the process group must leave the parent its batches until it has saved.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    install_decoder_limits()
    _dataset = Dataset(recipe)


def _load_batch(batch_index: int, slots: Sequence[int]) -> Batch:
    return _dataset.load_batch(batch_index, slots)


def start_workers(
    recipe: Recipe, dataset: Dataset, process_count: int
) -> tuple[Executor, Callable[[int, Sequence[int]], Batch]]:
    """Return an executor and the `Dataset.load_batch` to submit. 0 processes means threads."""
    if not process_count:
        return ThreadPoolExecutor(min(count_cores(), MAX_WORKERS)), dataset.load_batch
    context = multiprocessing.get_context("spawn")  # JAX does not survive a fork
    return ProcessPoolExecutor(process_count, context, _init_process, (recipe,)), _load_batch
