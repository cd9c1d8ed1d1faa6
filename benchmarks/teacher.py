"""Score the teacher of a `--recipe small --teacher 1` run, or write its boxes as more annotations.

Labelling each photo once is far cheaper on a CPU than running the teacher on every training crop.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from jax import Array
from PIL import Image
from tqdm import tqdm

from benchmarks.maps import score_masks
from cycle_ir.features.box_decoding import decode_boxes
from cycle_ir.models import Params
from cycle_ir.models.dino import load_dinov2
from cycle_ir.models.teacher import TeacherDecoder, extract_teacher_features
from cycle_ir.training.data import coco
from cycle_ir.training.data.crops import measure_areas

_INPUT_SIZE = (256, 256)
_MIN_ENCLOSING_AREA = 0.02  # of a photo; the teacher cannot locate a head in a smaller box
_MIN_CONFIDENCE = 0.3

Teacher = Callable[[Image.Image], dict[str, np.ndarray]]


@jax.jit
def _run_teacher(dinov2: Params, decoder: Params, image: Array) -> dict[str, Array]:
    images = image[None] / 255
    outputs: Any = TeacherDecoder().apply(decoder, extract_teacher_features(dinov2, images), images)
    classes = jax.nn.sigmoid(outputs.classes[0])
    return {
        "subject": jax.nn.sigmoid(outputs.subject[0]),
        "heads": classes[coco.HEADS],
        "boxes": jax.vmap(decode_boxes, (0, 1))(classes, outputs.box_offsets[0]),
    }


def _load_teacher(run: Path) -> Teacher:
    latest = max(run.resolve().glob("checkpoints/[0-9]*"), key=lambda path: int(path.name))
    decoder = ocp.StandardCheckpointer().restore(latest / "state")["head"]["teacher"]
    run_teacher = partial(_run_teacher, jax.device_put(load_dinov2()), decoder)
    return lambda image: jax.tree.map(np.array, run_teacher(np.asarray(image.resize(_INPUT_SIZE))))


def _label_photos(teacher: Teacher, directory: Path, box_files: list[Path]) -> dict[str, Any]:
    """Return a COCO listing of the heads that `box_files` do not locate, and of unlisted people."""
    images, entries = [], []
    for name, annotations in tqdm(coco.read_annotations(box_files).items(), disable=None):
        boxes = coco.complete_boxes(annotations, has_mask=True)
        areas = measure_areas(boxes)
        enclosing = boxes[(boxes[:, 5] == coco.ENCLOSING) & (areas > _MIN_ENCLOSING_AREA)]
        regions = {coco.HEADS: enclosing}
        if coco.PEOPLE not in annotations.classes:
            regions[coco.PEOPLE] = np.array([[0, 0, 1, 1]])
        if not any(map(len, regions.values())):
            continue
        image = Image.open(directory / name).convert("RGB")
        images.append({"id": name, "file_name": name, "width": image.width, "height": image.height})
        detected = teacher(image)["boxes"][..., [2, 0, 3, 1, 4]]
        for class_index, region in regions.items():
            found = detected[class_index][detected[class_index][:, 4] > _MIN_CONFIDENCE]
            for box in found[coco.contains_centre(region, found).any(axis=0)]:
                bbox = np.array([box[:2], box[2:4] - box[:2]]) * image.size
                entry = {"image_id": name, "category_id": class_index, "score": float(box[4])}
                entries.append(entry | {"bbox": bbox.ravel().round(1).tolist()})
    categories = [{"id": coco.HEADS, "name": "head"}, {"id": coco.PEOPLE, "name": "person"}]
    return {"categories": categories, "images": images, "annotations": entries}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--subjects", type=Path, help="to score: images/ and weights/")
    parser.add_argument("--heads", type=Path, help="to score: photos with a boxes.json of heads")
    parser.add_argument("--data", type=Path, default=Path(), help="to label: as for training")
    parser.add_argument("--boxes", type=Path, action="append", default=[], help="likewise")
    parser.add_argument("--out", type=Path, help="the new COCO file")
    args = parser.parse_args()
    teacher = _load_teacher(args.run)
    if args.subjects or args.heads:
        score_masks(teacher, args.subjects, args.heads)
    if args.out:
        with args.out.open("x") as file:
            json.dump(_label_photos(teacher, args.data, args.boxes), file)


if __name__ == "__main__":
    main()
