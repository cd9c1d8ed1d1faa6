"""The file that holds IRNet's trained layers."""

from pathlib import Path

import jax
import numpy as np

from cycle_ir.errors import InputError
from cycle_ir.models import Params
from cycle_ir.models.hub import Shapes, Tensors, load_vgg
from cycle_ir.models.weights_format import FORMAT
from cycle_ir.runtime.storage import StrPath, load_arrays, save_arrays

FILE_NAME = "weights.safetensors"
SHIPPED = Path(__file__).with_name("weights") / "irnet.safetensors"

# The format's contents, stated here so that checking a file needs no Flax.
_KERNEL_SHAPES = {
    "feature1": (3, 3, 512, 128),
    "feature2": (3, 3, 128, 64),
    "feature3": (3, 3, 64, 32),
    "spatial1": (3, 3, 32, 64),
    "spatial2": (3, 3, 64, 64),
    "spatial3": (3, 3, 64, 32),
    "channel1": (3, 3, 64, 32),
    "channel2": (32, 32),
}


def get_weights_path(path: StrPath) -> Path:
    """Return `path`, or the weights file in it if it is a training run's directory."""
    return Path(path, FILE_NAME) if Path(path).is_dir() else Path(path)


def check_tensors(arrays: Tensors, shapes: Shapes, path: Path, network: str) -> Tensors:
    """Return the tensors named in `shapes` as float32, after checking their shapes and values."""
    for name, shape in shapes.items():
        if name not in arrays or arrays[name].shape != shape:
            raise InputError(f"{path}: does not fit {network}, which needs {name} of shape {shape}")
        if not np.isfinite(arrays[name]).all():
            raise InputError(f"{path}: {name} is not finite")
    return {name: arrays[name].astype(np.float32, copy=False) for name in shapes}


def save_head(path: StrPath, head: Params) -> None:
    """Write IRNet's trained layers `head` to the weights file `path`."""
    arrays = {f"{name}.{part}": head[name][part] for name in head for part in head[name]}
    save_arrays(path, FORMAT, arrays)


def load_head(path: StrPath) -> Params:
    """Load IRNet's trained layers from `path`: a weights file or a training run's directory."""
    path = get_weights_path(path)
    shapes = {f"{name}.kernel": shape for name, shape in _KERNEL_SHAPES.items()}
    shapes |= {f"{name}.bias": shape[-1:] for name, shape in _KERNEL_SHAPES.items()}
    arrays = check_tensors(load_arrays(path, FORMAT), shapes, path, "IRNet")
    return {
        name: {part: arrays[f"{name}.{part}"] for part in ("kernel", "bias")}
        for name in _KERNEL_SHAPES
    }


def load_params(weights: StrPath | None = None, *, vgg: StrPath | None = None) -> Params:
    """Load the parameters of `attention_map`.

    Args:
      weights: an IRNet weights file or a training run's directory. Default: the shipped IRNet.
      vgg: a local copy of VGG16. Default: the cached download.
    """
    return jax.device_put({"head": load_head(weights or SHIPPED), "vgg": load_vgg(vgg)})
