"""The small recipe: its examples, targets and losses, and runs saved in checkpoint format 2.

small-format-2.tar.xz holds what commit 75f81ca wrote: a run that was stopped after one step, from
weights that are mostly zeros so that the archive is small, and that network's outputs for
photos/a.png. One edit: the path in each of Orbax's commit_success.txt markers was made relative.
"""

import tarfile
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

from cycle_ir import InputError, Retargeter
from cycle_ir.features.box_decoding import decode_boxes
from cycle_ir.models.detector import Detector, DetectorOutputs
from cycle_ir.models.detector_weights import load_detector
from cycle_ir.training.data import crops
from cycle_ir.training.data.coco import ENCLOSING, FACES, HEADS, IGNORED, PEOPLE, SUBJECT, TRUSTED
from cycle_ir.training.data.dataset import Dataset
from cycle_ir.training.data.synthetic_text import draw_sign
from cycle_ir.training.data.workers import start_workers
from cycle_ir.training.loop import train
from cycle_ir.training.losses import detection
from cycle_ir.training.recipes import make_recipe
from tests.helpers.files import read_image

pytestmark = pytest.mark.usefixtures("quick_compilation")


def test_boxes_survive_the_round_trip_through_targets():
    boxes = np.float32(
        [
            [2, 3, 10, 20, PEOPLE, TRUSTED],
            [9, 5, 16, 22, PEOPLE, TRUSTED],
            [20, 2, 23, 6, FACES, TRUSTED],
            [24, 0, 30, 9, PEOPLE, IGNORED],
        ]
    )
    targets = jax.jit(detection.compute_cell_targets)(boxes, np.eye(24, 32, dtype=np.float32))
    assert (targets.coverage[FACES].sum(), targets.coverage[SUBJECT].sum()) == (12, 24)
    assert targets.validity[PEOPLE].sum() == 24 * 32 - 54
    decoded = np.asarray(jax.jit(decode_boxes)(targets.coverage[0], targets.box_offsets[:, 0]))
    people = decoded[decoded[:, 4] > 0.5, :4] * [24, 24, 32, 32]
    np.testing.assert_allclose(sorted(people.tolist()), [[3, 20, 2, 10], [5, 22, 9, 16]], atol=0.3)

    @jax.jit
    def compute_losses(coverage, validity, offsets, weight):
        logits = 40 * coverage - 20
        maps = [detection.compute_map_loss(sign * logits, coverage, validity) for sign in (1, -1)]
        return maps, [detection.compute_box_loss(n * offsets, offsets, weight) for n in (1, 2)]

    for right, wrong in compute_losses(*(array[None] for array in targets)):
        assert right[0] < 0.01 < 1 < wrong[0]


def test_pseudo_labels_fill_only_what_is_unknown():
    coverage, validity = np.zeros((2, 1, 6, 1, 2), np.float32)
    validity[..., 0] = 1
    offsets = np.ones((1, 4, 5, 1, 2), np.float32)
    targets = detection.CellTargets(coverage, validity, offsets, coverage[:, :5])
    teacher = DetectorOutputs(None, coverage[:, 0] + 9, coverage[:, :5] + 9, 3 * offsets)
    filled = jax.jit(detection.add_pseudo_labels)(targets, teacher, 0.5)
    for array, expected in zip(filled, ([0, 1], [1, 0.5], [1, 3]), strict=False):
        np.testing.assert_allclose(array, np.broadcast_to(expected, array.shape), atol=1e-3)


def test_enclosing_box_asks_for_a_head_somewhere_inside():
    boxes, logits = np.zeros((3, 6), np.float32), np.full((2, 12, 12), -9, np.float32)
    boxes[0] = 0, 0, 6, 6, HEADS, ENCLOSING
    logits[0, 1:3, 1:3] = logits[1, 8:10, 8:10] = 9
    inside, outside = jax.jit(jax.vmap(detection.compute_enclosed_head_loss, (0, None)))(
        logits, boxes
    )
    assert inside < 0.05 < 0.95 < outside


