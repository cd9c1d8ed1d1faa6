"""How well the small network's maps find marked faces, people and text, and how quickly."""

import argparse
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import jax
import numpy as np
from PIL import Image

import cycle_ir
from benchmarks.framing import iter_boxed_images
from benchmarks.marked import iter_annotated_images
from benchmarks.measure import time_warm_call
from benchmarks.quality import iter_weighted_images
from benchmarks.report import make_contact_sheet, print_table_header, print_table_row
from benchmarks.scoring import compute_correlation, get_split_index
from cycle_ir.features.box_decoding import THRESHOLDS
from cycle_ir.image.pixels import make_thumbnail
from cycle_ir.models.attention import get_working_size
from cycle_ir.models.detector import Detector
from cycle_ir.models.registry import get_thumbnail_size, run_networks
from cycle_ir.runtime.compilation_cache import jit_with_disk_cache

_MAIN_KINDS = {"faces": ("face",), "people": ("person", "person with face"), "text": ("text",)}
_SHEET_IMAGE_COUNT = 50


def _crop_mask(marked: np.ndarray, box: list[float]) -> np.ndarray:
    left, top, right, bottom = np.maximum(np.round(box), 0).astype(int)
    return marked[top:bottom, left:right]


def _contains_centre(box: list[float], face: list[float]) -> bool:
    centre = np.add(face[:2], face[2:]) / 2
    return bool((box[:2] < centre).all() and (centre < box[2:]).all())


def _measure_lightness(photo: Image.Image, box: list[float]) -> float:
    """Of the centre of a face. It mixes the skin's tone with the light on it."""
    inset = np.tile(np.subtract(box[2:], box[:2]) / 4, 2) * [1, 1, -1, -1]
    return float(np.median(np.asarray(photo.convert("L").crop(tuple(box + inset)))))


def _print_terciles(name: str, measure: list[float], detections: list[bool]) -> None:
    thirds = np.array_split(np.array(detections)[np.argsort(measure, kind="stable")], 3)
    print_table_row([name, len(detections), *(third.mean() for third in thirds)])


def _score_detections(retargeter: cycle_ir.Retargeter, marked: Path, sheets: Path | None) -> None:
    print_table_header("Map", "Threshold", "Found", "Tuning half", "Other half", "Marked outside")
    splits: dict[str, list[tuple[float, bool]]] = {}
    worst = []
    for kind, main in _MAIN_KINDS.items():
        detections, outside = [], []
        for index, (name, photo, annotations) in enumerate(iter_annotated_images(marked / kind)):
            cells = Image.fromarray(getattr(retargeter.analyse(photo), kind))
            probability = np.asarray(cells.resize(photo.size, Image.Resampling.BILINEAR))
            is_detected, coverages = probability > THRESHOLDS[kind], []
            for box in (box for each in main for box in annotations.get(each, [])):
                coverages.append(_crop_mask(is_detected, box).mean())
                detections.append(
                    (hit := coverages[-1] >= 0.5, get_split_index(marked / kind, index))
                )
                area = _crop_mask(is_detected, box).size / is_detected.size
                splits.setdefault(f"{kind}, small to large", []).append((area, hit))
                if faces := [
                    face for face in annotations.get("face", []) if _contains_centre(box, face)
                ]:
                    splits.setdefault(f"{kind}, dark to light face", []).append(
                        (_measure_lightness(photo, faces[0]), hit)
                    )
            for box in (box for boxes in annotations.values() for box in boxes):
                _crop_mask(is_detected, box)[...] = False
            outside.append(is_detected.mean())
            photo.paste("red", mask=Image.fromarray(np.uint8(170 * probability.clip(0, 1))))
            worst.append((min(coverages, default=1), f"{kind} {name[-12:]}", photo))
        hits, halves = np.array(detections).T
        print_table_row(
            [
                kind,
                THRESHOLDS[kind],
                hits.mean(),
                hits[halves == 0].mean(),
                hits[halves == 1].mean(),
                np.mean(outside),
            ]
        )
    print()
    print_table_header("Found, by thirds", "Marks", "First", "Middle", "Last")
    for name, pairs in splits.items():
        _print_terciles(name, *map(list, zip(*pairs, strict=True)))
    if sheets:
        sheets.mkdir(parents=True, exist_ok=True)
        images = [row[1:] for row in sorted(worst, key=lambda row: row[0])[:_SHEET_IMAGE_COUNT]]
        make_contact_sheet(
            [dict(images[n : n + 9]) for n in range(0, _SHEET_IMAGE_COUNT, 9)], 180
        ).save(sheets / "maps.jpg")


