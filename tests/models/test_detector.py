"""The small network: its layers, its shipped weights and the maps that come from them."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.signal import correlate2d
from scipy.special import softmax

import cycle_ir
from cycle_ir import InputError, Retargeter
from cycle_ir.features.extract import extract_feature_maps
from cycle_ir.models import detector, detector_weights, irnet_weights, mobilenet
from tests.helpers.files import read_image

pytestmark = pytest.mark.usefixtures("quick_compilation")

EXAMPLES = Path(__file__).parents[2] / "examples"
FACE = np.s_[8:15, 18:24]  # of the astronaut, in an analysis's cells


@pytest.mark.parametrize(("side", "stride"), [(3, 1), (5, 2)])
def test_depthwise_convolution_and_its_gradient(rng, side, stride):
    x, kernel = rng.random((1, 6, 8, 2), np.float32), rng.random((side, side, 1, 2), np.float32)
    expected = correlate2d(x[0, ..., 1], kernel[..., 0, 1], "same")[::stride, ::stride]
    actual = jax.jit(mobilenet._convolve_by_taps, static_argnums=0)(stride, x, kernel)
    np.testing.assert_allclose(actual[0, ..., 1], expected, rtol=1e-5)
    on_cpu, on_accelerator = (
        jax.jit(jax.grad(lambda x, f=f: (f(stride, x, kernel) ** 2).sum()))(x)
        for f in (mobilenet._convolve_by_taps, mobilenet._convolve_padded)
    )
    np.testing.assert_allclose(on_cpu, on_accelerator, rtol=1e-4)


def test_stem_is_a_plain_convolution(rng):
    x, kernel = rng.random((1, 6, 8, 3), np.float32), rng.random((3, 3, 3, 2), np.float32)
    expected = sum(correlate2d(x[0, ..., n], kernel[..., n, 1], "same") for n in range(3))
    actual = mobilenet._convolve_stem(x, kernel)[0, ..., 1]
    np.testing.assert_allclose(actual, expected[::2, ::2], rtol=1e-5)


def test_self_attention_matches_its_definition(rng):
    qkv = rng.normal(0, 1, (1, 2, 3, 36)).astype(np.float32)
    query, key, value = (qkv.reshape(6, 36)[:, start : start + 4] for start in (4, 16, 28))
    actual = jax.jit(detector._apply_self_attention)(qkv).reshape(6, 12)[:, 4:8]
    np.testing.assert_allclose(actual, softmax(query @ key.T / 2, axis=1) @ value, atol=1e-5)


def test_shipped_network_detects_a_person_a_face_and_text(retargeter, photo):
    assert detector_weights.SHIPPED.stat().st_size <= 6e6
    analysis = retargeter.analyse(photo)
    for cells in (analysis.faces, analysis.heads):
        assert cells[FACE].mean() > 0.5 > 0.05 > cells[24:].mean()
    assert analysis.people[15:40, 10:30].mean() > 0.6
    assert analysis.attention[FACE].mean() > 5 * analysis.attention[:, 40:].mean()
    sign = Image.fromarray(photo).resize((400, 320))
    ImageDraw.Draw(sign).text(
        (150, 240), "MISSION 93", "white", font_size=40, stroke_width=2, stroke_fill="black"
    )
    text = retargeter.analyse(sign).text
    assert text[38:41, 20:42].mean() > 0.5 > 0.1 > text[:20].mean()


def test_shipped_network_detects_an_animals_head_and_a_subject(retargeter):
    scene = read_image(EXAMPLES / "rocket.jpg").resize((480, 384))
    scene.paste(read_image(EXAMPLES / "chelsea.jpg").resize((240, 160)), (10, 200))
    heads = retargeter.analyse(scene).heads
    assert heads[29:40, 8:17].mean() > 0.5 > 0.05 > heads[:, 30:].mean()
    subject = retargeter.analyse(read_image(EXAMPLES / "coffee.jpg").resize((320, 256))).subject
    assert subject[10:30, 18:30].mean() > 0.8 > 0.2 > subject[:, :4].mean()


def test_mirrored_image_gets_the_mirrored_maps(retargeter, photo):
    maps, mirrored = (retargeter.analyse(each).maps for each in (photo, photo[:, ::-1]))
    for name in ("attention", "subject", "heads", "people", "text", "detail"):
        np.testing.assert_allclose(getattr(maps, name), getattr(mirrored, name)[:, ::-1], atol=1e-5)
    np.testing.assert_allclose(maps.boxes[..., 2], 1 - mirrored.boxes[..., 3], atol=1e-5)


def test_default_needs_no_download(monkeypatch):
    monkeypatch.setenv("CYCLE_IR_VGG", "/nowhere")
    assert set(cycle_ir.load_network()) == {"small"}
    with pytest.raises(InputError, match="nowhere"):
        cycle_ir.load_network("shipped")


def test_picture_maps_under_jit_and_vmap(retargeter, photo):
    image = np.asarray(Image.fromarray(photo).resize((320, 256)))
    both = np.stack([image, image[::-1]])
    maps = jax.jit(jax.vmap(cycle_ir.picture_maps, (None, 0)))(cycle_ir.load_network(), both)
    expected = retargeter.analyse(both[1])
    for name in ("attention", "subject", "heads", "people", "faces", "text"):
        np.testing.assert_allclose(maps[name][1], getattr(expected, name), atol=1e-3)
    shapes = jax.eval_shape(
        lambda maps: cycle_ir.cell_scales(source_size=(4, 5), size=(4, 2), **maps),
        jax.tree.map(lambda each: each[0], maps),
    )
    assert [axis.shape for axis in shapes] == [(480,), (480,)]


def test_analysis_lowers_every_product_at_highest_precision():
    arguments = cycle_ir.load_network(), np.zeros((288, 288, 3), np.uint8)
    program = jax.jit(extract_feature_maps.__wrapped__).lower(*arguments).as_text()
    products = re.findall(r"stablehlo\.(?:convolution|dot_general).*", program)
    assert len(products) > 30
    assert all("HIGHEST" in product for product in products)


def test_irnet_gives_the_attention_and_the_detector_the_rest(retargeter, photo):
    mixed = Retargeter("shipped").analyse(photo)
    alone = jax.jit(cycle_ir.attention_map)(cycle_ir.load_params(), photo)
    expected = jax.image.resize(alone, (48, 48), "linear")
    np.testing.assert_allclose(mixed.attention, expected, atol=0.08)
    np.testing.assert_allclose(mixed.faces, retargeter.analyse(photo).faces, atol=1e-4)


def test_wrong_weights_are_refused(tmp_path):
    with pytest.raises(InputError, match="does not fit IRNet"):
        cycle_ir.load_params(detector_weights.SHIPPED)
    with pytest.raises(InputError, match="does not fit the small network"):
        detector_weights.load_detector(irnet_weights.SHIPPED)
    (tmp_path / "truncated").write_bytes(detector_weights.SHIPPED.read_bytes()[:-99])
    with pytest.raises(InputError, match="damaged"):
        Retargeter(tmp_path / "truncated")
