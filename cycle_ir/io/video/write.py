"""Encodes the output frames, and copies the source's audio, subtitles and credits."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.stream import Stream
from av.video.frame import PictureType

from cycle_ir.errors import InputError, format_error
from cycle_ir.image.sizes import Size, format_size
from cycle_ir.io.video.clip import Clip, get_plane_views, guess_matrix
from cycle_ir.io.video.encoders import choose_encoder
from cycle_ir.io.video.read import find_video_streams
from cycle_ir.runtime.storage import open_atomic_path

# An allowlist, since each vendor has its own tag for the location.
_CREDIT_TAGS = {"title", "artist", "author", "copyright"}
_APPLE_TAGS = {f"com.apple.quicktime.{name}" for name in (*_CREDIT_TAGS, "creationdate")}
_KEPT_TAGS = {*_CREDIT_TAGS, *_APPLE_TAGS, "date", "creation_time", "language"}
# Frame side data that a viewer would miss: its name in a notice, and the encoders that keep it.
_SIDE_DATA = {
    "A53_CC": ("embedded closed captions", ("libx264", "libx265")),
    "MASTERING_DISPLAY_METADATA": ("HDR mastering levels", ("libx265",)),
    "AMBIENT_VIEWING_ENVIRONMENT": ("the ambient viewing environment", ()),
    "DOVI_METADATA": ("Dolby Vision metadata", ()),
    "DYNAMIC_HDR_PLUS": ("HDR10+ metadata", ()),
}
_UNSUPPORTED_CODECS = {
    "mov": {"opus", "flac", "truehd"},
    "mp4": {"truehd"},
}  # though FFmpeg lists them
_AUDIO_BIT_RATE_PER_CHANNEL = 96_000
_PRE_ROLL_SECONDS = 0.1


def _get_kept_tags(source: Any) -> dict[str, str]:
    tags = {name.lower(): value for name, value in source.metadata.items()}
    return {name: value for name, value in tags.items() if name in _KEPT_TAGS}


def _copy_tags(source: Any, target: Any) -> None:
    target.metadata.update(_get_kept_tags(source))


def _is_lossless(decoder: Any) -> bool:
    return not decoder.codec.lossy or decoder.profile == "DTS-HD MA"


class Writer:
    """Muxes new video frames with the other streams of `source`."""

    def __init__(
        self,
        output: OutputContainer,
        source: InputContainer,
        clip: Clip,
        size: Size,
        quality: int | None,
    ) -> None:
        self._output, self._clip, self._size = output, clip, size
        self._container = output.format.name
        self._durations: dict[int, int] = {}  # by pts, of the frames that the encoder buffers
        self._last_pts: int | None = None
        self._output_streams: dict[int, Any] = {}  # by the source stream's index
        self._transcoded_indices: set[int] = set()
        self._lost_side_data: set[str] = set()
        self.copied_streams: list[Stream] = []  # whose packets `write_packet` takes
        self.notices: list[str] = []

        self._video = self._add_video(quality)
        _copy_tags(source.streams[clip.stream_index], self._video)
        for stream in source.streams:
            if stream.type in ("audio", "subtitle"):
                self._add_audio_or_subtitles(stream)
            elif stream.type == "attachment" and self._container == "matroska":
                self._add_font(stream)
        if extra_count := len(find_video_streams(source)) - 1:
            self.notices.append(f"only the main video track was kept, of {extra_count + 1}")
        _copy_tags(source, output)
        output.set_chapters(source.chapters())

    def _add_video(self, quality: int | None) -> Any:
        clip = self._clip
        encoder = choose_encoder(
            self._container, clip.is_high_bit_depth, quality, clip.light_levels
        )
        stream: Any = self._output.add_stream(encoder.name, clip.frame_rate, encoder.options)
        codec = stream.codec_context
        codec.height, codec.width = self._size
        codec.pix_fmt, codec.thread_type, codec.sample_aspect_ratio = clip.pixel_format, "AUTO", 1
        codec.time_base = stream.time_base = clip.time_base
        codec.colorspace, codec.color_range, codec.color_primaries, codec.color_trc = clip.colour
        if guess_matrix(self._size) != guess_matrix(clip.size):  # players would guess another
            codec.colorspace = clip.matrix
        if encoder.name == "libx265" and self._container != "matroska":
            codec.codec_tag = "hvc1"  # Apple's players refuse the default
        try:
            codec.open()
        except av.FFmpegError as error:
            size = format_size(self._size)
            raise InputError(
                f"{encoder.name} cannot encode {size} ({format_error(error)})"
            ) from error
        return stream

    def _add_font(self, stream: Any) -> None:
        """Copy a font for styled subtitles. Other attachments, such as covers, may be stale."""
        if any(word in (stream.mimetype or "") for word in ("font", "opentype")):
            self._output.add_stream_from_template(stream)

    def _add_audio_or_subtitles(self, stream: Any) -> None:
        codec = stream.codec_context
        name = codec.codec.canonical_name if codec else "an unknown codec"
        is_listed = codec and codec.codec.name in self._output.supported_codecs
        if is_listed and name not in _UNSUPPORTED_CODECS.get(self._container, ()):
            target = self._output.add_stream_from_template(stream, opaque=True)
        elif codec and stream.type == "audio":
            is_opus = self._container == "webm"
            rate = 48000 if is_opus or codec.sample_rate != 44100 else 44100
            layout = av.AudioLayout(f"{codec.layout.nb_channels}c")
            target = self._output.add_stream("libopus" if is_opus else "aac", rate, layout=layout)
            target.codec_context.bit_rate = _AUDIO_BIT_RATE_PER_CHANNEL * layout.nb_channels
            self._transcoded_indices.add(stream.index)
            if _is_lossless(codec):
                self.notices.append(
                    f"lossless sound ({name}) became {'Opus' if is_opus else 'AAC'}, "
                    "since this format cannot hold it"
                )
        else:
            kind = "sound" if stream.type == "audio" else "subtitle"
            self.notices.append(f"left out a {kind} track ({name}) that this format cannot hold")
            return
        _copy_tags(stream, target)
        target.disposition = stream.disposition
        self._output_streams[stream.index] = target
        self.copied_streams.append(stream)

    def _is_edited_out(self, packet: av.Packet) -> bool:
        """Return whether an MP4 edit list hides `packet`, which Matroska would play.

        The decoder's pre-roll is kept.
        """
        is_hidden = packet.is_discard and self._container in ("matroska", "webm")
        return is_hidden and not -_PRE_ROLL_SECONDS < (packet.pts or 0) * packet.time_base <= 0

    def _transcode_audio(self, stream: Any, packet: av.Packet | None) -> None:
        """A `packet` of None flushes the decoder and the encoder."""
        try:
            frames = stream.decode(packet)
        except av.FFmpegError as error:
            raise InputError(f"damaged clip (its sound: {format_error(error)})") from error
        for frame in [*frames, None] if packet is None else frames:
            self._output.mux(self._output_streams[stream.index].encode(frame))

    def write_packet(self, packet: av.Packet) -> None:
        """Copy or transcode a `packet` of one of `copied_streams`."""
        if offset := round(self._clip.start_time / packet.time_base):
            packet.pts, packet.dts = (
                None if time is None else time - offset for time in (packet.pts, packet.dts)
            )
        if packet.stream_index in self._transcoded_indices:
            self._transcode_audio(packet.stream, packet)
        elif not self._is_edited_out(packet):
            packet.stream = self._output_streams[packet.stream_index]
            self._output.mux(packet)

    def _encode_frame(self, frame: av.VideoFrame | None) -> None:
        for packet in self._video.encode(frame):
            packet.duration = self._durations.pop(packet.pts, 0)
            self._output.mux(packet)

    def _allocate_frame(self, original: av.VideoFrame) -> av.VideoFrame:
        """Return an output frame that has the closed captions of `original`."""
        height, width = self._size
        names = {key.name for key in original.side_data} & _SIDE_DATA.keys()
        lost = {name for name in names if self._video.name not in _SIDE_DATA[name][1]}
        self._lost_side_data |= lost
        if "A53_CC" not in names - lost:
            return av.VideoFrame(width, height, self._clip.pixel_format)
        # PyAV cannot attach side data, but its scaler copies them.
        carrier = original.reformat(2, 2, "gray", interpolation="POINT", threads=1)
        frame = carrier.reformat(
            width, height, self._clip.pixel_format, interpolation="POINT", threads=1
        )
        frame.pict_type = PictureType.NONE
        return frame

    def write_frame(self, planes: Sequence[np.ndarray], original: av.VideoFrame) -> av.VideoFrame:
        """Encode Y, U and V `planes`, each (H, W, 1), with the timing of `original`."""
        clip, codec = self._clip, self._video.codec_context
        frame = self._allocate_frame(original)
        for view, plane in zip(get_plane_views(frame), planes, strict=True):
            view[...] = plane
            if clip.is_high_bit_depth:  # the filter overshoots 10 bits
                np.minimum(view, 1023, out=view)
        frame.colorspace, frame.color_range = codec.colorspace, codec.color_range
        frame.color_primaries, frame.color_trc = codec.color_primaries, codec.color_trc

        tick_ratio = original.time_base / clip.time_base  # filters may use a finer time base
        pts = round((original.pts or 0) * tick_ratio - clip.start_time / clip.time_base)
        pts = pts if self._last_pts is None else max(pts, self._last_pts + 1)
        if self._last_pts in self._durations:  # MP4 stores durations in decoding order
            self._durations[self._last_pts] = pts - self._last_pts
        frame.pts, frame.time_base, self._last_pts = pts, clip.time_base, pts
        self._durations[pts] = round(
            original.duration * tick_ratio or 1 / clip.frame_rate / clip.time_base
        )
        self._encode_frame(frame)
        return frame

    def close(self) -> None:
        """Flush the encoders and write the trailer."""
        last_pts, end_pts = self._last_pts, self._clip.end_pts
        if last_pts is not None and end_pts and end_pts > last_pts:
            self._durations[last_pts] = end_pts - last_pts
        self._encode_frame(None)
        for stream in self.copied_streams:
            if stream.index in self._transcoded_indices:
                self._transcode_audio(stream, None)
        self._output.close()
        if names := [name for key, (name, _) in _SIDE_DATA.items() if key in self._lost_side_data]:
            self.notices.append(f"left out what {self._video.name} cannot hold: {', '.join(names)}")


@contextmanager
def open_writer(
    path: Path,
    container: str,
    source: InputContainer,
    clip: Clip,
    size: Size,
    quality: int | None,
    *,
    overwrite: bool,
) -> Iterator[Writer]:
    """Yield a writer of frames of (height, width) `size`. `path` is written atomically.

    `container` is an FFmpeg format name. `quality` is 1..100, or None for the default.
    `overwrite` is as for `open_atomic_path`.
    """
    has_apple_tags = bool(_APPLE_TAGS & _get_kept_tags(source).keys())
    flags = "+faststart+use_metadata_tags" if has_apple_tags else "+faststart"
    options = {"movflags": flags} if container in ("mp4", "mov") else {}
    try:
        with open_atomic_path(path, overwrite=overwrite) as temporary_path:
            output = av.open(temporary_path, "w", container, container_options=options)
            try:
                yield (writer := Writer(output, source, clip, size, quality))
                writer.close()
            finally:
                with suppress(av.FFmpegError):  # the first error is the one to report
                    output.close()
    except (OSError, av.FFmpegError) as error:
        raise InputError(f"cannot write {path}: {format_error(error)}") from error