@pytest.mark.parametrize("seed", range(30))
def test_box_and_mask_stay_on_their_object(seed, monkeypatch):
    monkeypatch.setattr(crops, "_SIGN_COUNT_PROBABILITIES", (1,))
    monkeypatch.setattr(crops, "_WATERMARK_PROBABILITY", 0)
    monkeypatch.setattr(crops, "distort_colours", lambda _, image: image)
    monkeypatch.setattr(crops, "make_plain_background", lambda _, size: Image.new("RGB", size))
    mask = Image.new("L", (160, 120))
    mask.paste(255, (50, 48, 82, 84))
    box = np.float32([[50 / 160, 0.4, 82 / 160, 0.7, HEADS, TRUSTED]])
    scenes = [crops.Scene(mask.convert("RGB"), mask, box)] * (1 + seed % 2)
    example = crops.sample_annotated_crop(np.random.default_rng(seed), scenes, (192, 256), None)
    left, top, right, bottom = example["boxes"][example["boxes"][:, 4] == HEADS, :4].T[
        ..., None, None
    ]
    y, x = np.mgrid[:24, :32] + 0.5
    depth = np.minimum.reduce(np.broadcast_arrays(x - left, right - x, y - top, bottom - y))
    depth = depth.max(axis=0, initial=-9)
    for cells in (example["mask"], example["image"][4::8, 4::8, 1]):
        assert cells[depth > 2].min(initial=255) > 200 > 50 > cells[depth < -2].max(initial=0)


@pytest.mark.parametrize("seed", range(12))
def test_drawn_text_lies_in_its_boxes(seed):
    image = Image.new("RGB", (256, 192))
    occluded, lines = draw_sign(np.random.default_rng(seed), image, None)
    assert (np.subtract(image.getbbox(), occluded) * [1, 1, -1, -1] > -2).all()
    assert not lines or any(np.asarray(image.crop(line)).std() > 3 for line in lines)


@pytest.fixture
def released_files(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parents[1] / "data/small-format-2.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def make_small_recipe(**options):
    return make_recipe("photos", "small", boxes=("boxes.json",), **options)


def test_released_weights_give_the_same_outputs(released_files, photo):
    image = np.asarray(read_image("photos/a.png"))[None] / np.float32(255)
    outputs, _ = jax.jit(Detector().apply)({"params": load_detector("small")}, image)
    with np.load("small-outputs.npz") as expected:
        for actual, stored in [
            (outputs.attention, expected["attention"]),
            (outputs.classes[:, :HEADS], expected["kinds"]),
            (outputs.classes[:, HEADS], expected["kinds"][:, FACES]),
            (outputs.box_offsets[:, :, :HEADS], expected["reach"]),
            (outputs.box_offsets[:, 1, HEADS], 1.6 * expected["reach"][:, 1, FACES]),
        ]:
            assert np.ptp(stored) > 1e-3
            np.testing.assert_allclose(actual, stored, rtol=1e-4, atol=1e-6)
    assert Retargeter("small").retarget(photo, width=100).shape == (160, 100, 3)


def test_released_run_resumes_with_its_own_command(released_files, without_validation):
    recipe = make_small_recipe(init="small.safetensors", size=(32, 32), batch=1, steps=2)
    before = load_detector("small")["head"]["kernel"]
    outcome = train(recipe, Path("small"), should_stop=lambda: True)
    assert outcome.step == 2
    assert 0 < np.abs(load_detector("small")["head"]["kernel"] - before).max() < 2e-3


def test_recipe_names_what_it_lacks(released_files):
    with pytest.raises(InputError, match="needs --boxes"):
        make_recipe("photos", "small")
    with pytest.raises(InputError, match="needs --masks"):
        train(make_small_recipe(), Path("new"))
    assert not Path("new").exists()


def test_recipe_learns_every_output(released_files, retargeter):
    mask = Image.new("L", (64, 64))
    mask.paste(255, (3, 2, 45, 64))
    Path("masks").mkdir()
    mask.save("masks/a.png")
    train(make_small_recipe(masks="masks", size=(64, 64), batch=2, steps=40), Path("new"))
    image = read_image("photos/a.png").resize((200, 160))
    analysis = Retargeter("new").analyse(image)
    assert analysis.people[:, 5:30].mean() > 0.3  # from 0.05
    assert analysis.subject[:, 5:30].mean() > 0.4  # from 0.27
    assert np.abs(analysis.people - retargeter.analyse(image).people).max() > 0.1


def test_loader_processes_give_the_same_batch_as_threads(released_files):
    recipe, batches = make_small_recipe(size=(32, 32), batch=2), []
    for process_count in (0, 1):
        executor, load_batch = start_workers(recipe, Dataset(recipe), process_count)
        with executor:
            batches.append(executor.submit(load_batch, 3, range(2)).result())
    assert batches[0]["image"].std() > 0
    np.testing.assert_equal(*batches)
