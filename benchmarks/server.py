"""Measure the server: preview latency, behaviour under load, and throughput.

Needs Chromium and GNU `time`.
"""

import argparse
import http.client
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx
import numpy as np
import psutil
from PIL import Image
from playwright.sync_api import Page

from benchmarks.browser import PAGE_TIMEOUT_MS, launch_chromium, start_server, wait_until_idle
from benchmarks.measure import time_process
from benchmarks.report import print_table_header, print_table_row
from benchmarks.speed_inputs import COMMAND

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted((ROOT / "examples").glob("*.jpg"))
CLIENT_COUNT = 8
WARM_UP_MOVES = 5

# From the pointer's event until the new image is decoded, ready for the next frame.
LATENCY_PROBE = """() => {
  const output = document.querySelector("#output");
  let moveTime;
  addEventListener("pointermove", (event) => {
    moveTime = event.timeStamp;
    window.latency = new Promise((resolve) => {
      output.onload = () => output.decode().then(() => resolve(performance.now() - moveTime));
    });
  }, true);
}"""


def _write_photo(path: Path, size: tuple[int, int], index: int = 0) -> Path:
    """Write example `index` at `size` (width, height), with noise for a realistic file size."""
    image = Image.open(EXAMPLES[index % len(EXAMPLES)]).resize(size, Image.Resampling.BICUBIC)
    path.parent.mkdir(exist_ok=True)
    Image.blend(image, Image.effect_noise(size, 40).convert("RGB"), 0.06).save(path, quality=90)
    return path


def _measure_drag(page: Page, selector: str, moves: int) -> list[float]:
    """Return the preview latency, in milliseconds, of each move of an oscillating drag."""
    page.hover(selector)
    box = page.locator(selector).bounding_box()
    assert box
    page.mouse.down()
    latencies = []
    for move in range(WARM_UP_MOVES + moves):
        wait_until_idle(page)
        dx, dy = 6 * abs(move % 40 - 20) - 130, 80 * np.sin(move / 7)
        page.mouse.move(box["x"] + box["width"] / 2 + dx, box["y"] + box["height"] / 2 + dy)
        latencies.append(page.evaluate("latency"))
    page.mouse.up()
    return latencies[WARM_UP_MOVES:]


def benchmark_previews(address: str, directory: Path, moves: int) -> None:
    with launch_chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(PAGE_TIMEOUT_MS)
        page.goto(address)
        wait_until_idle(page)
        page.set_input_files("#picker", _write_photo(directory / "12mp.jpg", (4000, 3000)))
        wait_until_idle(page)
        page.click("[data-tool=protect]")
        page.evaluate(LATENCY_PROBE)
        for name, selector in (("handle", ".handle[data-axis=x]"), ("brush", "#strokes")):
            median, p95 = np.percentile(_measure_drag(page, selector, moves), [50, 95])
            measured = f"median {median:.0f} ms, 95th percentile {p95:.0f} ms"
            print_table_row([f"Preview of 12 MP after a move of the {name}", measured, "50 ms"])


class Case(NamedTuple):
    request: dict[str, Any]
    status: int
    content: bytes | None = None


def _make_valid_cases(directory: Path) -> list[Case]:
    """Return valid requests, with the command's outputs as the expected responses."""
    Image.fromarray(np.indices((600, 800))[0] > 450).save(mask := directory / "mask.png")
    specifications: list[tuple[str, tuple[int, int], dict[str, str]]] = [
        ("jpg", (1024, 768), {"aspect": "1:1"}),
        ("jpg", (768, 1024), {"aspect": "16:9", "fill": "blur"}),
        ("jpg", (4000, 3000), {"size": "540x960"}),
        ("jpg", (1600, 900), {"size": "400x500", "format": "webp", "layout": "crop"}),
        ("jpg", (640, 480), {"width": "50%", "protect": "20,20,200,300"}),
        ("jpg", (800, 600), {"height": "60%", "discard": str(mask)}),
        ("png", (500, 400), {"aspect": "9:16"}),
        ("webp", (600, 400), {"aspect": "4:5", "keep": "1"}),
    ]
    cases = []
    for index, (suffix, size, options) in enumerate(specifications):
        source = _write_photo(directory / f"{index}.{suffix}", size, index)
        flags = [f"--{name}={value}" for name, value in options.items()]
        command = [*map(str, COMMAND), str(source), *flags, "-o", "-"]
        expected = subprocess.run(command, capture_output=True, check=True).stdout
        body: dict[str, Any] = {"content": source.read_bytes()}
        if options.pop("discard", None):
            body = {"files": {"picture": source.read_bytes(), "discard": mask.read_bytes()}}
        cases.append(Case({"params": options, **body}, 200, expected))
    return cases


