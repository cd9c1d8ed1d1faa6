"""Compare the column scales of `--layout paper` with those in the authors' own results."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import cycle_ir
from benchmarks.report import print_table_header, print_table_row
from cycle_ir.models.irnet_weights import SHIPPED

STRIPS = 20
_ROWS, _SOURCE_COLUMNS, _RESULT_COLUMNS = 96, 800, 200
_MAX_STEP = 24  # source columns for one of the result's; a uniform scale is 4
_UNIFORMITY_WEIGHT = (
    0.05  # grey levels per squared column of deviation; decides featureless regions
)


def recover_scales(source: Image.Image, result: Image.Image) -> np.ndarray:
    """Return each source strip's scale over the mean, by dynamic time warping of the columns."""

    def sample_columns(image: Image.Image, count: int) -> np.ndarray:
        # Through the result's resolution, so that both are equally sharp.
        small = image.convert("RGB").resize((_RESULT_COLUMNS, _ROWS), Image.Resampling.LANCZOS)
        pixels = np.asarray(small.resize((count, _ROWS), Image.Resampling.BICUBIC), np.float32)
        return pixels.transpose(1, 0, 2).reshape(count, -1)

    originals = sample_columns(source, _SOURCE_COLUMNS)
    steps, source_indices = np.arange(1, _MAX_STEP + 1), np.arange(_SOURCE_COLUMNS)
    penalty = _UNIFORMITY_WEIGHT * (steps - _SOURCE_COLUMNS / _RESULT_COLUMNS)[:, None] ** 2
    before = source_indices - steps[:, None]
    first, *others = (
        np.abs(originals - c).mean(axis=1) for c in sample_columns(result, _RESULT_COLUMNS)
    )
    cost, choices = np.where(source_indices < _MAX_STEP / 2, first, np.inf), []
    for mismatch in others:
        candidates = np.where(before >= 0, cost[before], np.inf) + penalty
        choices.append(steps[candidates.argmin(axis=0)])
        cost = candidates.min(axis=0) + mismatch
    path = [np.where(source_indices[::-1] < _MAX_STEP / 2, cost, np.inf).argmin()]
    for choice in reversed(choices):
        path.append(path[-1] - choice[path[-1]])

    def get_centres(indices: object, count: int) -> np.ndarray:
        return np.r_[0, (np.asarray(indices) + 0.5) / count, 1]

    output_edges = np.interp(
        np.linspace(0, 1, STRIPS + 1),
        get_centres(path[::-1], _SOURCE_COLUMNS),
        get_centres(range(_RESULT_COLUMNS), _RESULT_COLUMNS),
    )
    return np.diff(output_edges) * STRIPS


def _compute_plan_scales(retargeter: cycle_ir.Retargeter, image: Image.Image) -> np.ndarray:
    plan = retargeter.plan(image, width="50%", layout="paper")
    edges = np.stack([np.linspace(0, image.width, STRIPS + 1), np.zeros(STRIPS + 1)], axis=-1)
    widths = np.diff(plan.map_points(edges)[:, 0])
    return widths / widths.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, help="a directory of photos")
    parser.add_argument("results", type=Path, help="their half-width results, by the same names")
    parser.add_argument(
        "--weights", nargs="+", default=[], help="to score beside the shipped IRNet"
    )
    args = parser.parse_args()
    paths = sorted(args.results.iterdir())
    images = [Image.open(args.sources / path.name).convert("RGB") for path in paths]
    authors_scales = [
        recover_scales(i, Image.open(path)) for i, path in zip(images, paths, strict=True)
    ]

    def print_row(name: str, scales: list[np.ndarray]) -> None:
        pairs = list(zip(scales, authors_scales, strict=True))
        agreement = np.mean([np.corrcoef(a, b)[0, 1] for a, b in pairs])
        print_table_row([name, agreement, np.std(scales, axis=1).mean()])

    print_table_header(
        f"Column scales of {len(paths)} photos", "Correlation with the authors'", "Spread"
    )
    print_row("The authors'", authors_scales)
    nearness = 1.5 - np.abs(np.linspace(-1, 1, STRIPS))
    print_row("Nearness to the centre", [nearness / nearness.mean()] * len(paths))
    for name, weights in ({"Shipped IRNet": SHIPPED} | {w: w for w in args.weights}).items():
        retargeter = cycle_ir.Retargeter(weights)
        print_row(name, [_compute_plan_scales(retargeter, image) for image in images])


if __name__ == "__main__":
    main()
