"""The detector's targets, from one crop's boxes and mask, and the losses against them.

Maps are stacked as the classes of CLASS_NAMES, then the subject.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from cycle_ir.models.detector import DetectorOutputs
from cycle_ir.training.data.coco import ENCLOSING, HEADS, OCCLUDER, SUBJECT, TEXT, TRUSTED

# Cross-entropy weights. Faces and text cover little of an image, and would count for little.
_MAP_WEIGHTS = (1.5, 6.0, 5.0, 0.7, 5.0, 4.0)
_DICE_WEIGHTS = (0.35, 0.35, 0.6, 0.1, 1.0, 2.0)
_PSEUDO_LABEL_SHARPNESS = 1.5  # multiplies the teacher's logits
_ENCLOSED_HEAD_FRACTION = 0.07  # of an enclosing box that its head is assumed to cover at least
_ENCLOSED_NEGATIVE_WEIGHT = 0.3
_MAX_ENCLOSING_BOXES = 3


class CellTargets(NamedTuple):
    coverage: Array  # (maps, h, w) in 0..1
    validity: Array  # (maps, h, w) in 0..1: whether `coverage` is known
    box_offsets: Array  # (4, classes, h, w): of the box that each cell is assigned to
    box_weight: Array  # (classes, h, w)


def stack_map_logits(outputs: DetectorOutputs) -> Array:
    """Return the (N, maps, h, w) logits of `outputs`."""
    return jnp.concatenate([outputs.classes, outputs.subject[:, None]], axis=1)


def _rasterise_boxes(boxes: Array, grid: tuple[int, ...]) -> Array:
    """Return (boxes, h, w): the fraction of each cell that each box covers."""
    left, top, right, bottom = boxes[:, :4].T[..., None]
    rows = jnp.diff(jnp.clip(jnp.arange(grid[0] + 1.0)[None], top, bottom))
    columns = jnp.diff(jnp.clip(jnp.arange(grid[1] + 1.0)[None], left, right))
    return rows[:, :, None] * columns[:, None]


def compute_cell_targets(boxes: Array, mask: Array) -> CellTargets:
    """Return the targets for (N, 6) `boxes` in cells and the (h, w) subject `mask` in 0..1."""
    left, top, right, bottom, class_index, status = boxes.T[..., None, None]
    y, x = (indices[None] + 0.5 for indices in jnp.indices(mask.shape, jnp.float32))
    cover, is_trusted = _rasterise_boxes(boxes, mask.shape), status == TRUSTED
    map_index = jnp.arange(SUBJECT + 1)[:, None, None]
    is_in_map = class_index[None] == map_index[:, None]

    coverage = (is_in_map * (cover * is_trusted)[None]).max(axis=1)
    ignored = (is_in_map * (cover * ~is_trusted)[None]).max(axis=1)
    # Most of an enclosing box is not a head. Without this, whole bodies come to be taken for one.
    enclosed = (map_index == HEADS) * (cover * (status == ENCLOSING)).max(axis=0)[None]
    ignored -= _ENCLOSED_NEGATIVE_WEIGHT * jnp.minimum(enclosed, ignored)
    visible = 1 - (cover * (class_index == OCCLUDER)).max(axis=0)
    validity = jnp.maximum(1 - ignored, coverage) * jnp.where(map_index == TEXT, 1, visible[None])

    # A cell is assigned to the box whose centre is nearest. Large boxes would drown small ones.
    distance = jnp.square((y - (top + bottom) / 2) / (bottom - top + 1))
    distance += jnp.square((x - (left + right) / 2) / (right - left + 1))
    weight = (
        cover * is_trusted * jnp.exp(-6 * distance) / ((right - left) * (bottom - top) + 4) ** 0.6
    )
    weight = is_in_map[:SUBJECT] * weight[None]
    assigned = jnp.moveaxis(boxes[weight.argmax(axis=1), :4], -1, 0)
    offsets = jnp.stack([x - assigned[0], y - assigned[1], assigned[2] - x, assigned[3] - y])
    return CellTargets(
        coverage.at[SUBJECT].set(mask),
        validity,
        jnp.maximum(offsets, 0.05),
        weight.max(axis=1) * validity[:SUBJECT],
    )


def add_pseudo_labels(targets: CellTargets, teacher: DetectorOutputs, weight: float) -> CellTargets:
    """Return batched `targets` with the `teacher`'s outputs, at `weight`, where unknown."""
    probability = jax.nn.sigmoid(_PSEUDO_LABEL_SHARPNESS * stack_map_logits(teacher))
    unknown = 1 - targets.validity
    left, top, right, bottom = teacher.box_offsets.swapaxes(0, 1)
    distance = jnp.square((left - right) / (left + right + 1) / 2)
    distance += jnp.square((top - bottom) / (top + bottom + 1) / 2)
    box_weight = weight * (unknown * jnp.maximum(2 * probability - 1, 0))[:, :SUBJECT]
    box_weight *= jnp.exp(-6 * distance) / ((left + right) * (top + bottom) + 4) ** 0.6
    is_pseudo = box_weight > targets.box_weight
    return CellTargets(
        targets.validity * targets.coverage + unknown * probability,
        targets.validity + weight * unknown,
        jnp.where(is_pseudo[:, None], teacher.box_offsets, targets.box_offsets),
        jnp.maximum(box_weight, targets.box_weight),
    )


