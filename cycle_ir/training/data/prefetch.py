"""Prepared batches on this host's devices: loaded ahead, and cached while they are replayed."""

import math
from concurrent.futures import Future

import jax

from cycle_ir.models import Params
from cycle_ir.training.data.dataset import Dataset, get_batch_index, get_oldest_batch_index
from cycle_ir.training.data.workers import start_workers
from cycle_ir.training.recipes.base import Arrays, Batch, Recipe
from cycle_ir.training.step import make_preparation

_STEPS_AHEAD = 16


class BatchPrefetcher:
    """The cache is in memory and ends with the process, so it can never be stale."""

    def __init__(self, recipe: Recipe, frozen: Params, dataset: Dataset, workers: int = 0) -> None:
        self._config, self._frozen = recipe.config, frozen
        self._prepare = make_preparation(recipe)
        self._pool, self._load_batch = start_workers(recipe, dataset, workers)
        self._steps_ahead = _STEPS_AHEAD + workers
        self._loading: dict[int, Future[Batch]] = {}
        self._cache: dict[int, Arrays] = {}

        self._per_device = math.ceil(self._config.batch / jax.device_count())
        slot_count = self._per_device * jax.local_device_count()
        self._slots = range(
            jax.process_index() * slot_count, (jax.process_index() + 1) * slot_count
        )

    def __len__(self) -> int:
        return len(self._cache)

    def _start_loading(self, batch_index: int) -> None:
        if batch_index not in self._cache and batch_index not in self._loading:
            self._loading[batch_index] = self._pool.submit(
                self._load_batch, batch_index, self._slots
            )

    def get_batch(self, batch_index: int) -> Arrays:
        """Return the prepared batch `batch_index`, loading it if it is not cached."""
        if batch_index not in self._cache:
            self._start_loading(batch_index)
            batch = {
                key: array.reshape(-1, self._per_device, *array.shape[1:])
                for key, array in self._loading.pop(batch_index).result().items()
            }
            self._cache[batch_index] = self._prepare(self._frozen, batch)
        return self._cache[batch_index]

    def get_step_batch(self, step: int) -> Arrays:
        """Return the batch of `step`, start loading later ones, and evict expired ones."""
        for ahead in range(step, step + self._steps_ahead):
            self._start_loading(get_batch_index(self._config, ahead))
        oldest = get_oldest_batch_index(self._config, step)
        self._cache = {n: batch for n, batch in self._cache.items() if not 0 <= n < oldest}
        return self.get_batch(get_batch_index(self._config, step))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
