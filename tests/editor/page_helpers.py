"""Actions and measurements on the editor's page."""

import subprocess
from base64 import b64decode
from pathlib import Path

import numpy as np

from benchmarks.browser import wait_until_idle
from tests.helpers.serving import open_image

SIZE_BUTTONS = "#sizes .select"
PHOTO_BUTTONS = "#photos .select"
_READ_IMAGE_SCRIPT = """async (image) => {
    const canvas = new OffscreenCanvas(image.naturalWidth, image.naturalHeight);
    canvas.getContext("2d").drawImage(image, 0, 0);
    const bytes = new Uint8Array(await (await canvas.convertToBlob()).arrayBuffer());
    return bytes.toBase64();
}"""


def pick_files(page, files):
    payloads = [{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()]
    page.set_input_files("#picker", payloads)


def add_files(page, files):
    pick_files(page, files)
    wait_until_idle(page)


def list_photo_names(page):
    return page.locator(PHOTO_BUTTONS).evaluate_all("(buttons) => buttons.map((b) => b.title)")


def check_sizes(page, *indices):
    """Include only the sizes at `indices` in "Download all"."""
    script = """(inputs, indices) => inputs.forEach((input, index) =>
        input.checked === indices.includes(index) || input.click())"""
    page.locator("#sizes input").evaluate_all(script, list(indices))


def enter_text(page, selector, text):
    page.fill(selector, text)
    page.keyboard.press("Enter")


def download_file(page, button):
    """Click `button`, and save its download in the working directory."""
    with page.expect_download() as download:
        page.click(button)
    download.value.save_as(path := Path(download.value.suggested_filename))
    return path


def read_image(page, selector):
    """Return the content of an <img> at its natural size."""
    wait_until_idle(page)
    return open_image(b64decode(page.locator(selector).evaluate(_READ_IMAGE_SCRIPT))).convert("RGB")


def compute_difference(first, second):
    arrays = (np.asarray(image.convert("RGB").resize((40, 40)), float) for image in (first, second))
    return np.abs(np.subtract(*arrays)).mean()


def sample_mask(page, name, *points):
    """Return whether the downloaded mask `name` is white at each (x, y) fraction."""
    mask = open_image(download_file(page, f"#download-{name}").read_bytes()).convert("L")
    assert set(np.unique(mask)) == {0, 255}
    return [mask.getpixel((x * mask.width, y * mask.height)) > 0 for x, y in points]


def split_command(command):
    """Return the words that a real shell makes of `command`."""
    process = subprocess.run(
        ["sh", "-c", f"printf '%s\\0' {command}"], capture_output=True, check=True
    )
    return process.stdout.decode().split("\0")[:-1]
