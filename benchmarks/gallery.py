"""Draw the pictures in docs/, or our outputs beside two crops on a directory of photos."""

import argparse
from collections import ChainMap
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

import cycle_ir
from benchmarks import peers
from benchmarks.report import make_contact_sheet
from cycle_ir.cli import infer

ROOT = Path(__file__).parents[1]
_FACTORS = (0.5, 0.75, 1.25, 1.5, 1.75)


def _compare_with_peers(image: Image.Image, aspect: str) -> dict[str, Image.Image]:
    output = cycle_ir.retarget(image, aspect=aspect)
    return {
        "Source": image,
        "Cycle-IR": output,
        "--fill never": cycle_ir.retarget(image, aspect=aspect, fill="never"),
        "--layout paper": cycle_ir.retarget(image, aspect=aspect, layout="paper"),
        "Plain scaling": peers.run_plain_scaling(image, output.size)[0],
        "Liquid rescale": peers.run_liquid_rescale(image, output.size)[0],
        "Smart crop": peers.run_smart_crop(image, output.size)[0],
    }


def _make_poster(photos: dict[str, Image.Image]) -> Image.Image:
    """Return an image with subjects at both ends and a caption, which no crop can hold."""
    poster = photos["rocket"].resize((768, 512))
    poster.paste(photos["astronaut"].crop((100, 20, 340, 330)).resize((170, 220)), (110, 130))
    caption: dict[str, Any] = {"font_size": 58, "stroke_width": 1, "anchor": "ms"}
    ImageDraw.Draw(poster).text((300, 90), "LAUNCH DAY", "white", **caption)
    return poster


def draw_docs(directory: Path) -> None:
    photos = {
        path.stem: Image.open(path).convert("RGB") for path in sorted(ROOT.glob("examples/*.jpg"))
    }
    photos["poster"] = _make_poster(photos)
    rows = {name: _compare_with_peers(photo, "9:16") for name, photo in photos.items()}
    columns = ("Source", "Plain scaling", "Liquid rescale", "Smart crop", "Cycle-IR")
    headline = {key: rows["poster"][key] for key in columns}
    factors = [
        {str(f): cycle_ir.retarget(photos[name], width=f"{100 * f}%") for f in _FACTORS}
        for name in ("rocket", "coffee")
    ]
    make_contact_sheet([headline], 320).save(directory / "before-after.jpg", quality=88)
    make_contact_sheet(list(rows.values()), 220).save(directory / "gallery.jpg", quality=85)
    make_contact_sheet(factors, 170).save(directory / "factors.jpg", quality=85)
    result = directory / "result.jpg"
    infer.main(
        [str(ROOT / "examples/astronaut.jpg"), "--width", "50%", "--explain", "-o", str(result)]
    )
    result.unlink()
    (directory / "result-explain.jpg").replace(directory / "explain.jpg")


def draw_comparison(directory: Path, sources: Path, aspect: str) -> None:
    cells = []
    for path in sorted(sources.iterdir()):
        photo = Image.open(path).convert("RGB")
        output = cycle_ir.retarget(photo, aspect=aspect)
        centre, smart = (
            crop(photo, output.size)[0] for crop in (peers.crop_centre, peers.run_smart_crop)
        )
        cells.append(
            {
                path.stem: photo,
                f"{path.stem}: Cycle-IR": output,
                f"{path.stem}: centre": centre,
                f"{path.stem}: libvips": smart,
            }
        )
    images_per_row = 2 if output.width < output.height else 1
    rows = [
        dict(ChainMap(*cells[n : n + images_per_row][::-1]))
        for n in range(0, len(cells), images_per_row)
    ]
    for first in range(0, len(rows), 10 // images_per_row):
        sheet = make_contact_sheet(rows[first : first + 10 // images_per_row], 150 * images_per_row)
        sheet.save(
            directory / f"{aspect.replace(':', 'by')}-{first * images_per_row + 1:03}.jpg",
            quality=92,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="where the pictures go")
    parser.add_argument("--compare", type=Path, metavar="PHOTOS")
    parser.add_argument("--aspect", default="9:16", help="of the comparison")
    args = parser.parse_args()
    args.directory.mkdir(parents=True, exist_ok=True)
    if args.compare:
        draw_comparison(args.directory, args.compare, args.aspect)
    else:
        draw_docs(args.directory)


if __name__ == "__main__":
    main()
