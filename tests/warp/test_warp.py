from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import map_coordinates

from cycle_ir import Plan, grid_warp
from cycle_ir.runtime import compilation_cache, threads
from cycle_ir.warp import tiles
from cycle_ir.warp.sampling import compute_footprints
from tests.helpers.gradients import assert_gradient_matches_finite_differences

pytestmark = pytest.mark.usefixtures("quick_compilation")

PILLOW_FILTERS = {"bilinear": Image.BILINEAR, "cubic": Image.BICUBIC, "lanczos": Image.LANCZOS}


def warp_in_tiles(pixels, rows, columns, size, filter="lanczos", **fields):
    return Plan(pixels.shape[:2], size, rows, columns, **fields).warp_pixels(pixels, filter)


def compute_source_positions(scales, source_length, length):
    edges = np.r_[0, np.cumsum(scales)] / np.sum(scales) * length
    return (
        np.interp(np.arange(length) + 0.5, edges, np.linspace(0, source_length, len(edges))) - 0.5
    )


@pytest.mark.parametrize("filter", PILLOW_FILTERS)
@pytest.mark.parametrize("size", [(15, 20), (61, 90), (1, 1)])
def test_grid_warp_matches_pillow_for_uniform_scales(rng, filter, size):
    image = rng.random((37, 53), np.float32)
    expected = Image.fromarray(image).resize(size[::-1], PILLOW_FILTERS[filter])
    warped = grid_warp(image, np.ones(5), np.ones(3), size, filter=filter)
    np.testing.assert_allclose(warped, expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_grid_warp_matches_scipy_for_random_scales(seed):
    rng = np.random.default_rng(seed)
    image, rows, columns = rng.random((23, 31)), rng.uniform(0.1, 2, 6), rng.uniform(0.1, 2, 50)
    grid = np.meshgrid(
        compute_source_positions(rows, 23, 40),
        compute_source_positions(columns, 31, 17),
        indexing="ij",
    )
    expected = map_coordinates(image, grid, order=1, mode="nearest")
    np.testing.assert_allclose(
        grid_warp(image, rows, columns, (40, 17), antialias=False), expected, atol=1e-4
    )


@pytest.mark.parametrize("seed", range(10))
def test_grid_warp_is_monotonic_for_any_traced_scales(seed):
    scales = np.random.default_rng(seed).normal(size=9) ** 3 * (seed > 0)
    ramp = np.arange(90.0)[None]
    warped = jax.jit(grid_warp, static_argnums=3)(ramp, np.ones(1), scales, (1, 40))
    assert (np.diff(warped[0]) >= -1e-4).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 200, 1), (7, 5, 9)])
def test_grid_warp_returns_requested_size(shape):
    warped = grid_warp(np.full(shape, 200, np.uint8), np.arange(1, 9), np.ones(3), (11, 4))
    np.testing.assert_array_equal(warped, np.full((11, 4, *shape[2:]), 200, np.uint8), strict=True)


@pytest.mark.parametrize("seed", range(10))
def test_grid_warp_omits_zero_scale_strips(seed):
    rng = np.random.default_rng(seed)
    columns = np.r_[np.zeros(90), rng.uniform(0.4, 1, 300), np.zeros(90)]
    borders = np.r_[np.ones(80), np.zeros(320), np.ones(80)][None]
    assert not grid_warp(borders, np.ones(1), columns, (1, 240)).any()
    assert (
        jax.jit(compute_footprints)(jnp.asarray(columns), jnp.arange(240), 480, 240)[1].max() < 2.5
    )


def test_grid_warp_antialiases_compressed_strip():
    stripes = np.tile([0.0, 1.0], (1, 200))
    warp = partial(grid_warp, stripes, np.ones(1), np.array([1, 0.27]), (1, 250))
    assert np.ptp(warp()[0, 205:-3]) < 0.05
    assert np.ptp(warp(antialias=False)[0, 205:-3]) > 0.5


def test_grid_warp_under_vmap_matches_loop(rng):
    batch = rng.random((3, 9, 13, 2)), rng.uniform(0.2, 1, (3, 4)), rng.uniform(0.2, 1, (3, 5))
    batch[1][0], batch[1][1] = 1, [1, 1, 0.15, 1]  # one needs few taps, and one all of them
    warp = partial(grid_warp, size=(7, 15))
    expected = [warp(*one) for one in zip(*batch, strict=True)]
    np.testing.assert_allclose(jax.jit(jax.vmap(warp))(*batch), expected, atol=1e-5)


@pytest.mark.parametrize("filter", ["bilinear", "lanczos"])
@pytest.mark.parametrize("identity", [True, False])
def test_grid_warp_gradients_match_finite_differences(rng, filter, identity):
    image = rng.random((12, 18))
    scales = [np.ones(n) if identity else rng.uniform(0.5, 1, n) for n in (3, 6)]
    size = (12, 18) if identity else (15, 8)
    assert_gradient_matches_finite_differences(
        partial(grid_warp, size=size, filter=filter), [image, *scales], rng
    )


