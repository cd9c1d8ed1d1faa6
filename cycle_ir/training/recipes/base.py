"""The interface between the training loop and a recipe."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from cycle_ir.errors import InputError
from cycle_ir.models import Params
from cycle_ir.training.config import Config
from cycle_ir.training.data.sources import Photo

Batch = dict[str, np.ndarray]
Arrays = dict[str, Array]

_WARMUP_STEPS = 50


@dataclass(frozen=True)
class Recipe(ABC):
    """An example is made on the host; `prepare_batch` and `compute_losses` run on a device."""

    config: Config
    defaults: ClassVar[dict[str, Any]]
    options: ClassVar[tuple[str, ...]]  # which of Config's optional fields it reads
    precision: ClassVar[str] = "bfloat16"  # what "auto" means on an accelerator

    def __post_init__(self) -> None:
        for field in fields(Config):
            changed = getattr(self.config, field.name) != field.default
            if field.metadata.get("optional") and changed and field.name not in self.options:
                raise InputError(
                    f"{field.name} is not an option of the {self.config.recipe} recipe"
                )

    @property
    def dtype(self) -> jnp.dtype:
        """The type of the convolutions. Parameters, geometry and losses stay in float32."""
        if self.config.precision == "auto":
            return jnp.dtype("float32" if jax.default_backend() == "cpu" else self.precision)
        return jnp.dtype(self.config.precision)

    def use_precision(self) -> AbstractContextManager[Any]:
        """Return a context in which float32 is exact; by default, accelerators round it."""
        return jax.default_matmul_precision("highest" if self.dtype == jnp.float32 else "default")

    def check_new_run(self) -> None:  # noqa: B027
        """Raise an InputError if the config lacks something that only a resumed run may lack."""

    def count_photos(self, rng: np.random.Generator) -> int:
        """Return how many photos `make_example` is to get for the example that `rng` seeds."""
        return 1

    def count_steps(self, photo_count: int) -> int:
        """Return the run's length for a training set of `photo_count` images."""
        assert self.config.steps is not None
        return self.config.steps

    def make_schedule(self, total_steps: int) -> optax.Schedule:
        warmup = optax.linear_schedule(1 / _WARMUP_STEPS, 1, _WARMUP_STEPS - 1)
        decay = optax.cosine_decay_schedule(self.config.learning_rate, max(total_steps, 1))
        return lambda step: warmup(step) * decay(step)

    def get_variant(self, step: int | None) -> Hashable:
        """Return the static argument of `compute_losses` at `step`, which is None in validation."""
        return None

    @abstractmethod
    def load_frozen_params(self, vgg: str | None) -> Params:
        """Return the parameters that are not trained."""

    @abstractmethod
    def init_params(self) -> Params:
        """Return the trained parameters at step 0."""

    @abstractmethod
    def make_example(self, rng: np.random.Generator, photo: Photo) -> Batch:
        """Return `photo` as arrays of fixed shapes."""

    @abstractmethod
    def prepare_batch(self, frozen: Params, batch: Arrays) -> Arrays:
        """Compute what does not depend on the trained parameters, and so can be cached."""

    @abstractmethod
    def compute_losses(
        self, trained: Params, frozen: Params, prepared: Arrays, variant: Any
    ) -> Arrays:
        """Return the named terms of the loss, each of shape (N,)."""

    @abstractmethod
    def render_summaries(self, trained: Params, frozen: Params, prepared: Arrays) -> Arrays:
        """Return named (N, H, W, C) images in 0..1 for the log."""

    @abstractmethod
    def export_weights(self, path: Path, trained: Params) -> None:
        """Write the weights file."""
