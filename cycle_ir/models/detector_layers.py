"""The detector's layers as a table, so that checking a weights file needs no Flax."""

from typing import NamedTuple

CLASS_NAMES = ("people", "faces", "text", "objects", "heads")
STRIDE = 8  # pixels per side of an output cell
SIDE_MULTIPLE = 32  # an input's sides are multiples of this
# Attention, subject, one logit for each class, then (left, top, right, bottom) x class.
OUTPUT_CHANNELS = 2 + 5 * len(CLASS_NAMES)
# Their initial biases: few detections, with boxes of medium size.
OUTPUT_PRIOR = (-1, -1, *[-3] * len(CLASS_NAMES), *[1] * 4 * len(CLASS_NAMES))
# Left, top, right and bottom growth from a face box to a head box, as fractions of the face.
FACE_TO_HEAD = (0.15, 0.3, 0.15, 0.05)


class Layer(NamedTuple):
    shape: tuple[int, int, int, int]  # of its kernel, HWIO; a depthwise one has I = 1
    stride: int = 1
    relu: bool = True
    as_matmul: bool = False  # im2col, for a layer that is faster that way on a CPU


def _make_bottleneck(
    name: str, in_channels: int, first_side: int, middle_side: int, expansion: int, channels: int
) -> dict[str, Layer]:
    """Return an inverted bottleneck. A depthwise layer whose kernel side is 0 is omitted."""
    hidden, stride = in_channels * expansion, 1 if in_channels == channels else 2
    layers = {
        "dw_start": Layer((first_side, first_side, 1, in_channels), relu=False),
        "pw_exp": Layer((1, 1, in_channels, hidden)),
        "dw_mid": Layer((middle_side, middle_side, 1, hidden), stride),
        "pw_proj": Layer((1, 1, hidden, channels), relu=False),
    }
    return {f"{name}.{part}": layer for part, layer in layers.items() if layer.shape[0]}


# The backbone, under timm's names.
PLAIN_LAYERS = {
    "stem": Layer((3, 3, 3, 32), 2),
    "blocks.0.0": Layer((3, 3, 32, 32), 2),
    "blocks.0.1": Layer((1, 1, 32, 32)),
    "blocks.1.0": Layer((3, 3, 32, 96), 2, as_matmul=True),
    "blocks.1.1": Layer((1, 1, 96, 64)),
}
BLOCKS = [
    _make_bottleneck("blocks.2.0", 64, 5, 5, 3, 96),
    *(_make_bottleneck(f"blocks.2.{index}", 96, 0, 3, 2, 96) for index in (1, 2, 3, 4)),
    _make_bottleneck("blocks.2.5", 96, 3, 0, 4, 96),
    _make_bottleneck("blocks.3.0", 96, 3, 3, 6, 128),
    _make_bottleneck("blocks.3.1", 128, 5, 5, 4, 128),
    _make_bottleneck("blocks.3.2", 128, 0, 5, 4, 128),
    _make_bottleneck("blocks.3.3", 128, 0, 5, 3, 128),
    _make_bottleneck("blocks.3.4", 128, 0, 3, 4, 128),
    _make_bottleneck("blocks.3.5", 128, 0, 3, 4, 128),
]
BACKBONE = PLAIN_LAYERS | {name: layer for block in BLOCKS for name, layer in block.items()}
# One transformer block at stride 32: which object is the subject depends on the whole image.
TRANSFORMER = {
    "qkv": Layer((1, 1, 96, 288), relu=False),
    "attention_out": Layer((1, 1, 96, 96), relu=False),
    "mlp_in": Layer((1, 1, 96, 192)),
    "mlp_out": Layer((1, 1, 192, 96), relu=False),
}
DECODER = {
    "context": Layer((1, 1, 128, 96), relu=False),
    "mix32": Layer((3, 3, 128, 96), relu=False, as_matmul=True),
    **TRANSFORMER,
    "up32": Layer((1, 1, 96, 64), relu=False),
    "skip16": Layer((1, 1, 96, 64), relu=False),
    "mix16": Layer((3, 3, 64, 64)),
    "up16": Layer((1, 1, 64, 48), relu=False),
    "skip8": Layer((1, 1, 64, 48), relu=False),
    "mix8": Layer((3, 3, 48, 48)),
    "head": Layer((1, 1, 48, OUTPUT_CHANNELS), relu=False),
}
