"""Operations on (H, W, C) pixel arrays, and conversion from and to Pillow images.

C is 1 (grey), 2 (grey and alpha), 3 (RGB) or 4 (RGBA), with straight alpha. Unless stated
otherwise, `pixels` are uint8, uint16, or floats in [0, 1], and `profile` is an ICC profile, with
None for sRGB.
"""

import io
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from cycle_ir.errors import InputError
from cycle_ir.image.blocks import average_blocks, choose_block_size
from cycle_ir.image.colour import (
    Cicp,
    build_adobe_rgb_profile,
    build_cicp_profile,
    find_hdr_cicp,
    tone_map,
)
from cycle_ir.image.sizes import Size, check_limits

_CHUNK_PIXELS = 1 << 17
_STRIP_LINES = 64
_ARRAY_MODES = {"L", "LA", "RGB", "RGBA", "I", "F", "I;16", "I;16B", "I;16L", "I;16N"}
_PROFILE_SPACES = {"L": b"GRAY", "RGB": b"RGB ", "CMYK": b"CMYK"}
# EXIF orientation: (transpose, then row step, column step)
_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def has_alpha(pixels: np.ndarray) -> bool:
    return pixels.shape[2] in (2, 4)


def get_white_level(dtype: np.dtype) -> int:
    return np.iinfo(dtype).max if dtype.kind == "u" else 1


