"""The library in host programs: threads, forks, JAX settings and foreign types."""

import io
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import jax
import numpy as np
import pytest
from PIL import Image

from cycle_ir import InputError, Plan, retarget
from cycle_ir.runtime import compilation_cache


class Tensor:
    """The part of PyTorch's tensor API that the library uses. Not convertible by np.asarray."""

    def __init__(self, values):
        self._values, self.shape, self.ndim, self.dtype = values, values.shape, values.ndim, "torch"

    def detach(self):
        return self

    cpu = detach

    def numpy(self):
        return self._values

    def new_tensor(self, values):
        return Tensor(values.astype(self._values.dtype))


def encode_pixels(pixels, format):
    Image.fromarray(pixels).save(file := io.BytesIO(), format)
    return file.getvalue()


def test_retarget_works_in_forks_and_after_the_main_thread_exits(python):
    code = """
import multiprocessing, threading, numpy, cycle_ir
retargeter = cycle_ir.Retargeter()
def run_retarget(_=None):
    try:
        return retargeter.retarget(numpy.zeros((1200, 1200, 3), "uint8"), width=700).shape
    except RuntimeError as error:
        return error
def run_in_fork():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(run_retarget).get(100)
print(run_in_fork(), run_retarget(), run_in_fork(), sep="\\n")
threading.Thread(target=lambda: threading.main_thread().join() or print(run_retarget())).start()
"""
    before, parent, after, late = python("-c", code, text=True).stdout.splitlines()
    assert before == parent == late == "(1200, 700, 3)"
    assert "spawn" in after


def test_jax_settings_do_not_affect_results(photo, tmp_path, monkeypatch):
    def compute_nonstrict_values(x):
        return jax.numpy.log(x - 2) + x.astype(int)[None] * jax.numpy.ones(2)

    expected = retarget(photo, width=90)
    with (
        jax.enable_x64(),
        jax.debug_nans(),
        jax.debug_infs(),
        jax.disable_jit(),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
        jax.transfer_guard("disallow"),
    ):
        np.testing.assert_array_equal(retarget(photo, width=90), expected)
        monkeypatch.setenv("CYCLE_IR_CACHE", str(tmp_path))
        result = compilation_cache.jit_with_disk_cache(compute_nonstrict_values)(np.float32([1, 2]))
    np.testing.assert_array_equal(result, np.float32([[np.nan, -np.inf]]), strict=True)


def test_unwritable_cache_is_ignored(tmp_path, monkeypatch):
    (tmp_path / "home").touch()  # unlike a directory's permissions, this stops root too
    monkeypatch.setenv("CYCLE_IR_CACHE", str(tmp_path / "home/cache"))
    assert compilation_cache.jit_with_disk_cache(lambda x: -x)(np.float32(2)) == -2


def test_threads_can_share_an_undecoded_image(photo):
    plan, data = (
        Plan((800, 1000), (8, 8), [1], [1]),
        encode_pixels(np.tile(photo, (5, 5, 1)), "JPEG"),
    )
    expected = plan.apply(Image.open(io.BytesIO(data)))
    with ThreadPoolExecutor(3) as pool:
        for _ in range(5):
            assert list(pool.map(plan.apply, [Image.open(io.BytesIO(data))] * 3)) == [expected] * 3


def test_retarget_returns_bytes_for_a_path_or_bytes(retargeter, photo, tmp_path):
    (path := tmp_path / "photo.png").write_bytes(encode_pixels(photo, "PNG"))
    results = [retarget(source, width=90) for source in (path, str(path), path.read_bytes())]
    for result in [*results, retargeter.plan(path, width=90).apply(path)]:
        image = Image.open(io.BytesIO(result), formats=["PNG"])
        np.testing.assert_array_equal(image, retarget(photo, width=90))


def test_apply_warps_the_gain_map_of_a_file():
    radiance = np.full((64, 128, 4), 0.5, np.float16)
    radiance[:, 32:64, :3] = 4
    plan = Plan((32, 64), (32, 32), [1], [1], window=(0, 1, 0.25, 0.75))
    decoded = imagecodecs.ultrahdr_decode(plan.apply(bytes(imagecodecs.ultrahdr_encode(radiance))))
    assert decoded.shape[:2] == (64, 64)
    assert decoded[:, 2:28, 1].min() > 3 * decoded[:, 36:, 1].max()


def test_tensors_are_channels_first(retargeter, photo):
    result = retarget(Tensor(photo.transpose(2, 0, 1)), width=90)
    np.testing.assert_array_equal(result.numpy().transpose(1, 2, 0), retarget(photo, width=90))
    plan = retargeter.plan(photo, width=90, protect=Tensor(np.float32([[0, 0, 20, 20]])))
    assert plan.apply(Tensor(np.ones((21, 160, 200), np.float32))).shape == (21, 160, 90)
    assert plan.apply(Tensor(np.ones((160, 200), np.int64))).shape == (160, 90)


def test_plan_round_trips_through_a_stream(retargeter, photo):
    plan = retargeter.plan(photo, width=90)
    plan.save(stream := io.BytesIO())
    loaded = Plan.load(io.BytesIO(stream.getvalue()))
    np.testing.assert_array_equal(loaded.apply(photo), plan.apply(photo))
    np.testing.assert_array_equal(loaded.sample, plan.sample)
    with pytest.raises(InputError, match="damaged"):
        Plan.load(stream)


def test_invalid_arguments_raise_input_error(retargeter, photo):
    with pytest.raises(InputError, match="filter must be one of"):
        retargeter.plan(photo, width=90).apply(photo, filter="bicubic")
    with pytest.raises(InputError, match="keep"):
        retarget(photo, width=90, keep=None)
    with pytest.raises(InputError, match="damaged"):
        retarget(Image.open(io.BytesIO(encode_pixels(photo, "JPEG")[:2000])), width=90)
