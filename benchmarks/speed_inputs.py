"""Images of any size for the speed benchmarks, and the rows that they print."""

import sys
from pathlib import Path

from PIL import Image

from benchmarks.report import print_table_row

COMMAND = [sys.executable, Path(__file__).parents[1] / "infer.py"]
SIZES = {"1024x768": (1024, 768), "12 MP": (4000, 3000)}
# A layout's time depends on the photo, so each figure is a mean over several.
PHOTO_COUNTS = {"1024x768": 12, "12 MP": 4}
LANCZOS = Image.Resampling.LANCZOS
QUALITY = 85  # of every JPEG, read or written, by every tool
TITLES = "Case", "Ours", "Peer", "Its time", "Ours over its", "Our peak memory"


def build_half_width_command(source: Path) -> list[object]:
    return [*COMMAND, source, "--width", "50%", "--overwrite", "-o", source.with_stem("out")]


def print_comparison(
    case: str, ours: float, peer: str, theirs: float, megabytes: float = 0
) -> None:
    ratio = f"1/{theirs / ours:.0f}" if theirs > 10 * ours else f"{ours / theirs:.2f}"
    times = [f"{seconds * 1e3:,.{int(seconds < 0.1)}f} ms" for seconds in (ours, theirs)]
    print_table_row(
        [case, times[0], peer, times[1], ratio, f"{megabytes:.0f} MB" if megabytes else ""]
    )


class Inputs:
    """Generates inputs from the JPEGs in `photos`, into the temporary `directory`."""

    def __init__(self, photos: Path, directory: Path) -> None:
        self._photos, self.directory = sorted(photos.glob("*.jpg")), directory

    def make_image(self, size: tuple[int, int], index: int = 0) -> Image.Image:
        """Return a photo at (width, height) `size`, with noise for a realistic file size."""
        photo = Image.open(self._photos[index * 7 % len(self._photos)]).convert("RGB")
        grain = Image.effect_noise(size, 40).convert("RGB")
        return Image.blend(photo.resize(size, Image.Resampling.BICUBIC), grain, 0.06)

    def write_jpeg(self, size: tuple[int, int], index: int = 0) -> Path:
        path = self.directory / "in" / f"{size[0]}x{size[1]}-{index}.jpg"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            self.make_image(size, index).save(path, quality=QUALITY)
        return path