def compute_map_loss(logits: Array, coverage: Array, validity: Array) -> Array:
    """Return cross-entropy plus Dice loss, (N,), for (N, maps, h, w) arguments."""
    entropy = (optax.sigmoid_binary_cross_entropy(logits, coverage) * validity).mean(axis=(2, 3))
    actual, expected = validity * jax.nn.sigmoid(logits), validity * coverage
    overlap = (actual * expected).sum(axis=(2, 3))
    dice = 1 - (2 * overlap + 1) / ((actual**2 + expected**2).sum(axis=(2, 3)) + 1)
    dice *= jnp.square(expected).sum(axis=(2, 3)) > 1
    return entropy @ jnp.array(_MAP_WEIGHTS) + dice @ jnp.array(_DICE_WEIGHTS)


def compute_box_loss(offsets: Array, expected: Array, weight: Array) -> Array:
    """Return 1 - generalised IoU plus a log distance, (N,).

    `offsets` and `expected` are positive (N, 4, classes, h, w); `weight` is (N, classes, h, w).
    """

    def measure_area(sides: Array) -> Array:
        return (sides[:, 0] + sides[:, 2]) * (sides[:, 1] + sides[:, 3])

    intersection = measure_area(jnp.minimum(offsets, expected))
    hull = measure_area(jnp.maximum(offsets, expected))
    union = measure_area(offsets) + measure_area(expected) - intersection
    distance = jnp.abs(jnp.log((offsets + 0.5) / (expected + 0.5))).mean(axis=1)
    error = 2 - intersection / union - union / hull + 0.5 * distance
    return ((error * weight).sum(axis=(2, 3)) / (weight.sum(axis=(2, 3)) + 0.5)).sum(axis=1)


def compute_enclosed_head_loss(logits: Array, boxes: Array) -> Array:
    """Return a multiple-instance loss: in each ENCLOSING box, the likeliest cells are a head.

    `logits` are one example's (h, w) head logits, and `boxes` its (N, 6) boxes in cells.
    """
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    areas *= (boxes[:, 4] == HEADS) & (boxes[:, 5] == ENCLOSING)
    areas, indices = jax.lax.top_k(areas, _MAX_ENCLOSING_BOXES)
    is_inside = _rasterise_boxes(boxes[indices], logits.shape).reshape(len(indices), -1) > 0.5
    ranked = -jnp.sort(jnp.where(is_inside, -logits.reshape(1, -1), 20), axis=1)
    counts = jnp.maximum(_ENCLOSED_HEAD_FRACTION * areas, 1)[:, None]
    weights = (counts - jnp.arange(logits.size)[None]).clip(0, 1) / counts
    # Bounded, since a head can also be hidden.
    errors = (weights * jax.nn.sigmoid(-ranked / 2)).sum(axis=1) * (areas > 6)
    return errors.sum() / jnp.maximum((areas > 6).sum(), 1)
