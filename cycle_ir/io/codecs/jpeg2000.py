"""JPEG 2000, which is only read."""

import io

from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

from cycle_ir.io.codecs import boxes, pillow
from cycle_ir.io.picture import MinSizeFunction, Picture

_ICC_METHODS = (b"\2", b"\3")


def decode(data: bytes, get_min_size: MinSizeFunction | None) -> Picture:
    image = Jpeg2KImageFile(io.BytesIO(data))
    if (colour_box := bytes(boxes.find_box(data, b"jp2h", b"colr")))[:1] in _ICC_METHODS:
        image.info["icc_profile"] = colour_box[3:]
    return pillow.read_all_frames(image, "JPEG2000")
