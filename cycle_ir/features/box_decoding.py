"""Decoding a class's probability map and per-cell box offsets into separate boxes."""

import jax
import jax.numpy as jnp
from jax import Array

# The probability from which each map counts as a detection.
THRESHOLDS = {"people": 0.25, "faces": 0.25, "text": 0.38, "objects": 0.3, "heads": 0.3}
BOX_COUNT = 12  # of each class
# The IoU with the best box from which a cell's vote is suppressed, and from which it counts fully.
_SUPPRESSION_IOU, _FULL_VOTE_IOU = 0.3, 0.5


def compute_offsets_from_map(probability: Array, threshold: Array | float) -> Array:
    """Return (4, h, w): the cells to the left, top, right and bottom end of each cell's run.

    A run is a stretch of the (h, w) `probability` that is at least `threshold`.
    """

    def measure_runs(axis: int, reverse: bool) -> Array:
        index = jax.lax.broadcasted_iota(jnp.float32, probability.shape, axis)
        index = probability.shape[axis] - 1 - index if reverse else index
        gap = jax.lax.cummax(jnp.where(probability < threshold, index, -1), axis, reverse)
        return jnp.maximum(index - gap - 0.5, 0.5)

    return jnp.stack([measure_runs(axis, reverse) for reverse in (False, True) for axis in (1, 0)])


def decode_boxes(probability: Array, offsets: Array) -> Array:
    """Return (BOX_COUNT, 5) boxes as in `FeatureMaps.boxes`, by weighted non-maximum suppression.

    A box's confidence is the fraction of its own centre that votes for it.

    Args:
        probability: (h, w) in 0..1.
        offsets: (4, h, w) positive distances, in cells, to the sides of each cell's box.
    """
    height, width = probability.shape
    y, x = (index.ravel() + 0.5 for index in jnp.indices(probability.shape, jnp.float32))
    left, top, right, bottom = offsets.reshape(4, -1)
    votes = jnp.stack([y - top, y + bottom, x - left, x + right])
    areas = (left + right) * (top + bottom)

    def compute_centreness(box: Array) -> Array:
        vertical = 1 - jnp.abs(2 * y - box[0] - box[1]) / (box[1] - box[0] + 0.5)
        horizontal = 1 - jnp.abs(2 * x - box[2] - box[3]) / (box[3] - box[2] + 0.5)
        return jnp.maximum(vertical, 0) * jnp.maximum(horizontal, 0)

    own_centreness = compute_centreness(votes)

    def extract_box(remaining: Array, _: None) -> tuple[Array, Array]:
        best = votes[:, jnp.argmax(remaining * own_centreness)]
        overlap = jnp.maximum(jnp.minimum(votes[1], best[1]) - jnp.maximum(votes[0], best[0]), 0)
        overlap *= jnp.maximum(jnp.minimum(votes[3], best[3]) - jnp.maximum(votes[2], best[2]), 0)
        iou = overlap / (areas + (best[1] - best[0]) * (best[3] - best[2]) - overlap)
        centreness = compute_centreness(best)
        agreement = jnp.clip((iou - _SUPPRESSION_IOU) / (_FULL_VOTE_IOU - _SUPPRESSION_IOU), 0, 1)
        support = remaining * centreness * agreement
        box = (votes @ support + 1e-6 * best) / (support.sum() + 1e-6)
        confidence = support.sum() / (centreness.sum() + 1e-6)
        return jnp.where(iou > _SUPPRESSION_IOU, 0, remaining), jnp.append(box, confidence)

    boxes = jax.lax.scan(extract_box, probability.ravel(), length=BOX_COUNT)[1]
    return (boxes / jnp.array([[height, height, width, width, 1]])).clip(0, 1)
