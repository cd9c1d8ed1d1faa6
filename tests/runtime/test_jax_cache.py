"""Our compilation cache beside JAX's own, which `quick_compilation` makes store every program."""

import jax
import numpy as np

from cycle_ir.runtime.compilation_cache import jit_with_disk_cache


def test_program_from_the_cache_of_jax_works_after_a_restart(
    tmp_path, monkeypatch, quick_compilation
):
    for directory in ("first", "second", "second"):
        monkeypatch.setenv("CYCLE_IR_CACHE", str(tmp_path / directory))
        jax.clear_caches()
        assert jit_with_disk_cache(lambda x: 3 * x + 1)(np.ones(5, np.float32)).sum() == 20
