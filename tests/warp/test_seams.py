import numpy as np
import pytest

from cycle_ir import Plan


def make_scene(channel_count=1):
    """Return 200 columns of level 100, 100 black ones, and 200 of level 200."""
    return np.tile(np.uint8([100, 100, 0, 200, 200]).repeat(100)[:, None], (30, 1, channel_count))


@pytest.mark.parametrize("scale", [0, 1e-6, 0.02, 0.05])
@pytest.mark.parametrize("width", [100, 400, 1000])
@pytest.mark.parametrize("transposed", [False, True])
def test_collapsed_strips_are_replaced_by_cross_fade(scale, width, transposed):
    scene, scales = make_scene(), np.array([1, 1, scale, 1, 1])
    height = 30 * width // 400
    if transposed:
        plan = Plan((500, 30), (width, height), scales, [1])
        line = plan.warp_pixels(scene.swapaxes(0, 1))[:, 0, 0]
    else:
        line = Plan((30, 500), (height, width), [1], scales).warp_pixels(scene)[0, :, 0]
    steps = np.diff(line.astype(int))
    assert 97 <= line.min() <= line.max() <= 206  # no black sliver; Lanczos rings a little
    assert steps.max() < 40  # no hard seam
    assert np.count_nonzero(steps > 3) <= 4 + 0.03 * width


def test_seam_keeps_labels_and_takes_no_colour_from_transparent_side():
    plan = Plan((30, 500), (30, 405), [1], [1, 1, 0.05, 1, 1])
    assert set(plan.warp_pixels(make_scene(), "nearest").ravel()) == {100, 200}
    scene = make_scene(2)
    scene[..., 1] = 255 * (scene[..., 0] == 200)
    colour, alpha = plan.warp_pixels(scene)[0].T
    assert ((alpha > 50) & (alpha < 200)).any()
    assert (colour[alpha > 0] == 200).all()


def test_collapsed_border_is_mirrored():
    line = Plan((30, 300), (30, 204), [1], [0.04, 1, 1]).warp_pixels(make_scene()[:, 200:])[0]
    assert (line == 200).all()


@pytest.mark.parametrize(
    ("scales", "width"),
    [
        ([1, 1, 0.1, 1, 1], 410),  # the paper's least scale
        ([30, 30, 1, 30, 30], 12100),  # a rigid subject in a stretched background
        ([0.05, 0.05, 0.05, 0.05, 1], 120),  # too wide for a seam
    ],
)
def test_visible_strips_are_not_taken_for_seam(scales, width):
    assert Plan((30, 500), (30, width), [1], scales).warp_pixels(make_scene()).min() == 0
