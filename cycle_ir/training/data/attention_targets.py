"""Label-free saliency maps of a whole image: the regression targets of the attention."""

import jax
import jax.numpy as jnp
from jax import Array

from cycle_ir.image.sizes import Size
from cycle_ir.models import Params
from cycle_ir.models.dino import run_dino

# conv5_3 responds mostly to ImageNet's classes, and misses people and buildings.
CYCLE_LAYERS = ("conv5_1", "conv5_2")
_SHRINK = 0.3
_TEACHER_BLOCKS = 3


def _average_similar_cells(values: Array, features: Array, tolerance: float) -> Array:
    """Average (h, w) values among cells with similar features, so that an eye marks its face."""
    features = features.astype(jnp.float32).reshape(values.size, -1)
    features -= features.mean(axis=0, keepdims=True)
    features /= jnp.linalg.norm(features, axis=1, keepdims=True) + 1e-6
    similarity = jax.nn.softmax(features @ features.T / tolerance)
    return (similarity @ values.ravel()).reshape(values.shape)


def run_uniform_round_trip(images: Array) -> Array:
    count, height, width, channels = images.shape
    small = (count, round(height * _SHRINK), round(width * _SHRINK), channels)
    return jax.image.resize(jax.image.resize(images, small, "linear"), images.shape, "linear")


def compute_cycle_error_map(photo: dict[str, Array], trip: dict[str, Array]) -> Array:
    """Return where a uniform round trip changes an image's (h, w, C) activations, in 0..1."""

    def compute_change(layer: str) -> Array:
        error = jnp.linalg.norm((photo[layer] - trip[layer]).astype(jnp.float32), axis=-1)
        return error / (error.mean() + 1)

    error = jnp.stack([compute_change(layer) for layer in CYCLE_LAYERS]).mean(axis=0)
    fine = photo["conv4_1"]
    error = _average_similar_cells(jax.image.resize(error, fine.shape[:2], "linear"), fine, 0.15)
    return jnp.square((error - error.min()) / (jnp.ptp(error) + 1e-2))


def compute_teacher_map(params: Params, photo: Array) -> Array:
    """Return DINO's attention for an (H, W, 3) `photo`, in 0..1.3."""

    def normalise_peak(values: Array) -> Array:
        return jnp.clip(values / (jnp.quantile(values, 0.97) + 1e-6), 0, 1.2)

    attention, features = run_dino(params, photo)
    averaged = _average_similar_cells(
        normalise_peak(attention[-_TEACHER_BLOCKS:].mean(axis=0)), features, 0.2
    )
    return normalise_peak(averaged - 0.8 * averaged.min()) ** 1.5


def crop_to_window(target: Array, window: Array, grid: Size) -> Array:
    """Resample the `window` of a whole image's `target` map to `grid`, as IRNet's crop was.

    Judging the whole photo teaches that a subject matters wherever the crop leaves it, and that
    a crop of background has none.
    """
    corner, extent = window
    zoom = jnp.array(grid) / (extent * jnp.array(target.shape))
    shift = -corner / extent * jnp.array(grid)
    return jax.image.scale_and_translate(target, grid, (0, 1), zoom, shift, "linear")
