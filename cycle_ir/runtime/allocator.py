"""Adjustments to glibc's allocator. With another C library they have no effect."""

import ctypes
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def _call_glibc(name: str, *arguments: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        getattr(ctypes.CDLL(None), name)(*arguments)


def disable_heap_trimming() -> None:
    """Keep each training step's buffers, which the next step would page in again."""
    for option, value in {_M_TRIM_THRESHOLD: -1, _M_MMAP_MAX: 0, _M_ARENA_MAX: 1}.items():
        _call_glibc("mallopt", option, value)


def release_free_memory() -> None:
    """Return the heap's free pages to the system. A compilation leaves about 200 MB of them."""
    _call_glibc("malloc_trim", 0)


@cache
def raise_mmap_threshold() -> None:
    """Avoid page faults on XLA's scratch buffers in every call, a third of its run time.

    glibc unmaps large blocks when they are freed, until a larger one has been freed.
    """
    bytes(31 << 20)
