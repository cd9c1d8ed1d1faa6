"""Netpbm: PPM, PGM and PBM."""

import io

from PIL.PpmImagePlugin import PpmImageFile

from cycle_ir.io.codecs import pillow
from cycle_ir.io.picture import EncoderOptions, MinSizeFunction, Picture


def decode(data: bytes, get_min_size: MinSizeFunction | None) -> Picture:
    return pillow.read_all_frames(PpmImageFile(io.BytesIO(data)), "PPM")


def encode(picture: Picture, options: EncoderOptions) -> bytes:
    return pillow.save_images(pillow.to_pillow_images(picture), "PPM")
