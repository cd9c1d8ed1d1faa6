"""The paper's idea in a form that learns: a perceptual loss on two registered round trips."""

from typing import Any, ClassVar

import numpy as np

from cycle_ir.image.pixels import make_thumbnail
from cycle_ir.models import Params
from cycle_ir.models.hub import BACKBONE_END
from cycle_ir.training.data.sources import Photo
from cycle_ir.training.losses import reconstruction
from cycle_ir.training.recipes.base import Arrays, Batch
from cycle_ir.training.recipes.irnet import HALVED, IRNetRecipe, sample_window


class CycleRecipe(IRNetRecipe):
    defaults: ClassVar[dict[str, Any]] = {
        "batch": 4,
        "size": (96, 128),
        "reuse": 1,
        "steps": 200,
        "learning_rate": 5e-4,
    }
    options = ("cycle", "loss", "masks", "mu", "psi")
    precision = "float32"  # in bfloat16, a third of the gradient is rounding error

    def make_example(self, rng: np.random.Generator, photo: Photo) -> Batch:
        size, flip = self.config.size, rng.choice([1, -1])
        (top, left), (height, width) = sample_window(rng, photo.pixels.shape, size[1] / size[0])

        def crop_pixels(pixels: np.ndarray, profile: bytes | None = None) -> np.ndarray:
            return make_thumbnail(pixels[top : top + height, left : left + width], size, profile)[
                :, ::flip
            ]

        example = {"image": crop_pixels(photo.pixels, photo.profile)}
        if photo.mask is not None:
            example["mask"] = crop_pixels(photo.mask)[..., 0]
        return example

    def prepare_batch(self, frozen: Params, batch: Arrays) -> Arrays:
        activations = self.run_vgg(frozen, batch["image"] / 255)
        return batch | {
            layer: activations[layer] for layer in (BACKBONE_END, *reconstruction.FEATURE_LAYERS)
        }

    def compute_losses(
        self, trained: Params, frozen: Params, prepared: Arrays, variant: None
    ) -> Arrays:
        terms, images = {}, prepared["image"] / 255
        saliency = prepared["mask"] / 255 if "mask" in prepared else None
        for branch, (_, restored) in self.run_round_trips(
            trained, frozen, prepared, HALVED
        ).items():
            if self.config.loss != "pixel":
                activations = self.run_vgg(frozen, restored)
                terms[f"perceptual_{branch}"] = reconstruction.compute_feature_loss(
                    prepared, activations, saliency
                )
            if self.config.loss != "perceptual":
                mean = images.mean(axis=(1, 2), keepdims=True)
                terms[f"pixel_{branch}"] = reconstruction.compute_relative_error(
                    images - mean, restored - mean, saliency
                )
        return terms
