"""Markdown tables and contact sheets."""

from collections.abc import Iterable, Sequence

from PIL import Image, ImageDraw

_GAP, _CAPTION = 6, 20


def print_table_row(cells: Iterable[object]) -> None:
    text = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(text), "|", flush=True)


def print_table_header(*titles: str) -> None:
    print_table_row(titles)
    print("|---" * len(titles) + "|")


def make_contact_sheet(rows: Sequence[dict[str, Image.Image]], height: int) -> Image.Image:
    """Return a sheet of `rows`, each a dict from caption to image, scaled to `height` pixels."""
    widths = [[max(image.width * height // image.height, 1) for image in r.values()] for r in rows]
    pitch = height + _CAPTION + _GAP
    size = max(sum(row) + _GAP * (len(row) + 1) for row in widths), pitch * len(rows)
    sheet = Image.new("RGB", size, "white")
    for row_index, row in enumerate(rows):
        left, top = _GAP, row_index * pitch
        for (caption, image), width in zip(row.items(), widths[row_index], strict=True):
            ImageDraw.Draw(sheet).text((left, top + 2), caption, fill="black", font_size=14)
            sheet.paste(
                image.resize((width, height), Image.Resampling.LANCZOS), (left, top + _CAPTION)
            )
            left += width + _GAP
    return sheet
