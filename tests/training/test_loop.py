"""The real training loop, on tiny images."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest
from PIL import Image

from cycle_ir import InputError, Retargeter
from cycle_ir.cli import train as command
from cycle_ir.models.irnet_weights import SHIPPED, load_head
from cycle_ir.training import loop
from cycle_ir.training.checkpoints import open_run
from cycle_ir.training.data import dataset
from cycle_ir.training.data.dataset import Dataset
from cycle_ir.training.loop import train
from cycle_ir.training.recipes import make_recipe
from cycle_ir.training.step import init_state, replicate_tree
from cycle_ir.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("quick_compilation")

STEPS = 24


def replace_options(original, **options):
    return make_recipe(**asdict(original.config) | options)


@pytest.fixture(scope="module")
def recipe(tmp_path_factory, photo):
    directory = tmp_path_factory.mktemp("photos")
    (directory / "nested").mkdir()
    for index, name in enumerate(["a.jpg", "b.png", "nested/c.webp", "nested/d.tif"]):
        Image.fromarray(photo[10 * index :, : 200 - 30 * index]).save(directory / name)
    Image.new("L", (50, 70), 128).save(directory / "blank.png")
    (directory / "broken.jpg").write_text("not an image")
    return make_recipe(str(directory), size=(32, 32), batch=3, steps=STEPS)


@pytest.fixture(scope="module")
def reference_run(recipe, tmp_path_factory):
    train(recipe, directory := tmp_path_factory.mktemp("run"))
    return directory


@pytest.fixture(scope="module")
def trainer(recipe):
    with closing(Trainer(recipe)) as trainer:
        yield trainer


@pytest.fixture
def start_training(recipe):
    """Starts train.py. Batch 3 divides among neither 2 nor 4 devices."""
    started = []

    def start_process(directory, *options, devices=1):
        line = [
            sys.executable,
            Path(__file__).parents[2] / "train.py",
            "--data",
            recipe.config.data,
        ]
        line += ["--out", directory, "--size", "32x32", "--batch", 3, "--steps", STEPS, *options]
        env = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
        started.append(
            subprocess.Popen(list(map(str, line)), env=env, stderr=subprocess.PIPE, text=True)
        )
        return started[-1]

    yield start_process
    for process in started:
        with process:
            process.kill()


def finish_process(process, status=0):
    errors = process.communicate(timeout=200)[1]
    assert process.returncode == status, errors
    return errors


def wait_for_path(process, directory, pattern):
    deadline = time.monotonic() + 200
    while not any(directory.glob(pattern)):
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def assert_same_training(directory, other):
    first, a, b = (
        np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(head)])
        for head in (make_recipe("").init_params(), load_head(directory), load_head(other))
    )
    assert np.linalg.norm(a - b) < 0.02 * np.linalg.norm(b - first)


def test_train_lowers_loss_logs_and_exports_weights(recipe, trainer, reference_run, photo):
    before, after = (
        trainer.compute_validation_loss(replicate_tree(init_state(head)))
        for head in (recipe.init_params(), load_head(reference_run))
    )
    assert after < 0.8 * before
    log = next((reference_run / "logs").iterdir()).read_bytes()
    for tag in [
        "train/loss",
        "gradient_norm",
        "validation/loss",
        "attention",
        "LR",
        "bottom_round_trip",
    ]:
        assert tag.encode() in log
    assert Retargeter(reference_run).retarget(photo, width=70).shape == (160, 70, 3)


def test_run_resumed_on_other_devices_and_hosts_matches_uninterrupted_run(
    start_training, reference_run, tmp_path
):
    def start_hosts(*options):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        cluster = ["--coordinator", address, "--processes", 2, "--metrics-every", 3, *options]
        return [start_training(tmp_path / str(n), *cluster, "--process-id", n) for n in (0, 1)]

    run = tmp_path / "0"
    process = start_training(run, "--save-every", 0, devices=4)
    wait_for_path(process, run, "checkpoints/5")
    wait_for_path(process, run, "checkpoints/*tmp*")
    process.kill()
    assert re.search(r"skipping \S*broken.jpg", finish_process(process, -9))

    first, second = start_hosts("--save-every", 0)
    wait_for_path(first, run, "checkpoints/9")
    second.send_signal(signal.SIGTERM)
    errors, _ = finish_process(first, 143), finish_process(second, 143)
    assert "Saved at step" in errors
    assert f" 0/{STEPS}" not in errors
    errors, _ = map(finish_process, start_hosts())
    assert re.search(r"loss=[\d.]+, validation=[\d.]+", errors)
    assert_same_training(run, reference_run)
    assert not (tmp_path / "1").exists()


def test_trainer_skips_non_finite_step_and_bounds_cache(recipe, trainer, monkeypatch):
    monkeypatch.setattr(dataset, "CACHED_EXAMPLES", 9)
    state = replicate_tree(init_state(recipe.init_params()))
    for step in range(28):
        trainer.prefetcher.get_step_batch(step)
    assert len(trainer.prefetcher) <= 4 + dataset.VALIDATION_BATCHES
    trainer.prefetcher.get_step_batch(28)["target"] *= np.nan
    after, metrics = trainer.run_step(state, 28)
    assert not metrics["finite"]
    jax.tree.map(np.testing.assert_array_equal, after, state)


def test_trainer_compiles_each_variant_once_before_the_first_step(recipe, monkeypatch):
    step_function = mock.MagicMock()
    monkeypatch.setattr("cycle_ir.training.trainer.make_step", lambda *_: step_function)
    monkeypatch.setattr(type(recipe), "get_variant", lambda _, step: step % 3)
    with closing(Trainer(recipe)) as trainer:
        for step in range(4):
            trainer.run_step(None, step)
            assert sorted(call.args[-1] for call in step_function.lower.call_args_list) == [0, 1, 2]
    assert [call.args[-1] for call in step_function.call_args_list] == [0, 1, 2, 0]


def resume_run(directory, recipe):
    with open_run(directory, recipe, Dataset(recipe).get_inventory()) as run:
        return run.restore_state(init_state(recipe.init_params()))[0]


def test_resume_rejects_changed_images(recipe, tmp_path):
    photos = shutil.copytree(recipe.config.data, tmp_path / "photos")
    recipe, run = replace_options(recipe, data=str(photos)), tmp_path / "run"
    assert resume_run(run, recipe) == resume_run(run, recipe) == 0
    (photos / "a.jpg").rename(tmp_path / "a.jpg")
    with pytest.raises(InputError, match=r"added, removed or renamed: it had 6, and there are 5"):
        resume_run(run, recipe)
    (tmp_path / "a.jpg").rename(photos / "z.jpg")
    with pytest.raises(InputError, match="added, removed or renamed"):
        resume_run(run, recipe)


def test_open_run_rejects_foreign_locked_or_damaged_directory(recipe, reference_run, tmp_path):
    with pytest.raises(InputError, match=r"different run \(seed is 0, not 1"):
        resume_run(reference_run, replace_options(recipe, seed=1))
    with open_run(reference_run, recipe, None), pytest.raises(InputError, match="in use"):
        resume_run(reference_run, recipe)
    with pytest.raises(InputError, match="holds no run"):
        resume_run(Path(recipe.config.data), recipe)

    copy = shutil.copytree(reference_run, tmp_path / "copy")
    assert resume_run(copy, recipe) == STEPS
    shutil.rmtree(copy / f"checkpoints/{STEPS}/state")
    with pytest.raises(InputError, match="damaged"):
        resume_run(copy, recipe)
    (copy / f"checkpoints/{STEPS}/about/metadata").write_text(json.dumps({"version": 99}))
    with pytest.raises(InputError, match="format 99"):
        resume_run(copy, recipe)


def test_command_saves_teacher_run_on_sigint(recipe, tmp_path, monkeypatch):
    def deliver_signal(index, handler):
        if index == signal.SIGINT and handler != signal.SIG_DFL:
            handler(index, None)

    monkeypatch.setattr(signal, "signal", deliver_signal)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
    options = ["--teacher", "0.3", "--init", "shipped", "--batch", "1", "--size", "32x32"]
    assert command.main(["--data", recipe.config.data, "--out", str(tmp_path), *options]) == 130
    changes = jax.tree.map(
        lambda a, b: np.abs(a - b).max(), load_head(tmp_path), load_head(SHIPPED)
    )
    assert 0 < max(jax.tree.leaves(changes)) < 1e-4


class FakeMetric:
    """Records the latest step that had started when it was fetched."""

    def __init__(self, value, started, fetches):
        self.value, self.started, self.fetches = value, started, fetches

    def __array__(self, dtype=None, copy=None):
        self.fetches.append(self.started[-1])
        return np.asarray(self.value, dtype)


@pytest.mark.parametrize(
    ("stop_step", "expected"), [(99, [4] * 4 + [8] * 4 + [10] * 2), (6, [4] * 4 + [6] * 2)]
)
def test_train_fetches_metrics_every_n_steps(
    recipe, trainer, tmp_path, monkeypatch, stop_step, expected
):
    started, fetches = [], []

    def run_step(state, step, stop):
        started.append(step + 1)
        return state, {"loss": FakeMetric(1.0, started, fetches), "stop": stop, "finite": True}

    replacements = {
        "run_step": run_step,
        "total_steps": 10,
        "compute_validation_loss": lambda state: 1.0,
        "render_summaries": lambda state: {},
        "close": lambda: None,
    }
    for name, value in replacements.items():
        monkeypatch.setattr(trainer, name, value)
    monkeypatch.setattr(loop, "Trainer", lambda *_: trainer)
    result = train(
        recipe, tmp_path, metrics_interval=4, should_stop=lambda: len(started) + 1 >= stop_step
    )
    assert (fetches, result.step) == (expected, expected[-1])


def test_run_directory_keeps_last_two_checkpoints(recipe, trainer, tmp_path):
    with open_run(tmp_path, recipe, trainer.inventory) as run:
        for step in range(3):
            run.save_state(step, init_state({"layer": {"bias": np.ones(1)}}))
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == ["1", "2"]


def test_missing_tensorflow_datasets_names_python_version_and_extra(recipe, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    with pytest.raises(InputError, match=r"tfds:mnist needs Python 3\.14.*\[tfds\]"):
        Dataset(replace_options(recipe, data="tfds:mnist"))


def test_dataset_rejects_unusable_data(recipe, tmp_path):
    with pytest.raises(InputError, match="no images"):
        Dataset(replace_options(recipe, data=str(tmp_path)))
    (tmp_path / "a.jpg").write_text("not an image")
    with pytest.raises(InputError, match="no usable photo"):
        Dataset(replace_options(recipe, data=str(tmp_path))).load_batch(0, [0])


def test_dataset_matches_masks_by_name(recipe, tmp_path):
    Image.new("L", (200, 160), 77).save(tmp_path / "a.png")
    batch = Dataset(replace_options(recipe, recipe="paper", masks=str(tmp_path))).load_batch(
        0, range(4)
    )
    assert (batch["mask"] == 77).all()
    np.testing.assert_allclose(batch["weight"], [1 / 3, 1 / 3, 1 / 3, 0])


def test_tfds_source_loads_images(recipe, tmp_path, monkeypatch):
    tfds = pytest.importorskip("tensorflow_datasets", reason="TFDS needs Python 3.14")

    class TinyPhotos(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = tfds.features.FeaturesDict({"image": tfds.features.Image()})
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, _):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            for level in (10, 20, 30):
                Image.new("RGB", (level, 40), (level,) * 3).save(path := tmp_path / f"{level}.png")
                yield level, {"image": str(path)}

    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    builder = TinyPhotos(data_dir=tmp_path, file_format="array_record")
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    batch = Dataset(replace_options(recipe, data="tfds:tiny_photos")).load_batch(0, range(3))
    assert sorted(batch["image"].mean(axis=(1, 2, 3))) == [10, 20, 30]
