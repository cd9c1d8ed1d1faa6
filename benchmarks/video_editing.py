"""Builds edited clips with known transitions, captions and watermarks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

WIDTH, HEIGHT, FRAME_RATE = 640, 360, 24
_SHOT_COUNT = 8
_CAPTIONS = (
    "We set off before the sun came up that day",
    "Not yet.",
    "Then it began to rain again",
)

type Box = tuple[float, float, float, float]


@dataclass
class Edit:
    """Frames are (HEIGHT, WIDTH, 3) uint8."""

    frames: list[np.ndarray] = field(default_factory=list)
    transitions: list[tuple[str, int, int]] = field(default_factory=list)  # type, first, last frame
    caption_boxes: dict[int, Box] = field(default_factory=dict)  # by frame index


def read_frames(path: Path) -> Iterator[np.ndarray]:
    with av.open(path) as container:
        for frame in container.decode(video=0):
            yield frame.to_ndarray(format="rgb24", width=WIDTH, height=HEIGHT)


def write_frames(frames: Sequence[np.ndarray], path: Path) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", FRAME_RATE, {"crf": "23", "preset": "veryfast"})
        stream.width, stream.height = WIDTH, HEIGHT
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode(None))


def _reframe(pixels: np.ndarray, zoom: float, pan: float) -> np.ndarray:
    """Return a view enlarged `zoom` times, at `pan` from 0 (left) to 1 (right)."""
    left, top = pan * WIDTH * (1 - 1 / zoom), HEIGHT * (1 - 1 / zoom) / 2
    box = left, top, min(left + WIDTH / zoom, WIDTH), top + HEIGHT / zoom
    return np.asarray(
        Image.fromarray(pixels).resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR, box)
    )


def _make_shot(path: Path, length: int, rng: np.random.Generator) -> list[np.ndarray]:
    if path.suffix == ".mp4":
        frames = list(islice(read_frames(path), length))
        return frames if rng.random() > 0.2 else [frames[n // 2 * 2] for n in range(len(frames))]
    with Image.open(path) as image:
        still = np.asarray(ImageOps.fit(image.convert("RGB"), (WIDTH, HEIGHT)))
    return [_reframe(still, 1 + 0.002 * n, 0.5) for n in range(length)]


def _mix_frames(first: np.ndarray, second: np.ndarray | int, weight: float) -> np.ndarray:
    return np.asarray(np.float32(1 - weight) * first + np.float32(weight) * second, np.uint8)


def _append_shot(edit: Edit, shot: list[np.ndarray], transition: str, length: int) -> None:
    frames, end = edit.frames, len(edit.frames)
    weights = np.arange(1, length + 1) / (length + 1)
    if transition == "dissolve":
        frames[-length:] = map(_mix_frames, frames[-length:], shot, weights)
        edit.transitions.append((transition, end - length, end))
        frames += shot[length:]
    elif transition == "fade":
        frames[-length:] = map(_mix_frames, frames[-length:], [0] * length, weights)
        edit.transitions.append((transition, end - length // 2, end + 2 + length // 2))
        frames += [np.zeros_like(shot[0])] * 2
        frames += [*map(_mix_frames, shot, [0] * length, weights[::-1]), *shot[length:]]
    else:
        edit.transitions.append((transition, end, end))
        frames += shot


def build_edit(clips: Sequence[Path], stills: Sequence[Path], seed: int) -> Edit:
    """Join shots of `clips` and `stills`. Some edits are dark, and some are letterboxed."""
    rng, edit = np.random.default_rng(seed), Edit()
    paths = [clips[n] for n in rng.permutation(len(clips))[: _SHOT_COUNT - 3].tolist()]
    paths += [stills[n] for n in rng.permutation(len(stills))[:3].tolist()]
    for index in rng.permutation(len(paths)):
        shot = _make_shot(paths[index], int(rng.integers(44, 60)), rng)
        if has_two_views := rng.random() < 0.3:
            half = len(shot) // 2
            shot = [_reframe(pixels, 1.4, n >= half) for n, pixels in enumerate(shot)]
        transition = str(rng.choice(["cut", "fade", "dissolve"], p=[0.5, 0.2, 0.3]))
        if edit.frames:
            _append_shot(edit, shot, transition, int(rng.integers(8, 17)))
        else:
            edit.frames += shot
        if has_two_views:
            cut_index = len(edit.frames) - len(shot) + half
            edit.transitions.append(("cut within a scene", cut_index, cut_index))
    gain = 0.15 if seed % 5 == 1 else 1
    edit.frames = [_mix_frames(pixels, 0, 1 - gain) for pixels in edit.frames]
    for pixels in edit.frames if seed % 5 == 3 else []:
        pixels[: HEIGHT // 8] = pixels[-HEIGHT // 8 :] = 0
    return edit


def add_overlays(edit: Edit, *, captions: bool, watermark: bool) -> Edit:
    """Return a copy of `edit` with burned-in captions, a watermark, or both."""
    output = Edit(transitions=edit.transitions)
    for index, pixels in enumerate(edit.frames):
        image = Image.fromarray(pixels)
        draw = ImageDraw.Draw(image, "RGBA")
        if watermark:
            draw.text((14, 12), "Example TV", (255, 255, 255, 200), ImageFont.load_default(18))
        if captions and index % 30 < 26:
            text = (WIDTH / 2, 0.93 * HEIGHT), _CAPTIONS[index // 30 % len(_CAPTIONS)]
            font = ImageFont.load_default(22)
            draw.text(*text, "white", font, "mm", stroke_width=2, stroke_fill="black")
            output.caption_boxes[index] = draw.textbbox(*text, font, "mm")
        output.frames.append(np.asarray(image))
    return output
