"""The pure functions beside JAX's own."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates

import cycle_ir
from benchmarks.measure import time_warm_call
from benchmarks.speed_inputs import SIZES, Inputs, print_comparison
from cycle_ir.warp.sampling import invert_scales


def _warp_by_map_coordinates(
    image: jax.Array, rows: jax.Array, columns: jax.Array, size: tuple[int, int]
) -> jax.Array:
    vertical, horizontal = (
        invert_scales(scales, (jnp.arange(size[axis]) + 0.5) / size[axis]) * image.shape[axis] - 0.5
        for axis, scales in enumerate((rows, columns))
    )
    grid = jnp.meshgrid(vertical, horizontal, indexing="ij")
    return jax.vmap(lambda plane: map_coordinates(plane, grid, 1, "nearest"), 2, 2)(image)


def _add_gradients(warp: Callable[..., jax.Array]) -> Callable[..., Any]:
    return jax.jit(jax.grad(lambda *args: jnp.square(warp(*args)).sum(), (0, 1, 2)))


@jax.jit
def _retarget_image(params: Any, image: jax.Array) -> jax.Array:
    maps: dict[str, Any] = cycle_ir.picture_maps(params, image)
    rows, columns = cycle_ir.cell_scales(source_size=(768, 1024), size=(768, 512), **maps)
    return cycle_ir.grid_warp(image, rows, columns, (768, 512))


def time_pure_functions(inputs: Inputs) -> None:
    scales = jnp.asarray(np.random.default_rng(0).uniform(0.5, 1, (2, 48)))
    for name, (width, height) in SIZES.items():
        image, size = jnp.asarray(inputs.make_image((width, height))) / 255, (height, width // 2)
        same = partial(cycle_ir.grid_warp, size=size, antialias=False)
        peer = partial(_warp_by_map_coordinates, size=size)
        np.testing.assert_allclose(same(image, *scales), peer(image, *scales), atol=2e-3)
        for mode, wrap in (("forward", jax.jit), ("with gradients", _add_gradients)):
            ours, theirs, smooth = (
                time_warm_call(partial(wrap(warp), image, *scales), 5)
                for warp in (same, peer, partial(cycle_ir.grid_warp, size=size))
            )
            print_comparison(f"{name}, `grid_warp` {mode}", ours, "`map_coordinates`", theirs)
            print_comparison("the same, anti-aliased", smooth, "`map_coordinates`", theirs)

    image = jnp.asarray(inputs.make_image(SIZES["1024x768"]))
    ours = time_warm_call(partial(_retarget_image, jax.device_put(cycle_ir.load_network()), image))
    theirs = time_warm_call(partial(jax.image.resize, image, (768, 512, 3), "linear"))
    case = f"1024x768, maps to warp in {jax.default_backend().upper()} memory"
    print_comparison(case, ours, "`jax.image.resize`", theirs)
