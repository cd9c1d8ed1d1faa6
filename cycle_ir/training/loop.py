"""The training loop."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils

from cycle_ir.errors import InputError
from cycle_ir.models import Params
from cycle_ir.training.checkpoints import has_checkpoint, open_run
from cycle_ir.training.config import COMPARISONS
from cycle_ir.training.monitor import Monitor
from cycle_ir.training.recipes.base import Arrays, Recipe
from cycle_ir.training.step import State, init_state, replicate_tree
from cycle_ir.training.trainer import Trainer

_VALIDATION_COUNT, _MIN_VALIDATION_INTERVAL = 10, 50
_MAX_NON_FINITE_STEPS = 50
_ACCELERATOR_METRICS_INTERVAL = 10

logger = logging.getLogger(__name__)


class TrainingResult(NamedTuple):
    step: int
    total_steps: int
    head: Params


class _MetricsBuffer:
    """Leaves metrics on the device until `flush`, so that steps are dispatched without waiting."""

    def __init__(self, monitor: Monitor | None) -> None:
        self._monitor = monitor
        self.pending: dict[int, Arrays] = {}  # by step
        self.stop_requested = False  # by any host
        self.non_finite_count = 0  # of consecutive steps, up to the latest

    def flush(self) -> None:
        pending, self.pending = jax.device_get(self.pending), {}
        for step, arrays in pending.items():
            metrics = {name: float(value) for name, value in arrays.items()}
            self.stop_requested |= bool(metrics.pop("stop"))
            self.non_finite_count = 0 if metrics.pop("finite") else self.non_finite_count + 1
            if self.non_finite_count == 1:
                logger.warning("step %d: the loss is not finite, so its update is skipped", step)
            if self._monitor:
                self._monitor.log_step(step, metrics)


def _broadcast_start(step: int, compare: str | None, state: State) -> tuple[int, str | None, State]:
    """Return the first host's `step`, `compare` and `state` on every host."""
    choices = None, *COMPARISONS
    indices = np.array([step, choices.index(compare)], np.int32)
    (start, choice), state = multihost_utils.broadcast_one_to_all((indices, jax.device_get(state)))
    return int(start), choices[choice], replicate_tree(state)


def train(
    recipe: Recipe,
    directory: Path,
    *,
    vgg: str | None = None,
    workers: int = 0,
    save_seconds: float = 60,
    metrics_interval: int | None = None,
    should_stop: Callable[[], bool] = lambda: False,
) -> TrainingResult:
    """Start or resume the run in `directory`. Unless it crashes, it saves before it ends.

    Args:
      recipe: what to train, and how.
      directory: the run's checkpoints, logs and weights.
      vgg: a local copy of VGG16.
      workers: the number of loader processes; 0 for threads.
      save_seconds: the least time between checkpoints.
      metrics_interval: steps between fetches of the metrics. Default: 1 on a CPU, otherwise 10.
      should_stop: polled before each step.
    """
    if jax.process_index() == 0 and not has_checkpoint(directory):
        recipe.check_new_run()
    if metrics_interval is None:
        metrics_interval = 1 if jax.default_backend() == "cpu" else _ACCELERATOR_METRICS_INTERVAL
    state, trainer = init_state(recipe.init_params()), Trainer(recipe, vgg, workers)
    step, total = 0, trainer.total_steps
    validation_interval = max(total // _VALIDATION_COUNT, _MIN_VALIDATION_INTERVAL)
    run = monitor = None
    with ExitStack() as stack:
        stack.enter_context(closing(trainer))
        trainer.prefetcher.get_batch(-1)  # unusable data must fail before the directory is claimed
        if jax.process_index() == 0:
            run = stack.enter_context(open_run(directory, recipe, trainer.inventory))
            step, state = run.restore_state(state)
            monitor = stack.enter_context(closing(Monitor(directory, step, total)))
        step, compare, state = _broadcast_start(step, run.config.compare if run else None, state)
        if compare and compare != recipe.config.compare:
            logger.warning("continuing with --compare %s, as this run began", compare)
            trainer.set_comparison(compare)

        metrics, saved_at = _MetricsBuffer(monitor), time.monotonic()
        while step < total and metrics.non_finite_count < _MAX_NON_FINITE_STEPS:
            stop = should_stop()
            state, metrics.pending[step + 1] = trainer.run_step(state, step, stop)
            step += 1
            validates = step == total or step % validation_interval == 0
            # Several hosts learn of a stop only from the metrics, so all must fetch them alike.
            if not (
                validates or step % metrics_interval == 0 or (stop and jax.process_count() == 1)
            ):
                continue
            metrics.flush()
            if metrics.stop_requested:
                break
            if validates:
                loss = trainer.compute_validation_loss(state)
                if monitor:
                    monitor.log_validation(step, loss, trainer.render_summaries(state))
            if run and time.monotonic() - saved_at >= save_seconds:
                run.save_state(step, state)
                saved_at = time.monotonic()
        if run:
            run.save_state(step, state)
    if metrics.non_finite_count >= _MAX_NON_FINITE_STEPS:
        raise InputError(
            f"no finite loss in {metrics.non_finite_count} steps; "
            f"try a learning rate below {recipe.config.learning_rate:g}"
        )
    return TrainingResult(step, total, jax.device_get(state.head))
