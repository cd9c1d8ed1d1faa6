"""How well a 9:16 window follows a subject: NAME.mp4, with a box for each frame in NAME.json."""

import argparse
import json
from pathlib import Path

import av
import numpy as np

import cycle_ir
from benchmarks.annotation_metrics import map_cells
from benchmarks.report import print_table_header, print_table_row


def _score_clip(retargeter: cycle_ir.Retargeter, path: Path) -> list[float]:
    with av.open(str(path)) as clip:
        frames = (frame.to_ndarray(format="rgb24") for frame in clip.decode(video=0))
        plans = retargeter.plan_clip(frames, aspect="9:16")
    size, rows = plans[0].size[::-1], []
    for plan, box in zip(plans, json.loads(path.with_suffix(".json").read_bytes()), strict=True):
        if box:
            cells = map_cells(plan.map_points, np.array(box, float), size, 24)
            followed = min(cells.visible_fraction * max((box[2] - box[0]) / size[0], 1), 1)
            rows.append([followed, cells.shapes.mean() if followed else 1, plan.margin])
    views = np.array([plan.unmap_points(np.outer([0.25, 0.5, 0.75], size)) for plan in plans])
    acceleration = np.linalg.norm(np.diff(views, 2, axis=0), axis=2).mean()
    return [*np.mean(rows, axis=0), 100 * acceleration / plans[0].source_size[1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--weights")
    args = parser.parse_args()
    retargeter = cycle_ir.Retargeter(args.weights)
    rows = [_score_clip(retargeter, path) for path in sorted(args.directory.glob("*.mp4"))]
    print_table_header("Clips", "Followed", "Shape", "Padding", "Shake")
    for name, split in (("All", rows), ("One half", rows[::2]), ("The other", rows[1::2])):
        print_table_row([name, *np.mean(split, axis=0)])


if __name__ == "__main__":
    main()
