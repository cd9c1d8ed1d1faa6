"""`warp_points` and `grid_unwarp`, on seeded random layouts."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.interpolate import interp1d
from scipy.ndimage import map_coordinates

from cycle_ir import InputError, Plan, grid_unwarp, grid_warp, warp_points
from tests.helpers.gradients import assert_gradient_matches_finite_differences

pytestmark = pytest.mark.usefixtures("quick_compilation")

SOURCE_SIZE, SIZE = (24, 36), (30, 20)
SEEDS = range(20)


def draw_scales(rng, count=12):
    """Return random scales with up to 2 cropped strips at each end, and perhaps a removed one."""
    scales = np.float32(rng.uniform(0.3, 2, count))
    scales[: rng.integers(3)] = scales[count - rng.integers(3) :] = 0
    scales[rng.integers(4, 8)] *= rng.integers(2)
    return scales


def map_positions(positions, scales, source_length, length):
    """Map one axis by SciPy, with the knots of the cropped ends left out."""
    first, last = np.flatnonzero(scales)[[0, -1]]
    source = np.linspace(0, source_length, len(scales) + 1)
    output = np.r_[0, np.cumsum(scales)] / scales.sum() * length
    knots = slice(first, last + 2)
    return interp1d(source[knots], output[knots], fill_value="extrapolate")(positions)


def test_warp_points_matches_scipy_and_plan():
    compiled = jax.jit(warp_points)  # the sizes are traced too
    for rng in map(np.random.default_rng, SEEDS):
        rows, columns = draw_scales(rng), draw_scales(rng)
        points = rng.uniform(-5, 40, (3, 10, 2))
        actual = compiled(points, rows, columns, SOURCE_SIZE, SIZE)
        x = map_positions(points[..., 0], columns, SOURCE_SIZE[1], SIZE[1])
        y = map_positions(points[..., 1], rows, SOURCE_SIZE[0], SIZE[0])
        np.testing.assert_allclose(actual, np.dstack([x, y]), atol=1e-4)
        plan = Plan(SOURCE_SIZE, SIZE, rows, columns)
        np.testing.assert_allclose(actual, plan.map_points(points), atol=1e-4)


def test_grid_unwarp_matches_scipy_and_is_zero_where_cropped():
    compiled = jax.jit(partial(grid_unwarp, source_size=SOURCE_SIZE, antialias=False))
    for rng in map(np.random.default_rng, SEEDS):
        warped, rows, columns = 1 + rng.random(SIZE), draw_scales(rng), draw_scales(rng)
        y, x = (
            map_positions(np.arange(source_length) + 0.5, scales, source_length, length) - 0.5
            for scales, source_length, length in zip(
                (rows, columns), SOURCE_SIZE, SIZE, strict=True
            )
        )
        expected = map_coordinates(
            warped, np.meshgrid(y, x, indexing="ij"), order=1, mode="nearest"
        )
        expected *= np.outer(rows.repeat(2) > 0, columns.repeat(3) > 0)
        np.testing.assert_allclose(compiled(warped, rows, columns), expected, atol=1e-4)


def test_grid_unwarp_restores_smooth_image_and_antialiases(rng):
    def restore_image(image, rows, columns):
        return grid_unwarp(grid_warp(image, rows, columns, (1, 300)), rows, columns, image.shape)

    image, rows = np.sin(np.arange(120) / 10)[None], np.ones(1)
    restored = jax.jit(jax.vmap(restore_image, (None, None, 0)))(
        image, rows, rng.uniform(0.5, 1, (8, 6))
    )
    assert np.abs(restored - image[None])[..., 2:-2].max() < 0.02
    stripes = np.tile(np.uint8([0, 200]), (1, 150))
    unwarped = jax.jit(partial(grid_unwarp, source_size=(1, 50)))(stripes, rows, np.array([1, 2]))
    assert unwarped.dtype == np.uint8
    assert np.abs(np.int32(unwarped)[0, 1:-1] - 100).max() <= 1


def test_inverse_gradients_match_finite_differences(rng):
    def compute_outputs(image, points, rows, columns):
        restored = grid_unwarp(image, rows, columns, (7, 5))
        return jnp.append(restored, warp_points(points, rows, columns, (7, 5), (6, 9)))

    arguments = [rng.random((6, 9)), rng.uniform(0, 5, (4, 2)), *rng.uniform(0.5, 1, (2, 3))]
    assert_gradient_matches_finite_differences(compute_outputs, arguments, rng)


@pytest.mark.parametrize(
    "call",
    [
        lambda rows: grid_warp(np.ones((4, 4)), rows, np.ones(2), (2, 2)),
        lambda rows: grid_unwarp(np.ones((4, 4)), rows, np.ones(2), (2, 2)),
        lambda rows: warp_points(np.ones(2), rows, np.ones(2), (4, 4), (2, 2)),
    ],
)
@pytest.mark.parametrize("rows", [[1, -1], [0, 0], [1, np.nan], [1, np.inf], [[1]], []])
def test_pure_functions_reject_invalid_concrete_scales(call, rows):
    with pytest.raises(InputError, match=r"^rows must"):
        call(np.array(rows))


@pytest.mark.parametrize(("function", "name"), [(grid_warp, "size"), (grid_unwarp, "source_size")])
def test_pure_functions_reject_traced_or_invalid_size(function, name):
    arguments = np.ones((4, 4)), np.ones(2), np.ones(2)
    with pytest.raises(InputError, match=f"^{name} .* cannot be traced"):
        jax.jit(function)(*arguments, (2, 2))
    for size in (2, (2.5, 2), (0, 2), (2, 2, 2)):
        with pytest.raises(InputError, match=f"^{name} must be"):
            function(*arguments, size)
