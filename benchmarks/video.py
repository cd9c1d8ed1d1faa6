"""Time 1080p to 9:16 beside ffmpeg's centre crop with the same encoder settings.

Needs `ffmpeg` and GNU `time`.
"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.measure import time_process
from benchmarks.report import print_table_header, print_table_row
from benchmarks.speed_inputs import COMMAND
from cycle_ir.io.video.encoders import choose_encoder

FFMPEG = ["ffmpeg", "-nostdin", "-y", "-v", "error"]


def run_ffmpeg(*arguments: object) -> None:
    subprocess.run([*FFMPEG, *map(str, arguments)], check=True)


def _concatenate_clips(clips: list[Path], path: Path) -> None:
    """Concatenate `clips` into `path`, as 1080p H.264 at 30 fps with audio."""
    inputs = [word for clip in clips for word in ("-i", clip)]
    scaled = [f"[{n}:v]scale=1920:1080,setsar=1[v{n}];" for n in range(len(clips))]
    names = "".join(f"[v{n}]" for n in range(len(clips)))
    graph = f"{''.join(scaled)}{names}concat={len(clips)},setpts=N/30/TB"
    run_ffmpeg(
        *(*inputs, "-f", "lavfi", "-i", "sine", "-filter_complex", graph, "-r", 30, "-shortest"),
        *("-c:v", "libx264", "-preset", "veryfast", "-b:v", "12M", "-pix_fmt", "yuv420p", path),
    )


def _measure_command(
    command: Sequence[object], clip: str, tool: str, baseline_seconds: float | None = None
) -> float:
    """Run `command`, print its row, and return its wall-clock seconds."""
    before, cost, after = os.times(), time_process(command), os.times()
    cpu_seconds = sum(after[2:4]) - sum(before[2:4])  # of child processes
    ratio = f"{cost.seconds / baseline_seconds:.2f}x" if baseline_seconds else ""
    cells = f"{cost.seconds:.1f} s", ratio, f"{cpu_seconds:.1f} s", f"{cost.megabytes:.0f} MB"
    print_table_row([clip, tool, *cells])
    return cost.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="+", type=Path, help="joined, and repeated to each length")
    parser.add_argument("--seconds", type=float, default=60, help="of the timed clip (%(default)s)")
    parser.add_argument("--long", type=float, default=600, help="for memory; 0 skips (%(default)s)")
    parser.add_argument("--repeats", type=int, default=3, help="of the timed pair (%(default)s)")
    args = parser.parse_args()
    encoder = choose_encoder("mp4", False, None, {})
    encoder_flags = [
        word for name, value in encoder.options.items() for word in (f"-{name}", value)
    ]

    with tempfile.TemporaryDirectory() as directory:
        joined, source, output = (Path(directory, f"{name}.mp4") for name in ("all", "in", "out"))
        _concatenate_clips(args.clips, joined)
        command = [*COMMAND, source, "--aspect", "9:16", "--overwrite", "-o", output]
        crop = [*FFMPEG, "-i", source, "-vf", "crop=608:1080", "-c:v", encoder.name, *encoder_flags]
        crop += ["-c:a", "copy", "-movflags", "+faststart", output]

        def write_source(seconds: float) -> None:
            run_ffmpeg("-stream_loop", -1, "-i", joined, "-t", seconds, "-c", "copy", source)

        write_source(1)
        time_process(command)  # fills the cache of compiled programs
        print_table_header("Clip", "Tool", "Time", "Over ffmpeg's", "CPU time", "Peak memory")
        write_source(args.seconds)
        for _ in range(args.repeats):
            baseline = _measure_command(crop, f"{args.seconds:g} s", "ffmpeg's centre crop")
            _measure_command(command, f"{args.seconds:g} s", "Cycle-IR", baseline)
        if args.long:
            write_source(args.long)
            _measure_command(command, f"{args.long:g} s", "Cycle-IR")


if __name__ == "__main__":
    main()
