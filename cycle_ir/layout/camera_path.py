"""The path of a window through a shot. In NumPy, since a shot has any length.

Costs are (samples, positions) tables, per second. Lengths are fractions of the source's side.
"""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cycle_ir.layout import weights as w


def _find_cheapest_path(
    costs: np.ndarray, compute_transitions: Callable[[int], np.ndarray]
) -> np.ndarray:
    """Run the Viterbi algorithm. `compute_transitions(i)[q, p]` is the cost from p to q at i."""
    total, previous = costs[0].astype(float), np.zeros(costs.shape, np.int16)
    for index in range(1, len(costs)):
        candidates = total + compute_transitions(index)
        previous[index], total = candidates.argmin(axis=1), candidates.min(axis=1) + costs[index]
    path = [total.argmin()]
    for choices in previous[:0:-1]:
        path.append(choices[path[-1]])
    return np.array(path[::-1])


def _erode_costs(costs: np.ndarray, radius: int, axis: int) -> np.ndarray:
    padded = np.pad(costs, [(radius, radius) if n == axis else (0, 0) for n in (0, 1)], "edge")
    return sliding_window_view(padded, 2 * radius + 1, axis).min(axis=-1)


def _track_subject(
    regrets: np.ndarray,
    times: np.ndarray,
    durations: np.ndarray,
    distances: np.ndarray,
    radius: int,
) -> np.ndarray:
    """Return the position of the shot's subject at each sample.

    A subject is a valley of the costs. Following it is a descent, which is free; changing to
    another needs an ascent, which is not. Erosion bridges narrow ridges and missed detections.
    """
    is_allowed = regrets < w.FORBIDDEN
    # No frame counts for more than 1, so that a lasting subject outweighs a striking one.
    scales = np.max(regrets, axis=1, keepdims=True, where=is_allowed, initial=1)
    exact = np.minimum(regrets / scales, 1)
    eroded = _erode_costs(exact, radius, axis=1)
    depths = _erode_costs(eroded - eroded.max(axis=1, keepdims=True), 1, axis=0)
    slopes = np.diff(depths, axis=1, prepend=depths[:, :1])
    ascents, descents = slopes.clip(0).cumsum(axis=1), (-slopes).clip(0).cumsum(axis=1)

    def compute_transitions(index: int) -> np.ndarray:
        up, down = ascents[index], descents[index]
        climb = np.maximum(up[:, None] - up, down - down[:, None])
        excess = np.maximum(distances - w.MAX_SUBJECT_SPEED * (times[index] - times[index - 1]), 0)
        # Moving to where no subject was, or from where none is, is not following one.
        emptiness = np.maximum(eroded[index - 1][:, None], eroded[index])
        return w.SWITCH * (climb + excess) + (w.MOVE + w.SEARCH * emptiness) * distances

    # Some of the exact costs keep the track in the middle of an eroded valley.
    costs = eroded + 0.1 * exact + w.FORBIDDEN * _erode_costs(1.0 * ~is_allowed, radius, 1)
    return _find_cheapest_path(costs * durations[:, None], compute_transitions)


def fit_local_lines(
    path: np.ndarray, times: np.ndarray, deviation: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slope and the RMS error of a line fitted to `path` round each of (S,) `times`.

    Samples are weighted by a Gaussian with the standard `deviation`, in the unit of `times`.
    """
    weights = np.exp(-0.5 * np.square((times[:, None] - times) / deviation))
    weights /= weights.sum(axis=1, keepdims=True)
    offsets = times - (weights @ times)[:, None]
    slopes = (weights * offsets) @ path / ((weights * offsets**2).sum(axis=1) + 1e-3)
    residuals = path - (weights @ path)[:, None] - slopes[:, None] * offsets
    return slopes, np.sqrt((weights * residuals**2).sum(axis=1))


def _compute_lead(subject_path: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return -1..1 for each sample: the direction in which `subject_path` moves, if it does."""
    speeds, _ = fit_local_lines(subject_path, times, w.LEAD_SECONDS)
    return np.sign(speeds) * np.interp(np.abs(speeds), w.LEAD_SPEED, (0, 1))


def _smooth_path(path: np.ndarray, frame_rate: float) -> np.ndarray:
    """Return `path`, one value for each frame, with gradual starts and stops."""
    deviation = w.SMOOTHING_SECONDS * frame_rate
    radius = round(3 * deviation)
    kernel = np.exp(-0.5 * np.square(np.arange(-radius, radius + 1) / deviation))
    # Odd reflection, so that a pan in progress at a cut does not slow down.
    padded = np.pad(path, radius, "reflect", reflect_type="odd")
    return np.convolve(padded, kernel / kernel.sum(), "valid").clip(path.min(), path.max())


def solve_camera_path(
    costs: np.ndarray,
    windows: np.ndarray,
    frame_indices: np.ndarray,
    frame_count: int,
    frame_rate: float,
    *,
    background_path: np.ndarray | None = None,
    initial_centre: float | None = None,
    has_one_subject: bool = False,
) -> np.ndarray:
    """Return the window of each of `frame_count` frames, as a fractional index into `windows`.

    Args:
        costs: (S, P) costs of each window in each sampled frame.
        windows: (P, 2) ascending starts and stops, in 0..1.
        frame_indices: (S,) ascending indices of the sampled frames.
        frame_count: The number of frames of the shot.
        frame_rate: In frames per second.
        background_path: (S,) displacements of the background, or None for no lead room.
        initial_centre: The window's centre just before the first frame, if the shot continues.
        has_one_subject: Whether `costs` follow one subject already, so that none has to be chosen.
    """
    times, centres = frame_indices / frame_rate, windows.mean(axis=1)
    durations = np.diff(np.r_[times[0] - 0.1, (times[1:] + times[:-1]) / 2, times[-1] + 0.1])
    distances, length = np.abs(centres[:, None] - centres), np.diff(windows).mean()
    radius, erosion_radius = (
        min(int((distances[0] <= fraction * length).sum()), len(windows) // 2)
        for fraction in (w.TRACK_RADIUS, w.EROSION_RADIUS)
    )
    regrets = costs - costs.min(axis=1, keepdims=True)
    is_allowed = regrets < w.FORBIDDEN
    if initial_centre is not None:
        regrets[0] += w.FORBIDDEN * (np.abs(centres - initial_centre) > w.TRACK_RADIUS * length)

    if not has_one_subject:
        track = _track_subject(regrets, times, durations, distances, erosion_radius)
        regrets += w.FORBIDDEN * (np.abs(np.arange(len(windows)) - track[:, None]) > radius)
    if background_path is not None:
        best = centres[regrets.argmin(axis=1)]
        lead = _compute_lead(best - background_path, times)[:, None]
        offsets = centres - best[:, None] - w.LEAD_ROOM * length * lead
        regrets += w.LEAD * np.abs(lead * offsets)
    path = _find_cheapest_path(
        regrets * durations[:, None],
        lambda i: distances * (w.MOVE + w.SPEED / (times[i] - times[i - 1]) * distances),
    )

    def interpolate_frames(values: np.ndarray) -> np.ndarray:
        return np.interp(np.arange(frame_count), frame_indices, values)

    first, last = is_allowed.argmax(axis=1), len(windows) - 1 - is_allowed[:, ::-1].argmax(axis=1)
    smoothed = _smooth_path(interpolate_frames(path), frame_rate)
    return smoothed.clip(interpolate_frames(first), interpolate_frames(last)).round(6)
