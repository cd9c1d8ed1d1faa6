"""The library's entry points: `Retargeter` and `retarget`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from cycle_ir.errors import InputError
from cycle_ir.image.containers import AnyImage, Encoded, repack_image, unpack_image
from cycle_ir.image.content_type import sample_colours
from cycle_ir.image.pixels import check_pixels
from cycle_ir.image.sizes import Size, Target
from cycle_ir.io.read import decode_picture
from cycle_ir.layout.options import Options, document_options
from cycle_ir.models import Params
from cycle_ir.models.registry import load_network
from cycle_ir.pipeline.analysis import Analysis, analyse_frames
from cycle_ir.pipeline.clip_planning import ClipFrame, plan_clip
from cycle_ir.pipeline.convert_image import Request, convert_image
from cycle_ir.pipeline.decoding import ImageDecoder
from cycle_ir.pipeline.encoded import read_bytes
from cycle_ir.pipeline.plan import Plan
from cycle_ir.runtime.compilation_cache import put_on_device
from cycle_ir.runtime.storage import StrPath

if TYPE_CHECKING:
    from cycle_ir.pipeline.batch import BatchRetargeter


def _iter_frames(images: Iterable[Any]) -> Iterator[ClipFrame]:
    for image in images:
        if isinstance(image, Encoded):
            yield from (
                (frame.pixels, frame.profile) for frame in decode_picture(read_bytes(image)).frames
            )
        else:
            yield unpack_image(image)


def _check_equal_sizes(frames: Iterable[ClipFrame]) -> Iterator[ClipFrame]:
    """Yield `frames`, and raise InputError if there are none or their sizes differ."""
    sizes = set()
    for pixels, profile in frames:
        sizes.add(pixels.shape[:2])
        if len(sizes) > 1:
            break
        yield pixels, profile
    if len(sizes) != 1:
        raise InputError("expected one or more frames, all of one size")


@dataclass(frozen=True, eq=False, kw_only=True)
class _SampledAnalysis(Analysis):
    """An analysis whose plans carry a colour sample, to distinguish the image from its masks."""

    sample: np.ndarray = field(repr=False)

    @document_options
    def plan(self, **options: Any) -> Plan:
        """Solve the layout of the image at a new size."""
        return replace(super().plan(**options), sample=self.sample)


class Retargeter:
    """Holds the network's weights. Thread-safe, and usable in processes forked before any call."""

    def __init__(self, weights: StrPath | None = None, *, vgg: StrPath | None = None) -> None:
        """`weights` is a weights file or a training run; `vgg` a local copy of VGG16."""
        self._weights = load_network(weights, vgg=vgg)

    @cached_property
    def params(self) -> Params:
        """Moved to the device only on first use, since that starts JAX, which cannot be forked."""
        return put_on_device(self._weights)

    def analyse_pixels(
        self, frames: Sequence[tuple[np.ndarray, bytes | None]], size: Size
    ) -> Analysis:
        """Analyse ((H, W, C) array, ICC profile) `frames` of a (height, width) `size` image."""
        return analyse_frames(self.params, frames, size)

    def analyse(self, image: Any) -> Analysis:
        """Run the network on `image`, or on a list of equal-size frames that share one layout.

        `image` has any of the types that `retarget` accepts.
        """
        if isinstance(image, Encoded):  # from the decode that `retarget` analyses
            decoder = ImageDecoder(read_bytes(image), [Target(width="100%")])
            decoded = decoder.analysis_picture.frames
            frames = list(_check_equal_sizes((frame.pixels, frame.profile) for frame in decoded))
            analysis = self.analyse_pixels(frames, decoded[0].size)
            pixels = decoder.decode_at(1).frames[0].pixels
        else:
            frames = list(
                _check_equal_sizes(_iter_frames(image if isinstance(image, list) else [image]))
            )
            pixels = frames[0][0]
            analysis = self.analyse_pixels(frames, pixels.shape[:2])
        return _SampledAnalysis(**vars(analysis), sample=sample_colours(pixels))

    @document_options
    def plan(self, image: Any, **options: Any) -> Plan:
        """Analyse `image`, of any type that `retarget` accepts, and solve its layout."""
        return self.analyse(image).plan(**options)

    @document_options
    def plan_clip_pixels(
        self, frames: Iterable[ClipFrame], size: Size, **options: Any
    ) -> Iterator[Plan]:
        """Yield a plan for each ((H, W, C) array, ICC profile) frame of a clip of `size`."""
        return plan_clip(self.params, frames, size, **options)

    @document_options
    def plan_clip(self, frames: Iterable[Any], **options: Any) -> list[Plan]:
        """Return one plan for each of `frames`, equal-size images. The plans track the subjects."""
        samples = []

        def iter_and_sample_frames() -> Iterator[ClipFrame]:
            images = [frames] if isinstance(frames, Encoded) else frames
            for frame in _check_equal_sizes(_iter_frames(images)):
                check_pixels(frame[0])
                samples.append(sample_colours(frame[0]))
                yield frame

        first = next(remaining := iter_and_sample_frames())
        plans = self.plan_clip_pixels(chain([first], remaining), first[0].shape[:2], **options)
        return [replace(plan, sample=samples[index]) for index, plan in enumerate(plans)]

    @overload
    def retarget(self, image: Encoded, **options: Any) -> bytes: ...
    @overload
    def retarget(self, image: AnyImage, **options: Any) -> AnyImage: ...
    @document_options
    def retarget(self, image: Any, **options: Any) -> Any:
        """Resize `image` around its subjects, as `cycle_ir.retarget` does, with these weights."""
        target = Options(**options).target
        if isinstance(image, Encoded):
            layout_options = {
                name: value for name, value in options.items() if name not in vars(target)
            }
            return next(
                convert_image(lambda: self, read_bytes(image), [Request(target)], **layout_options)
            ).data
        pixels, profile = unpack_image(image)
        plan = self.analyse_pixels([(pixels, profile)], pixels.shape[:2]).plan(**options)
        return repack_image(plan.warp_pixels(pixels, profile=profile), profile, image)

    @cached_property
    def _batch_retargeter(self) -> "BatchRetargeter":
        from cycle_ir.pipeline.batch import BatchRetargeter

        return BatchRetargeter(self._weights)

    @document_options
    def retarget_batch(self, images: Any, **options: Any) -> Any:
        """Resize each of `images` with the layout of `plan`, in one compiled call.

        `images` is an (N, H, W, C) NumPy or JAX array with C in 1..4, of uint8, uint16 or floats
        in 0..1. The result is (N, height, width, C), of the same kind and type. A JAX array stays
        on its device, or sharded over N; a NumPy array is computed on JAX's default device.
        """
        return self._batch_retargeter.retarget_batch(images, **options)


_get_default_retargeter = cache(Retargeter)


@overload
def retarget(image: Encoded, **options: Any) -> bytes: ...
@overload
def retarget(image: AnyImage, **options: Any) -> AnyImage: ...
@document_options
def retarget(image: Any, **options: Any) -> Any:
    """Resize `image` around its subjects with the shipped weights, and return the same type.

    `image` is an (H, W) or (H, W, C) NumPy or JAX array with C in 1..4, of uint8, uint16 or
    floats in 0..1; a (C, H, W) PyTorch tensor; a Pillow image; or a path or a file's bytes, for
    which the output file's bytes are returned.
    """
    return _get_default_retargeter().retarget(image, **options)
