"""The terms of the energy that come from boxes: heads, faces, people and text."""

import numpy as np

from cycle_ir.features.types import FINE_CELLS
from cycle_ir.layout import profiles as p
from cycle_ir.layout import weights as w
from cycle_ir.layout.arrays import Array, compute_ramp, get_namespace
from cycle_ir.layout.detections import match_heads, measure_sizes, shift_spans
from cycle_ir.layout.types import CROP_STRIPS, Detections

_BOX_MARGIN = 0.01  # by which a box is grown, since its ends are uncertain
# Parts of a box, as arguments of `shift_spans`.
_EYES, _TORSO = ((0.3, -0.35), (0.2, -0.2)), ((0, -0.4), (0.2, -0.2))
_WHOLE, _GROWN = (0, 0), (-0.03, 0.03)


def _get_presence(detections: Detections, class_name: str) -> Array:
    """Return (N,) in 0..1: whether each is visible enough for a cut or a deformation to show."""
    is_large = compute_ramp(measure_sizes(detections.spans), 0, w.MIN_SIZE[class_name] / 2) ** 2
    return get_namespace(is_large).maximum(detections.importance, detections.confidence * is_large)


def compute_box_costs(
    detections: dict[str, Detections], crop_fraction: Array, is_graphic: Array
) -> tuple[Array, Array]:
    """Return the (2, CROP_STRIPS) costs of omitting each strip, and those of each boundary."""
    people, faces, text, heads = (detections[name] for name in ("people", "faces", "text", "heads"))

    # A head that cannot fit is cropped into the hair, and a face that cannot fit keeps its eyes.
    head_fit = compute_ramp(p.measure_lengths(heads.spans) / crop_fraction, *w.HEAD_FIT)
    face_fit = compute_ramp(p.measure_lengths(faces.spans) / crop_fraction, *w.FACE_FIT)
    face_spans, text_spans = (
        shift_spans(faces.spans, _GROWN),
        shift_spans(text.spans, _GROWN, _BOX_MARGIN),
    )
    has_head = (match_heads(people.spans, heads.spans) * heads.confidence[None]).max(axis=1)
    omissions = [
        (heads.spans, w.HEAD * 0.7 * heads.importance[:, None]),
        (shift_spans(heads.spans, _EYES), w.HEAD * 0.3 * heads.importance[:, None]),
        (face_spans, w.FACE * faces.importance[:, None] * face_fit),
        (people.spans, w.BODY * people.importance[:, None]),
        (
            shift_spans(people.spans, _TORSO),
            w.TORSO * (people.importance * (1 - has_head))[:, None],
        ),
        (text_spans, (w.TEXT + w.GRAPHIC_TEXT * is_graphic) * text.importance[:, None]),
    ]
    loss = sum(p.spread_costs(spans, costs, CROP_STRIPS) for spans, costs in omissions)

    # A frame may end at the waist, or at the shoulders of a close-up, but not down a body.
    is_close_up = compute_ramp(p.measure_lengths(people.spans)[:, 1] / crop_fraction, 0.6, 1)
    body_cut = _get_presence(people, "people") * (1 - is_close_up * has_head)
    cuts = [
        (heads.spans, w.HEAD_CUT * _get_presence(heads, "heads")[:, None] * head_fit, 0.15),
        (face_spans, w.FACE_CUT * _get_presence(faces, "faces")[:, None] * face_fit, 0.1),
        (people.spans, w.BODY_CUT * body_cut[:, None] * np.array([[0.2, 1]], np.float32), 0.25),
        (text_spans, w.TEXT_CUT * text.importance[:, None], 0.05),
    ]
    cut = sum(p.compute_cut_costs(*each, CROP_STRIPS) for each in cuts)

    # The marginal cost of clearance falls with the distance, so spare length goes to both sides.
    radius = w.CLEARANCE * crop_fraction
    depth = p.measure_depth(heads.spans, p.get_centres(CROP_STRIPS))
    nearness = compute_ramp(depth, -radius, 0) * (depth < 0) * heads.importance[:, None, None]
    return loss + w.HEAD_CLEARANCE * 2 / (radius * CROP_STRIPS) * nearness.max(axis=0), cut


def compute_box_stiffness(detections: dict[str, Detections], crop_fraction: Array) -> Array:
    """Return the (2, FINE_CELLS) stiffness that keeps each detection in shape."""
    xp, margins = get_namespace(*detections["heads"]), {"heads": w.CLEARANCE / 2 * crop_fraction}
    spans, stiffness = [], []
    for name, each in detections.items():
        spans.append(shift_spans(each.spans, _WHOLE, margins.get(name, _BOX_MARGIN)))
        presence = _get_presence(each, name) ** 2
        stiffness.append(presence * (w.SUBJECT_STIFFNESS / 2 if name == "objects" else w.RIGID))
    is_covered = p.measure_cover(xp.concat(spans), FINE_CELLS) > 0
    return (is_covered * xp.concat(stiffness)[:, None, None]).max(axis=0)
