"""format-1.tar.xz holds what commit e43984a wrote: weights, a plan with its image, and runs.

The runs began from `weights.safetensors`, which is mostly zeros so that the archive is small. Each
was stopped after one step, and NAME-after-step-2 is where that commit took it next.
One edit: the path in each of Orbax's commit_success.txt markers was made relative.
"""

import tarfile
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

from cycle_ir import InputError, Plan, Retargeter
from cycle_ir.models.irnet_weights import load_head
from cycle_ir.runtime.schema import VersionedSchema
from cycle_ir.training.checkpoints import open_run
from cycle_ir.training.data.dataset import Dataset
from cycle_ir.training.loop import train
from cycle_ir.training.recipes import make_recipe
from cycle_ir.training.step import init_state

pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parents[1] / "data" / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def test_format_1_weights_load(photo):
    head = load_head("weights.safetensors")
    expected = np.random.default_rng(0).uniform(0, 0.02, 512).astype(np.float32)
    np.testing.assert_array_equal(head["feature1"]["kernel"][1, 1, :, 0], expected)
    assert np.ptp(Retargeter("weights.safetensors").analyse(photo).attention) > 0.1


def test_format_1_plan_gives_same_image():
    result = Plan.load("scene.plan").apply(Image.open("scene.png"))
    assert np.abs(np.asarray(result, int) - Image.open("scene-result.png")).max() <= 1


def make_original_recipe(name, **options):
    return make_recipe(
        "photos", name, init="weights.safetensors", size=(32, 32), batch=1, steps=2, **options
    )


def resume_run(directory, recipe):
    with open_run(Path(directory), recipe, Dataset(recipe).get_inventory()) as run:
        return run.restore_state(init_state(recipe.init_params()))[0], run.config.compare


@pytest.mark.parametrize("name", ["default", "paper"])
def test_format_1_checkpoint_resumes_to_same_weights(name, without_validation):
    """The paper's run must go on comparing activations, though a new one compares means."""
    before, outcome = (
        load_head(name),
        train(make_original_recipe(name), Path(name), should_stop=lambda: True),
    )
    first, actual, expected = (
        np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(head)])
        for head in (before, outcome.head, load_head(f"{name}-after-step-2.safetensors"))
    )
    assert np.linalg.norm(actual - expected) < 0.01 * np.linalg.norm(expected - first)
    assert resume_run(name, make_original_recipe(name)) == (
        2,
        "activations" if name == "paper" else None,
    )


def test_resume_rejects_different_loss():
    with pytest.raises(InputError, match="compare is activations, not means"):
        resume_run("paper", make_original_recipe("paper", compare="means"))
    with pytest.raises(InputError, match=r"recipe is aligned.*--init"):
        resume_run("aligned", make_original_recipe("default"))


def test_aligned_run_loads_as_initial_weights(photo):
    head = make_recipe("photos", "cycle", init="aligned").init_params()
    stored = load_file("aligned/weights.safetensors")
    np.testing.assert_array_equal(head["feature1"]["kernel"], stored["feature1.kernel"])
    assert np.ptp(Retargeter("aligned").analyse(photo).attention) > 0.1


def test_schema_applies_migrations_in_order():
    format = VersionedSchema(
        "plan", (lambda old: {"n": old["n"] + 1}, lambda old: {"n": old["n"] * 10})
    )
    assert [format.upgrade({"n": 1}, version, "")["n"] for version in (1, "2", 3)] == [20, 10, 1]
    for version, message in [(4, "format 4.*upgrade"), (None, "damaged"), (0, "damaged")]:
        with pytest.raises(InputError, match=message):
            format.upgrade({}, version, "")
