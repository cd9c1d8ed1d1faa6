import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest
from PIL import Image

import cycle_ir
from cycle_ir.cli import infer

ROOT = Path(__file__).parents[1]
# For the xdist workers, whose busy-waiting threads would starve each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Never the user's cache. Workers, child processes and later runs share this one, so that a model
# is downloaded and a program compiled only once.
os.environ["CYCLE_IR_CACHE"] = str(ROOT / ".test_cache")


@pytest.fixture(scope="session", autouse=True)
def shared_compilations():
    """JAX's own cache, for the programs of training and of the pure functions."""
    directory = str(ROOT / ".test_cache" / "jax")
    jax.config.update("jax_compilation_cache_dir", directory)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", directory)
        yield


@pytest.fixture(scope="module")
def quick_compilation():
    """For programs that take far longer to compile than to run, here and in child processes."""
    settings = {
        "jax_disable_most_optimizations": True,
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    previous = {name: jax.config.values[name] for name in settings}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            jax.config.update(name, value)
            patch.setenv(name.upper(), str(value))
        yield
    for name, value in previous.items():
        jax.config.update(name, value)


@pytest.fixture(scope="session")
def retargeter():
    return cycle_ir.Retargeter()


@pytest.fixture(scope="session")
def photo():
    return np.asarray(Image.open(ROOT / "examples/astronaut.jpg").resize((200, 160)))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs `cycle-ir` in an empty directory, and returns its status and its stderr lines."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)

    def run_command(*args):
        try:
            with mock.patch.dict(os.environ):
                status = infer.main([str(arg) for arg in args])
        except SystemExit as exit:
            status = exit.code
        return status, capsys.readouterr().err.splitlines()

    return run_command


@pytest.fixture(scope="session")
def python():
    def run_python(*args, **options):
        return subprocess.run(
            [sys.executable, *map(str, args)], capture_output=True, cwd=ROOT, **options
        )

    return run_python
