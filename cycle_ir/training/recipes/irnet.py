"""The base class of the recipes that train IRNet's own layers."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cycle_ir.models import Params
from cycle_ir.models.hub import BACKBONE_END, load_vgg
from cycle_ir.models.irnet import Head, normalise_response
from cycle_ir.models.irnet_weights import SHIPPED, load_head, save_head
from cycle_ir.models.vgg import VGG16
from cycle_ir.training.config import MIN_CROP_FRACTION
from cycle_ir.training.cycle import Ratios, RoundTrips
from cycle_ir.training.losses.reconstruction import Activations
from cycle_ir.training.recipes.base import Arrays, Recipe
from cycle_ir.training.registered_cycle import run_registered_cycle

HALVED = (0.5, 0.5)
_SUMMARY_NAMES = {"top": ("LR", "top_round_trip"), "bottom": ("HR", "bottom_round_trip")}


def sample_window(rng: np.random.Generator, shape: tuple[int, ...], aspect: float) -> np.ndarray:
    """Return a random crop of `shape` near the ratio `aspect`: [[top, left], [height, width]]."""
    width = min(shape[1], shape[0] * aspect * 1.2) * rng.uniform(MIN_CROP_FRACTION, 1)
    height = min(shape[0], width / aspect * rng.uniform(0.9, 1.2))
    extent = np.ceil([height, width]).astype(int)
    return np.stack([rng.integers(0, np.array(shape[:2]) - extent + 1), extent])


class IRNetRecipe(Recipe):
    def load_frozen_params(self, vgg: str | None) -> Params:
        return {"vgg": load_vgg(vgg, "conv5_3")}

    def init_params(self) -> Params:
        if init := self.config.init:
            return load_head(SHIPPED if init == "shipped" else init)
        key = jax.random.key(self.config.seed)
        # Optimising this program would take over ten times as long as compiling it.
        init_head = jax.jit(Head().init, compiler_options={"xla_backend_optimization_level": 0})
        return dict(init_head(key, jnp.zeros((1, 1, 1, 512)))["params"])

    def export_weights(self, path: Path, trained: Params) -> None:
        save_head(path, trained)

    def run_vgg(self, frozen: Params, images: Array, last: str = "conv5_3") -> Activations:
        return VGG16(last, self.dtype).apply({"params": frozen["vgg"]}, images)  # type: ignore[return-value]

    def compute_response(self, head: Params, prepared: Arrays) -> Array:
        features = prepared[BACKBONE_END].astype(self.dtype)
        return jnp.asarray(Head(self.dtype).apply({"params": head}, features))

    def run_round_trips(
        self, head: Params, frozen: Params, prepared: Arrays, ratios: Ratios
    ) -> RoundTrips:
        attention = normalise_response(self.compute_response(head, prepared))
        return run_registered_cycle(prepared["image"] / 255, attention, ratios, self.config)

    def render_summaries(self, trained: Params, frozen: Params, prepared: Arrays) -> Arrays:
        attention = normalise_response(self.compute_response(trained, prepared))
        summaries = {"photo": prepared["image"] / 255, "attention": attention[..., None]}
        for branch, images in self.run_round_trips(trained, frozen, prepared, HALVED).items():
            summaries |= dict(zip(_SUMMARY_NAMES[branch], images, strict=True))
        return summaries