def test_identity_warp_is_exact_and_has_gradient_in_float32(rng):
    image, scales = rng.random((30, 700), np.float32), jnp.full(7, 0.3)
    warped, pullback = jax.vjp(lambda s: grid_warp(image, s, s, image.shape), scales)
    np.testing.assert_allclose(warped, image, atol=1e-5)
    assert np.abs(pullback(warped)[0]).min() > 1e-3


def test_pure_functions_import_only_jax(python):
    code = "from cycle_ir import grid_warp, grid_unwarp, warp_points, cell_scales"
    code += "; import sys; print(*sys.modules)"
    modules = set(python("-c", code, text=True, check=True).stdout.split())
    assert "jax" in modules
    assert not {"flax", "orbax", "PIL"} & modules


@pytest.mark.parametrize("filter", ["nearest", "bilinear", "lanczos"])
@pytest.mark.parametrize("size", [(290, 500), (401, 1900)])
def test_tiles_match_grid_warp(rng, filter, size):
    image = rng.random((300, 1100, 3), np.float32)
    rows, columns = rng.uniform(0.5, 1, (2, 480)).astype(np.float32)
    columns[:50] = 0
    expected = np.clip(grid_warp(image, rows, columns, size, filter=filter), 0, 1)
    assert (
        np.abs(warp_in_tiles(image, rows, columns, size, filter) - expected) > 2e-3
    ).mean() < 0.002


@pytest.mark.parametrize("channels", [1, 2, 3, 5])
def test_tiles_join_copied_and_filtered_spans_without_seam(rng, channels):
    image = rng.integers(0, 65536, (400, 1200, channels), np.uint16)
    image[..., 1:2] = 65535
    rows, columns = np.array([1, 0.5, 1, 1]), np.array([0, 1, 0.4, 1, 1.6, 0.5])
    warped = warp_in_tiles(image, rows, columns, (350, 900))
    expected = grid_warp(image, rows, columns, (350, 900), filter="lanczos")
    assert np.abs(warped - np.asarray(expected, float)).max() < 40
    np.testing.assert_array_equal(warped[150:, 280:480], image[200:, 600:800])


def test_tiles_skip_cropped_pixels_and_copy_plain_crop(rng, monkeypatch):
    image, read = rng.integers(0, 256, (50, 1000, 3), np.uint16), []
    monkeypatch.setattr(
        tiles, "_read_tile", lambda *a, f=tiles._read_tile: read.append(a[2]) or f(*a)
    )
    crop = warp_in_tiles(image, [1], [1], (50, 300), window=(0, 1, 0.1, 0.4))
    np.testing.assert_array_equal(crop, image[:, 100:400])
    assert not read
    warp_in_tiles(image, [1], [1], (50, 200), window=(0, 1, 0.1, 0.4))
    assert 70 < min(part.start for part in read) < max(part.stop for part in read) < 430


def test_tiles_give_same_output_for_rotated_views_and_threads(rng, monkeypatch):
    rotated = rng.integers(0, 256, (500, 400, 3), np.uint8).swapaxes(0, 1)[::-1]
    expected = warp_in_tiles(rotated.copy(), [1, 0.5], [1, 0.7], (300, 425))
    monkeypatch.setattr(tiles, "_VALUES_PER_THREAD", 1)
    monkeypatch.setattr(threads, "count_cores", lambda: 3)
    np.testing.assert_array_equal(warp_in_tiles(rotated, [1, 0.5], [1, 0.7], (300, 425)), expected)
    with pytest.raises(ZeroDivisionError):
        threads.run_in_threads(lambda job: 1 / job, [1, 2, 0, 3], 3)


@pytest.mark.parametrize("size", [(30, 40), (900, 13), (2, 3), (1, 1)])
def test_tiles_match_pillow_for_large_reductions(photo, size):
    large = Image.fromarray(photo).resize((2400, 900))
    expected = np.asarray(large.resize(size[::-1], Image.LANCZOS), float)
    assert np.abs(warp_in_tiles(np.asarray(large), [1], [1], size) - expected).mean() < 0.5


def test_retarget_compiles_nothing_for_new_sizes(rng, retargeter, monkeypatch):
    retargeter.retarget(rng.integers(0, 255, (300, 400, 3), np.uint8), width=200)
    monkeypatch.setattr(
        compilation_cache, "_load_or_compile", lambda *_: pytest.fail("compiled again")
    )
    image = rng.integers(0, 255, (913, 1201, 3), np.uint8)
    assert retargeter.retarget(image, width=777, height=1500, keep=0.8).shape == (1500, 777, 3)
