"""Each format and feature beside a plain resize by the nearest peer."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import imagecodecs
import numpy as np
import pillow_heif
from PIL import Image

import cycle_ir
from benchmarks.measure import time_process, time_warm_call
from benchmarks.speed_inputs import LANCZOS, QUALITY, SIZES, Inputs, print_comparison
from cycle_ir.image.colour import PQ, Cicp, build_cicp_profile
from cycle_ir.io.picture import Picture, make_frame
from cycle_ir.io.write import encode_picture

_PQ = Cicp(9, PQ)


def _halve_width(image: Image.Image) -> Image.Image:
    return image.resize((image.width // 2, image.height), LANCZOS)


def _encode_image(image: Image.Image, format: str) -> bytes:
    image.save(file := io.BytesIO(), format, quality=QUALITY if format == "JPEG" else 70)
    return file.getvalue()


def _resize_with_pillow(format: str, data: bytes) -> bytes:
    return _encode_image(_halve_width(Image.open(io.BytesIO(data))), format)


def _resize_jpeg_xl(data: bytes) -> object:
    pixels = np.asarray(_halve_width(Image.fromarray(imagecodecs.jpegxl_decode(data))))
    return imagecodecs.jpegxl_encode(pixels, level=QUALITY)


def _iter_encoded_cases(
    image: Image.Image,
) -> Iterator[tuple[str, Any, str, Callable[[bytes], object]]]:
    pixels = np.asarray(image)
    pixels_16_bit = pixels * np.uint16(257)
    yield (
        "HEIC to JPEG",
        _encode_image(image, "HEIF"),
        "Pillow",
        partial(_resize_with_pillow, "JPEG"),
    )
    for name in ("WebP", "AVIF", "PNG"):
        yield name, _encode_image(image, name), "Pillow", partial(_resize_with_pillow, name)
    yield (
        "JPEG XL",
        imagecodecs.jpegxl_encode(pixels, level=QUALITY),
        "libjxl, Pillow",
        _resize_jpeg_xl,
    )
    hdr = encode_picture(
        Picture([make_frame(pixels_16_bit, build_cicp_profile(_PQ))], "PNG"), "AVIF", 70
    )
    yield "HDR AVIF", hdr, "Pillow, 8-bit", partial(_resize_with_pillow, "AVIF")
    radiance = np.dstack([4 * (pixels / np.float32(255)) ** 2.2, np.ones(pixels.shape[:2])])
    ultra = bytes(imagecodecs.ultrahdr_encode(radiance.astype(np.float16), level=QUALITY, scale=4))
    yield "Ultra HDR JPEG", ultra, "Pillow, no gain map", partial(_resize_with_pillow, "JPEG")


def time_formats(inputs: Inputs) -> None:
    pillow_heif.register_heif_opener()
    for name, size in SIZES.items():
        repeats = 5 if size[0] < 2000 else 1
        for format_name, data, peer, resize in _iter_encoded_cases(inputs.make_image(size)):
            ours = time_warm_call(partial(cycle_ir.retarget, data, width="50%"), repeats)
            print_comparison(
                f"{name} {format_name}", ours, peer, time_warm_call(partial(resize, data), repeats)
            )


def time_features(inputs: Inputs) -> None:
    for name, (width, height) in SIZES.items():
        image, mask = inputs.make_image((width, height)), np.zeros((height, width), np.uint8)
        mask[height // 3 : height // 2, width // 8 : width // 3] = 255
        rgba = Image.fromarray(np.dstack([np.asarray(image), 255 - mask // 2]))
        half, thumbnail = (width // 2, height), (256, 256)
        cases: dict[str, tuple[Any, Image.Image, tuple[int, int], Any]] = {
            "RGBA": (rgba, rgba, half, None),
            "16 bits (Pillow: 8)": (np.asarray(image) * np.uint16(257), image, half, None),
            "protect mask": (image, image, half, mask),
            "to 150% width": (image, image, (width * 3 // 2, height), None),
            "to 256x256": (image, image, thumbnail, None),
        }
        for case, (source, peer_source, size, protect) in cases.items():
            ours = partial(
                cycle_ir.retarget, source, width=size[0], height=size[1], protect=protect
            )
            theirs = time_warm_call(partial(peer_source.resize, size, LANCZOS))
            print_comparison(f"{name} in memory, {case}", time_warm_call(ours), "Pillow", theirs)

    for (width, height), count in (((160, 120), 20), ((480, 270), 100)):
        clip, still = inputs.directory / "clip.gif", inputs.make_image((width + count, height))
        frames = [still.crop((shift, 0, shift + width, height)) for shift in range(count)]
        frames[0].save(clip, save_all=True, append_images=frames[1:], duration=40)
        resize = ["convert", clip, "-coalesce", "-resize", "50%x100%!", clip.with_stem("out")]
        seconds = time_warm_call(partial(cycle_ir.retarget, clip, width="50%"), 3)
        case = f"{width}x{height} GIF of {count} frames"
        print_comparison(case, seconds, "`convert -resize`", time_process(resize).seconds)
