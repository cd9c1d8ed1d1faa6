"""IRNet regressed on label-free maps: the cycle error, and a teacher's attention."""

from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cycle_ir.image.pixels import make_thumbnail
from cycle_ir.models import Params
from cycle_ir.models.dino import load_dino
from cycle_ir.models.hub import BACKBONE_END, load_vgg
from cycle_ir.training.data import attention_targets
from cycle_ir.training.data.sources import Photo
from cycle_ir.training.losses import reconstruction
from cycle_ir.training.recipes.base import Arrays, Batch
from cycle_ir.training.recipes.irnet import IRNetRecipe, sample_window

# The size of the uncropped image that each target map is computed from, over the crop's size.
_WHOLE_ZOOM = {"cycle_error": (1.25, 1.2), "teacher": (1.6, 1.45)}


class DefaultRecipe(IRNetRecipe):
    defaults: ClassVar[dict[str, Any]] = {"batch": 8, "size": (128, 176), "reuse": 4, "steps": 2000}
    options = ("teacher",)

    @property
    def _target_weights(self) -> dict[str, float]:
        weights = {"cycle_error": 1 - self.config.teacher, "teacher": self.config.teacher}
        return {name: weight for name, weight in weights.items() if weight}

    def load_frozen_params(self, vgg: str | None) -> Params:
        deep = self.config.teacher < 1
        frozen = {"vgg": load_vgg(vgg, "conv5_3" if deep else BACKBONE_END)}
        return frozen | ({"dino": load_dino()} if self.config.teacher else {})

    def make_example(self, rng: np.random.Generator, photo: Photo) -> Batch:
        size, pixels = self.config.size, photo.pixels[:, :: rng.choice([1, -1])]
        (top, left), (height, width) = window = sample_window(rng, pixels.shape, size[1] / size[0])
        crop = pixels[top : top + height, left : left + width]
        example = {
            "image": make_thumbnail(crop, size, photo.profile),
            "window": (window / pixels.shape[:2]).astype(np.float32),
        }
        for name in self._target_weights:
            whole_height, whole_width = (
                16 * round(n / 16) for n in np.multiply(size, _WHOLE_ZOOM[name])
            )
            example[f"whole_{name}"] = make_thumbnail(
                pixels, (whole_height, whole_width), photo.profile
            )
        return example

    def _compute_target_maps(self, frozen: Params, name: str, images: Array) -> Array:
        if name == "teacher":
            return jax.vmap(attention_targets.compute_teacher_map, (None, 0))(
                frozen["dino"], images
            )
        trips, last = (
            attention_targets.run_uniform_round_trip(images),
            attention_targets.CYCLE_LAYERS[-1],
        )
        return jax.vmap(attention_targets.compute_cycle_error_map)(
            self.run_vgg(frozen, images, last), self.run_vgg(frozen, trips, last)
        )

    def prepare_batch(self, frozen: Params, batch: Arrays) -> Arrays:
        features = self.run_vgg(frozen, batch["image"] / 255, BACKBONE_END)[BACKBONE_END]
        grid = features.shape[1], features.shape[2]
        crop_maps, target = (
            jax.vmap(partial(attention_targets.crop_to_window, grid=grid)),
            jnp.zeros(()),
        )
        for name, weight in self._target_weights.items():
            maps = self._compute_target_maps(frozen, name, batch[f"whole_{name}"] / 255)
            target += weight * crop_maps(maps, batch["window"])
        features = features.astype(jnp.float16)
        return {BACKBONE_END: features, "image": batch["image"], "target": target}

    def compute_losses(
        self, trained: Params, frozen: Params, prepared: Arrays, variant: None
    ) -> Arrays:
        # Before the division by the maximum, so that one subject cannot suppress another.
        return {
            "map": reconstruction.compute_squared_error(
                prepared["target"], self.compute_response(trained, prepared)
            )
        }
