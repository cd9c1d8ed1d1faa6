"""Correlate IRNet's attention with people's masks or fixations, beside a fixed central blob."""

import argparse
from collections import defaultdict
from pathlib import Path

import jax
import numpy as np
from PIL import Image

from benchmarks.report import print_table_header, print_table_row
from benchmarks.scoring import compute_box_average
from cycle_ir.image.pixels import make_thumbnail
from cycle_ir.models.attention import get_working_size
from cycle_ir.models.hub import BACKBONE_END, load_vgg
from cycle_ir.models.irnet import Head
from cycle_ir.models.irnet_weights import SHIPPED, load_head
from cycle_ir.models.vgg import VGG16
from cycle_ir.training.recipes import make_recipe

_BLOB_DEVIATION = 0.25  # of each side
_HALVES = {"all": slice(None), "tuning": slice(0, None, 2), "held-out": slice(1, None, 2)}


def _make_central_blob(shape: tuple[int, ...]) -> np.ndarray:
    vertical, horizontal = (((np.arange(n) + 0.5) / n - 0.5) / _BLOB_DEVIATION for n in shape)
    return np.exp(-0.5 * np.add.outer(vertical**2, horizontal**2))


def _compute_correlations(attention: np.ndarray, expected: np.ndarray) -> tuple[float, float]:
    """Return the correlation, and the partial correlation that controls for the central blob."""
    matrix = np.corrcoef(
        [attention.ravel(), expected.ravel(), _make_central_blob(expected.shape).ravel()]
    )
    correlation, attention_blob, expected_blob = matrix[0, 1], matrix[0, 2], matrix[1, 2]
    return correlation, (correlation - attention_blob * expected_blob) / np.sqrt(
        max((1 - attention_blob**2) * (1 - expected_blob**2), 1e-9)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path, help="directories with images/ and weights/")
    parser.add_argument("--weights", nargs="+", default=[], help="runs or weights files")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="of untrained layers")
    parser.add_argument("--half", nargs="+", choices=_HALVES, default=["all"], help="of each set")
    args = parser.parse_args()
    heads = {
        f"Untrained, seed {seed}": make_recipe("", seed=seed).init_params() for seed in args.seeds
    }
    heads |= {run: load_head(run) for run in args.weights} | {"Shipped IRNet": load_head(SHIPPED)}
    heads, vgg = jax.device_put((heads, load_vgg()))
    # `attention_map` in two parts, so that all the runs share the costly one.
    run_backbone = jax.jit(lambda vgg, x: VGG16(BACKBONE_END).apply({"params": vgg}, x / 255))
    compute_response = jax.jit(lambda head, features: Head().apply({"params": head}, features))

    scores: dict[str, dict[Path, list[tuple[float, float]]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for directory in args.sets:
        weights = {path.stem: path for path in (directory / "weights").iterdir()}
        for path in sorted((directory / "images").iterdir()):
            image = Image.open(path).convert("RGB")
            thumbnail = make_thumbnail(
                np.asarray(image), get_working_size(image.height, image.width)
            )
            features = run_backbone(vgg, thumbnail[None])[BACKBONE_END]
            annotation = Image.open(weights[path.stem]).convert("L").resize(image.size)
            expected = compute_box_average(annotation, features.shape[1:3])
            maps = {
                name: np.asarray(compute_response(head, features))[0]
                for name, head in heads.items()
            }
            for name, attention in (
                {"Central blob": _make_central_blob(expected.shape)} | maps
            ).items():
                scores[name][directory].append(_compute_correlations(attention, expected))

    for half in args.half:
        print_table_header(
            f"Photos: {half}", *(directory.name for directory in args.sets), "Beyond the centre"
        )
        for name, by_set in scores.items():
            means = np.array([np.mean(values[_HALVES[half]], axis=0) for values in by_set.values()])
            print_table_row([name, *means[:, 0], means[:, 1].mean()])


if __name__ == "__main__":
    main()
