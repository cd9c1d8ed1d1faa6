"""The format of a weights file, which holds either IRNet's layers or the detector's."""

import numpy as np

from cycle_ir.models import Params
from cycle_ir.models.detector_layers import FACE_TO_HEAD, TRANSFORMER, Layer
from cycle_ir.runtime.schema import Contents, VersionedSchema

# For each output channel of format 2, its source in format 1: the subject starts as the
# attention, and heads as faces.
_CLASS_SOURCES = np.array([0, 1, 2, 3, 1])
_CHANNEL_SOURCES = np.concatenate([[0, 0], *(1 + 4 * block + _CLASS_SOURCES for block in range(5))])
_HEAD_OFFSET_CHANNELS = slice(11, None, 5)


def init_layer(rng: np.random.Generator, layer: Layer) -> Params:
    """Return LeCun-normal float32 parameters for `layer`."""
    kernel = rng.standard_normal(layer.shape, np.float32) / float(np.prod(layer.shape[:3])) ** 0.5
    ones = np.ones(layer.shape[-1], np.float32)
    return {"kernel": kernel, "scale": ones, "bias": 0 * ones}


def init_transformer(rng: np.random.Generator) -> Params:
    """Return the transformer block's layers, initialised to the identity function."""
    layers = {name: init_layer(rng, layer) for name, layer in TRANSFORMER.items()}
    for name in ("attention_out", "mlp_out"):
        layers[name]["kernel"] *= 0
    return layers


def upgrade_decoder(layers: Params, *, is_moment: bool = False) -> Params:
    """Return format 1's detector `layers` in format 2, with every earlier output unchanged.

    With `is_moment`, `layers` is one of the optimiser's moments, which is 0 for a new layer.
    """
    head = {part: np.array(array)[..., _CHANNEL_SOURCES] for part, array in layers["head"].items()}
    if not is_moment:
        head["bias"][_HEAD_OFFSET_CHANNELS] += np.log1p(2 * np.float32(FACE_TO_HEAD))
    added = {
        name: {part: array * (not is_moment) for part, array in layer.items()}
        for name, layer in init_transformer(np.random.default_rng(0)).items()
    }
    return layers | added | {"head": head}


def _to_format_2(arrays: Contents) -> Contents:
    head = {part: arrays.get(f"head.{part}", ()) for part in ("kernel", "scale", "bias")}
    if any(np.shape(array)[-1:] != (21,) for array in head.values()):
        return arrays  # IRNet's, which did not change
    layers = upgrade_decoder({"head": head})
    return arrays | {f"{name}.{part}": layers[name][part] for name in layers for part in head}


FORMAT = VersionedSchema("weights", (_to_format_2,))
