"""Distances between images and their round trips. Each returns (N,) for a batch of N."""

import jax
import jax.numpy as jnp
from jax import Array

Activations = dict[str, Array]

BETA = {4: 1.0, 5: 3.0}
PERCEPTUAL_LAYERS = {
    f"conv{block}_{layer}": beta for block, beta in BETA.items() for layer in (1, 2, 3)
}
# Earlier layers respond to any texture; conv5_3 alone misses people and buildings.
FEATURE_LAYERS = {"conv5_1": 0.25, "conv5_2": 0.25, "conv5_3": 0.5}


def compute_squared_error(expected: Array, actual: Array, saliency: Array | None = None) -> Array:
    """Return the mean squared error of (N, H, W, ...) arrays.

    With an (N, h, w) `saliency` in 0..1, the mean is weighted by 0.1 + saliency.
    """
    if expected.shape != actual.shape:
        raise ValueError(f"shapes differ: expected is {expected.shape}, and actual {actual.shape}")
    error = jnp.square(expected.astype(jnp.float32) - actual.astype(jnp.float32))
    error = error.reshape(*error.shape[:3], -1).mean(axis=-1)
    if saliency is None:
        return error.mean(axis=(1, 2))
    weight = 0.1 + jax.image.resize(saliency, error.shape, "linear")
    return jnp.average(error, axis=(1, 2), weights=weight)


def compute_activation_loss(
    source: Activations, trip: Activations, saliency: Array | None
) -> Array:
    """Equation 5 as the paper's text has it: the sum over layers of beta |f(I) - f(I')|^2."""
    terms = [
        beta * compute_squared_error(source[layer], trip[layer], saliency)
        for layer, beta in PERCEPTUAL_LAYERS.items()
    ]
    return jnp.stack(terms).sum(axis=0)


def compute_channel_mean_loss(
    source: Activations, trip: Activations, shape: tuple[int, ...], saliency: Array | None
) -> Array:
    """Equation 5 as the authors' code has it: between sums of beta x each layer's channel mean.

    The means are enlarged to `shape`, the images' (N, H, W), to be summed.
    """

    def sum_channel_means(activations: Activations) -> Array:
        maps = [
            beta
            * jax.image.resize(activations[layer].mean(axis=-1, dtype=jnp.float32), shape, "linear")
            for layer, beta in PERCEPTUAL_LAYERS.items()
        ]
        return jnp.stack(maps).sum(axis=0)

    return compute_squared_error(sum_channel_means(source), sum_channel_means(trip), saliency)


def compute_relative_error(expected: Array, actual: Array, saliency: Array | None) -> Array:
    """Return the squared error over the energy of `expected`, so that all images weigh alike."""
    energy = compute_squared_error(expected, jnp.zeros_like(expected), saliency)
    return compute_squared_error(expected, actual, saliency) / (energy + 1e-3)


def compute_feature_loss(source: Activations, trip: Activations, saliency: Array | None) -> Array:
    """Return the weighted sum of the relative errors of `FEATURE_LAYERS`."""
    terms = [
        weight * compute_relative_error(source[layer], trip[layer], saliency)
        for layer, weight in FEATURE_LAYERS.items()
    ]
    return jnp.stack(terms).sum(axis=0)
