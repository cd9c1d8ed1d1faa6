"""Content-aware image resizing: Cycle-IR in JAX.

Names load on first use, so that the warp alone brings in nothing but JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import cycle_ir.runtime.fork_guard  # noqa: F401 (it must see forks that come before our first call)

if TYPE_CHECKING:
    from cycle_ir.errors import InputError
    from cycle_ir.features.extract import picture_maps
    from cycle_ir.features.lines import line_map
    from cycle_ir.layout.scales import cell_scales
    from cycle_ir.models.attention import attention_map
    from cycle_ir.models.irnet_weights import load_params
    from cycle_ir.models.registry import load_network
    from cycle_ir.pipeline.analysis import Analysis
    from cycle_ir.pipeline.plan import Plan
    from cycle_ir.pipeline.retargeter import Retargeter, retarget
    from cycle_ir.warp.grid import grid_unwarp, grid_warp, warp_points

__version__ = "0.2.0"
__all__ = [
    "Analysis",
    "InputError",
    "Plan",
    "Retargeter",
    "attention_map",
    "cell_scales",
    "grid_unwarp",
    "grid_warp",
    "line_map",
    "load_network",
    "load_params",
    "picture_maps",
    "retarget",
    "warp_points",
]

_MODULES = {
    "Analysis": "pipeline.analysis",
    "InputError": "errors",
    "Plan": "pipeline.plan",
    "Retargeter": "pipeline.retargeter",
    "attention_map": "models.attention",
    "cell_scales": "layout.scales",
    "grid_unwarp": "warp.grid",
    "grid_warp": "warp.grid",
    "line_map": "features.lines",
    "load_network": "models.registry",
    "load_params": "models.irnet_weights",
    "picture_maps": "features.extract",
    "retarget": "pipeline.retargeter",
    "warp_points": "warp.grid",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
