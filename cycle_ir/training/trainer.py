"""A run's data and compiled functions, apart from its directory."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from cycle_ir.runtime.threads import run_in_threads
from cycle_ir.training.data.dataset import VALIDATION_BATCHES, Dataset
from cycle_ir.training.data.prefetch import BatchPrefetcher
from cycle_ir.training.recipes.base import Arrays, Batch, Recipe
from cycle_ir.training.step import State, make_step, replicate_tree

_VARIANT_LOOKAHEAD = 100  # steps


class Trainer:
    def __init__(self, recipe: Recipe, vgg: str | None = None, workers: int = 0) -> None:
        """`vgg` is a local copy of VGG16, and `workers` the number of loader processes."""
        self._recipe, dataset = recipe, Dataset(recipe)
        self._frozen = replicate_tree(recipe.load_frozen_params(vgg))
        self.prefetcher = BatchPrefetcher(recipe, self._frozen, dataset, workers)
        self.inventory = dataset.get_inventory()
        self.total_steps = recipe.count_steps(len(dataset))
        self._step = make_step(recipe, self.total_steps)
        self._compiled_variants: set[Hashable] = set()
        self._render_summaries = jax.jit(recipe.render_summaries)

    def set_comparison(self, compare: str) -> None:
        """Change `Config.compare`. The prepared batches do not depend on it."""
        recipe = replace(self._recipe, config=replace(self._recipe.config, compare=compare))
        self._step = make_step(recipe, self.total_steps)

    def _get_arguments(
        self, state: State, batch: Arrays, step: int = 0, stop: bool = False
    ) -> tuple[Any, ...]:
        """Return the step's arguments, except the last one, its variant."""
        votes = np.full(jax.local_device_count(), stop, np.float32)
        return state, self._frozen, batch, np.int32(step), votes

    def _compile_variants(self, arguments: tuple[Any, ...], start: int) -> None:
        """Compile the variants of the steps from `start` concurrently, into JAX's cache."""
        steps = range(start, max(min(start + _VARIANT_LOOKAHEAD, self.total_steps), start + 1))
        variants = set(map(self._recipe.get_variant, steps)) - self._compiled_variants
        run_in_threads(
            lambda variant: self._step.lower(*arguments, variant).compile(),
            list(variants),
            len(variants),
        )
        self._compiled_variants |= variants

    def run_step(self, state: State, step: int, stop: bool = False) -> tuple[State, Arrays]:
        """Start the update of `step`, and return the new state and metrics without waiting.

        Any host's `stop` appears in every host's metrics, so that all end on the same step.
        """
        arguments = self._get_arguments(state, self.prefetcher.get_step_batch(step), step, stop)
        if (variant := self._recipe.get_variant(step)) not in self._compiled_variants:
            self._compile_variants(arguments, step)
        result = self._step(*arguments, variant)
        if step + 1 < self.total_steps:
            self.prefetcher.get_step_batch(step + 1)  # transferred while the device computes
        return result

    def compute_validation_loss(self, state: State) -> float:
        # The update is discarded; running it avoids compiling another function.
        batches = [self.prefetcher.get_batch(-1 - index) for index in range(VALIDATION_BATCHES)]
        variant = self._recipe.get_variant(None)
        results = [self._step(*self._get_arguments(state, batch), variant)[1] for batch in batches]
        return float(np.mean([np.asarray(metrics["loss"]) for metrics in results]))

    def render_summaries(self, state: State) -> Batch:
        """Return the recipe's summary images for one validation example, as batches of one."""
        example = {
            key: np.asarray(array.addressable_data(0))[0, :1]
            for key, array in self.prefetcher.get_batch(-1).items()
        }
        head, frozen = jax.device_get((state.head, self._frozen))
        return jax.device_get(self._render_summaries(head, frozen, example))

    def close(self) -> None:
        self.prefetcher.close()
