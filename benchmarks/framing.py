"""How well outputs frame one box, on directories of photos with a boxes.json.

It also scores the flags, the zoom to a head, widening, and the consistency under mirroring.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import cycle_ir
from benchmarks.annotation_metrics import PointMapper, is_deformed, map_cells
from benchmarks.marked import make_crop_mappers
from benchmarks.report import print_table_header, print_table_row
from benchmarks.scoring import list_crop_sizes

_ASPECT_RATIOS = (9 / 16, 1, 1200 / 630, 3)
_AVATAR_SIDE = 256

Measurement = tuple[str, float]


def iter_boxed_images(directory: Path) -> Iterator[tuple[Image.Image, np.ndarray]]:
    """Yield each RGB image of `directory`'s boxes.json, and its left, top, right and bottom."""
    for name, box in json.loads((directory / "boxes.json").read_bytes()).items():
        yield Image.open(directory / name).convert("RGB"), np.array(box, float)


def is_framed(
    map_points: PointMapper, box: np.ndarray, source_size: tuple[int, int], size: tuple[int, int]
) -> bool:
    """Return whether `box` is in shape, with 1% of the output between it and each cropped edge."""
    start, stop = map_points(box.reshape(2, 2))
    source_start, source_stop = map_points(np.array([(0.0, 0.0), source_size]))
    clearances = np.concatenate([start, size - stop]) / np.tile(size, 2)
    is_cropped = np.concatenate([source_start, size - source_stop]) < -0.5
    return bool((clearances[is_cropped] >= 0.01).all()) and not is_deformed(
        map_points, box, size, 0.9
    )


def _measure_framing(
    analysis: cycle_ir.Analysis,
    image: Image.Image,
    box: np.ndarray,
    is_head: bool,
    with_peers: bool,
) -> Iterator[Measurement]:
    for size in list_crop_sizes(image.size, _ASPECT_RATIOS):
        plan = analysis.plan(width=size[0], height=size[1])
        is_feasible = (
            (box[2:] - box[:2] <= 0.94 * np.array(size)) | np.equal(size, image.size)
        ).all()
        if is_feasible or is_head:  # a crop through a body can be right
            is_harmed = map_cells(plan.map_points, box, size, 24).visible_fraction < 0.8
            yield "Missed flags", is_harmed and not plan.needs_look
        if not is_feasible:
            continue
        framed = plan.margin <= 0.005 and is_framed(plan.map_points, box, image.size, size)
        yield "Framed", framed
        if framed:
            yield "False alarms", plan.needs_look
        for name, map_points in make_crop_mappers(image, size).items() if with_peers else ():
            yield f"Framed: {name}", is_framed(map_points, box, image.size, size)


def _measure_avatar(analysis: cycle_ir.Analysis, box: np.ndarray) -> Iterator[Measurement]:
    plan = analysis.plan(width=_AVATAR_SIDE, height=_AVATAR_SIDE, zoom="head")
    corners = plan.map_boxes(box).reshape(2, 2) / _AVATAR_SIDE
    is_whole = np.abs(corners - 0.5).max() <= 0.501
    yield "Avatar holds the head", is_whole and np.diff(corners, axis=0).max() > 0.45


def _measure_widening(analysis: cycle_ir.Analysis, box: np.ndarray) -> Iterator[Measurement]:
    plan = analysis.plan(width="150%")
    yield "Widened: kept", plan.kept
    yield "Widened: shape", map_cells(plan.map_points, box, plan.size[::-1], 24).shapes.mean()
    yield "Widened: padding", plan.margin


def _measure_mirroring(analysis: cycle_ir.Analysis, mirrored: cycle_ir.Analysis) -> Measurement:
    windows = [each.plan(aspect="9:16").window[2:] for each in (analysis, mirrored)]
    starts, stops = np.transpose([windows[0], 1 - np.flip(windows[1])])
    return "Mirrored windows agree", (min(stops) - max(starts)) / (max(stops) - min(starts)) > 0.8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", nargs="+", type=Path, default=[], help="sets of subject boxes")
    parser.add_argument("--heads", nargs="+", type=Path, default=[], help="sets of head boxes")
    parser.add_argument("--weights")
    parser.add_argument("--no-peers", action="store_true", help="skip the centre crop and libvips")
    args = parser.parse_args()
    retargeter = cycle_ir.Retargeter(args.weights)
    rows = defaultdict(list)
    for directory in (*args.objects, *args.heads):
        is_head = directory in args.heads
        for index, (image, box) in enumerate(iter_boxed_images(directory)):
            analysis = retargeter.analyse(image)
            for name, value in (
                *_measure_framing(analysis, image, box, is_head, not args.no_peers),
                *(_measure_avatar if is_head else _measure_widening)(analysis, box),
                _measure_mirroring(analysis, retargeter.analyse(ImageOps.mirror(image))),
            ):
                is_pooled = name.startswith(("Missed", "False", "Mirrored"))
                rows[name, "all" if is_pooled else directory.name].append((value, index % 2))
    print_table_header("Measure", "Set", "Cases", "Mean", "Tuning half", "Other half")
    for key in sorted(rows):
        values, halves = np.array(rows[key], float).T
        means = values.mean(), values[halves == 0].mean(), values[halves == 1].mean()
        print_table_row([*key, len(values), *means])


if __name__ == "__main__":
    main()
