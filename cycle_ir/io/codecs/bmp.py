"""BMP."""

import io
import struct

from PIL.BmpImagePlugin import BmpImageFile

from cycle_ir.io.codecs import pillow
from cycle_ir.io.palette import limit_colours
from cycle_ir.io.picture import EncoderOptions, MinSizeFunction, Picture

_FILE_HEADER_LENGTH, _V5_HEADER_LENGTH = 14, 124  # only a V5 header has a profile


def decode(data: bytes, get_min_size: MinSizeFunction | None) -> Picture:
    image = BmpImageFile(io.BytesIO(data))
    header = data[_FILE_HEADER_LENGTH : _FILE_HEADER_LENGTH + _V5_HEADER_LENGTH]
    if header[0] == _V5_HEADER_LENGTH and header[56:60] == b"DEBM":
        offset, length = struct.unpack_from("<II", header, 112)
        image.info["icc_profile"] = data[
            _FILE_HEADER_LENGTH + offset : _FILE_HEADER_LENGTH + offset + length
        ]
    return pillow.read_all_frames(image, "BMP")


def encode(picture: Picture, options: EncoderOptions) -> bytes:
    image = limit_colours(picture.frames[0].pixels, options.colours)
    return pillow.save_images([image], "BMP", **({"dpi": picture.dpi} if picture.dpi else {}))
