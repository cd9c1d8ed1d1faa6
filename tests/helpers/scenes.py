"""Synthetic analyses, so that the layout is tested apart from the network."""

import numpy as np

from cycle_ir import Analysis
from cycle_ir.features.box_decoding import BOX_COUNT
from cycle_ir.features.types import FeatureMaps
from cycle_ir.models.detector_layers import CLASS_NAMES

SOURCE = (300, 400)
Y, X = (np.mgrid[:48, :48].astype(np.float32) + 0.5) / 48


def make_blob(x, y=0.5, radius=0.08):
    return np.exp(-((X - x) ** 2 + (Y - y) ** 2) / (2 * radius**2))


def rasterise_boxes(boxes, cells=48):
    y, x = (np.mgrid[:cells, :cells] + 0.5) / cells
    mask = np.zeros((cells, cells), np.float32)
    for left, top, right, bottom in np.reshape(boxes, (-1, 4)) / ([400, 300] * 2):
        mask[(left < x) & (right > x) & (top < y) & (bottom > y)] = 1
    return mask


def make_scene(attention=0, lines=0, subject=(), things=(), **detections):
    """`subject`, `things` and each class are lists of (left, top, right, bottom) in pixels."""
    maps = {name: rasterise_boxes(detections.get(name, ())) for name in CLASS_NAMES}
    maps["subject"] = rasterise_boxes(subject)
    boxes = np.zeros((len(CLASS_NAMES), BOX_COUNT, 5), np.float32)
    for name, each in detections.items():
        for index, (left, top, right, bottom) in enumerate(np.divide(each, [400, 300] * 2)):
            boxes[CLASS_NAMES.index(name), index] = top, bottom, left, right, 0.9
    attention = 0.01 + attention + 0.3 * sum(maps.values()) + maps["faces"] + maps["heads"]
    maps |= {"things": rasterise_boxes(things, 96), "bars": np.zeros(2, np.float32)}
    maps |= {"lines": lines + 0 * X, "detail": 0.5 + 0 * X, "boxes": boxes}
    attention = np.float32(attention / attention.max())
    return Analysis(SOURCE, FeatureMaps(attention, **maps), colour=True)


def measure_box(plan, box):
    """Return the visible fraction of `box`, and the least stretch in it over the greatest."""
    points = np.linspace(box[:2], box[2:], 41)
    mapped = plan.map_points(points)
    is_inside = (mapped >= -0.01) & (mapped <= np.add(plan.size[::-1], 0.01))
    is_visible = is_inside[1:] & is_inside[:-1]
    stretch = (np.diff(mapped, axis=0) / np.diff(points, axis=0))[is_visible]
    shape = stretch.min() / stretch.max() if is_visible.any(axis=0).all() else 1
    return is_visible.mean(axis=0).prod(), shape


def is_intact(plan, box):
    visible, shape = measure_box(plan, box)
    return visible == 1 and shape > 0.97
