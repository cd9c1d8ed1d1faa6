"""Moving and scaling the view over a finished warp. For NumPy and JAX arrays alike."""

from typing import Any

from cycle_ir.layout.types import STRIPS, LayoutSolution


def _unpack_axis(solution: LayoutSolution, axis: int) -> tuple[Any, Any, Any]:
    """Return the array module, and for `axis` the strip boundaries in the source and the output."""
    xp = solution.scales.__array_namespace__()
    source = xp.arange(STRIPS + 1, dtype=xp.float32) / STRIPS
    warped = xp.cumulative_sum(solution.scales[axis], include_initial=True)
    start, stop = xp.interp(solution.window[axis], source, warped)
    before, after = solution.padding[axis]
    return xp, source, before + (warped - start) / (stop - start) * (1 - before - after)


def map_spans(solution: LayoutSolution, spans: Any) -> Any:
    """Return the source's (2, N) positions `spans`, y then x, as fractions of the output."""
    axes = [_unpack_axis(solution, axis) for axis in (0, 1)]
    xp = axes[0][0]
    return xp.stack([xp.interp(spans[axis], *axes[axis][1:]) for axis in (0, 1)])


def move_view(solution: LayoutSolution, view: Any, limits: Any) -> LayoutSolution:
    """Return `solution` with another view of the same warp.

    Args:
        solution: A layout.
        view: (2, 2) start and stop, as fractions of the present output. They may lie outside 0..1.
        limits: (2, 2) start and stop of the usable source. What lies beyond becomes padding.
    """
    windows, paddings = [], []
    for axis in (0, 1):
        xp, source, output = _unpack_axis(solution, axis)
        visible = xp.clip(view[axis], *xp.interp(limits[axis], source, output))
        windows.append(xp.interp(visible, output, source))
        paddings.append(xp.abs(visible - view[axis]) / (view[axis, 1] - view[axis, 0]))
    return solution._replace(window=xp.stack(windows), padding=xp.stack(paddings))
