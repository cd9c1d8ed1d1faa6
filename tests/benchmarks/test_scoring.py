import numpy as np
import pytest
from PIL import Image

from benchmarks import peers
from benchmarks.annotation_metrics import find_fault
from benchmarks.framing import is_framed
from benchmarks.scoring import score_warp


@pytest.mark.parametrize(
    ("resize", "expected"),
    [
        (peers.run_plain_scaling, (0.5, 0.5, 1, 0.5**0.5)),
        (peers.crop_centre, (0.5, 0, 0.5, 0.5**0.5)),
    ],
)
def test_score_warp_matches_analytic_values(resize, expected):
    left_half = Image.new("L", (96, 48))
    left_half.paste(255, (0, 0, 48, 48))
    assert score_warp(resize(left_half, (48, 48))[1], left_half, (48, 48)) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("map_points", "expected"),
    [
        (lambda points: points - [10, 0], None),
        (lambda points: points - [30, 0], "face cut"),
        (lambda points: points * [0.9, 1], "face deformed"),
        (lambda points: np.maximum(points, 1.2 * points - 8), "face deformed"),
    ],
)
def test_find_fault_matches_analytic_values(map_points, expected):
    assert find_fault(map_points, "face", np.array([20, 20, 60, 60]), (100, 100)) == expected


@pytest.mark.parametrize(("left", "expected"), [(0, False), (15, True), (19.8, False), (30, False)])
def test_is_framed_needs_clearance_at_each_cropped_edge(left, expected):
    box = np.array([20, 0, 60, 60])
    assert is_framed(lambda points: points - [left, 0], box, (200, 100), (50, 100)) == expected
