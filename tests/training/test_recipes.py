import re

import jax
import numpy as np
import pytest

from cycle_ir.models.hub import load_vgg
from cycle_ir.training.cycle import draw_ratios, run_paper_cycle
from cycle_ir.training.data import attention_targets
from cycle_ir.training.data.dataset import get_batch_index, get_oldest_batch_index
from cycle_ir.training.losses import reconstruction
from cycle_ir.training.recipes import make_recipe
from cycle_ir.training.step import init_state, make_preparation, make_step
from tests.helpers import reference

pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.fixture(scope="module")
def frozen():
    return {"vgg": load_vgg(last="conv5_3")}


@pytest.fixture(scope="module")
def head():
    return make_recipe("").init_params()


def test_paper_loss_and_gradient_match_numpy_reference(frozen, head, photo):
    recipe = make_recipe("", "paper", loss="both")
    image, phi = photo[10:42, 60:92], (0.5, 0.5)

    def compute_loss(head, frozen):
        terms = recipe.compute_losses(
            head,
            frozen,
            recipe.prepare_batch(frozen, {"image": jax.numpy.asarray(image[None])}),
            phi,
        )
        return terms["perceptual_top"][0] + terms["perceptual_bottom"][0], terms

    gradient, terms = jax.jit(jax.grad(compute_loss, has_aux=True))(head, frozen)

    def compute_reference(distance):
        moved = jax.tree.map(lambda a, b: np.float64(a) + distance * np.float64(b), head, gradient)
        return reference.compute_paper_loss(frozen | {"head": moved}, image / 255, phi)

    assert {name: float(term[0]) for name, term in terms.items()} == pytest.approx(
        compute_reference(0), rel=1e-3
    )
    ahead, behind = compute_reference(1e-11), compute_reference(-1e-11)
    slope = sum(ahead[name] - behind[name] for name in ahead if "perceptual" in name) / 2e-11
    assert slope == pytest.approx(
        sum(float((g**2).sum()) for g in jax.tree.leaves(gradient)), rel=0.02
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"recipe": "paper", "loss": "pixel", "cycle": "top"}, {"pixel_top"}),
        ({"recipe": "paper", "cycle": "bottom", "precision": "bfloat16"}, {"perceptual_bottom"}),
        ({"recipe": "cycle", "loss": "pixel", "cycle": "bottom"}, {"pixel_bottom"}),
        ({"recipe": "cycle", "loss": "both", "cycle": "top"}, {"pixel_top", "perceptual_top"}),
    ],
)
def test_ablation_options_select_loss_terms(frozen, head, options, expected):
    recipe = make_recipe("", **options)

    def compute_terms(frozen, image):
        prepared = recipe.prepare_batch(frozen, {"image": image, "mask": image[..., 0]})
        return recipe.compute_losses(head, frozen, prepared, (0.25, 0.375))

    shapes = jax.eval_shape(compute_terms, frozen, np.zeros((2, 32, 48, 3), np.uint8))
    assert {name: (s.shape, s.dtype) for name, s in shapes.items()} == dict.fromkeys(
        expected, ((2,), np.float32)
    )


def test_squared_error_is_weighted_by_saliency():
    error, saliency = np.float32([[[0, 2]]]), np.float32([[[0, 1]]])
    assert reconstruction.compute_squared_error(error, 0 * error, saliency)[0] == pytest.approx(
        4 * 1.1 / 1.2
    )
    with pytest.raises(ValueError, match="shapes differ"):
        reconstruction.compute_squared_error(error, error[..., :1])


def test_activation_losses_match_their_formulas(rng):
    photo, trip = (
        {layer: rng.random((1, 2, 2, 3), np.float32) for layer in reconstruction.PERCEPTUAL_LAYERS}
        for _ in range(2)
    )
    error = np.array([np.mean((photo[layer] - trip[layer]) ** 2) for layer in sorted(photo)])
    energy = np.array([np.mean(photo[layer] ** 2) for layer in sorted(photo)])
    assert reconstruction.compute_activation_loss(photo, trip, None)[0] == pytest.approx(
        error @ [1, 1, 1, 3, 3, 3]
    )
    expected = (error / energy)[3:] @ [0.25, 0.25, 0.5]
    assert reconstruction.compute_feature_loss(photo, trip, None)[0] == pytest.approx(
        expected, rel=0.01
    )


def test_cycle_error_map_marks_changed_cells():
    distinct = np.eye(16, dtype=np.float32).reshape(4, 4, 16)
    photo = dict.fromkeys(["conv4_1", *attention_targets.CYCLE_LAYERS], distinct)
    assert not attention_targets.compute_cycle_error_map(photo, photo).any()
    changed = distinct.copy()
    changed[1, 2] += 4
    changed[3, 0] += 2
    target = attention_targets.compute_cycle_error_map(photo, dict.fromkeys(photo, changed))
    assert [target[1, 2], target[3, 0], target[0, 0]] == pytest.approx([1, 0.25, 0], abs=0.01)


