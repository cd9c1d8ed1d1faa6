"""Build ten edited clips, make them 9:16, and score the transitions and captions."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import av
import numpy as np
from PIL import Image

import cycle_ir
from benchmarks.report import make_contact_sheet, print_table_header, print_table_row
from benchmarks.video_editing import FRAME_RATE, Edit, add_overlays, build_edit, write_frames
from cycle_ir.image.sizes import Target
from cycle_ir.pipeline.convert_video import convert_clip

_CLIP_COUNT, _STRIP_LENGTH = 10, 16


class _PlanRecorder:
    def __init__(self) -> None:
        self.plans: list[cycle_ir.Plan] = []

    def on_start(self, frame_count: int | None) -> None: ...

    def on_frame_analysed(self) -> None: ...

    def on_frame_written(self, plan: cycle_ir.Plan) -> None:
        self.plans.append(plan)


def _is_caption_whole(plan: cycle_ir.Plan, box: tuple[float, ...]) -> bool:
    points = plan.map_points(np.linspace(box[:2], box[2:], 9))
    return bool(((points >= 0) & (points <= plan.size[::-1])).all())


def _score_edit(edit: Edit, plans: list[cycle_ir.Plan], starts: list[int]) -> list[int]:
    """Count transitions, found and false ones, and captioned, whole and flagged frames."""
    found = sum(any(first <= n <= last for n in starts) for _, first, last in edit.transitions)
    cut = [n for n, box in edit.caption_boxes.items() if not _is_caption_whole(plans[n], box)]
    captioned = len(edit.caption_boxes)
    flagged = sum(plans[index].needs_look for index in cut)
    return [len(edit.transitions), found, len(starts) - found, captioned, len(cut), flagged]


def _read_strip(path: Path, frame_count: int) -> dict[str, Image.Image]:
    indices = set(np.linspace(0, frame_count - 1, _STRIP_LENGTH).astype(int))
    with av.open(path) as container:
        frames = enumerate(container.decode(video=0))
        return {f"{path.stem}:{n}": frame.to_image() for n, frame in frames if n in indices}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a directory of five or more single-shot MP4s")
    parser.add_argument("stills", type=Path, help="a directory of three or more JPEGs")
    parser.add_argument("--strips", type=Path, help="an image of frames of each output")
    parser.add_argument("--seed", type=int, default=0, help="of the first clip (%(default)s)")
    args = parser.parse_args()
    clips, stills = sorted(args.clips.glob("*.mp4")), sorted(args.stills.glob("*.jpg"))
    convert = partial(
        convert_clip, cycle_ir.Retargeter, quality=None, explain=False, overwrite=True
    )
    rows, strips = [], []
    print_table_header(
        "Clips", "Transitions", "Found", "False", "Captioned frames", "Cut", "Flagged"
    )
    with tempfile.TemporaryDirectory() as directory:
        for seed in range(args.seed, args.seed + _CLIP_COUNT):
            edit = build_edit(clips, stills, seed)
            edit = add_overlays(edit, captions=seed % 2 == 0, watermark=seed % 3 == 0)
            source, output = Path(directory, "source.mp4"), Path(directory, f"{seed}.mp4")
            write_frames(edit.frames, source)
            recorder = _PlanRecorder()
            shots = convert(source, output, "mp4", Target(aspect="9:16"), progress=recorder).shots
            starts = [round(shot["start"] * FRAME_RATE) for shot in shots[1:]]
            rows.append(_score_edit(edit, recorder.plans, starts))
            strips.append(_read_strip(output, len(edit.frames)))
            print_table_row([seed, *rows[-1]])
    half = _CLIP_COUNT // 2
    for name, part in (("First five", rows[:half]), ("Last five", rows[half:]), ("All", rows)):
        print_table_row([name, *np.sum(part, axis=0)])
    if args.strips:
        make_contact_sheet(strips, 180).save(args.strips)


if __name__ == "__main__":
    main()
