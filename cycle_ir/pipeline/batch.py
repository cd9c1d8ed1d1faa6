"""Retargeting a batch of equal-size images on their own devices, in one compiled call.

The functions for one image mirror the NumPy path, stage by stage; tests compare the two.
"""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec

from cycle_ir.errors import InputError
from cycle_ir.features.extract import picture_maps
from cycle_ir.features.types import FINE_CELLS, FeatureMaps
from cycle_ir.image.pixels import check_pixels, get_white_level
from cycle_ir.image.sizes import Size, is_uniform_scaling
from cycle_ir.layout.options import Layout, Options
from cycle_ir.layout.solve import solve_layout
from cycle_ir.layout.types import LayoutParams
from cycle_ir.models import Params
from cycle_ir.models.registry import get_thumbnail_size
from cycle_ir.pipeline.analysis import resolve_options
from cycle_ir.pipeline.geometry import Geometry, has_flat_border, snap_solution
from cycle_ir.runtime.compilation_cache import use_default_settings
from cycle_ir.warp.device_render import Fill, make_device_thumbnail, pad_image, warp_image
from cycle_ir.warp.margins import parse_rgba


class BatchSettings(NamedTuple):
    """What a compiled call is specialised for, besides the images' shape and type."""

    size: Size
    layout: Layout
    fill: Fill


class LayoutInputs(NamedTuple):
    """The options that may change without a compilation."""

    user_maps: dict[str, Any]
    params: LayoutParams


def resolve_batch_options(source_size: Size, **options: Any) -> tuple[BatchSettings, LayoutInputs]:
    """Split `options`, the fields of `Options`, into their static and their traced part."""
    parsed = Options(**options)
    # Each of these is a step on the host for every image.
    unsupported = {
        "focus": parsed.focus is not None,
        "zoom": parsed.zoom != "none",
        "safe_area": parsed.safe_area is not None,
        "protect='subject'": parsed.protects_subject,
        "protect with layout='crop'": parsed.layout == "crop" and parsed.protect is not None,
    }
    for name, is_set in unsupported.items():
        if is_set:
            raise InputError(f"retarget_batch does not support {name}: use retarget on each image")
    size, user_maps, params = resolve_options(parsed, source_size)
    fill: Fill = None
    if parsed.still_layout == "joint" and parsed.fill != "never":
        fill = parsed.fill if parsed.fill in ("auto", "blur") else parse_rgba(parsed.fill)
    return BatchSettings(size, parsed.still_layout, fill), LayoutInputs(user_maps, params)


def _get_transparent_fraction(image: Array) -> Array:
    """Return the fraction of the border of an (H, W, C) `image` that is transparent."""
    if image.shape[2] not in (2, 4):
        return jnp.float32(0)
    alpha = image[..., -1]
    border = jnp.concatenate([alpha[0], alpha[-1], alpha[:, 0], alpha[:, -1]])
    return jnp.mean(border < get_white_level(image.dtype) / 10)


def extract_maps(params: Params, image: Array) -> FeatureMaps:
    """Return the maps of an (H, W, C) `image`, as `analyse_frame` does."""
    # Reduced precision would move the layout away from the CPU's.
    with jax.default_matmul_precision("highest"):
        thumbnail = make_device_thumbnail(image, get_thumbnail_size(*image.shape[:2]))
        maps = FeatureMaps(**picture_maps(params, thumbnail))
        if image.shape[2] in (2, 4):
            opacity = make_device_thumbnail(image[..., -1:], (FINE_CELLS, FINE_CELLS))[..., 0]
            is_cutout = _get_transparent_fraction(image) > 0.5
            maps = maps._replace(things=jnp.where(is_cutout, opacity > 25, maps.things))
    return maps


def solve_geometry(
    inputs: LayoutInputs, maps: FeatureMaps, source_size: Size, settings: BatchSettings
) -> tuple[Geometry, Array]:
    """Return the geometry that `Analysis.plan` gives, and whether padding extends the border."""
    solution, _ = solve_layout(maps._replace(**inputs.user_maps), inputs.params, settings.layout)
    geometry = snap_solution(solution, source_size, settings.size)
    return geometry, has_flat_border(maps, solution.padding)


