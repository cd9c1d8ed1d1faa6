"""Google Photo Sphere (GPano) XMP tags, which make viewers show an image as a sphere."""

from contextlib import suppress

from cycle_ir.image.sizes import Size, has_same_aspect_ratio
from cycle_ir.io.credit_fields import PANORAMA_LENGTHS, Credits, Text


def scale_panorama(tags: Credits, size: Size) -> Credits | None:
    """Return the GPano `tags` for the whole image, uniformly scaled to `size` (height, width).

    The result is None if the tags are invalid or describe another aspect ratio than `size`.
    """
    scaled = dict(tags)
    if not any(name in tags for names in PANORAMA_LENGTHS for name in names):
        return scaled
    with suppress(KeyError, ValueError, ArithmeticError):
        height, width = (round(float(tags[names[0]][0].text)) for names in PANORAMA_LENGTHS)
        if min(height, width) < 1 or not has_same_aspect_ratio((height, width), size):
            return None
        for names, old_side, side in zip(PANORAMA_LENGTHS, (height, width), size, strict=True):
            for name in tags.keys() & names:
                scaled[name] = [Text(str(round(float(tags[name][0].text) * side / old_side)))]
        return scaled
    return None
