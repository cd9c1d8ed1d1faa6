"""The programs' accelerator settings. The library leaves these to its caller."""

import os

# Starting CUDA takes seconds, and a GPU saves at most the network's few milliseconds per image.
MIN_ACCELERATED_IMAGE_COUNT = 500


def configure_accelerator(image_count: int | None = None) -> None:
    """Allocate GPU memory on demand, and use only the CPU if `image_count` is small.

    Call it before JAX is imported. `image_count` is None for a server or a clip. Variables that
    are already set in the environment take precedence.
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if image_count is not None and image_count < MIN_ACCELERATED_IMAGE_COUNT:
        os.environ.setdefault("JAX_PLATFORMS", "cpu")
