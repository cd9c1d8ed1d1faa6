"""Redraw docs/pictures/editor.jpg from the project's own examples. Needs Chromium."""

import io
from pathlib import Path

from PIL import Image

from benchmarks.browser import (
    PAGE_TIMEOUT_MS,
    drag_pointer,
    launch_chromium,
    start_server,
    wait_until_idle,
)

ROOT = Path(__file__).parents[1]
PHOTOS = ["astronaut", "rocket", "coffee", "chelsea"]


def main() -> None:
    with start_server() as (address, _), launch_chromium() as browser:
        page = browser.new_page(viewport={"width": 1360, "height": 840}, device_scale_factor=1.5)
        page.set_default_timeout(PAGE_TIMEOUT_MS)
        page.goto(address)
        wait_until_idle(page)
        page.set_input_files("#picker", [ROOT / f"examples/{name}.jpg" for name in PHOTOS])
        wait_until_idle(page)
        page.check("#sizes input >> nth=5")  # Avatar
        page.click("#sizes .select >> nth=2")  # Story
        page.check("#use-safe-area")
        drag_pointer(page, "#strokes", (0.45, 0.32))
        page.mouse.move(0, 0)
        wait_until_idle(page)
        screenshot = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    screenshot.save(
        ROOT / "docs/pictures/editor.jpg", quality=86, subsampling="4:4:4", optimize=True
    )


if __name__ == "__main__":
    main()
