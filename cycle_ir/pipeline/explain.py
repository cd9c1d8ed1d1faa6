"""A contact sheet that shows why an output looks as it does."""

import numpy as np
from PIL import Image, ImageDraw

from cycle_ir.features.box_decoding import THRESHOLDS
from cycle_ir.features.types import FeatureMaps
from cycle_ir.image import pixels as px
from cycle_ir.image.sizes import Size
from cycle_ir.io.picture import Frame
from cycle_ir.models.detector_layers import CLASS_NAMES
from cycle_ir.pipeline.plan import Plan

_PANEL_SIDE, _GAP, _CAPTION_HEIGHT, _GRID_LINE_COUNT = 560, 10, 28, 24
DETECTION_COLOURS = {
    "subject": (255, 200, 0),
    "heads": (255, 70, 255),
    "faces": (255, 40, 60),
    "people": (0, 220, 90),
    "text": (40, 140, 255),
    "objects": (0, 230, 230),
}


def _make_panel(frame: Frame, size: Size, zoom: float) -> Image.Image:
    panel_size = max(round(size[0] * zoom), 1), max(round(size[1] * zoom), 1)
    return Image.fromarray(px.make_thumbnail(frame.pixels, panel_size, frame.profile))


def _overlay_map(panel: Image.Image, cells: np.ndarray, colour: tuple[int, ...]) -> None:
    opacity = Image.fromarray(np.uint8(255 * cells.clip(0, 1)))
    panel.paste(colour, mask=opacity.resize(panel.size, Image.Resampling.BICUBIC))


def _dim_image(image: Image.Image) -> Image.Image:
    return image.convert("L").point(lambda level: level // 2).convert("RGB")


def _render_attention(image: Image.Image, attention: np.ndarray, plan: Plan) -> Image.Image:
    _overlay_map(panel := _dim_image(image), attention, DETECTION_COLOURS["subject"])
    window = np.take(plan.window, [2, 0, 3, 1]) * np.tile(np.subtract(image.size, 1), 2)
    ImageDraw.Draw(panel).rectangle(window.tolist(), outline="cyan", width=2)
    return panel


def render_detections(image: Image.Image, maps: FeatureMaps) -> Image.Image:
    """Return the RGB `image`, dimmed, with the subject and head `maps` and every detected box."""
    panel = _dim_image(image)
    for name in ("subject", "heads"):
        _overlay_map(panel, 0.45 * getattr(maps, name), DETECTION_COLOURS[name])
    draw = ImageDraw.Draw(panel)
    for name, boxes in zip(CLASS_NAMES, maps.boxes, strict=True):
        for box in boxes[boxes[:, 4] > THRESHOLDS[name]]:
            corners = box[[2, 0, 3, 1]] * np.tile(np.subtract(image.size, 1), 2)
            draw.rectangle(corners.tolist(), outline=DETECTION_COLOURS[name], width=2)
    return panel


def _render_grid(output: Image.Image, plan: Plan) -> Image.Image:
    panel = output.point(lambda level: level * 2 // 3)
    draw = ImageDraw.Draw(panel)
    # Square in the source, so a cell that is still square has kept its shape.
    lines = np.arange(_GRID_LINE_COUNT + 1) * max(plan.source_size) / _GRID_LINE_COUNT
    for x, y in plan.map_points(np.stack([lines, lines], axis=1)) * output.width / plan.size[1]:
        draw.line([x, 0, x, panel.height], fill="white")
        draw.line([0, y, panel.width, y], fill="white")
    return panel


def _render_legend(panel: Image.Image) -> Image.Image:
    draw, left = ImageDraw.Draw(panel), 4.0
    for name, colour in DETECTION_COLOURS.items():
        draw.text((left, 2), name, colour, font_size=13, stroke_width=2, stroke_fill="black")
        left += draw.textlength(name, font_size=13) + 8
    return panel


def render_explanation(source: Frame, maps: FeatureMaps, plan: Plan, output: Frame) -> np.ndarray:
    """Return an (H, W, 3) uint8 sheet of `source`, its `maps`, the grid of `plan` and `output`."""
    before = _make_panel(source, source.size, _PANEL_SIDE / max(source.size))
    after = _make_panel(
        output, plan.size, min(_PANEL_SIDE / max(plan.size), before.height / plan.size[0])
    )
    panels = {
        "Source": before,
        "Attention and crop": _render_attention(before, maps.attention, plan),
        "Detections": _render_legend(render_detections(before, maps)),
        "Grid": _render_grid(after, plan),
        "Output": after,
    }
    width = sum(panel.width + _GAP for panel in panels.values()) + _GAP
    sheet = Image.new("RGB", (width, before.height + _CAPTION_HEIGHT + _GAP), "white")
    left = _GAP
    for caption, panel in panels.items():
        ImageDraw.Draw(sheet).text((left, 5), caption, fill="black", font_size=16)
        sheet.paste(panel, (left, _CAPTION_HEIGHT))
        left += panel.width + _GAP
    return np.asarray(sheet)
