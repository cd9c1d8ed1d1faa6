"""The small network's parameters: from a file, or fresh on a pretrained backbone."""

from pathlib import Path

import numpy as np

from cycle_ir.models import Params
from cycle_ir.models.detector_layers import BACKBONE, DECODER, OUTPUT_PRIOR
from cycle_ir.models.hub import Model, load_tensors
from cycle_ir.models.irnet_weights import check_tensors, get_weights_path
from cycle_ir.models.weights_format import FORMAT, init_layer, init_transformer
from cycle_ir.runtime.storage import StrPath, load_arrays, save_arrays

SHIPPED = Path(__file__).with_name("weights") / "detector.safetensors"
MOBILENET = Model(
    "timm/mobilenetv4_conv_small.e2400_r224_in1k",
    "331fb803779522b685cf942e15f914fb6741c1eb",
    "CYCLE_IR_MOBILENET",
)
_MOBILENET_SHA256 = "4aef491b935d11624f7cb16099eff8fb53e0d43ededae46c3a36aac2dc9286bc"
_LAYERS = BACKBONE | DECODER
_PARTS = ("kernel", "scale", "bias")
_NORM_PARTS = ("weight", "bias", "running_mean", "running_var")
# Adam's steps do not depend on a kernel's size, so a larger kernel learns more gently.
_PRETRAINED_NORM = 2.5
_DEEP_FEATURE_MAGNITUDE = 12  # the typical size of the backbone's deeper outputs


def _nest_layers(layers: Params) -> Params:
    return {name: layers[name] for name in DECODER} | {
        "backbone": {name: layers[name] for name in BACKBONE}
    }


def save_detector(path: StrPath, params: Params) -> None:
    """Write the detector's layers of `params`, and no others, to the weights file `path`."""
    layers = params | params["backbone"]
    save_arrays(
        path, FORMAT, {f"{name}.{part}": layers[name][part] for name in _LAYERS for part in _PARTS}
    )


def is_detector_file(path: StrPath) -> bool:
    """Return whether the weights file or run directory `path` holds the detector, not IRNet."""
    return "stem.kernel" in load_arrays(get_weights_path(path), FORMAT)


def load_detector(path: StrPath) -> Params:
    """Return the parameters in the weights file or run directory `path`, as NumPy arrays."""
    path = get_weights_path(path)
    shapes = {
        f"{name}.{part}": layer.shape if part == "kernel" else layer.shape[-1:]
        for name, layer in _LAYERS.items()
        for part in _PARTS
    }
    arrays = check_tensors(load_arrays(path, FORMAT), shapes, path, "the small network")
    return _nest_layers(
        {name: {part: arrays[f"{name}.{part}"] for part in _PARTS} for name in _LAYERS}
    )


def _get_timm_names(name: str) -> tuple[str, str]:
    """Return the names of the convolution and the batch normalisation of the layer `name`."""
    if name == "stem":
        return "conv_stem", "bn1"
    return f"{name}.conv", f"{name}.bn1" if name[-1].isdigit() else f"{name}.bn"


def _load_backbone() -> Params:
    shapes: dict[str, tuple[int, ...]] = {}
    for name, layer in BACKBONE.items():
        conv, norm = _get_timm_names(name)
        shapes[f"{conv}.weight"] = layer.shape[::-1]
        shapes |= {f"{norm}.{part}": layer.shape[-1:] for part in _NORM_PARTS}
    tensors = load_tensors(MOBILENET, shapes, _MOBILENET_SHA256)

    def fold_batch_norm(conv: str, norm: str) -> Params:
        kernel = tensors[f"{conv}.weight"].transpose(2, 3, 1, 0)  # OIHW to HWIO
        gain, shift, mean, variance = (tensors[f"{norm}.{part}"] for part in _NORM_PARTS)
        gain = gain / np.sqrt(variance + 1e-5)
        norms = np.sqrt(np.square(kernel).sum(axis=(0, 1, 2)) + 1e-12) / _PRETRAINED_NORM
        return {"kernel": kernel / norms, "scale": gain * norms, "bias": shift - mean * gain}

    return {name: fold_batch_norm(*_get_timm_names(name)) for name in BACKBONE}


def init_detector(seed: int) -> Params:
    """Return a random decoder, drawn from `seed`, on the pretrained backbone."""
    rng = np.random.default_rng(seed)
    layers = {name: init_layer(rng, layer) for name, layer in DECODER.items()}
    for name in ("context", "mix32", "skip16"):
        layers[name]["scale"] /= _DEEP_FEATURE_MAGNITUDE
    layers["head"]["kernel"] *= 0.1
    layers["head"]["bias"][:] = OUTPUT_PRIOR
    return _nest_layers(layers | init_transformer(rng) | _load_backbone())
