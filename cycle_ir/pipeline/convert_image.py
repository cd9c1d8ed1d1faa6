"""Decodes, retargets and encodes an image file, for the command, the library and the server.

Nothing here imports JAX, so invalid input is refused without waiting for that import.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from cycle_ir.errors import InputError
from cycle_ir.image.sizes import Size, Target
from cycle_ir.io.formats import WRITABLE
from cycle_ir.io.picture import Picture, check_total_pixels
from cycle_ir.io.write import check_frames_fit, choose_default_format, encode_picture, supports_hdr
from cycle_ir.pipeline.decoding import ImageDecoder
from cycle_ir.pipeline.report import Report, build_report

if TYPE_CHECKING:
    import numpy as np

    from cycle_ir.pipeline.analysis import Analysis
    from cycle_ir.pipeline.plan import Plan


class Analyser(Protocol):
    """The methods of `Retargeter` that a conversion calls."""

    def analyse_pixels(
        self, frames: Sequence[tuple["np.ndarray", bytes | None]], size: Size
    ) -> "Analysis": ...

    def plan_clip_pixels(
        self, frames: Iterable[tuple["np.ndarray", bytes | None]], size: Size, **options: Any
    ) -> Iterator["Plan"]: ...


class Request(NamedTuple):
    target: Target
    format: str | None = None  # a key of WRITABLE; None for `choose_default_format`
    quality: int | None = None  # 1 to 100; None to match the source


class Result(NamedTuple):
    picture: Picture
    plans: list["Plan"]  # one for each frame or page
    analysed: "AnalysedPicture"
    source: Picture  # as decoded for the warp

    @property
    def plan(self) -> "Plan":
        return self.plans[0]

    @property
    def report(self) -> Report:
        """The report of all frames or pages."""
        return build_report(self.plans)

    @property
    def analysis(self) -> "Analysis":
        """The analysis of the first frame or page."""
        return self.analysed.analyses[0]


class Converted(NamedTuple):
    data: bytes
    format: str
    source: Picture
    result: Result


def _check_size(picture: Picture, target: Target) -> None:
    check_total_pixels([target.resolve(frame.size) for frame in picture.frames], "the output")


def _resolve_format(picture: Picture, request: Request) -> str:
    """Validate `request` for `picture`, and return the output format."""
    format = request.format or choose_default_format(picture)
    if format not in WRITABLE:
        raise InputError(f"format must be one of {', '.join(WRITABLE)}, not {format!r}")
    if request.quality is not None and request.quality not in range(1, 101):
        raise InputError(f"quality must be from 1 to 100, not {request.quality!r}")
    _check_size(picture, request.target)
    check_frames_fit(picture, format)
    return format


class AnalysedPicture:
    """An image with cached analyses. Pages get independent layouts; frames those of a clip."""

    def __init__(self, analyser: Analyser, source: Picture | ImageDecoder) -> None:
        self._analyser, self._source = analyser, source
        self.picture = source if isinstance(source, Picture) else source.analysis_picture
        self._analyses: list[Analysis] = []

    @classmethod
    def from_bytes(cls, analyser: Analyser, data: bytes) -> "AnalysedPicture":
        """Analyse the file `data` as the command does. `picture` may have a reduced size."""
        return cls(analyser, ImageDecoder(data))

    @property
    def analyses(self) -> list["Analysis"]:
        """One analysis for each page; for an animation, only the first frame's."""
        frames = self.picture.frames[: None if self.picture.loop_count is None else 1]
        self._analyses = self._analyses or [
            self._analyser.analyse_pixels([(f.pixels, f.profile)], f.size) for f in frames
        ]
        return self._analyses

    def solve_plans(self, target: Target, **options: Any) -> list["Plan"]:
        """Return one plan for each frame or page. `options` are `Options`' except the size."""
        _check_size(self.picture, target)
        options |= asdict(target)
        if self.picture.loop_count is None:
            return [analysis.plan(**options) for analysis in self.analyses]
        clip = [(frame.pixels, frame.profile) for frame in self.picture.frames]
        size = self.picture.frames[0].size
        return list(self._analyser.plan_clip_pixels(clip, size, **options))

    def decode_source(self, plans: Sequence["Plan"]) -> Picture:
        """Return the image at a resolution that suffices for `plans`."""
        source = self._source
        return source if isinstance(source, Picture) else source.decode_for_plans(plans)

    def _warp_frames(self, plans: list["Plan"], keep_hdr: bool) -> Result:
        from cycle_ir.pipeline.frames import warp_picture

        source = self.decode_source(plans)
        return Result(warp_picture(source, plans, keep_hdr), plans, self, source)

    def retarget(self, target: Target, **options: Any) -> Result:
        return self._warp_frames(self.solve_plans(target, **options), keep_hdr=True)

    def convert(self, request: Request, **options: Any) -> Converted:
        format = _resolve_format(self.picture, request)
        plans = self.solve_plans(request.target, **options)
        result = self._warp_frames(plans, supports_hdr(self.picture, format))
        data = encode_picture(result.picture, format, request.quality)
        return Converted(data, format, result.source, result)


def convert_image(
    get_analyser: Callable[[], Analyser], data: bytes, requests: Sequence[Request], **options: Any
) -> Iterator[Converted]:
    """Yield one file for each of `requests`, from one analysis of the file `data`.

    `get_analyser` is called only after `data` and every request have been validated.
    `options` are those of `Analysis.plan`, except the size.
    """
    # With `zoom`, the size of the crop, and so the scale of the decode, depends on the layout.
    is_zoomed = options.get("zoom", "none") != "none"
    decoder = ImageDecoder(data, [] if is_zoomed else [request.target for request in requests])
    for request in requests:
        _resolve_format(decoder.analysis_picture, request)
    analysed = AnalysedPicture(get_analyser(), decoder)
    for request in requests:
        yield analysed.convert(request, **options)
