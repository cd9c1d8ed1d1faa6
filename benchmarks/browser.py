"""The editor's server as a process, and its page in the system's Chromium."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Page, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
IDLE_SELECTOR = "body[data-active-workers='0']:not(.starting)"
PAGE_TIMEOUT_MS = 300_000  # the first preview may have to compile the network and the layout
_OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@contextmanager
def start_server() -> Iterator[tuple[str, int]]:
    """Start `cycle-ir-serve` on a free port, and yield its URL and process id."""
    script = "from cycle_ir.editor.serve import run; run()"
    command = [sys.executable, "-c", script, "--port=0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            [address] = re.findall(r"http://\S+", process.stdout.readline())
            yield address, process.pid
        finally:
            process.terminate()


@contextmanager
def launch_chromium() -> Iterator[Browser]:
    if not CHROMIUM:
        raise SystemExit("chromium is not on PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE_FLAGS) as browser,
    ):
        yield browser


def wait_until_idle(page: Page) -> None:
    """Wait until every photo is open and saved, and every preview is up to date."""
    page.locator(IDLE_SELECTOR).wait_for(state="attached")
    page.evaluate("Promise.allSettled([...document.images].map((image) => image.decode()))")


def drag_pointer(page: Page, selector: str, *points: tuple[float, float]) -> None:
    """Drag through `points`, which are (x, y) fractions of the element's size."""
    box = page.locator(selector).bounding_box()
    assert box
    for index, (x, y) in enumerate(points):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        if not index:
            page.mouse.down()
    page.mouse.up()
    wait_until_idle(page)
