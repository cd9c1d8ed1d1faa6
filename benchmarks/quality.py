"""Score weights and layouts beside the peers, on directories with images/ and weights/."""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import cycle_ir
from benchmarks import peers
from benchmarks.report import make_contact_sheet, print_table_header, print_table_row
from benchmarks.scoring import get_split_index, make_grid_corners, score_warp
from cycle_ir.image.sizes import Target
from cycle_ir.layout.options import DEFAULT_KEEP, LAYOUTS

_SHEET_ROWS = 12
_HALVES = ("Cycle-IR, tuning half", "Cycle-IR, other half")


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path, help="the last five columns average these")
    parser.add_argument(
        "--also", nargs="+", type=Path, default=[], help="sets left out of the means"
    )
    parser.add_argument("--weights")
    parser.add_argument("--layout", choices=LAYOUTS, default="joint")
    parser.add_argument("--keep", type=float, default=DEFAULT_KEEP)
    parser.add_argument("--width", default="50%")
    parser.add_argument("--height", default="100%")
    parser.add_argument("--no-peers", action="store_true", help="skip ImageMagick and libvips")
    parser.add_argument("--sheets", type=Path, help="a directory for contact sheets, worst first")
    return parser.parse_args()


def iter_weighted_images(directory: Path) -> Iterator[tuple[str, Image.Image, Image.Image]]:
    weights = {path.stem: path for path in (directory / "weights").iterdir()}
    for path in sorted((directory / "images").iterdir()):
        image = Image.open(path).convert("RGB")
        yield path.stem, image, Image.open(weights[path.stem]).convert("L").resize(image.size)


def _run_methods(
    image: Image.Image, analysis: cycle_ir.Analysis, args: argparse.Namespace
) -> tuple[dict[str, peers.Resized], float]:
    """Return each method's result, and the first one's padding."""
    height, width = Target(args.width, args.height).resolve((image.height, image.width))
    methods: dict[str, dict[str, Any]] = {
        "Cycle-IR": {"layout": args.layout, "keep": args.keep},
        "`--keep 1 --fill never`": {"keep": 1, "fill": "never"},
        "`--layout crop`": {"layout": "crop"},
        "`--layout paper`": {"layout": "paper"},
    }
    plans = {
        name: analysis.plan(width=width, height=height, **each) for name, each in methods.items()
    }
    results = {
        name: (plan.apply(image), plan.map_points(make_grid_corners(image.size)))
        for name, plan in plans.items()
    }
    others = {"Plain scaling": peers.run_plain_scaling, "Centre crop": peers.crop_centre}
    if not args.no_peers:
        others["Smart crop"] = peers.run_smart_crop
        if height == image.height and width < image.width:
            others["Liquid rescale"] = peers.run_liquid_rescale
    results |= {name: resize(image, (width, height)) for name, resize in others.items()}
    return results, plans["Cycle-IR"].margin


def main() -> None:
    args = _parse_arguments()
    retargeter, directories = cycle_ir.Retargeter(args.weights), [*args.sets, *args.also]
    scores: dict[str, dict[Path, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    for directory in directories:
        worst: list[tuple[float, dict[str, Image.Image]]] = []
        for index, (name, image, weights) in enumerate(iter_weighted_images(directory)):
            row, (results, padding) = (
                {name: image},
                _run_methods(image, retargeter.analyse(image), args),
            )
            for method, (result, mapped) in results.items():
                metrics = score_warp(mapped, weights, result.size)
                scores[method][directory].append([*metrics, padding * (method == "Cycle-IR")])
                row[f"{method} {metrics.subject_damage:.2f}"] = result
            default_metrics = scores["Cycle-IR"][directory][-1]
            scores[_HALVES[get_split_index(directory, index)]][directory].append(default_metrics)
            worst.append((default_metrics[0], row))
        if args.sheets:
            args.sheets.mkdir(parents=True, exist_ok=True)
            rows = [row for _, row in sorted(worst, key=lambda entry: -entry[0])]
            for first in range(0, len(rows), _SHEET_ROWS):
                sheet = make_contact_sheet(rows[first : first + _SHEET_ROWS], 200)
                sheet.save(args.sheets / f"{directory.name}-{first + 1:03}.jpg", quality=90)

    damage_titles = [f"Damage: {directory.name}" for directory in directories]
    print_table_header("Method", *damage_titles, "Damage", "Visible", "Kept", "Size", "Padding")
    for method, by_set in scores.items():
        means = np.array([np.mean(by_set[directory], axis=0) for directory in directories])
        print_table_row([method, *means[:, 0], *means[: len(args.sets)].mean(axis=0)])


if __name__ == "__main__":
    main()