def map_row_chunks(transform: Callable[[np.ndarray], np.ndarray], pixels: np.ndarray) -> np.ndarray:
    """Return `transform(pixels)`, computed in chunks of rows to bound temporary memory."""
    chunk_height = max(_CHUNK_PIXELS // pixels.shape[1], 1)
    first_chunk = transform(pixels[:chunk_height])
    if len(pixels) <= chunk_height:
        return first_chunk
    result = np.empty((len(pixels), *first_chunk.shape[1:]), first_chunk.dtype)
    result[:chunk_height] = first_chunk
    for top in range(chunk_height, len(pixels), chunk_height):
        result[top : top + chunk_height] = transform(pixels[top : top + chunk_height])
    return result


def convert_dtype(pixels: np.ndarray, dtype: type[np.unsignedinteger]) -> np.ndarray:
    """Rescale `pixels` to the full range of `dtype`, which is uint8 or uint16."""
    if pixels.dtype == dtype:
        return pixels
    scale = np.float32(np.iinfo(dtype).max / get_white_level(pixels.dtype))
    return map_row_chunks(lambda chunk: (chunk * scale + 0.5).astype(dtype), pixels)


def expand_bit_depth(pixels: np.ndarray, bits: int) -> np.ndarray:
    """Rescale integer `pixels` in [0, 2**bits - 1] to the full uint16 range."""
    return map_row_chunks(
        lambda chunk: convert_dtype(chunk / np.float32(2**bits - 1), np.uint16), pixels
    )


def _cast_rounded(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (values + 0.5 if dtype.kind == "u" else values).astype(dtype)


def composite_alpha(pixels: np.ndarray, background: float) -> np.ndarray:
    """Composite `pixels` over the grey level `background` in [0, 1], and drop the alpha channel."""
    if not has_alpha(pixels):
        return pixels
    white = get_white_level(pixels.dtype)

    def composite_chunk(chunk: np.ndarray) -> np.ndarray:
        alpha = chunk[..., -1] / np.float32(white)
        backdrop = (1 - alpha) * (background * white)
        channels = [chunk[..., channel] * alpha + backdrop for channel in range(chunk.shape[2] - 1)]
        return np.dstack([_cast_rounded(channel, chunk.dtype) for channel in channels])

    return map_row_chunks(composite_chunk, pixels)


def map_colour_channels(
    transform: Callable[[np.ndarray], np.ndarray], pixels: np.ndarray
) -> np.ndarray:
    """Apply `transform` to the colour channels as floats in [0, 1]; keep alpha and the dtype."""
    colour_count, white = (
        pixels.shape[2] - has_alpha(pixels),
        np.float32(get_white_level(pixels.dtype)),
    )

    def transform_chunk(chunk: np.ndarray) -> np.ndarray:
        colour = transform((chunk[..., :colour_count] / white).clip(0, 1)).clip(0, 1) * white
        return np.dstack([_cast_rounded(colour, chunk.dtype), chunk[..., colour_count:]])

    return map_row_chunks(transform_chunk, pixels)


def unpremultiply_alpha(pixels: np.ndarray) -> np.ndarray:
    """Convert (H, W, 2 or 4) `pixels` from premultiplied to straight alpha."""

    def unpremultiply_chunk(chunk: np.ndarray) -> np.ndarray:
        straight = chunk[..., :-1] / np.maximum(chunk[..., -1:], 1e-6, dtype=np.float32)
        colour = _cast_rounded(straight.clip(0, 1) * get_white_level(chunk.dtype), chunk.dtype)
        return np.dstack([colour, chunk[..., -1:]])

    return map_row_chunks(unpremultiply_chunk, pixels)


def read_exif(image: Image.Image) -> Image.Exif:
    with suppress(Exception):  # invalid metadata must not prevent decoding
        return image.getexif()
    return Image.Exif()


def read_orientation(image: Image.Image) -> Any:
    with suppress(Exception):
        return read_exif(image).get(ExifTags.Base.Orientation)


def is_transposed(orientation: Any) -> bool:
    return orientation in _ORIENTATIONS and _ORIENTATIONS[orientation][0]


def apply_orientation(pixels: np.ndarray, orientation: Any) -> np.ndarray:
    """Return an upright view of `pixels`. An EXIF `orientation` outside 2..8 is the identity."""
    transpose, row_step, column_step = _ORIENTATIONS.get(orientation, (False, 1, 1))
    return (pixels.swapaxes(0, 1) if transpose else pixels)[::row_step, ::column_step]


def get_matching_profile(profile: bytes | None, mode: str) -> bytes | None:
    """Return `profile` if its colour space matches the Pillow `mode`, or else None."""
    colour_space = _PROFILE_SPACES[mode if mode == "CMYK" else Image.getmodebase(mode)]
    return profile if profile and profile[16:20] == colour_space else None


def read_profile(image: Image.Image) -> bytes | None:
    """Return the embedded ICC profile, or build one from the HEIF or EXIF colour space tags."""
    if profile := image.info.get("icc_profile"):
        return profile
    if codes := image.info.get("nclx_profile"):
        cicp = Cicp(codes["color_primaries"], codes["transfer_characteristics"])
        return build_cicp_profile(cicp, Image.getmodebase(image.mode) == "L")
    with suppress(Exception):
        exif, tags = read_exif(image), ExifTags
        declares_srgb = exif.get_ifd(tags.IFD.Exif).get(tags.Base.ColorSpace) == 1
        if not declares_srgb and exif.get_ifd(tags.IFD.Interop)[tags.Interop.InteropIndex] == "R03":
            return build_adobe_rgb_profile()
    return None


@lru_cache(maxsize=8)
def _build_srgb_transform(profile: bytes, mode: str) -> Any:
    from PIL import ImageCms

    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):  # viewers ignore an invalid profile too
        return None


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Convert an L, RGB or CMYK `image` in `profile` to an sRGB image."""
    profile = get_matching_profile(profile, image.mode)
    transform = _build_srgb_transform(profile, image.mode) if profile else None
    return transform.apply(image) if transform else image.convert("RGB")


def convert_to_srgb(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    """Convert `pixels` to sRGB. HDR is tone-mapped in its dtype; other profiles yield uint8."""
    if cicp := find_hdr_cicp(profile):
        return map_colour_channels(lambda signal: tone_map(signal, cicp), pixels)
    colour_count = pixels.shape[2] - has_alpha(pixels)

    def convert_chunk(chunk: np.ndarray) -> np.ndarray:
        chunk = convert_dtype(chunk, np.uint8)
        colour = np.asarray(to_srgb(to_pillow(chunk[..., :colour_count]), profile))[
            ..., :colour_count
        ]
        return np.dstack([colour, chunk[..., colour_count:]]) if has_alpha(chunk) else colour

    return map_row_chunks(convert_chunk, pixels) if profile else pixels


def _copy_to_array(image: Image.Image) -> np.ndarray:
    """Return `np.asarray(image)`. Copying in chunks makes one full copy instead of three."""
    first_row = np.asarray(image.crop((0, 0, image.width, 1)))
    pixels = np.empty((image.height, *first_row.shape[1:]), first_row.dtype.newbyteorder("="))
    chunk_height = max(_CHUNK_PIXELS // image.width, 1)
    for top in range(0, image.height, chunk_height):
        pixels[top : top + chunk_height] = image.crop(
            (0, top, image.width, min(top + chunk_height, image.height))
        )
    return np.atleast_3d(pixels)


def from_pillow(image: Image.Image) -> tuple[np.ndarray, bytes | None]:
    """Return the upright (H, W, C) pixels of `image`, and their ICC profile."""
    check_limits((image.height, image.width), "the image")
    if not image.width * image.height:
        raise InputError(f"the image is empty: {image.width}x{image.height}")
    image.load()
    orientation, profile = read_orientation(image), read_profile(image)
    if image.mode in ("CMYK", "LAB"):
        image, profile = to_srgb(image, profile), None
    elif image.mode not in _ARRAY_MODES or "transparency" in image.info:
        mode = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
        image = image.convert(mode + "A" * image.has_transparency_data)
    return apply_orientation(_copy_to_array(image), orientation), get_matching_profile(
        profile, image.mode
    )


def squeeze_channel(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels


def has_contiguous_rows(pixels: np.ndarray) -> bool:
    return pixels[0].flags.c_contiguous


def make_contiguous(pixels: np.ndarray) -> np.ndarray:
    """Return `np.ascontiguousarray(pixels)`, several times faster for rotated or mirrored views."""
    if has_contiguous_rows(pixels):
        return np.ascontiguousarray(pixels)
    contiguous = np.empty(pixels.shape, pixels.dtype)
    # Strips along the source's slowest axis stay in the cache while each channel is copied.
    axis = int(abs(pixels.strides[0]) < abs(pixels.strides[1]))
    for start in range(0, pixels.shape[axis], _STRIP_LINES):
        strip = (slice(None),) * axis + (slice(start, start + _STRIP_LINES),)
        for channel in range(pixels.shape[2]):
            contiguous[strip][..., channel] = pixels[strip][..., channel]
    return contiguous


def to_pillow(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(squeeze_channel(make_contiguous(pixels)))


def check_pixels(pixels: np.ndarray) -> None:
    """Raise InputError unless (H, W, C) `pixels` have a valid channel count, dtype and range."""
    if pixels.shape[2] > 4:
        raise InputError(f"expected 1 to 4 channels, channels last, not shape {pixels.shape}")
    if pixels.dtype in (np.uint8, np.uint16):
        return
    if "float" not in pixels.dtype.name:
        raise InputError(f"expected uint8, uint16 or float pixels, not {pixels.dtype}")
    low, high = float(pixels.min()), float(pixels.max())
    if not (low >= -1e-3 and high <= 1 + 1e-3):
        raise InputError(f"expected float pixels in 0..1, not {low:g}..{high:g}")


def _to_premultiplied_uint8(pixels: np.ndarray) -> np.ndarray:
    pixels = convert_dtype(pixels, np.uint8)
    if not has_alpha(pixels):
        return pixels
    return np.asarray(to_pillow(pixels).convert("La" if pixels.shape[2] == 2 else "RGBa"))


def make_thumbnail(pixels: np.ndarray, size: Size, profile: bytes | None = None) -> np.ndarray:
    """Return the network's input: (*size, 3) uint8 sRGB, with alpha composited over grey.

    Pixels are averaged in power-of-two blocks, as a reduced-scale JPEG decode averages them, and
    then resized with a triangle filter. So the result hardly depends on the scale of the decode.
    It is exactly symmetric under mirroring.

    Args:
        pixels: (H, W, C) uint8, uint16, or floats in [0, 1], with any strides.
        size: the thumbnail's (height, width).
        profile: the ICC profile of `pixels`, or None for sRGB.
    """
    block_size = choose_block_size(pixels.shape[:2], size)
    reduced = average_blocks(pixels, block_size, _to_premultiplied_uint8)
    if has_alpha(reduced):
        reduced = reduced[..., :-1] + (255 - reduced[..., -1:]) // 2
    if reduced.shape[:2] == size:
        reduced = reduced.copy()  # it may be a view of `pixels`
    else:
        thumbnail = to_pillow(reduced)
        # Pillow would order the two axes by shape, which `retarget_batch` cannot follow.
        for height in (len(reduced), size[0]):
            thumbnail = thumbnail.resize((size[1], height), Image.Resampling.BILINEAR)
        reduced = np.atleast_3d(np.asarray(thumbnail))
    srgb = convert_to_srgb(reduced, profile)
    return srgb if srgb.shape[2] == 3 else srgb.repeat(3, axis=2)
