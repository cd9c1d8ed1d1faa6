import pickle

import jax
import numpy as np
import pytest

from cycle_ir import InputError, attention_map, load_network, load_params
from cycle_ir.models import hub, irnet_weights
from cycle_ir.models.dino import load_dino, run_dino
from cycle_ir.models.vgg import VGG16
from cycle_ir.runtime.schema import VersionedSchema
from cycle_ir.runtime.storage import save_arrays
from tests.helpers import reference


@pytest.fixture(scope="module")
def irnet():
    return load_params()


def make_pattern(height, width):
    y, x = np.mgrid[:height, :width]
    waves = [np.sin(x / 3 + y / 11), np.cos(y / 5) * np.sin(x / 17), np.sin((x * y) / 200)]
    return (np.stack(waves, axis=-1) / 2 + 0.5).astype(np.float32)


def test_vgg_matches_pytorch():
    """The figures come from torch.nn layers given the same file and the same pattern."""
    activations = jax.jit(VGG16().apply)(
        {"params": hub.load_vgg(last="conv5_3")}, make_pattern(48, 64)[None]
    )
    np.testing.assert_allclose(
        activations["conv4_1"][0].mean(axis=(0, 2)),
        [2.5621, 2.4313, 2.6787, 2.8854, 2.859, 2.4934, 2.4737, 3.487],
        atol=2e-4,
    )
    np.testing.assert_allclose(
        activations["conv5_3"][0].mean(axis=(0, 2)), [0.3136, 0.3014, 0.3363, 0.2727], atol=2e-4
    )


def test_dino_matches_pytorch():
    """Likewise, from torch.nn.TransformerEncoderLayer."""
    attention, features = jax.jit(run_dino)(load_dino(), make_pattern(224, 224))
    np.testing.assert_allclose(features[3, 9, :4], [10.2317, -0.6201, 3.1401, 1.954], atol=2e-3)
    np.testing.assert_allclose(
        100 * attention[-1, 5, :4], [0.354, 0.4737, 0.3314, 0.3088], atol=2e-3
    )


def test_irnet_matches_numpy_reference(irnet, photo):
    image = photo[:48, 60:124] / 255
    expected = reference.compute_attention(irnet, image)
    np.testing.assert_allclose(attention_map(irnet, image, size=(48, 64)), expected, atol=1e-4)
    counts = {k: sum(leaf.size for leaf in jax.tree.leaves(v)) for k, v in irnet.items()}
    assert counts["vgg"] == 2_915_648
    assert round(sum(counts.values()), -3) == 3_691_000


def test_attention_map_finds_subject_on_either_side(irnet, photo):
    scenes = np.full((2, 160, 400, 3), 150, np.uint8)
    scenes[0, 30:130, 10:110] = scenes[1, 30:130, 290:390] = photo[:100, 40:140]
    left, right = jax.jit(jax.vmap(attention_map, (None, 0)))(irnet, scenes)
    third = left.shape[1] // 3
    assert left[:, :third].mean() > 5 * left[:, third:].mean()
    assert right[:, -third:].mean() > 5 * right[:, :-third].mean()
    assert irnet_weights.SHIPPED.stat().st_size < 4e6


def test_attention_map_names_invalid_argument(irnet, photo):
    with pytest.raises(InputError, match=r"^params must come from load_params\(\).*picture_maps"):
        attention_map(load_network(), photo)
    with pytest.raises(InputError, match=r"^size .* cannot be traced"):
        jax.jit(attention_map)(irnet, photo, size=(48, 64))
    with pytest.raises(InputError, match=r"^size must be .* at least 8, not \(4, 64\)"):
        attention_map(irnet, photo, size=(4, 64))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "no such"),
        (lambda path: path.write_bytes(pickle.dumps({})), "not a weights file"),
        (lambda path: path.write_bytes(irnet_weights.SHIPPED.read_bytes()[:-9]), "damaged"),
        (
            lambda path: path.write_bytes(irnet_weights.SHIPPED.read_bytes()[:-9] + bytes(9)),
            "checksum",
        ),
        (lambda path: save_arrays(path, VersionedSchema("plan"), {}), "not a Cycle-IR weights"),
        (lambda path: save_arrays(path, VersionedSchema("weights", (dict,) * 98), {}), "format 99"),
        (
            lambda path: save_arrays(
                path, VersionedSchema("weights"), {"feature1.kernel": np.ones(3)}
            ),
            "does not fit",
        ),
    ],
)
def test_load_params_rejects_invalid_file(tmp_path, write, message):
    write(tmp_path / "w")
    with pytest.raises(InputError, match=message):
        load_params(tmp_path / "w")
