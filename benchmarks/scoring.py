"""How much a resize harms an image, from where it sends a grid of points."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

CELLS = 48


class Score(NamedTuple):
    subject_damage: float
    visible_distortion: float
    frame_kept: float
    subject_size: float


def make_grid_corners(size: tuple[int, int]) -> np.ndarray:
    """(CELLS + 1, CELLS + 1, 2) points (x, y) over an image of (width, height)."""
    return np.stack(np.meshgrid(*(np.linspace(0, side, CELLS + 1) for side in size)), axis=-1)


def compute_box_average(weights: Image.Image, shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(
        weights.convert("F").resize((shape[1], shape[0]), Image.Resampling.BOX), float
    )


def compute_correlation(attention: np.ndarray, weights: Image.Image) -> float:
    return np.corrcoef(attention.ravel(), compute_box_average(weights, attention.shape).ravel())[
        0, 1
    ]


def score_warp(mapped: np.ndarray, weights: Image.Image, size: tuple[int, int]) -> Score:
    """Score the `mapped` grid corners in an output of `size`, which is (width, height)."""
    horizontal, vertical = np.diff(mapped, axis=1), np.diff(mapped, axis=0)
    horizontal = (horizontal[1:] + horizontal[:-1]) / 2 * CELLS / weights.width
    vertical = (vertical[:, 1:] + vertical[:, :-1]) / 2 * CELLS / weights.height
    longer, shorter = np.moveaxis(
        np.linalg.svdvals(np.stack([horizontal, vertical], axis=-1)), -1, 0
    )

    centre = (mapped[1:, 1:] + mapped[1:, :-1] + mapped[:-1, 1:] + mapped[:-1, :-1]) / 4
    kept = ((centre >= 0) & (centre <= size)).all(axis=-1) & (shorter > 1e-9)
    distortion = np.where(kept, 1 - shorter / np.maximum(longer, 1e-9), 1)
    area = kept * longer * shorter
    weight = compute_box_average(weights, kept.shape)
    return Score(
        float(np.average(distortion, weights=weight)),
        float(np.average(distortion, weights=area)),
        float(kept.mean()),
        float(np.sqrt(np.average(area, weights=weight))),
    )


def get_split_index(directory: Path, index: int) -> int:
    """Return 0 for the tuning half of a set, or 1. The designs repeat every eight."""
    return (index // 8 if directory.name == "designs" else index) % 2


def list_crop_sizes(
    size: tuple[int, int], aspect_ratios: tuple[float, ...]
) -> list[tuple[int, int]]:
    """Return `size`, (width, height), shortened to each aspect ratio that differs by a tenth."""
    width, height = size
    return [
        (min(width, round(height * ratio)), min(height, round(width / ratio)))
        for ratio in aspect_ratios
        if abs(np.log(ratio * height / width)) > 0.1
    ]
