"""The fraction of clean outputs, on directories of photos with a marks.json."""

import argparse
import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import cycle_ir
from benchmarks import peers
from benchmarks.annotation_metrics import Annotations, PointMapper, find_fault, is_sliced
from benchmarks.report import print_table_header, print_table_row
from benchmarks.scoring import get_split_index, list_crop_sizes

_ASPECT_RATIOS = (9 / 16, 1, 16 / 9)


def iter_annotated_images(directory: Path) -> Iterator[tuple[str, Image.Image, Annotations]]:
    """Yield the name, RGB image and annotations of each entry of `directory`'s marks.json."""
    for name, annotations in json.loads((directory / "marks.json").read_bytes()).items():
        yield name, Image.open(directory / name).convert("RGB"), annotations


def make_crop_mappers(image: Image.Image, size: tuple[int, int]) -> dict[str, PointMapper]:
    """Return the point mappers of the peers' crops of `image` to `size`, (width, height)."""
    crops = {"Centre crop": peers.crop_centre, "libvips smart crop": peers.run_smart_crop}
    return {name: partial(np.add, crop(image, size)[1][0, 0]) for name, crop in crops.items()}


def _score_directory(retargeter: cycle_ir.Retargeter, directory: Path, with_peers: bool) -> None:
    rows, flags = defaultdict(list), []
    for index, (name, image, annotations) in enumerate(iter_annotated_images(directory)):
        analysis = retargeter.analyse(image)
        for size in list_crop_sizes(image.size, _ASPECT_RATIOS):
            plan = analysis.plan(width=size[0], height=size[1])
            crop = analysis.plan(width=size[0], height=size[1], layout="crop")
            mappers: dict[str, PointMapper] = {
                "Cycle-IR": plan.map_points,
                "`--layout crop`": crop.map_points,
            }
            mappers |= make_crop_mappers(image, size) if with_peers else {}
            for method, map_points in mappers.items():
                faults = {
                    find_fault(map_points, kind, np.array(box), size)
                    for kind, boxes in annotations.items()
                    for box in boxes
                } - {None}
                padding = plan.margin * (method == "Cycle-IR")
                sliced = is_sliced(map_points, annotations, size)
                rows[method].append(
                    [not faults, padding, sliced, get_split_index(directory, index)]
                )
                if method == "Cycle-IR":
                    flags.append((bool(faults), plan.needs_look))
                    if faults:
                        print(
                            f"{directory.name}/{name} {size}: {faults} {plan.codes}",
                            file=sys.stderr,
                        )
    has_fault, is_flagged = np.array(flags).T
    flagged = (
        f"{is_flagged.sum()} of {len(flags)}; {is_flagged[has_fault].sum()} of {has_fault.sum()}"
    )
    for method, values in rows.items():
        table = np.array(values, float)
        splits = (table, *(table[table[:, 3] == half] for half in (0, 1)))
        scores = (f"{split[:, 0].mean():.3f} ({split[:, 1].mean():.3f})" for split in splits)
        print_table_row(
            [directory.name, method, *scores, table[:, 2].mean(), flagged * (method == "Cycle-IR")]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--weights")
    parser.add_argument("--no-peers", action="store_true", help="skip the centre crop and libvips")
    args = parser.parse_args()
    retargeter = cycle_ir.Retargeter(args.weights)
    print_table_header(
        "Set",
        "Method",
        "Clean (padding)",
        "Tuning half",
        "Other half",
        "Sliced",
        "Flagged; of faults",
    )
    for directory in args.sets:
        _score_directory(retargeter, directory, not args.no_peers)


if __name__ == "__main__":
    main()
