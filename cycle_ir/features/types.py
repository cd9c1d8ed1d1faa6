"""Everything that the layout knows about an image."""

from typing import Any, NamedTuple

CELLS = 48  # per side of most maps in an analysis
FINE_CELLS = 96  # per side of the others, and the strips along each axis of a warp


class FeatureMaps(NamedTuple):
    """2-D maps in 0..1 over the whole image, each at any resolution, or None."""

    attention: Any
    people: Any = None  # the probability of lying in a person's box
    faces: Any = None
    text: Any = None
    objects: Any = None  # animals and vehicles
    heads: Any = None  # of people and animals, with their hair
    subject: Any = None  # the probability of belonging to a salient object
    lines: Any = None  # slanted edges, which would show a bend
    detail: Any = None  # texture, which would show a stretch
    things: Any = None  # the foreground, if the background is plain or transparent
    protect: Any = None
    discard: Any = None
    focus: Any = None  # the subject that the user chose: 1 on its core, over 0.5 on the rest
    # (classes, N, 5): each box's top, bottom, left and right as fractions of the image, and its
    # confidence, in the order of CLASS_NAMES. If None, boxes are decoded from the maps.
    boxes: Any = None
    bars: Any = None  # (2,): the fraction of the height, and of the width, of each letterbox bar
