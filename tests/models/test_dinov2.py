"""DINOv2's conversion from its published layout, against one block written out in NumPy."""

import numpy as np
from scipy.special import erf, softmax

from cycle_ir.models import dino


def test_converted_block_matches_the_published_definition(rng, monkeypatch):
    tensors = {}

    def make_tensors(model, shapes, sha256):
        tensors.update(
            {name: np.float32(rng.normal(0, 0.1, size)) for name, size in shapes.items()}
        )
        return tensors

    monkeypatch.setattr(dino, "DEPTH", 1)
    monkeypatch.setattr(dino, "_DINOV2_TRAINED_GRID", 1)
    monkeypatch.setattr(dino, "load_tensors", make_tensors)
    params, image = dino.load_dinov2(), rng.random((14, 14, 3), np.float32)
    ((_, actual),) = dino.iter_blocks(params, image)

    def apply_layer(name, x):
        weight, bias = (tensors[f"encoder.layer.0.{name}.{part}"] for part in ("weight", "bias"))
        if weight.ndim == 2:
            return x @ weight.T + bias
        return (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) * weight + bias

    pixels = ((image - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    prefix = "embeddings.patch_embeddings.projection"
    patch = np.tensordot(tensors[f"{prefix}.weight"], pixels, 3) + tensors[f"{prefix}.bias"]
    x = np.stack([tensors["embeddings.cls_token"].ravel(), patch])
    x += tensors["embeddings.position_embeddings"][0]
    query, key, value = (
        apply_layer(f"attention.attention.{name}", apply_layer("norm1", x)).reshape(2, 6, 64)
        for name in ("query", "key", "value")
    )
    weights = softmax(np.einsum("qhd,khd->hqk", query, key) / 8, axis=2)
    attended = np.einsum("hqk,khd->qhd", weights, value).reshape(2, -1)
    scales = [tensors[f"encoder.layer.0.layer_scale{index}.lambda1"] for index in (1, 2)]
    x += scales[0] * apply_layer("attention.output.dense", attended)
    hidden = apply_layer("mlp.fc1", apply_layer("norm2", x))
    x += scales[1] * apply_layer("mlp.fc2", hidden * (1 + erf(hidden / 2**0.5)) / 2)
    np.testing.assert_allclose(actual, x, atol=1e-4)
