"""`jax.jit` that keeps its machine code on disk, so a new process need not trace or compile.

JAX's own persistent cache is a global setting, has no size cap by default, and still traces
every function, which for the network means importing Flax.
"""

import hashlib
import os
import pickle
import platform
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import serialize_executable

from cycle_ir.runtime.allocator import raise_mmap_threshold, release_free_memory
from cycle_ir.runtime.fork_guard import check_jax_can_run
from cycle_ir.runtime.storage import get_cache_directory, write_atomically
from cycle_ir.runtime.threads import count_cores

MAX_FILES = 128
PACKAGE = Path(__file__).parents[1]
# Any other package, a new one too, may contain code that a compiled program runs.
NEVER_COMPILED = {"cli", "editor", "io", "training"}
_CPU_OPTIONS: dict[str, Any] = {
    # Our loops are too short to amortise waking another thread.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    # Only convolutions go to YNNPACK: it splits even small matrix products among threads.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_CONVOLUTION",
    # The rest nearly halve the time of compiling, and the programs run as fast.
    "xla_backend_optimization_level": 1,
    "xla_cpu_parallel_codegen_split_count": 2 * count_cores(),
}


def _read_processor_features() -> object:
    """Return every CPU feature flag, since XLA uses more than a baseline such as x86-64-v3."""
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        return next((line for line in lines if line.startswith(("flags", "Features"))), None)
    return platform.processor(), np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]


@cache
def _describe_environment() -> str:
    """Return everything that machine code depends on, except the function and its arguments."""
    device = jax.local_devices()[0]
    sources = sorted(
        path
        for path in PACKAGE.rglob("*.py")
        if path.relative_to(PACKAGE).parts[0] not in NEVER_COMPILED
    )
    return repr(
        [
            hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest(),
            (jax.__version__, jax.lib.__version__, platform.python_version()),
            (device.device_kind, device.client.platform_version, platform.machine()),
            _read_processor_features(),
            os.environ.get("XLA_FLAGS"),
        ]
    )


def _is_private(directory: Path) -> bool:
    """Create `directory`; return whether only this user and root can write code into it."""
    with suppress(OSError):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = directory.stat()
        return os.name == "nt" or (status.st_uid in (0, os.getuid()) and not status.st_mode & 0o022)
    return False


def _deserialise_executable(data: bytes, device: Any) -> Any:
    code, inputs, outputs = pickle.loads(data)
    return serialize_executable.deserialize_and_load(
        code, inputs, outputs, execution_devices=[device]
    )


def _load_or_compile(function: Callable[..., Any], args: tuple[Any, ...], key: str) -> Any:
    raise_mmap_threshold()
    directory = get_cache_directory() / "compiled"
    path = directory / hashlib.sha256((_describe_environment() + key).encode()).hexdigest()[:32]
    device = jax.local_devices()[0]
    if usable := _is_private(directory):
        with suppress(Exception):  # absent or damaged: compile it again
            stored = path.read_bytes()
            if hashlib.sha256(stored[32:]).digest() == stored[:32]:
                return _deserialise_executable(stored[32:], device)
    with jax.default_device(device):
        lowered = jax.jit(function).lower(*args)
        executable = lowered.compile(_CPU_OPTIONS if device.platform == "cpu" else None)
    if usable:
        with suppress(OSError, ValueError, jax.errors.JaxRuntimeError):  # a cache is optional
            data = pickle.dumps(serialize_executable.serialize(executable))
            # An executable from JAX's own cache can serialise without its kernels. It then raises.
            if jax.config.values["jax_compilation_cache_dir"]:
                jax.block_until_ready(_deserialise_executable(data, device)(*args))
            write_atomically(path, hashlib.sha256(data).digest() + data)
            for stale_path in sorted(directory.iterdir(), key=os.path.getmtime)[:-MAX_FILES]:
                stale_path.unlink()
    release_free_memory()
    return executable


@contextmanager
def use_default_settings() -> Iterator[None]:
    """Restore JAX's default settings in this thread, whatever the caller has configured."""
    check_jax_can_run()
    with (
        jax.enable_x64(False),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.disable_jit(False),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        jax.default_matmul_precision(None),
        jax.transfer_guard("allow"),
    ):
        yield


def put_on_device(arrays: Any) -> Any:
    """Transfer the pytree `arrays` to the default device, so that later calls need not."""
    with use_default_settings():
        return jax.device_put(arrays, jax.local_devices()[0])


def jit_with_disk_cache(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function`. Positional arguments are pytrees of arrays; keywords are static."""
    executables: dict[Any, Any] = {}
    lock = threading.Lock()

    @wraps(function)
    def call_executable(*args: Any, **static: Any) -> Any:
        leaves, structure = jax.tree.flatten(args)
        shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
        key = (
            function.__module__,
            function.__qualname__,
            structure,
            shapes,
            tuple(static.items()),
        )
        with use_default_settings():
            if key not in executables:
                with lock:
                    if key not in executables:
                        executables[key] = _load_or_compile(
                            partial(function, **static), args, repr(key)
                        )
            return executables[key](*args)

    return call_executable
