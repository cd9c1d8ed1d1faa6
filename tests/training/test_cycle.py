"""The registered round trip alone teaches attention."""

from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from PIL import Image

from benchmarks.authors import STRIPS, recover_scales
from cycle_ir.training.data.sources import Photo
from cycle_ir.training.recipes import make_recipe
from cycle_ir.training.registered_cycle import run_registered_cycle

pytestmark = pytest.mark.usefixtures("quick_compilation")

RECIPE = make_recipe("", "cycle")
EXAMPLES = Path(__file__).parents[2] / "examples"
OBJECT = np.zeros((8, 12), bool)  # its cells, well off the centre
OBJECT[:4, 7:11] = True


@pytest.fixture(scope="module")
def scene():
    """A face on a blurred background: the prepared batch, and the loss with its gradient."""
    blotches = np.random.default_rng(0).integers(60, 200, (8, 12, 3), np.uint8)
    image = Image.fromarray(blotches).resize((96, 64), Image.Resampling.BICUBIC)
    face = Image.open(EXAMPLES / "chelsea.jpg").resize((32, 32), box=(110, 30, 370, 290))
    image.paste(face, (56, 0))
    frozen = jax.device_put(RECIPE.load_frozen_params(None))

    def compute_loss(head, frozen, prepared):
        terms = {
            name: t[0] for name, t in RECIPE.compute_losses(head, frozen, prepared, None).items()
        }
        return sum(terms.values()), terms

    gradient = jax.jit(jax.grad(compute_loss, has_aux=True))
    prepared = jax.jit(RECIPE.prepare_batch)(frozen, {"image": np.asarray(image)[None]})
    return prepared, lambda head, prepared: gradient(head, frozen, prepared)


def test_cycle_loss_ranks_true_mask_above_inverted_mask(scene):
    prepared, gradient = scene
    # Layers that pass the backbone's first channel on, so that it is the attention.
    head = jax.tree.map(np.zeros_like, RECIPE.init_params())
    for name in ("feature1", "feature2", "feature3"):
        head[name]["kernel"][1, 1, 0, 0] = 1

    def compute_terms(mask):
        backbone = np.float32(mask)[None, :, :, None].repeat(512, axis=-1)
        return gradient(head, prepared | {"conv4_1": backbone})[1]

    true, uniform, inverted = (
        compute_terms(OBJECT),
        compute_terms(np.ones_like(OBJECT)),
        compute_terms(~OBJECT),
    )
    assert true["perceptual_top"] < uniform["perceptual_top"] < inverted["perceptual_top"]
    assert true["perceptual_bottom"] < inverted["perceptual_bottom"]


def test_cycle_training_lowers_loss_and_moves_attention_to_object(scene):
    prepared, gradient = scene
    adam, compute_response = optax.adam(2e-4), jax.jit(RECIPE.compute_response)

    @jax.jit
    def update_head(head, moments, slope):
        move, moments = adam.update(slope, moments)
        return optax.apply_updates(head, move), moments

    head = RECIPE.init_params()
    moments, losses, fractions = jax.jit(adam.init)(head), [], []
    for _ in range(5):
        slope, terms = gradient(head, prepared)
        attention = np.asarray(compute_response(head, prepared))[0]
        losses.append(sum(map(float, terms.values())))
        fractions.append(attention[OBJECT].sum() / attention.sum())
        head, moments = update_head(head, moments, slope)
    assert losses[-1] < 0.9 * losses[0]
    assert fractions[-1] > fractions[0] + 0.2


def test_registered_cycle_restores_pixel_positions():
    ramp = np.moveaxis(np.mgrid[:64, :96], 0, -1)[None].astype(np.float32)
    trips = jax.jit(lambda *arrays: run_registered_cycle(*arrays, (0.5, 0.5), RECIPE.config))
    (small, top), (large, bottom) = map(
        trips(ramp, np.float32(OBJECT)[None]).get, ["top", "bottom"]
    )
    assert (small.shape[1:3], large.shape[1:3]) == ((32, 48), (128, 192))
    # The object is on the right: it takes more of the small image, and less of the large.
    assert small[0, 0, 24, 1] > 53
    assert large[0, 0, 96, 1] < 47
    for restored in (top, bottom):
        assert np.abs(restored - ramp)[:, 10:-10, 10:-10].max() < 0.25


def test_make_example_crops_and_flips_mask_with_image(photo):
    grey = photo[..., :1]
    for seed in range(6):
        example = RECIPE.make_example(np.random.default_rng(seed), Photo(grey, None, grey))
        np.testing.assert_array_equal(example["mask"], example["image"][..., 0])


def test_recover_scales_finds_column_scales():
    source = Image.open(EXAMPLES / "coffee.jpg")
    widths = np.round(15 + 7 * np.sin(np.arange(STRIPS) / 2)).astype(int)
    edges = np.linspace(0, source.width, STRIPS + 1)
    strips = [
        source.resize((width, source.height), box=(left, 0, right, source.height))
        for width, left, right in zip(widths, edges, edges[1:], strict=False)
    ]
    recovered = recover_scales(source, Image.fromarray(np.hstack(strips)))
    np.testing.assert_allclose(recovered, widths / widths.mean(), atol=0.1)