def _make_invalid_cases(jpeg: bytes) -> list[Case]:
    square = {"aspect": "1:1"}
    return [
        Case({"params": square, "content": b"not an image"}, 400),
        Case({"params": square, "content": jpeg[: len(jpeg) // 2]}, 400),
        Case({"params": square}, 400),
        Case({"params": {"width": "wide"}, "content": jpeg}, 400),
        Case({"params": {"size": "60000x60000"}, "content": jpeg}, 413),
    ]


def run_load_test(address: str, pid: int, directory: Path, count: int) -> int:
    """Send `count` requests, and return the number of incorrect responses."""
    valid, rng = _make_valid_cases(directory), random.Random(0)
    cases = rng.choices(valid, k=count - count // 10)
    cases += rng.choices(_make_invalid_cases(valid[0].request["content"]), k=count // 10)
    rng.shuffle(cases)
    process = psutil.Process(pid)

    def send_case(case: Case) -> tuple[bool, float]:
        response = client.post("/retarget", **case.request)
        is_body_correct = (
            response.content == case.content if case.content else response.text.count("\n") == 1
        )
        return (
            response.status_code == case.status and is_body_correct,
            process.memory_info().rss / 1e6,
        )

    with (
        httpx.Client(base_url=address, timeout=120, trust_env=False) as client,
        ThreadPoolExecutor(CLIENT_COUNT) as pool,
    ):
        correct, megabytes = zip(*pool.map(send_case, cases), strict=True)
    case = f"{count:,} mixed requests from {CLIENT_COUNT} clients, a tenth invalid"
    print_table_row([case, f"{sum(correct):,} correct", "all"])
    quintiles = ", ".join(f"{np.median(fifth):.0f}" for fifth in np.array_split(megabytes, 5))
    print_table_row(["Memory in each fifth of them, median", f"{quintiles} MB", "flat"])
    return count - sum(correct)


def benchmark_throughput(address: str, directory: Path, count: int, repeats: int) -> None:
    sources = [
        _write_photo(directory / f"in/{index}.jpg", (1024, 768), index) for index in range(count)
    ]
    options = ["--width", "50%", "-o", f"{directory}/out/"]
    total_seconds = time_process([*COMMAND, directory / "in", *options], repeats).seconds
    startup_seconds = time_process([*COMMAND, sources[0], *options], repeats).seconds

    def send_files(sources: list[Path]) -> None:
        # The lightest client, since it shares the processors with the server.
        connection = http.client.HTTPConnection(urlsplit(address).netloc)
        for source in sources:
            connection.request("POST", "/retarget?width=50%25", source.read_bytes())
            (directory / f"served-{source.name}").write_bytes(connection.getresponse().read())
        connection.close()

    times = []
    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        for _ in range(repeats):
            start = time.perf_counter()
            list(
                pool.map(
                    send_files, [sources[client::CLIENT_COUNT] for client in range(CLIENT_COUNT)]
                )
            )
            times.append(time.perf_counter() - start)
    for source in sources:
        written, served = directory / "out" / source.name, directory / f"served-{source.name}"
        if written.read_bytes() != served.read_bytes():
            raise SystemExit(f"the server and the command disagree on {source.name}")
    server_rate, command_rate = (
        count / np.median(times),
        (count - 1) / (total_seconds - startup_seconds),
    )
    measured = f"{server_rate:.1f} a second, "
    measured += f"{server_rate / command_rate:.0%} of the command's {command_rate:.1f}"
    print_table_row([f"{count} photos of 1024x768, neither counting start-up", measured, "80%"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--moves", type=int, default=100, help="of each drag; 0 skips them")
    parser.add_argument("--requests", type=int, default=2000, help="0 skips the load")
    parser.add_argument("--photos", type=int, default=200, help="in the directory; 0 skips it")
    parser.add_argument("--repeats", type=int, default=3, help="of the directory")
    args = parser.parse_args()
    print_table_header("Case", "Measured", "Target")
    with tempfile.TemporaryDirectory() as name, start_server() as (address, pid):
        if args.moves:
            benchmark_previews(address, Path(name), args.moves)
        error_count = run_load_test(address, pid, Path(name), args.requests) if args.requests else 0
        if args.photos:
            benchmark_throughput(address, Path(name), args.photos, args.repeats)
    sys.exit(f"{error_count} incorrect responses" if error_count else 0)


if __name__ == "__main__":
    main()
