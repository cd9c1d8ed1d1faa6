"""COCO files and masks, as the small recipe reads them."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps

from cycle_ir import InputError
from cycle_ir.training.data import coco
from cycle_ir.training.data.sources import open_source
from cycle_ir.training.recipes import make_recipe

IMAGE = {"id": 7, "file_name": "pets/a.png", "width": 200, "height": 100}


def write_coco(path, *annotations, images=(IMAGE,), category="person"):
    listing = {
        "images": images,
        "categories": [{"id": 1, "name": category}],
        "annotations": [{"id": 5, "image_id": 7, "category_id": 1} | each for each in annotations],
    }
    path.write_text(json.dumps(listing, indent=1), "utf-8-sig", newline="\r\n")
    return path


def read_boxes(*paths):
    return coco.read_annotations(paths)["pets/a.png"].boxes


@pytest.mark.parametrize(
    ("category", "extra", "expected"),
    [
        ("People", {}, (coco.PEOPLE, coco.TRUSTED)),
        ("persons", {"iscrowd": "0"}, (coco.PEOPLE, coco.TRUSTED)),
        ("person", {"iscrowd": "1"}, (coco.PEOPLE, coco.IGNORED)),
        ("faces", {}, (coco.FACES, coco.TRUSTED)),
        ("logos", {}, (coco.TEXT, coco.TRUSTED)),
        ("head", {"iscrowd": 1}, (coco.HEADS, coco.ENCLOSING)),
        ("rocket", {"score": 0.5}, (coco.OBJECTS, coco.IGNORED)),
    ],
)
def test_category_and_status(tmp_path, category, extra, expected):
    path = write_coco(tmp_path / "a.json", {"bbox": [-2, 10, 82, 40]} | extra, category=category)
    np.testing.assert_allclose(read_boxes(path), [[0, 0.1, 0.4, 0.5, *expected]])


@pytest.mark.parametrize(
    ("bbox", "message"),
    [
        ([0.1, 0.2, 0.5, 0.5], "normalised"),
        ([50, 50, -20, 10], "not positive"),
        ([-40, -40, 30, 30], "outside the 200x100"),
        ([190, 10, 80, 30], "outside the 200x100"),
        ([np.nan, 0, 2, 2], "not finite"),
    ],
)
def test_wrong_box_is_named(tmp_path, bbox, message):
    with pytest.raises(InputError, match=rf"annotation 5 of pets/a\.png.*{message}"):
        read_boxes(write_coco(tmp_path / "a.json", {"bbox": bbox}))


def test_wrong_file_is_named(tmp_path):
    path = write_coco(tmp_path / "a.json", images=[IMAGE, IMAGE | {"file_name": "b.png"}])
    with pytest.raises(InputError, match=r"b\.png both have the id 7"):
        read_boxes(path)
    for text, message in [("[1", "cannot read"), ("[]", "cannot read"), ("{}", "no 'categories'")]:
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            read_boxes(path)


def test_heads_follow_from_faces_and_people():
    rows = [
        (0.1, 0.2, 0.3, 1, coco.PEOPLE, coco.TRUSTED),
        (0.15, 0.25, 0.25, 0.35, coco.FACES, coco.TRUSTED),
        (0.6, 0.2, 0.8, 1, coco.PEOPLE, coco.TRUSTED),
    ]
    annotations = coco.Annotations((9, 9), np.float32(rows), frozenset({coco.PEOPLE, coco.FACES}))
    expected = [
        (0.135, 0.22, 0.265, 0.355, coco.HEADS, coco.TRUSTED),
        (0.6, 0.2, 0.8, 0.6, coco.HEADS, coco.ENCLOSING),
        (0, 0, 1, 1, coco.OBJECTS, coco.IGNORED),
        (0, 0, 1, 1, coco.SUBJECT, coco.IGNORED),
    ]
    actual = coco.complete_boxes(annotations, has_mask=False)
    np.testing.assert_allclose(actual, rows + expected, atol=1e-6)


def read_photo(directory, **options):
    boxes = (str(directory / "a.json"),)
    config = make_recipe(str(directory), "small", boxes=boxes, **options).config
    return open_source(config, (64, 64)).read_photo(0)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_of_the_stored_image_are_rotated_with_it(tmp_path, orientation):
    stored, exif = Image.new("L", (200, 100)), Image.Exif()
    stored.paste(255, (20, 10, 80, 40))
    exif[0x112] = orientation
    (tmp_path / "pets").mkdir()
    stored.save(tmp_path / "pets/a.png", exif=exif)
    write_coco(tmp_path / "a.json", {"bbox": [20, 10, 60, 30]})
    with Image.open(tmp_path / "pets/a.png") as image:
        expected = ImageOps.exif_transpose(image).getbbox()
    assert read_photo(tmp_path).boxes[0, :4] * ([100, 200] * 2) == pytest.approx(expected)
    stored.resize((100, 100)).save(tmp_path / "pets/a.png")
    with pytest.raises(InputError, match="100x100, but its boxes are for 200x100"):
        read_photo(tmp_path)


def test_mask_is_matched_by_directory_and_stem(tmp_path):
    for name, level in [("pets/a.png", 9), ("masks/pets/a.tif", 255), ("masks/other/a.png", 0)]:
        (tmp_path / name).parent.mkdir(parents=True)
        Image.new("L", (200, 100), level).save(tmp_path / name)
    write_coco(tmp_path / "a.json")
    assert read_photo(tmp_path, masks=str(tmp_path / "masks")).mask.min() == 255
    (tmp_path / "masks/pets/a.tif").unlink()
    with pytest.raises(InputError, match="no mask is named as one of the photos"):
        read_photo(tmp_path, masks=str(tmp_path / "masks"))
