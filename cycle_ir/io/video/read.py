"""Opens and decodes a video file, without following references to other files."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.filter import Graph
from av.stream import Disposition, Stream
from av.video.reformatter import VideoReformatter

from cycle_ir.errors import InputError, format_error
from cycle_ir.image.pixels import apply_orientation
from cycle_ir.image.sizes import Size, check_limits
from cycle_ir.io.video.clip import (
    BT709,
    FULL_RANGE,
    LIMITED_RANGE,
    Clip,
    ColourTags,
    get_plane_views,
    get_scaler_matrix,
)

# FFmpeg detects formats by content, and would follow a playlist named .mp4 to files and URLs.
_DEMUXER_OPTIONS = {
    "format_whitelist": "mov,matroska,asf,avi,flv,mpeg,mpegts",
    "protocol_whitelist": "file",
}
# FFmpeg's own VP8 and VP9 decoders ignore the alpha plane.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
_LIGHT_LEVELS = ("MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL")
# By the signs of a display matrix's a, b, c and d, which take (x, y) to (ax + cy, bx + dy).
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}
_MATROSKA_SEGMENT = bytes.fromhex("18538067")


def _make_damage_error(cause: str) -> InputError:
    return InputError(f"damaged clip ({cause})")


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    """Open the video file at `path`. Raise `InputError` for any other content."""
    try:
        container = av.open(path, "r", container_options=_DEMUXER_OPTIONS)
    except OSError as error:
        raise InputError(format_error(error)) from error
    except av.FFmpegError as error:
        raise InputError(
            "damaged, or not a clip in a supported container; a playlist is not followed"
        ) from error
    with container:
        yield container


def _read_declared_size(path: Path, container: InputContainer) -> int:
    """Return the file size that the header declares. FFmpeg does not detect truncation."""
    if "matroska" not in container.format.name:
        entries = (entry for stream in container.streams for entry in stream.index_entries)
        return max((entry.pos + entry.size for entry in entries), default=0)
    with path.open("rb") as file:
        before, _, after = file.read(1024).partition(_MATROSKA_SEGMENT)
    # An EBML integer's first set bit gives its length in bytes.
    width = 9 - int.from_bytes(after[:1]).bit_length()
    unknown = (1 << 7 * width) - 1  # the size that live recordings declare
    length = int.from_bytes(after[:width]) & unknown
    return 0 if length == unknown else len(before) + len(_MATROSKA_SEGMENT) + width + length


def find_video_streams(container: InputContainer) -> list[av.VideoStream]:
    """Return the video streams of `container`, without cover images and thumbnails."""
    still_flags = Disposition.attached_pic | Disposition.timed_thumbnails
    return [stream for stream in container.streams.video if not stream.disposition & still_flags]


def _parse_orientation(matrix: bytes | None) -> int:
    if not matrix:
        return 1
    a, b, _, c, d = struct.unpack_from("5i", matrix)
    signs = np.sign((a, 0, 0, d) if abs(a) >= abs(b) else (0, b, c, 0))
    return _ORIENTATIONS.get(tuple(signs), 1)


def _read_crop(stream: av.VideoStream, frame: av.VideoFrame) -> tuple[int, ...]:
    """Return `Clip.crop`. Players ignore a crop that leaves no pixels."""
    data = stream.codec_context.coded_side_data.get("frame_cropping", bytes(16))
    top, bottom, left, right = crop = struct.unpack_from("<4I", data)
    return crop if top + bottom < frame.height and left + right < frame.width else (0, 0, 0, 0)


def _crop_frame(frame: av.VideoFrame, crop: tuple[int, ...]) -> av.VideoFrame:
    if any(crop):
        frame.crop_top, frame.crop_bottom, frame.crop_left, frame.crop_right = crop
        frame.apply_cropping(unaligned=True)
    return frame


def _get_colour_tags(frame: av.VideoFrame) -> ColourTags:
    """Return the colour tags of `frame` after its conversion to YUV 4:2:0."""
    colour = ColourTags(frame.colorspace, frame.color_range, frame.color_primaries, frame.color_trc)
    if frame.format.is_rgb or frame.format.has_palette:
        return colour._replace(matrix=BT709, range=LIMITED_RANGE)
    is_full_range = frame.format.name.startswith(("yuvj", "gray"))
    return colour._replace(range=FULL_RANGE) if is_full_range else colour


def probe_clip(path: Path) -> Clip:
    """Validate the video file at `path`, and return the properties of its main stream."""
    if path.exists() and not path.is_file():
        raise InputError("a clip is read more than once, so it must be a regular file")
    with open_container(path) as container:
        if not (streams := find_video_streams(container)):
            raise InputError("holds no video")
        stream = max(streams, key=lambda stream: bool(stream.disposition & Disposition.default))
        if stream.codec_context is None:
            raise InputError("its video is in a codec that cannot be read")
        check_limits((stream.codec_context.height, stream.codec_context.width), "the clip")
        if _read_declared_size(path, container) > path.stat().st_size:
            raise _make_damage_error("it is cut short, or refers to another file")
        frame = next(_decode_stream(container, stream, ()), None)
        if not isinstance(frame, av.VideoFrame):
            raise _make_damage_error("it has no frames, or refers to another file for them")

        _crop_frame(frame, crop := _read_crop(stream, frame))
        side_data = {key.name: bytes(data) for key, data in frame.side_data.items()}
        orientation = _parse_orientation(side_data.get("DISPLAYMATRIX"))
        width = max(round(frame.width * float(stream.sample_aspect_ratio or 1)), 1)
        # Browser recordings declare 1,000 fps, which would raise the output's codec level.
        rates = (Fraction(1) * rate for rate in (stream.average_rate, stream.guessed_rate) if rate)
        rate = next((rate for rate in rates if rate < 500), Fraction(30))
        # The other containers start at an arbitrary clock value, and only estimate a duration.
        has_timeline = container.format.name.startswith(("mov", "matroska"))
        duration = stream.duration if has_timeline else None
        return Clip(
            path,
            stream.index,
            size=(width, frame.height) if orientation > 4 else (frame.height, width),
            orientation=orientation,
            is_high_bit_depth=frame.format.components[0].bits > 8,
            colour=_get_colour_tags(frame),
            crop=crop,
            time_base=Fraction(1) * stream.time_base,
            start_time=Fraction(0 if has_timeline else container.start_time or 0, av.time_base),
            end_pts=duration and (stream.start_time or 0) + duration,
            frame_rate=rate,
            frame_count=stream.frames
            or round((container.duration or 0) / av.time_base * rate)
            or None,
            light_levels={name: side_data[name] for name in _LIGHT_LEVELS if name in side_data},
        )


def _create_decoder(stream: av.VideoStream, draft: bool) -> Any:
    decoder: Any = stream.codec_context
    has_alpha = any(key.lower() == "alpha_mode" for key in stream.metadata)
    if has_alpha and decoder.name in _ALPHA_DECODERS:
        decoder = av.CodecContext.create(_ALPHA_DECODERS[decoder.name], "r")
        for name in ("colorspace", "color_range", "color_primaries", "color_trc"):
            setattr(decoder, name, getattr(stream.codec_context, name))
    decoder.thread_type = "AUTO"
    decoder.options = {"skip_loop_filter": "all"} if draft else {}
    return decoder


def _decode_stream(
    container: InputContainer, stream: Any, other_streams: Sequence[Stream], draft: bool = False
) -> Iterator[av.VideoFrame | av.Packet]:
    decoder, next_pts = _create_decoder(stream, draft), 0
    try:
        for packet in container.demux([stream, *other_streams]):
            if packet.is_corrupt:
                raise _make_damage_error("it is cut short")
            if packet.stream_index != stream.index:
                yield from [packet] if packet.size else []
                continue
            for frame in decoder.decode(packet):
                if frame.is_corrupt or frame.decode_error_flags:
                    raise _make_damage_error(f"at {frame.time or 0:.1f} s")
                # AVI stores only decoding times, which frames receive in presentation order.
                pts = frame.dts if container.format.name == "avi" else frame.best_effort_timestamp
                frame.pts, frame.time_base = next_pts if pts is None else pts, stream.time_base
                next_pts = frame.pts + frame.duration
                yield frame
    except av.FFmpegError as error:
        raise _make_damage_error(format_error(error)) from error


def _build_filter_graph(frame: av.VideoFrame) -> Graph | None:
    """Return a graph that deinterlaces and premultiplies alpha, if `frame` needs either."""
    filters = {}
    if frame.interlaced_frame:
        filters["bwdif"] = "mode=send_frame"
    if any(component.is_alpha for component in frame.format.components):
        filters["premultiply"] = "inplace=1"
    if not filters:
        return None
    graph = Graph()
    nodes = [graph.add(name, options) for name, options in filters.items()]
    graph.link_nodes(graph.add_buffer(frame), *nodes, graph.add("buffersink")).configure()
    return graph


def _apply_filter_graph(graph: Graph, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
    graph.vpush(frame)
    with suppress(av.BlockingIOError, av.EOFError):
        while True:
            yield graph.vpull()


def iter_frames_and_packets(
    container: InputContainer,
    clip: Clip,
    other_streams: Sequence[Stream] = (),
    *,
    draft: bool = False,
) -> Iterator[av.VideoFrame | av.Packet]:
    """Yield the frames of `clip`, interleaved in file order with the packets of `other_streams`.

    `draft` skips the deblocking filter, which is faster and invisible in a thumbnail.
    """
    stream: Any = container.streams[clip.stream_index]
    graph, is_first = None, True
    for item in _decode_stream(container, stream, other_streams, draft):
        if isinstance(item, av.VideoFrame):
            graph, is_first = _build_filter_graph(item) if is_first else graph, False
            frames = _apply_filter_graph(graph, item) if graph else [item]
            yield from (_crop_frame(frame, clip.crop) for frame in frames)
        else:
            yield item
    if graph:
        yield from (_crop_frame(frame, clip.crop) for frame in _apply_filter_graph(graph, None))


class Scaler:
    """Converts the frames of a clip to arrays in display orientation. Not thread-safe."""

    def __init__(self, clip: Clip) -> None:
        self._clip, self._scaler = clip, VideoReformatter()

    def _convert_frame(self, frame: av.VideoFrame, **options: Any) -> av.VideoFrame:
        return self._scaler.reformat(
            frame,
            src_colorspace=get_scaler_matrix(self._clip.matrix),
            src_color_range=FULL_RANGE if frame.format.is_rgb else self._clip.colour.range,
            threads=1,
            **options,
        )

    def to_planes(self, frame: av.VideoFrame) -> list[np.ndarray]:
        """Return Y, U and V at 4:2:0, each (H, W, 1). Usually these are views of `frame`."""
        clip = self._clip
        if frame.format.name.replace("yuvj", "yuv") != clip.pixel_format:
            frame = self._convert_frame(
                frame,
                format=clip.pixel_format,
                dst_colorspace=get_scaler_matrix(clip.matrix),
                dst_color_range=clip.colour.range,
                interpolation="BICUBIC",
            )
        return [apply_orientation(plane, clip.orientation) for plane in get_plane_views(frame)]

    def to_rgb(self, frame: av.VideoFrame, size: Size, interpolation: str = "AREA") -> np.ndarray:
        """Return `frame` as (height, width, 3) uint8 RGB, resized to `size` by libswscale."""
        height, width = size[::-1] if self._clip.orientation > 4 else size
        resized = self._convert_frame(
            frame, width=width, height=height, format="rgb24", interpolation=interpolation
        )
        return apply_orientation(resized.to_ndarray(), self._clip.orientation)
