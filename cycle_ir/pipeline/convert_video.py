"""Retargets a video file.

The clip is decoded twice, concurrently. One thread runs ahead and plans from thumbnails; the
other warps the decoder's planes. So no frame is buffered until its plan is ready.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import av
import numpy as np

from cycle_ir.errors import InputError
from cycle_ir.image.colour import find_hdr_cicp, srgb_to_hdr
from cycle_ir.image.sizes import Size, Target
from cycle_ir.io.picture import Frame
from cycle_ir.io.video.clip import Clip, rgb_to_yuv
from cycle_ir.io.video.read import Scaler, iter_frames_and_packets, open_container, probe_clip
from cycle_ir.io.video.write import open_writer
from cycle_ir.pipeline.plan import Plan
from cycle_ir.pipeline.report import Report, merge_reports
from cycle_ir.pipeline.shot_detection import SAMPLING_SIZE
from cycle_ir.warp.margins import GENERATED_FILLS, convert_colour, parse_rgba

if TYPE_CHECKING:
    from cycle_ir.pipeline.retargeter import Retargeter
    from cycle_ir.pipeline.shot_sampling import ClipFrame, FrameRenderer

_MIN_ROUNDED_SIDE = 1280
_PLANNED_FRAME_RATES = (5, 120)  # the range that planning assumes, in frames per second
_PREFETCHED_PLAN_COUNT = 300  # plans come a shot at a time, and the encoder should not stall
_EXPLAINED_FRAME_COUNT, _EXPLAINED_SIDE = 6, 560


class Progress(Protocol):
    def on_start(self, frame_count: int | None, /) -> None: ...

    def on_frame_analysed(self) -> None:
        """Called for each frame, on the plan_generator thread."""

    def on_frame_written(self, plan: Plan) -> None: ...


class ClipOutput(NamedTuple):
    notices: list[str]  # about what the output container cannot store
    explanation: np.ndarray | None
    shots: list[Report]  # each with its start and end in seconds


def resolve_even_size(target: Target, source: Size) -> Size:
    """Return the (height, width) for `target`, which 4:2:0 chroma needs to be even.

    An odd side is rounded down, unless `target` gives it in pixels, which is an error.
    """
    size = target.resolve(source)
    for side, requested in zip(size, (target.height, target.width), strict=True):
        if side % 2 and requested is not None and not str(requested).endswith("%"):
            raise InputError(f"a clip's sides must be even, not {side}")
    return max(size[0] // 2 * 2, 2), max(size[1] // 2 * 2, 2)


def _fit_size(size: Size, max_side: int) -> Size:
    scale = min(max_side / max(size), 1)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def _resolve_size_options(target: Target, source: Size) -> dict[str, int]:
    """Return the `Options` for an even size. One side stays implicit if it can, as for stills."""
    size = dict(zip(("height", "width"), resolve_even_size(target, source), strict=True))
    return {
        name: side
        for (name, side), source_side in zip(size.items(), source, strict=True)
        if side != source_side or getattr(target, name) is not None or target.aspect is not None
    }


def _prefetch_plans(
    retargeter: "Retargeter", clip: Clip, options: dict[str, Any], progress: Progress
) -> Generator[tuple[int, Plan]]:
    """Yield the items of `plan_shots`, which runs ahead on another thread."""
    from cycle_ir.pipeline.clip_planning import plan_shots  # imports JAX

    stopped, scalers = threading.Event(), defaultdict[Size, Scaler](lambda: Scaler(clip))

    def render_frame(frame: av.VideoFrame, size: Size) -> "ClipFrame":
        interpolation = "POINT" if size == SAMPLING_SIZE else "AREA"
        return scalers[size].to_rgb(frame, size, interpolation), clip.profile

    def iter_renderers() -> Iterator["FrameRenderer"]:
        for frame in iter_frames_and_packets(container, clip, draft=True):
            if stopped.is_set():
                raise InterruptedError
            assert isinstance(frame, av.VideoFrame)
            progress.on_frame_analysed()
            yield partial(render_frame, frame)

    with open_container(clip.path) as container, ThreadPoolExecutor(1) as pool:
        frame_rate = min(
            max(float(clip.frame_rate), _PLANNED_FRAME_RATES[0]), _PLANNED_FRAME_RATES[1]
        )
        plans = plan_shots(retargeter.params, iter_renderers(), clip.size, frame_rate, **options)
        try:
            futures = deque(pool.submit(next, plans, None) for _ in range(_PREFETCHED_PLAN_COUNT))
            while (item := futures.popleft().result()) is not None:
                futures.append(pool.submit(next, plans, None))
                yield item
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)


def _convert_fill_colour(colour: Any, clip: Clip) -> list[int]:
    if cicp := find_hdr_cicp(clip.profile):
        return rgb_to_yuv(srgb_to_hdr(parse_rgba(colour)[:3], cicp), clip)
    values = convert_colour(colour, np.empty((0, 0, 3), np.uint8), clip.profile)
    return rgb_to_yuv(values[:3].round().tolist(), clip)


def _crop_planes(plan: Plan, planes: list[np.ndarray]) -> list[np.ndarray] | None:
    """Return views of `planes` if `plan` is a plain crop of them, and otherwise None.

    In HD a moving window is rounded to whole pixels, since a fraction of one does not show.
    """
    left, top, right, bottom = plan.crop
    is_plain = type(plan) is Plan and not (
        any(plan.margins) or np.ptp(plan.rows) or np.ptp(plan.columns)
    )
    is_copy = planes[0].shape[:2] == plan.source_size and (bottom - top, right - left) == plan.size
    if not (is_plain and is_copy) or max(plan.source_size) < _MIN_ROUNDED_SIDE:
        return None

    def crop_chroma(plane: np.ndarray) -> np.ndarray:
        plane = plane[top // 2 : (bottom + 1) // 2, left // 2 : (right + 1) // 2]
        # At an odd offset the output's chroma lies between the source's. 10 bits cannot overflow.
        if top % 2:
            plane = (np.add(plane[:-1], plane[1:], dtype=np.uint16) + 1) >> 1
        if left % 2:
            plane = (np.add(plane[:, :-1], plane[:, 1:], dtype=np.uint16) + 1) >> 1
        return plane

    return [planes[0][top:bottom, left:right], *map(crop_chroma, planes[1:])]


def warp_planes(plan: Plan, planes: list[np.ndarray], clip: Clip) -> list[np.ndarray]:
    """Apply `plan` to the Y, U and V `planes` of `clip`, each (H, W, 1), at 4:2:0."""
    if cropped := _crop_planes(plan, planes):
        return cropped
    chroma_plan = plan.resized((plan.size[0] // 2, plan.size[1] // 2))
    fills: Any = [None] * 3
    if any(plan.margins):  # luma and chroma padding must be aligned
        plan = replace(plan, margins=tuple(2 * side for side in chroma_plan.margins))  # type: ignore[arg-type]
        fills = fills if plan.fill in GENERATED_FILLS else _convert_fill_colour(plan.fill, clip)
    return [
        plane_plan.warp_pixels(plane, fill=fill)
        for plane_plan, plane, fill in zip(
            (plan, chroma_plan, chroma_plan), planes, fills, strict=True
        )
    ]


def _record_frame(
    shots: list[Report], shot_index: int, plan: Plan, start: float, end: float
) -> None:
    """Add the report of a frame that is shown from `start` to `end` seconds to `shots`."""
    report = plan.report()
    del report["width"], report["height"]
    if shot_index == len(shots):
        if shots:
            shots[-1]["end"] = round(start, 3)
        shots.append({"start": round(start, 3), "end": None} | report)
    shots[-1] = merge_reports(shots[-1], report) | {
        "end": round(end, 3),
        "end_crop": report["crop"],
    }


def _explain_frame(
    retargeter: "Retargeter",
    clip: Clip,
    plan: Plan,
    source_frame: av.VideoFrame,
    output_frame: av.VideoFrame,
) -> np.ndarray:
    from cycle_ir.pipeline.explain import render_explanation

    source = Frame(
        Scaler(clip).to_rgb(source_frame, _fit_size(clip.size, _EXPLAINED_SIDE)),
        clip.size,
        clip.profile,
    )
    output_scaler = Scaler(replace(clip, orientation=1))
    output = Frame(
        output_scaler.to_rgb(output_frame, _fit_size(plan.size, _EXPLAINED_SIDE)),
        plan.size,
        clip.profile,
    )
    analysis = retargeter.analyse_pixels([(source.pixels, source.profile)], clip.size)
    return render_explanation(source, analysis.maps, plan, output)


def convert_clip(
    retargeter: Callable[[], "Retargeter"],
    source: Path,
    destination: Path,
    container: str,
    target: Target,
    *,
    quality: int | None,
    explain: bool,
    overwrite: bool,
    progress: Progress,
    **options: Any,
) -> ClipOutput:
    """Retarget the clip at `source`, and write it to `destination` in an FFmpeg `container`.

    `retargeter` is called after the clip has been validated. `quality` is 1..100, or None for
    the default. `options` are the fields of `Options`, without the size.
    """
    clip = probe_clip(source)
    size = resolve_even_size(target, clip.size)
    options |= _resolve_size_options(target, clip.size)
    plan_generator = _prefetch_plans(retargeter(), clip, options, progress)
    progress.on_start(clip.frame_count)
    scaler, rows = Scaler(clip), []
    shots: list[Report] = []
    explained_indices = set(
        np.linspace(0, (clip.frame_count or 1) - 1, _EXPLAINED_FRAME_COUNT * explain).astype(int)
    )
    with (
        open_container(source) as original,
        open_writer(
            destination, container, original, clip, size, quality, overwrite=overwrite
        ) as writer,
        closing(plan_generator) as plans,
    ):
        indexed_plans = enumerate(plans)
        for item in iter_frames_and_packets(original, clip, writer.copied_streams):
            if isinstance(item, av.Packet):
                writer.write_packet(item)
                continue
            frame_index, (shot_index, plan) = next(indexed_plans)
            output = writer.write_frame(warp_planes(plan, scaler.to_planes(item), clip), item)
            start = output.time or 0
            _record_frame(shots, shot_index, plan, start, start + 1 / float(clip.frame_rate))
            if frame_index in explained_indices:
                rows.append(_explain_frame(retargeter(), clip, plan, item, output))
            progress.on_frame_written(plan)
    return ClipOutput(writer.notices, np.vstack(rows) if rows else None, shots)
