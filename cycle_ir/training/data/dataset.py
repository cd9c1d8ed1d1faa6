"""Batches of examples. Each is a function of the seed and its index, on any set of devices."""

import hashlib
import json
import logging
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cycle_ir.errors import InputError
from cycle_ir.training.config import EXAMPLE_STREAM, MIN_CROP_FRACTION, ORDER_STREAM, Config
from cycle_ir.training.data.sources import Photo, open_source
from cycle_ir.training.recipes.base import Batch, Recipe

VALIDATION_BATCHES = 2
CACHED_EXAMPLES = 2048

logger = logging.getLogger(__name__)


def _get_replay_gap(config: Config) -> int:
    return max(CACHED_EXAMPLES // config.batch // max(config.reuse - 1, 1), 1)


def get_batch_index(config: Config, step: int) -> int:
    """Return the batch of `step`: a new one every `reuse` steps, and otherwise an earlier one."""
    newest, replay = divmod(step, config.reuse)
    return newest - replay * min(_get_replay_gap(config), newest // config.reuse)


def get_oldest_batch_index(config: Config, step: int) -> int:
    """Return the lowest batch index that `step` or a later one uses, which bounds the cache."""
    return step // config.reuse - (config.reuse - 1) * _get_replay_gap(config)


class Inventory(NamedTuple):
    """Which photos a run draws from. Any change to it changes every batch."""

    length: int
    digest: str  # of their names


class Dataset:
    """Training batches are numbered from 0 up, validation batches from -1 down."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, config = recipe, recipe.config
        self._config = config
        side = round(max(config.size) / MIN_CROP_FRACTION)
        self._source = open_source(config, (side, side))
        self._unreadable: set[int] = set()
        self._order = lru_cache(maxsize=2)(self._shuffle_epoch)

        photos = np.random.default_rng(config.seed).permutation(self._source.length)
        held_out = min(VALIDATION_BATCHES * config.batch, len(photos) // 20)
        self._training = photos[held_out:]
        self._validation = photos[:held_out] if held_out else photos

    def __len__(self) -> int:
        return len(self._training)

    def get_inventory(self) -> Inventory:
        names = [self._source.get_name(index) for index in range(self._source.length)]
        return Inventory(len(names), hashlib.sha256(json.dumps(names).encode()).hexdigest())

    def _shuffle_epoch(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self._config.seed, ORDER_STREAM, epoch]).permutation(
            self._training
        )

    def _load_example(self, example_index: int) -> Batch:
        order = self._order(example_index // len(self)) if example_index >= 0 else self._validation
        rng = np.random.default_rng(
            [self._config.seed, EXAMPLE_STREAM, int(example_index < 0), abs(example_index)]
        )
        count = self._recipe.count_photos(rng)
        positions = [example_index, *(int(rng.integers(len(order))) for _ in range(count - 1))]
        photos = [self._read_photo(order, position) for position in positions]
        return self._recipe.make_example(rng, *photos)

    def _read_photo(self, order: np.ndarray, position: int) -> Photo:
        """Return the photo at `position` of `order`, or the next one that is readable."""
        for offset in range(len(order) + len(self)):
            indices = order if offset < len(order) else self._training
            index = int(indices[(position + offset) % len(indices)])
            if index in self._unreadable:
                continue
            try:
                return self._source.read_photo(index)
            except InputError as error:
                self._unreadable.add(index)
                logger.warning("skipping %s: %s", self._source.get_name(index), error)
        raise InputError(f"{self._config.data}: no usable photo")

    def load_batch(self, batch_index: int, slots: Sequence[int]) -> Batch:
        """Return the `slots` of a batch. Slots past its end are padding, with weight 0."""
        size = self._config.batch
        loaded = {
            slot: self._load_example(batch_index * size + slot) for slot in slots if slot < size
        }
        filler = next(iter(loaded.values()), None) or self._load_example(batch_index * size)
        examples = [loaded.get(slot, filler) for slot in slots]
        batch = {key: np.stack([example[key] for example in examples]) for key in filler}
        return batch | {"weight": np.array([slot < size for slot in slots], np.float32) / size}
