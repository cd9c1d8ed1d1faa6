"""Conversion between callers' image types and (H, W, C) NumPy arrays.

JAX and PyTorch are not imported here: a caller that passes their arrays has imported them.
"""

import os
import sys
from threading import Lock
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from cycle_ir.errors import InputError
from cycle_ir.image import pixels as px
from cycle_ir.image.sizes import check_limits

AnyImage = TypeVar("AnyImage")
Encoded = str | os.PathLike | bytes | bytearray | memoryview  # an image file's path or bytes

# Pillow decodes lazily, and that is not thread-safe for a single image.
_LOAD_LOCKS = [Lock() for _ in range(61)]


def _is_tensor(image: Any) -> bool:
    return hasattr(image, "detach")


def _is_channels_first(image: Any) -> bool:
    """Return whether `image` is a (C, H, W) tensor; only an unambiguous shape means (H, W, C)."""
    return _is_tensor(image) and len(image.shape) == 3 and not image.shape[2] <= 4 < image.shape[0]


def to_array(values: Any) -> np.ndarray:
    """Convert an array-like or a PyTorch tensor, of any shape, to a NumPy array."""
    if not _is_tensor(values):
        return np.asarray(values)
    tensor = values.detach().cpu()
    return (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()


def unpack_image(image: Any) -> tuple[np.ndarray, bytes | None]:
    """Return the (H, W, C) pixels and the ICC profile of `image`.

    Args:
        image: a Pillow image, an (H, W) or (H, W, C) NumPy or JAX array, or a PyTorch tensor.
    """
    if isinstance(image, Image.Image):
        try:
            with _LOAD_LOCKS[id(image) % len(_LOAD_LOCKS)]:
                return px.from_pillow(image)
        except (OSError, SyntaxError, EOFError) as error:
            raise InputError("damaged image (its data is truncated or corrupt)") from error
    if not (hasattr(image, "__array__") or _is_tensor(image)):
        raise InputError(f"expected a Pillow image or an array, not {type(image).__name__}")
    pixels = to_array(image)
    if pixels.ndim not in (2, 3) or not pixels.size:
        raise InputError(f"expected an array of shape (H, W) or (H, W, C), not {pixels.shape}")
    if _is_channels_first(image):
        pixels = pixels.transpose(1, 2, 0)
    check_limits((pixels.shape[0], pixels.shape[1]), "the image")
    return np.atleast_3d(pixels.astype(pixels.dtype.newbyteorder("="), copy=False)), None


def apply_palette(indices: np.ndarray, original: Any) -> Any:
    """Return (H, W, 1) `indices` as a Pillow image, with any palette of `original`."""
    image = px.to_pillow(indices)
    if original.mode == "P":
        image.putpalette(original.getpalette(None), original.palette.mode)
        image.info = {
            k: v for k, v in original.info.items() if k in ("transparency", "icc_profile")
        }
    return image


def repack_image(pixels: np.ndarray, profile: bytes | None, original: Any) -> Any:
    """Convert (H, W, C) `pixels` with the ICC `profile` to the type and device of `original`."""
    if isinstance(original, Image.Image):
        image = px.to_pillow(pixels)
        image.info = {"icc_profile": profile} if profile else {}
        return image
    array = pixels[..., 0] if np.ndim(original) == 2 and pixels.shape[2] == 1 else pixels
    if _is_tensor(original):
        ordered = array.transpose(2, 0, 1) if _is_channels_first(original) else array
        return original.new_tensor(np.ascontiguousarray(ordered))
    if (jax := sys.modules.get("jax")) and isinstance(original, jax.Array):
        return jax.device_put(array, next(iter(original.devices())))
    return array
