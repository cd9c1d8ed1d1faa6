import numpy as np
import pytest

from cycle_ir.layout.camera_path import solve_camera_path

STARTS = np.linspace(0, 0.7, 141)
WINDOWS, CENTRES = np.stack([STARTS, STARTS + 0.3], axis=1), STARTS + 0.15
FRAME_INDICES = np.arange(0, 241, 6)
TIMES = FRAME_INDICES / 24


def make_costs(positions, weights=1):
    """Return the cost of omitting a subject of width 0.1, and of not centring it."""
    offsets = np.abs(CENTRES - np.broadcast_to(positions, TIMES.shape)[:, None])
    return np.reshape(weights, (-1, 1)) * (np.interp(offsets, (0.1, 0.2), (0, 1)) + 0.1 * offsets)


def solve_centres(costs, **options):
    path = solve_camera_path(costs, WINDOWS, FRAME_INDICES, 241, 24, **options)
    return np.interp(path, np.arange(len(CENTRES)), CENTRES)[FRAME_INDICES]


def test_path_stays_with_its_subject_when_a_stronger_one_passes():
    rival = make_costs(0.8, 3 * (np.abs(TIMES - 5) < 1.5))
    dropouts = FRAME_INDICES % 60 != 0
    assert solve_centres(make_costs(0.25, dropouts) + rival) == pytest.approx(0.25, abs=0.02)


def test_path_follows_a_subject_that_turns_back_or_is_replaced():
    positions = np.interp(TIMES, (0, 3, 6), (0.2, 0.8, 0.2))
    assert solve_centres(make_costs(positions)) == pytest.approx(positions, abs=0.11)
    centres = solve_centres(make_costs(np.where(TIMES < 5, 0.2, 0.8)))
    assert centres[[0, -1]] == pytest.approx([0.2, 0.8], abs=0.03)


@pytest.mark.parametrize("direction", [-1, 1])
def test_path_leaves_room_ahead_of_a_subject_that_the_camera_tracks(direction):
    centres = solve_centres(make_costs(0.5), background_path=-0.3 * direction * TIMES)
    assert centres == pytest.approx(0.5 + 0.03 * direction, abs=0.011)


def test_smoothing_never_enters_a_forbidden_window():
    positions = np.where(FRAME_INDICES == 120, 0.6, 0.5)
    costs = 1000.0 * (np.abs(CENTRES - positions[:, None]) > 0.021)
    assert solve_centres(costs) == pytest.approx(positions, abs=0.021)


def test_path_continues_with_the_subject_of_the_previous_segment():
    costs = make_costs(0.2) + make_costs(0.8, 1.2)
    assert solve_centres(costs)[-1] > 0.7
    assert solve_centres(costs, initial_centre=0.2).max() < 0.35
