"""Which attention each form of the pair loss prefers: uniform, a true mask, or an inverted one.

A "half" mask is the mean of the mask and uniform attention.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks.report import print_table_header, print_table_row
from cycle_ir.models import Params
from cycle_ir.models.attention import CELL
from cycle_ir.models.irnet import normalise_response
from cycle_ir.training.cycle import run_paper_cycle
from cycle_ir.training.data.dataset import Dataset
from cycle_ir.training.losses import reconstruction
from cycle_ir.training.recipes import make_recipe
from cycle_ir.training.recipes.irnet import HALVED, IRNetRecipe
from cycle_ir.training.registered_cycle import run_registered_cycle


def _compute_mask_attention(masked_images: Array) -> Array:
    """A perfect network: the mask is warped with the image as its fourth channel."""
    count, height, width, _ = masked_images.shape
    return normalise_response(
        jax.image.resize(masked_images[..., 3], (count, height // CELL, width // CELL), "linear")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a directory of photos")
    parser.add_argument("masks", help="a directory of their masks")
    parser.add_argument("--photos", type=int, default=40)
    args = parser.parse_args()
    recipe = make_recipe(args.data, "cycle", masks=args.masks, batch=1)
    assert isinstance(recipe, IRNetRecipe)

    @jax.jit
    def compute_losses(frozen: Params, image: Array, masks: Array) -> dict[str, Array]:
        images, photo = image.repeat(len(masks), axis=0), recipe.run_vgg(frozen, image)
        photo = {
            layer: activations.repeat(len(masks), axis=0) for layer, activations in photo.items()
        }
        masked_images = jnp.concatenate([images, masks[..., None]], axis=-1)
        arguments = _compute_mask_attention(masked_images), HALVED, recipe.config
        published, registered = (
            [recipe.run_vgg(frozen, restored[..., :3]) for _, restored in trips.values()]
            for trips in (
                run_paper_cycle(_compute_mask_attention, masked_images, *arguments),
                run_registered_cycle(images, *arguments),
            )
        )
        terms = {
            "`paper --compare activations`": [
                reconstruction.compute_activation_loss(photo, t, None) for t in published
            ],
            "`paper`": [
                reconstruction.compute_channel_mean_loss(photo, t, masks.shape, None)
                for t in published
            ],
            "`cycle`": [reconstruction.compute_feature_loss(photo, t, None) for t in registered],
        }
        return {name: top + bottom for name, (top, bottom) in terms.items()}

    dataset, frozen, results = Dataset(recipe), jax.device_put(recipe.load_frozen_params(None)), []
    for index in range(args.photos):
        batch = dataset.load_batch(index, [0])
        mask = batch["mask"][0] / 255
        masks = np.stack([np.ones_like(mask), (1 + mask) / 2, 1 - mask / 2, mask, 1 - mask])
        results.append(compute_losses(frozen, batch["image"] / 255, masks))
    print_table_header("Loss", "Uniform", "Half true", "Half inverted", "True", "Inverted")
    for name in results[0]:
        print_table_row([name, *np.mean([result[name] for result in results], axis=0, dtype=float)])


if __name__ == "__main__":
    main()
