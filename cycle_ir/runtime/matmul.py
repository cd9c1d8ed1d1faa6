"""Matrix products that do not wake the threads of NumPy's BLAS."""

import numpy as np

# Above this many multiplications, OpenBLAS starts its own threads, which contend with ours.
_MAX_PRODUCT_SIZE = 1 << 18


def multiply_matrices(
    weights: np.ndarray, values: np.ndarray, out: np.ndarray | None = None
) -> np.ndarray:
    """Return `weights @ values` in float32, in products small enough to stay on this thread."""
    if out is None:
        out = np.empty((*values.shape[:-2], weights.shape[-2], values.shape[-1]), np.float32)
    step = max(_MAX_PRODUCT_SIZE // (weights.shape[-2] * weights.shape[-1]) // 16, 1) * 16
    for start in range(0, values.shape[-1], step):
        np.matmul(weights, values[..., start : start + step], out=out[..., start : start + step])
    return out