def test_teacher_map_covers_attended_object(monkeypatch):
    inside = np.zeros((6, 8), bool)
    inside[1:4, 4:7] = True
    attention = np.full((12, 6, 8), 0.01)
    attention[:, 1, 4:7] = 1  # the object's top row alone
    features = np.stack([inside, ~inside], axis=-1)
    monkeypatch.setattr(attention_targets, "run_dino", lambda params, photo: (attention, features))
    target = np.asarray(jax.jit(attention_targets.compute_teacher_map)({}, None))
    assert target[inside].min() > 0.9
    assert target[~inside].max() < 0.05


def test_default_recipe_blends_teacher_into_target(frozen, monkeypatch):
    monkeypatch.setattr(
        attention_targets, "compute_teacher_map", lambda params, photo: np.full((4, 4), 10.0)
    )
    monkeypatch.setattr(
        attention_targets, "compute_cycle_error_map", lambda photo, trip: np.ones((4, 4))
    )
    batch = dict.fromkeys(["image", "whole_teacher", "whole_cycle_error"], np.ones((1, 32, 32, 3)))
    batch["window"] = np.array([[[0.0, 0], [1, 1]]])
    prepare = jax.jit(make_recipe("", teacher=0.3).prepare_batch)
    np.testing.assert_allclose(prepare(frozen | {"dino": {}}, batch)["target"], 3.7, rtol=1e-5)


def test_crop_to_window_matches_slice():
    whole = np.arange(48, dtype=np.float32).reshape(6, 8)
    cropped = attention_targets.crop_to_window(whole, np.array([[0.5, 0.25], [0.5, 0.5]]), (3, 4))
    np.testing.assert_allclose(cropped, whole[3:, 2:6], atol=1e-4)


def test_paper_cycle_applies_each_ratio_to_its_own_axis(rng):
    config = make_recipe("", "paper", psi=1.5).config
    image, attention = rng.random((1, 16, 24, 1), np.float32), rng.random((1, 4, 6), np.float32)
    trips = jax.jit(
        lambda: run_paper_cycle(lambda _: attention, image, attention, (0.25, 0.5), config)
    )()
    shrink = [attention[0].mean(axis=1 - axis) + 0.1 for axis in (0, 1)]
    enlarge = [1 - scales + 1.5 for scales in shrink]
    for branch, scales, size in (("top", shrink, (4, 12)), ("bottom", enlarge, (64, 48))):
        vertical, horizontal = map(reference.make_resize_matrix, scales, (16, 24), size)
        expected = vertical @ image[0, ..., 0] @ horizontal.T
        np.testing.assert_allclose(trips[branch][0][0, ..., 0], expected, atol=1e-4)


def test_draw_ratios_gives_nine_pairs():
    ratios = {draw_ratios(make_recipe("", "paper").config, step) for step in range(200)}
    assert (len(ratios), np.min(list(ratios)), np.max(list(ratios))) == (9, 0.25, 0.5)


def test_batch_reuse_stays_within_cache_window():
    config, steps = make_recipe("").config, range(20_000)
    indices = np.array([get_batch_index(config, step) for step in steps])
    oldest = np.array([get_oldest_batch_index(config, step) for step in steps])
    assert (indices >= oldest.clip(0)).all()
    assert (np.maximum.accumulate(indices) - oldest).max() * config.batch <= 2048
    assert (np.bincount(indices)[1000:4000] == config.reuse).all()


@pytest.mark.parametrize(
    ("name", "dtype"), [("default", "bfloat16"), ("cycle", "float32"), ("paper", "float32")]
)
def test_auto_precision_depends_on_recipe_and_backend(name, dtype, monkeypatch):
    assert make_recipe("", name).dtype == "float32"
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert make_recipe("", name).dtype == dtype


def test_float32_training_lowers_every_product_at_highest_precision(frozen, head):
    recipe = make_recipe("", "cycle", precision="float32", cycle="top")
    batch = {"image": np.zeros((1, 1, 32, 32, 3), np.uint8), "weight": np.ones((1, 1), np.float32)}
    prepare = make_preparation(recipe)
    state = jax.eval_shape(init_state, head)
    arguments = state, frozen, jax.eval_shape(prepare, frozen, batch), 0, np.zeros(1), None
    for lowered in (prepare.lower(frozen, batch), make_step(recipe, 1).lower(*arguments)):
        products = re.findall(r"stablehlo\.(?:convolution|dot_general).*", lowered.as_text())
        assert len(products) >= 13
        assert all("HIGHEST" in product for product in products)
