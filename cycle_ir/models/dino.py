"""DINO ViT-S/16 (Caron et al., 2021) and DINOv2 ViT-S/14 (Oquab et al., 2024), used as teachers."""

import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cycle_ir.models import Params
from cycle_ir.models.hub import Model, load_tensors
from cycle_ir.models.vgg import standardise_images

MODEL = Model(
    "timm/vit_small_patch16_224.dino", "10e440b8a34dfd657a90f2fcaa988c6b6a2f0da4", "CYCLE_IR_DINO"
)
DINOV2_MODEL = Model(
    "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", "CYCLE_IR_DINOV2"
)
_SHA256 = "98a789d5b548eac62e8d19b17ab7fc70a814ac6399f1ad661503b42fc8a83370"
_DINOV2_SHA256 = "fabd6e7d049680b73cba1b7ede4a1e885d4d068a6687b5b67a01fd189cc04567"
PATCH, DINOV2_PATCH, WIDTH, HEAD_COUNT, DEPTH = 16, 14, 384, 6, 12
_TRAINED_GRID, _DINOV2_TRAINED_GRID = 14, 37

Shapes = dict[str, tuple[int, ...]]

_BLOCK_SHAPES: Shapes = {
    "norm1": (WIDTH,),
    "norm2": (WIDTH,),
    "mlp.fc1": (4 * WIDTH, WIDTH),
    "mlp.fc2": (WIDTH, 4 * WIDTH),
}


def _add_biases(layers: Shapes) -> Shapes:
    weights = {f"{name}.weight": shape for name, shape in layers.items()}
    return weights | {f"{name}.bias": shape[:1] for name, shape in layers.items()}


def _repeat_blocks(prefix: str, block: Shapes) -> Shapes:
    return {f"{prefix}.{i}.{name}": shape for i in range(DEPTH) for name, shape in block.items()}


def load_dino() -> Params:
    """Return DINO's tensors under timm's names, from a cache or the hub."""
    block = _BLOCK_SHAPES | {"attn.qkv": (3 * WIDTH, WIDTH), "attn.proj": (WIDTH, WIDTH)}
    layers: Shapes = {"patch_embed.proj": (WIDTH, 3, PATCH, PATCH), "norm": (WIDTH,)}
    shapes = _add_biases(layers | _repeat_blocks("blocks", block))
    shapes |= {"cls_token": (1, 1, WIDTH), "pos_embed": (1, 1 + _TRAINED_GRID**2, WIDTH)}
    return load_tensors(MODEL, shapes, _SHA256)


def load_dinov2() -> Params:
    """Return DINOv2's tensors under timm's names, with each LayerScale folded into its layer."""
    qkv = [f"attention.attention.{name}" for name in ("query", "key", "value")]
    projection, patches = "attention.output.dense", "embeddings.patch_embeddings.projection"
    block = _add_biases(_BLOCK_SHAPES | dict.fromkeys([*qkv, projection], (WIDTH, WIDTH)))
    block |= {f"layer_scale{index}.lambda1": (WIDTH,) for index in (1, 2)}
    shapes = _repeat_blocks("encoder.layer", block)
    shapes |= _add_biases({patches: (WIDTH, 3, DINOV2_PATCH, DINOV2_PATCH)})
    shapes["embeddings.cls_token"] = (1, 1, WIDTH)
    shapes["embeddings.position_embeddings"] = (1, 1 + _DINOV2_TRAINED_GRID**2, WIDTH)
    tensors = load_tensors(DINOV2_MODEL, shapes, _DINOV2_SHA256)

    params = {
        "cls_token": tensors["embeddings.cls_token"],
        "pos_embed": tensors["embeddings.position_embeddings"],
    }
    for part in ("weight", "bias"):
        params[f"patch_embed.proj.{part}"] = tensors[f"{patches}.{part}"]
        for index in range(DEPTH):
            prefix = f"encoder.layer.{index}"
            layers = {
                n: tensors[f"{prefix}.{n}.{part}"] for n in [*_BLOCK_SHAPES, *qkv, projection]
            }
            layers["attn.qkv"] = np.concatenate([layers.pop(name) for name in qkv])
            layers["attn.proj"] = layers.pop(projection)
            for scale_index, name in enumerate(("attn.proj", "mlp.fc2"), start=1):
                scale = tensors[f"{prefix}.layer_scale{scale_index}.lambda1"]
                layers[name] = (layers[name].T * scale).T
            params |= {f"blocks.{index}.{name}.{part}": array for name, array in layers.items()}
    return params


def _apply_dense(params: Params, name: str, x: Array) -> Array:
    weight = params[f"{name}.weight"]
    return x @ weight.reshape(len(weight), -1).T + params[f"{name}.bias"][None]


def _apply_layer_norm(params: Params, name: str, x: Array) -> Array:
    x = jax.nn.standardize(x.astype(jnp.float32), epsilon=1e-6).astype(x.dtype)
    return x * params[f"{name}.weight"][None] + params[f"{name}.bias"][None]


def iter_blocks(params: Params, image: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each block's class attention (h, w) and tokens (1 + h * w, WIDTH), class token first.

    `image` is (H, W, 3) RGB in 0..1, with sides that are multiples of the patch size of `params`.
    """
    patch = params["patch_embed.proj.weight"].shape[-1]
    rows, columns = image.shape[0] // patch, image.shape[1] // patch
    patches = standardise_images(image).reshape(rows, patch, columns, patch, 3)
    patches = patches.transpose(0, 2, 4, 1, 3).reshape(rows * columns, -1)
    class_position, positions = jnp.split(params["pos_embed"][0], [1])
    positions = positions.reshape(math.isqrt(len(positions)), -1, WIDTH)
    positions = jax.image.resize(positions, (rows, columns, WIDTH), "cubic").reshape(-1, WIDTH)
    tokens = _apply_dense(params, "patch_embed.proj", patches) + positions
    tokens = jnp.concatenate([params["cls_token"][0] + class_position, tokens])

    for block in (f"blocks.{index}" for index in range(DEPTH)):
        x = _apply_layer_norm(params, f"{block}.norm1", tokens)
        qkv = _apply_dense(params, f"{block}.attn.qkv", x).reshape(len(x), 3, HEAD_COUNT, -1)
        query, key, value = qkv.transpose(1, 2, 0, 3)
        attention = jax.nn.softmax(query @ key.mT * (WIDTH // HEAD_COUNT) ** -0.5)
        x = (attention @ value).transpose(1, 0, 2).reshape(-1, WIDTH)
        tokens += _apply_dense(params, f"{block}.attn.proj", x)
        x = _apply_layer_norm(params, f"{block}.norm2", tokens)
        x = jax.nn.gelu(_apply_dense(params, f"{block}.mlp.fc1", x), approximate=False)
        tokens += _apply_dense(params, f"{block}.mlp.fc2", x)
        yield attention[:, 0, 1:].mean(axis=0).reshape(rows, columns), tokens


def run_dino(params: Params, image: Array) -> tuple[Array, Array]:
    """Return each block's class attention (DEPTH, h, w) and the last features (h, w, WIDTH).

    `params` come from `load_dino`; `image` is (H, W, 3) RGB in 0..1.
    """
    attention, tokens = zip(*iter_blocks(params, image), strict=True)
    features = _apply_layer_norm(params, "norm", tokens[-1])[1:]
    return jnp.stack(attention), features.reshape(*attention[0].shape, WIDTH)
