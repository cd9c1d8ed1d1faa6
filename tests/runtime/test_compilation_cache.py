import shutil

import jax
import numpy as np
import pytest

from cycle_ir.runtime import compilation_cache


def test_cache_reuses_evicts_and_rejects_damaged_or_writable_entries(tmp_path, monkeypatch):
    monkeypatch.setenv("CYCLE_IR_CACHE", str(tmp_path))
    monkeypatch.setattr(compilation_cache, "MAX_FILES", 2)
    traces = []

    def double_values(x):
        traces.append(x.shape)
        return 2 * x

    def count_traces_after_restart(length=3):
        traces.clear()
        assert (
            compilation_cache.jit_with_disk_cache(double_values)(np.ones(length, np.float32)).sum()
            == 2 * length
        )
        return len(traces)

    assert [count_traces_after_restart(), count_traces_after_restart()] == [1, 0]
    directory = tmp_path / "compiled"
    next(directory.iterdir()).write_bytes(b"damaged")
    assert [count_traces_after_restart(), count_traces_after_restart()] == [1, 0]
    directory.chmod(0o777)
    assert count_traces_after_restart() == 1
    directory.chmod(0o700)
    assert [count_traces_after_restart(n) for n in (4, 5, 6)] == [1, 1, 1]
    assert len(list(directory.iterdir())) == 2


@pytest.fixture
def compute_key(tmp_path, monkeypatch):
    """The cache's key for a copy of the package, which a test may edit."""
    copy = shutil.copytree(
        compilation_cache.PACKAGE,
        tmp_path / "package",
        ignore=shutil.ignore_patterns("*.pyc", "*.safetensors"),
    )
    monkeypatch.setattr(compilation_cache, "PACKAGE", copy)
    return compilation_cache._describe_environment.__wrapped__


@pytest.mark.parametrize(
    "directory", ["models", "features", "layout", "warp", "pipeline", "image", "new/deep"]
)
def test_cache_key_depends_on_the_source(compute_key, directory):
    (compilation_cache.PACKAGE / directory).mkdir(parents=True, exist_ok=True)
    (module := compilation_cache.PACKAGE / directory / "module.py").write_text("LIMIT = 1")
    before = compute_key()
    module.write_text("LIMIT = 2")
    assert compute_key() != before


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.setattr(jax, "__version__", "99"),
        lambda patch: patch.setattr(jax.lib, "__version__", "99"),
        lambda patch: patch.setattr(compilation_cache, "_read_processor_features", lambda: "sse2"),
        lambda patch: patch.setenv("XLA_FLAGS", "--xla_cpu_max_isa=AVX"),
    ],
)
def test_cache_key_depends_on_jax_and_the_processor(compute_key, monkeypatch, change):
    before = compute_key()
    change(monkeypatch)
    assert compute_key() != before


def test_different_key_recompiles(tmp_path, monkeypatch):
    monkeypatch.setenv("CYCLE_IR_CACHE", str(tmp_path))
    for environment in ("one", "another"):
        monkeypatch.setattr(compilation_cache, "_describe_environment", environment.format)
        compilation_cache.jit_with_disk_cache(lambda x: -x)(np.ones(2, np.float32))
    assert len(list((tmp_path / "compiled").iterdir())) == 2
