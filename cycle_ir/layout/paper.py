"""The paper's rule for turning attention into scales."""

from cycle_ir.layout.arrays import Array, get_namespace

MIN_SCALE = 0.1  # keeps a strip with no attention from vanishing


def compute_paper_scales(attention: Array, zoom: Array) -> tuple[Array, Array]:
    """Return row and column scales: S to shrink, 2 - S to enlarge, and 1 for an unchanged axis.

    S is a strip's mean of the (h, w) `attention`, plus MIN_SCALE. `zoom` is (2,): the output's
    height and width over the source's.
    """
    xp = get_namespace(attention, zoom)

    def compute_axis_scales(axis: int) -> Array:
        shrink, factor = attention.mean(axis=1 - axis) + MIN_SCALE, xp.asarray(zoom)[axis]
        return xp.where(factor < 1, shrink, xp.where(factor > 1, 2 - shrink, 1))

    return compute_axis_scales(0), compute_axis_scales(1)
