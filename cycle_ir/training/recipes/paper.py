"""The published recipe: the pair loss on two round trips, each through the network twice."""

import math
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from cycle_ir.image.pixels import make_thumbnail
from cycle_ir.models import Params
from cycle_ir.models.irnet import IRNet, normalise_response
from cycle_ir.training.cycle import Ratios, RoundTrips, draw_ratios, run_paper_cycle
from cycle_ir.training.data.sources import Photo
from cycle_ir.training.losses import reconstruction
from cycle_ir.training.recipes.base import Arrays, Batch
from cycle_ir.training.recipes.irnet import HALVED, IRNetRecipe

EPOCHS = 50


class PaperRecipe(IRNetRecipe):
    defaults: ClassVar[dict[str, Any]] = {"batch": 4, "size": (240, 320), "reuse": 1}
    options = ("compare", "cycle", "loss", "masks", "mu", "psi")
    precision = "float32"  # in bfloat16, half of the gradient is rounding error

    def count_steps(self, photo_count: int) -> int:
        if self.config.steps is not None:
            return self.config.steps
        return math.ceil(EPOCHS * photo_count / self.config.batch)

    def make_schedule(self, total_steps: int) -> optax.Schedule:
        return optax.constant_schedule(self.config.learning_rate)

    def get_variant(self, step: int | None) -> Ratios:
        return HALVED if step is None else draw_ratios(self.config, step)

    def make_example(self, rng: np.random.Generator, photo: Photo) -> Batch:
        example = {"image": make_thumbnail(photo.pixels, self.config.size, photo.profile)}
        if photo.mask is not None:
            example["mask"] = make_thumbnail(photo.mask, self.config.size)[..., 0]
        return example

    def prepare_batch(self, frozen: Params, batch: Arrays) -> Arrays:
        activations = self.run_vgg(frozen, batch["image"] / 255)
        return batch | {layer: activations[layer] for layer in reconstruction.PERCEPTUAL_LAYERS}

    def run_round_trips(
        self, head: Params, frozen: Params, prepared: Arrays, ratios: Ratios
    ) -> RoundTrips:
        def compute_attention(images: Array) -> Array:
            params = {"vgg": frozen["vgg"], "head": head}
            return jnp.asarray(IRNet(self.dtype).apply({"params": params}, images))

        attention = normalise_response(self.compute_response(head, prepared))
        return run_paper_cycle(
            compute_attention, prepared["image"] / 255, attention, ratios, self.config
        )

    def compute_losses(
        self, trained: Params, frozen: Params, prepared: Arrays, variant: Ratios
    ) -> Arrays:
        terms = {}
        saliency = prepared["mask"] / 255 if "mask" in prepared else None
        for branch, (_, restored) in self.run_round_trips(
            trained, frozen, prepared, variant
        ).items():
            if self.config.loss != "pixel":
                activations = self.run_vgg(frozen, restored)
                terms[f"perceptual_{branch}"] = (
                    reconstruction.compute_activation_loss(prepared, activations, saliency)
                    if self.config.compare == "activations"
                    else reconstruction.compute_channel_mean_loss(
                        prepared, activations, restored.shape[:3], saliency
                    )
                )
            if self.config.loss != "perceptual":
                # On 0..255; on 0..1 it would be negligible beside the perceptual term.
                terms[f"pixel_{branch}"] = reconstruction.compute_squared_error(
                    prepared["image"], 255 * restored, saliency
                )
        return terms
