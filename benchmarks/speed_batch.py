"""The timed tasks of `benchmarks.accelerator` for inference.

Each generator yields None once it has compiled, then its rows, and last its output images.
"""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image

import cycle_ir
from benchmarks.measure import time_warm_call
from cycle_ir.image.sizes import Size
from cycle_ir.io.discovery import find_pictures
from cycle_ir.models.registry import get_thumbnail_size
from cycle_ir.pipeline import batch
from cycle_ir.warp.device_render import make_device_thumbnail, pad_image, warp_image

Rows = Iterator[list[object] | np.ndarray | None]
_OPTIONS: dict[str, Any] = {"width": "50%"}


def load_images(directory: str, count: int, size: Size) -> np.ndarray:
    """Return (count, *size, 3) uint8: the first images of `directory`, repeated if too few."""
    names, images = list(find_pictures(Path(directory))), []
    for index in range(count):
        with Image.open(Path(directory, names[index % len(names)])) as image:
            images.append(np.asarray(image.convert("RGB").resize(size[::-1])))
    return np.stack(images)


def _time_calls(calls: dict[str, Any], image_count: int) -> Rows:
    for name, call in calls.items():
        milliseconds = 1000 * time_warm_call(call)
        yield [name, milliseconds, milliseconds / image_count]


def time_batch(directory: str, count: int, size: Size) -> Rows:
    """Time `retarget_batch`, and compare its outputs with those of `retarget`."""
    images = load_images(directory, count, size)
    retarget: Any = partial(cycle_ir.Retargeter().retarget_batch, **_OPTIONS)
    calls = {
        "`retarget_batch`, in device memory": partial(retarget, jax.device_put(images)),
        "`retarget_batch`, NumPy in and out": partial(retarget, images),
    }
    start = time.perf_counter()
    outputs = retarget(images)
    first_call = 1000 * (time.perf_counter() - start)
    yield None
    yield from _time_calls(calls, count)
    yield ["`retarget_batch`, the first call", first_call, ""]
    yield outputs


def time_batch_stages(directory: str, count: int, size: Size) -> Rows:
    """Time the stages of `retarget_batch`, each compiled apart."""
    images = jax.device_put(load_images(directory, count, size))
    settings, inputs = batch.resolve_batch_options(size, **_OPTIONS)
    params, inputs = jax.device_put((cycle_ir.load_network(), inputs))
    calls = {}

    def run_stage(name: str, function: Any, shared: tuple[Any, ...], *batched: Any) -> Any:
        in_axes = (None,) * len(shared) + (0,) * len(batched)
        calls[f"Stage: {name}"] = call = partial(
            jax.jit(jax.vmap(function, in_axes)), *shared, *batched
        )
        return jax.block_until_ready(call())

    run_stage(
        "thumbnail", partial(make_device_thumbnail, size=get_thumbnail_size(*size)), (), images
    )
    maps = run_stage("thumbnail and maps", batch.extract_maps, (params,), images)
    solve = partial(batch.solve_geometry, source_size=size, settings=settings)
    geometry, is_flat = run_stage("layout", solve, (inputs,), maps)
    canvas = run_stage("warp", partial(warp_image, size=settings.size), (), images, *geometry)
    pad = partial(pad_image, dtype=images.dtype, fill=settings.fill, is_transparent=np.False_)
    run_stage("padding", pad, (), canvas, geometry.margins, is_flat)
    yield None
    yield from _time_calls(calls, count)


def time_single_image(directory: str, count: int, size: Size) -> Rows:
    """Time `retarget` on one NumPy image, with the network and layout on the default device."""
    images = load_images(directory, count, size)
    start = time.perf_counter()
    platform = jax.default_backend().upper()
    start_up = 1000 * (time.perf_counter() - start)
    retarget = partial(cycle_ir.Retargeter().retarget, **_OPTIONS)
    outputs = np.stack([retarget(image) for image in images])
    yield None
    yield from _time_calls({f"`retarget`, one image, {platform}": partial(retarget, images[0])}, 1)
    yield [f"Starting JAX's {platform} backend", start_up, ""]
    yield outputs