def _score_attention(retargeter: cycle_ir.Retargeter, directories: list[Path]) -> None:
    """All on IRNet's grid, since a coarser one flatters a map."""
    irnet, attend = cycle_ir.load_params(), jax.jit(cycle_ir.attention_map)
    distilled = jax.jit(
        lambda params, image: jax.nn.sigmoid(
            Detector().apply({"params": params}, image[None] / 255)[0].attention[0]
        )
    )
    print_table_header(
        "Correlation", "IRNet", "Distilled alone", "Small network", "Tuning half", "Other half"
    )
    for directory in directories:
        rows = []
        for _, photo, weights in iter_weighted_images(directory):
            pixels, size = np.asarray(photo), (photo.height, photo.width)
            reference = np.asarray(attend(irnet, make_thumbnail(pixels, get_working_size(*size))))
            actual = (
                distilled(
                    retargeter.params["small"], make_thumbnail(pixels, get_thumbnail_size(*size))
                ),
                retargeter.analyse(photo).attention,
            )
            coarse = (
                Image.fromarray(np.array(cells)).resize(reference.shape[::-1], Image.Resampling.BOX)
                for cells in actual
            )
            rows.append(
                [compute_correlation(np.asarray(cells), weights) for cells in (reference, *coarse)]
            )
        table = np.array(rows)
        print_table_row(
            [directory.name, *table.mean(axis=0), table[::2, 2].mean(), table[1::2, 2].mean()]
        )


def _measure_iou(cells: np.ndarray, expected: np.ndarray) -> float:
    actual = np.asarray(
        Image.fromarray(cells).resize(expected.shape[::-1], Image.Resampling.BILINEAR)
    )
    return float(((actual > 0.5) & expected).sum() / ((actual > 0.5) | expected).sum())


def score_masks(
    get_maps: Callable[[Image.Image], Mapping[str, np.ndarray]],
    subjects: Path | None,
    heads: Path | None,
) -> None:
    """Print the IoU of the maps "subject" and "heads" with the sets `subjects` and `heads`."""
    rows: dict[str, list[float]] = defaultdict(list)
    for _, image, mask in iter_weighted_images(subjects) if subjects else ():
        rows["subject"].append(_measure_iou(get_maps(image)["subject"], np.asarray(mask) > 127))
    for image, box in iter_boxed_images(heads) if heads else ():
        _crop_mask(expected := np.zeros(image.size[::-1], bool), list(box))[...] = True
        rows["heads"].append(_measure_iou(get_maps(image)["heads"], expected))
    print_table_header("Map", "IoU", "Tuning half", "Other half")
    for name, values in rows.items():
        print_table_row([name, np.mean(values), np.mean(values[::2]), np.mean(values[1::2])])


def _time_passes(retargeter: cycle_ir.Retargeter) -> None:
    rng, irnet = np.random.default_rng(0), cycle_ir.load_params()
    passes = (
        partial(
            jit_with_disk_cache(run_networks),
            retargeter.params,
            rng.random((*get_thumbnail_size(3, 4), 3), np.float32),
        ),
        partial(
            jit_with_disk_cache(cycle_ir.attention_map),
            irnet,
            rng.random((*get_working_size(3, 4), 3), np.float32),
        ),
    )
    actual, reference = (time_warm_call(each, 101) for each in passes)
    print(f"\nOne pass: {actual * 1e3:.1f} ms; IRNet: {reference * 1e3:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--marked", type=Path, help="a directory that holds faces/, people/ and text/"
    )
    parser.add_argument(
        "--weighted", nargs="+", type=Path, help="directories with images/ and weights/"
    )
    parser.add_argument("--subjects", type=Path, help="a directory with images/ and weights/")
    parser.add_argument("--heads", type=Path, help="a directory with a boxes.json of heads")
    parser.add_argument("--weights")
    parser.add_argument("--sheets", type=Path, help="a directory for the 50 worst maps")
    args = parser.parse_args()
    retargeter = cycle_ir.Retargeter(args.weights)
    if args.marked:
        _score_detections(retargeter, args.marked, args.sheets)
    if args.subjects or args.heads:
        score_masks(
            lambda image: retargeter.analyse(image).maps._asdict(), args.subjects, args.heads
        )
    if args.weighted:
        _score_attention(retargeter, args.weighted)
    _time_passes(retargeter)


if __name__ == "__main__":
    main()
