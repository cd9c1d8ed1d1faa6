"""The examples of docs/pure-functions.md."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

pytestmark = pytest.mark.usefixtures("quick_compilation")

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def namespace(tmp_path_factory, photo):
    """The variables after running every example but the batch's, which has its own tests."""
    page = (ROOT / "docs/pure-functions.md").read_text().split("## Batches")[0]
    directory, variables = tmp_path_factory.mktemp("pure"), {}
    Image.fromarray(photo).resize((640, 480)).save(directory / "photo.jpg")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), variables)
    return variables


def test_examples_give_documented_shapes(namespace):
    assert namespace["square"].shape == (256, 256, 3)
    assert namespace["restored"].shape == (480, 640)
    assert namespace["keypoints"].shape == (1, 2)


@pytest.mark.parametrize("name", ["astronaut", "chelsea", "coffee", "rocket"])
def test_layer_gradient_is_never_zero(namespace, name):
    with Image.open(ROOT / f"examples/{name}.jpg") as file:
        image = np.float32(file.resize((64, 48))) / 255
    for rng in map(np.random.default_rng, range(5)):
        variables = jax.tree.map(
            lambda leaf, rng=rng: np.float32(rng.normal(0, 0.1, leaf.shape)), namespace["variables"]
        )
        gradient = namespace["compute_gradient"](variables, image)["params"]["Conv_0"]["kernel"]
        assert 1e-7 < np.abs(gradient).max() < np.inf