def _retarget_image(
    params: Params, inputs: LayoutInputs, image: Array, settings: BatchSettings
) -> Array:
    source_size, fill = (image.shape[0], image.shape[1]), settings.fill
    if is_uniform_scaling(source_size, settings.size):
        geometry = Geometry(jnp.ones((2, 1)), jnp.array([[0.0, 1], [0, 1]]), jnp.zeros((2, 2), int))
        is_flat, fill = jnp.array(False), None
    else:
        maps = extract_maps(params, image)
        geometry, is_flat = solve_geometry(inputs, maps, source_size, settings)
    canvas = warp_image(image, *geometry, settings.size)
    is_transparent = _get_transparent_fraction(image) > 0
    return pad_image(canvas, geometry.margins, is_flat, is_transparent, image.dtype, fill)


@lru_cache(maxsize=64)
def _make_batch_function(settings: BatchSettings, sharding: NamedSharding | None) -> Any:
    def retarget_images(params: Params, inputs: LayoutInputs, images: Array) -> tuple[Array, Array]:
        outputs = jax.vmap(partial(_retarget_image, params, inputs, settings=settings))(images)
        return outputs, jnp.stack([images.min(axis=(1, 2, 3)), images.max(axis=(1, 2, 3))], axis=1)

    if sharding is None:
        return jax.jit(retarget_images)
    # Each device runs the whole program on its own images, so nothing is communicated.
    in_specs = PartitionSpec(), PartitionSpec(), sharding.spec
    return jax.jit(
        jax.shard_map(
            retarget_images,
            mesh=sharding.mesh,
            in_specs=in_specs,
            out_specs=sharding.spec,
            check_vma=False,
        )
    )


def _check_batch(images: Any) -> None:
    if isinstance(images, jax.core.Tracer):
        raise InputError(
            "images must be a concrete array: under jit, compose picture_maps, cell_scales and "
            "grid_warp"
        )
    if not isinstance(images, np.ndarray | Array):
        raise InputError(f"images must be a NumPy or JAX array, not {type(images).__name__}")
    if images.ndim != 4 or not images.size or images.shape[3] > 4:
        raise InputError(
            f"images must have shape (N, H, W, C) with C from 1 to 4, not {images.shape}"
        )
    check_pixels(np.zeros((1, 1, 1), images.dtype))


def _shard_over_batch(images: Array) -> tuple[Array, NamedSharding | None]:
    """Return `images` sharded over N alone, and that sharding, or None for a single device."""
    if not isinstance(images.sharding, NamedSharding):
        return images, None
    sharding = NamedSharding(images.sharding.mesh, PartitionSpec(*tuple(images.sharding.spec)[:1]))
    return jax.device_put(images, sharding), sharding


class BatchRetargeter:
    """Holds a network's parameters, copied once to each device or mesh that they are used on."""

    def __init__(self, params: Params) -> None:
        self._params = params
        self._replicas: dict[Any, Params] = {}

    def _get_params(self, images: Array, sharding: NamedSharding | None) -> Params:
        target = NamedSharding(sharding.mesh, PartitionSpec()) if sharding else images.sharding
        if target not in self._replicas:
            self._replicas[target] = jax.device_put(self._params, target)
        return self._replicas[target]

    def retarget_batch(self, images: Any, **options: Any) -> Any:
        """See `Retargeter.retarget_batch`."""
        _check_batch(images)
        settings, inputs = resolve_batch_options(images.shape[1:3], **options)
        is_translucent = isinstance(settings.fill, tuple) and settings.fill[3] < 255
        if is_translucent and images.shape[3] in (1, 3):
            raise InputError(f"fill {options['fill']!r} is translucent, but images have no alpha")
        with use_default_settings():
            batch, sharding = _shard_over_batch(jnp.asarray(images))
            function = _make_batch_function(settings, sharding)
            outputs, value_ranges = function(self._get_params(batch, sharding), inputs, batch)
            if jnp.issubdtype(batch.dtype, jnp.floating):  # only this waits for the device
                for shard in value_ranges.addressable_shards:
                    check_pixels(np.asarray(shard.data, np.float32)[..., None])
            return outputs if isinstance(images, Array) else np.array(outputs, images.dtype)
