import http.client
import io
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
import pytest
from PIL import Image

import cycle_ir
from cycle_ir.editor import serve
from tests.helpers.serving import encode_image, open_image, run_server

ROOT = Path(__file__).parents[2]
ALLOWED_ORIGIN = "https://shop.example"
SQUARE_URL = "/retarget?aspect=1:1"


@pytest.fixture(scope="module")
def client(retargeter):
    limits = {"max_body_bytes": 3 * 10**6, "max_pixels": 4 * 10**6, "max_cached_photos": 2}
    with (
        run_server(retargeter, ["Pictures.example:80"], [ALLOWED_ORIGIN], **limits) as address,
        httpx.Client(base_url=address, timeout=120, trust_env=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def jpeg(photo):
    return encode_image(photo, "JPEG")


def make_left_quarter_mask(height, width):
    return np.uint8(255 * (np.indices((height, width))[1] < width // 4))


def read_report(path):
    """Return the command's only report line, without the file names."""
    line = json.loads(Path(path).read_text())
    return {key: value for key, value in line.items() if key not in ("input", "output")}


def post_preview(client, data, query, **options):
    photo_id = client.post("/photos", content=data).json()["id"]
    return client.post(f"/photos/{photo_id}/preview/200?{query}", **options)


def assert_error(response, status, cause):
    assert response.status_code == status
    assert response.headers["content-type"].startswith("text/plain")
    assert len(response.text.splitlines()) == 1
    assert cause in response.text


@pytest.mark.parametrize(
    ("source", "options", "suffix"),
    [
        ("JPEG", {"width": "90", "height": "120"}, "jpeg"),
        ("PNG", {"aspect": "9:16", "keep": "1", "strength": "0.5"}, "png"),
        ("JPEG", {"size": "64x64", "zoom": "head", "focus": "45%,25%"}, "jpeg"),
        ("JPEG", {"size": "90x160", "protect": "subject", "safe-area": "6%,14%,94%,75%"}, "jpeg"),
        ("JPEG", {"size": "80x160", "format": "webp", "quality": "60"}, "webp"),
        ("WEBP", {"width": "50%", "protect": "0,0,40,160", "fill": "#ff0000"}, "webp"),
    ],
)
def test_retarget_returns_the_commands_bytes(client, cli, photo, source, options, suffix):
    # Large enough that the command decodes a JPEG at a reduced size.
    data = encode_image(Image.fromarray(photo).resize((1400, 1100)), source)
    Path("in.jpg").write_bytes(data)
    flags = [f"--{name}={value}" for name, value in options.items()]
    assert cli("in.jpg", *flags, "--report=report.jsonl", "-o", f"out.{suffix}")[0] == 0
    response = client.post("/retarget", params=options, content=data)
    assert response.content == Path(f"out.{suffix}").read_bytes()
    assert response.headers["content-type"] == f"image/{suffix}"
    report = json.loads(response.headers["cycle-ir-report"])
    assert (report["width"], report["height"]) == open_image(response.content).size
    assert report == read_report("report.jsonl")


@pytest.mark.parametrize("region", ["protect", "discard"])
def test_retarget_applies_a_multipart_mask(client, cli, jpeg, region):
    mask = encode_image(make_left_quarter_mask(160, 200))
    Path("in.jpg").write_bytes(jpeg)
    Path("mask.png").write_bytes(mask)
    assert cli("in.jpg", "--width=50%", f"--{region}=mask.png", "-o", "out.jpg")[0] == 0
    masked = client.post("/retarget?width=50%25", files={"picture": jpeg, region: mask}).content
    assert masked == Path("out.jpg").read_bytes()
    assert masked != client.post("/retarget?width=50%25", content=jpeg).content


@pytest.mark.parametrize(
    "content_type",
    ["image/png", "application/x-www-form-urlencoded", "multipart/form-data; boundary=x"],
)
def test_retarget_ignores_content_type(client, jpeg, content_type):
    result = open_image(
        client.post(SQUARE_URL, content=jpeg, headers={"content-type": content_type}).content
    )
    assert (result.format, result.size) == ("JPEG", (160, 160))


def test_report_and_mask_errors_cover_every_tiff_page(client, cli, photo):
    pages = {"save_all": True, "append_images": [Image.fromarray(photo[60:80])]}
    Path("in.tif").write_bytes(tiff := encode_image(photo, "TIFF", **pages))
    assert cli("in.tif", "--aspect=1:1", "--report=report.jsonl", "-o", "out.tif")[0] == 0
    expected = read_report("report.jsonl")
    first_page = client.post("/plan?aspect=1:1", content=encode_image(photo)).json()["report"]
    assert expected != first_page
    assert client.post("/plan?aspect=1:1", content=tiff).json()["report"] == expected
    for response in client.post(SQUARE_URL, content=tiff), post_preview(client, tiff, "aspect=1:1"):
        assert json.loads(response.headers["cycle-ir-report"]) == expected

    files = {"protect": encode_image(make_left_quarter_mask(160, 200))}
    download = client.post(SQUARE_URL, files={"picture": tiff, **files})
    assert_error(download, 400, "200x20")
    assert_error(post_preview(client, tiff, "aspect=1:1", files=files), 400, download.text)


def test_multipart_body_may_have_a_preamble_but_not_be_truncated(client, jpeg):
    files = {"picture": jpeg, "protect": encode_image(make_left_quarter_mask(160, 200))}
    request = client.build_request("POST", "/retarget?width=90", files=files)
    body, expected = request.read(), client.send(request).content

    def post_body(content):
        headers = {"content-type": request.headers["content-type"]}
        return client.post(request.url, content=content, headers=headers)

    assert post_body(b"A preamble.\r\n" + body).content == expected
    mask_start = body.index(files["protect"])
    for length in (mask_start - 20, mask_start + 20):  # in its headers, and in its content
        assert_error(post_body(body[:length]), 400, "truncated multipart body")


def test_plan_reproduces_the_output(client, photo):
    query, png = "?aspect=9:16&protect=0,0,200,60", encode_image(photo)
    response = client.post(f"/plan{query}", content=png).json()
    plan = cycle_ir.Plan(**response["plan"])
    result = open_image(client.post(f"/retarget{query}", content=png).content)
    np.testing.assert_array_equal(plan.apply(photo), result)
    assert plan.report().items() <= response["report"].items()


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ("", 400, "width"),
        ("width=wide", 400, "'wide'"),
        ("width=9&hieght=9", 400, "'hieght'"),
        ("width=9&fill=a%0Ab", 400, "fill"),
        ("width=9&format=doc", 400, "'doc'"),
        ("width=9&protect=mask.png", 400, "a box is"),
        ("width=9&weights=runs", 400, "'weights'"),
        ("width=9&protect=900,900,999,999", 400, "holds nothing"),
        ("width=3000&height=3000", 413, "limit of 4 megapixels"),
    ],
)
@pytest.mark.parametrize("endpoint", ["retarget", "plan"])
def test_invalid_query_returns_one_line(client, jpeg, endpoint, query, status, cause):
    assert_error(client.post(f"/{endpoint}?{query}", content=jpeg), status, cause)


def test_invalid_body_returns_one_line(client, jpeg):
    form = {"content-type": "multipart/form-data; boundary=x"}
    tall = encode_image(make_left_quarter_mask(90, 20))
    for body, status, cause in [
        ({}, 400, "no image"),
        ({"content": b"some notes"}, 400, "not a picture"),
        ({"content": jpeg[:2000]}, 400, "damaged"),
        ({"content": b"--x\r\n:\r\n--x--", "headers": form}, 400, "damaged multipart"),
        ({"files": {"photo": jpeg}}, 400, "'photo'"),
        ({"files": [("picture", jpeg)] * 2}, 400, "once"),
        ({"files": {"picture": jpeg}, "data": {"protect": "mask.png"}}, 400, "must be a file"),
        ({"files": {"picture": jpeg, "protect": b"notes"}}, 400, "the protect mask"),
        ({"files": {"picture": jpeg, "protect": tall}}, 400, "20x90"),
        ({"content": encode_image(Image.new("1", (2100, 2000)))}, 413, "limit of 4 megapixels"),
        ({"content": bytes(3_000_001)}, 413, "limit of 3 MB"),
        ({"content": iter([bytes(10**6)] * 4)}, 413, "limit of 3 MB"),  # without Content-Length
    ]:
        assert_error(client.post(SQUARE_URL, **body), status, cause)
    assert client.get("/health").json()["queue"] == 0


def test_static_routes_serve_only_page_files(client):
    assert_error(client.get("/retarget"), 405, "GET")
    assert_error(client.get("/page/app.py"), 404, "no such path")
    assert "default-src 'self'" in client.get("/").headers["content-security-policy"]


@pytest.mark.parametrize(
    ("headers", "cause"),
    [
        ({"host": "localhost:9"}, None),
        ({"host": "[::1]:9", "origin": "http://[::1]:9"}, None),
        ({"host": "pictures.example", "origin": "https://pictures.example"}, None),
        ({"host": "other.example"}, "--allow-host"),
        ({"host": "localhost.other.example"}, "--allow-host"),
        ({"host": "[bad"}, "--allow-host"),
        ({"origin": "https://other.example"}, "--allow-origin"),
        ({"origin": "null"}, "--allow-origin"),
        ({"host": "localhost:9", "origin": "http://localhost:10"}, "--allow-origin"),
    ],
)
def test_guard_rejects_unlisted_hosts_and_origins(client, jpeg, headers, cause):
    for response in (
        client.get("/", headers=headers),
        client.post(SQUARE_URL, content=jpeg, headers=headers),
    ):
        if cause:
            assert_error(response, 403, cause)
        else:
            assert response.status_code == 200


def test_cors_allows_a_listed_origin(client, jpeg):
    preflight = {
        "access-control-request-method": "POST",
        "access-control-request-headers": "content-type",
    }
    assert (
        client.options(SQUARE_URL, headers={"origin": ALLOWED_ORIGIN, **preflight}).status_code
        == 200
    )
    response = client.post(SQUARE_URL, content=jpeg, headers={"origin": ALLOWED_ORIGIN})
    assert (response.status_code, response.headers["access-control-allow-origin"]) == (
        200,
        ALLOWED_ORIGIN,
    )


def begin_upload(address, length):
    connection = http.client.HTTPConnection(address.removeprefix("http://"), timeout=60)
    connection.request("POST", SQUARE_URL, headers={"content-length": length})
    return closing(connection)


def test_full_queue_returns_503_and_recovers(retargeter, jpeg):
    with (
        run_server(retargeter, max_queue_length=1) as address,
        httpx.Client(base_url=address, trust_env=False) as client,
    ):

        def wait_for_queue_length(length):
            for _ in range(500):
                if client.get("/health").json()["queue"] == length:
                    return
                time.sleep(0.01)
            pytest.fail(f"the queue never reached length {length}")

        with begin_upload(address, 1000):
            wait_for_queue_length(1)
            response = client.post(SQUARE_URL, content=jpeg)
            assert_error(response, 503, "limit of 1")
            assert response.headers["retry-after"] == "1"
        wait_for_queue_length(0)
        assert client.post(SQUARE_URL, content=jpeg).status_code == 200


@pytest.mark.parametrize(("length", "status"), [(1000, 408), (10**9, 413)])
def test_stalled_or_oversized_upload_is_rejected_early(retargeter, length, status):
    with (
        run_server(retargeter, read_timeout_seconds=0.05) as address,
        begin_upload(address, length) as connection,
    ):
        assert connection.getresponse().status == status


def test_upload_creates_no_temporary_file(client, monkeypatch, rng):
    calls = []
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **options: calls.append(options))
    large = encode_image(rng.integers(0, 256, (700, 700, 3), np.uint8), "BMP")
    assert len(large) > 1 << 20  # where Starlette would spool to disk
    assert client.post("/retarget?size=20x20", files={"picture": large}).status_code == 200
    assert not calls


def test_concurrent_requests_match_sequential_ones(client, photo):
    def post_shifted(index):
        body = encode_image(np.roll(photo, 20 * index, axis=1))
        return client.post(f"/retarget?width={90 + index}", content=body).content

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(post_shifted, range(6))) == list(map(post_shifted, range(6)))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "I;16"])
def test_preview_matches_the_output(client, photo, mode):
    image = Image.fromarray(photo).resize((1500, 1000), Image.Resampling.NEAREST)
    if mode == "RGBA":
        image.putalpha(Image.linear_gradient("L").resize(image.size))
    elif mode != "RGB":
        image = image.convert("L")
    if mode == "I;16":
        image = Image.fromarray(np.asarray(image) * np.uint16(257))
    png, query = encode_image(image, compress_level=1), "aspect=1:2&protect=0,0,300,1000"
    cached = client.post("/photos", content=png).json()
    assert (cached["width"], cached["height"], cached["suffix"]) == (1500, 1000, "png")
    preview = client.post(f"/photos/{cached['id']}/preview/200?{query}")
    result = client.post(f"/retarget?{query}", content=png)
    assert preview.headers["cycle-ir-report"] == result.headers["cycle-ir-report"]
    full = np.asarray(open_image(result.content))
    full = Image.fromarray(np.uint8(full // 257) if mode == "I;16" else full)
    small = open_image(preview.content)
    assert (small.size, small.mode) == ((100, 200), full.mode)
    # Coarsely, since the preview's margins are rounded to its own pixels.
    thumbnails = (
        np.asarray(item.convert("RGBA").convert("RGBa").resize((10, 20)), float)
        for item in (small, full)
    )
    assert np.abs(np.subtract(*thumbnails)).mean() < 2


def test_preview_of_a_large_jpeg_has_the_layout_of_its_download(retargeter, photo, monkeypatch):
    attention_maps, compute_plan = [], cycle_ir.Analysis.plan

    def record_attention(analysis, **options):
        attention_maps.append(analysis.attention.tobytes())
        return compute_plan(analysis, **options)

    monkeypatch.setattr(cycle_ir.Analysis, "plan", record_attention)
    # Large enough to be analysed at 1/8 scale. The warp's scale depends on the size.
    data = encode_image(Image.fromarray(photo).resize((3000, 2400)), "JPEG")
    with (
        run_server(retargeter) as address,
        httpx.Client(base_url=address, timeout=120, trust_env=False) as client,
    ):
        photo_id = client.post("/photos", content=data).json()["id"]
        for query in ("size=60x120", "size=300x600", "size=1200x300"):
            preview = client.post(f"/photos/{photo_id}/preview/60?{query}")
            download = client.post(f"/retarget?{query}", content=data)
            assert preview.headers["cycle-ir-report"] == download.headers["cycle-ir-report"]
    # Maps that differ slightly change the layout of only a few photos.
    assert (len(attention_maps), len(set(attention_maps))) == (6, 1)


def test_photo_cache_evicts_the_least_recently_used(client, jpeg):
    def cache_photo():
        return client.post("/photos", content=jpeg).json()["id"]

    def get_status(id):
        return client.post(f"/photos/{id}/preview/50?aspect=1:1").status_code

    first, second = cache_photo(), cache_photo()
    assert get_status(first) == 200
    third = cache_photo()
    assert [get_status(first), get_status(second), get_status(third)] == [200, 410, 200]
    assert client.post(f"/photos/{second}/source", content=jpeg).status_code == 200
    assert get_status(second) == 200


def test_zip_rejects_paths_and_duplicate_names(client):
    def post_zip(*names):
        pairs = ((("name", (None, name)), ("file", name.encode())) for name in names)
        return client.post("/zip", files=[part for pair in pairs for part in pair])

    names = ["Zoë's <b>.jpg", 'a "b".png']
    with zipfile.ZipFile(io.BytesIO(post_zip(*names).content)) as archive:
        assert [archive.read(name).decode() for name in archive.namelist()] == names
        assert archive.namelist() == names
    for names in (["../a.jpg"], ["x/a.jpg"], ["x\\a.jpg"], ["a.jpg", "a.jpg"]):
        assert_error(post_zip(*names), 400, "not a path")
    assert_error(client.post("/zip", content=b"notes"), 400, "pairs")


def test_serve_listens_on_loopback_until_sigint(jpeg):
    # A shell's background jobs inherit an ignored SIGINT.
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    start += "from cycle_ir.editor.serve import run; run()"
    command = [sys.executable, "-c", start, "--port=0", "--no-browser", "--max-megapixels=1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=ROOT, **pipes) as server:
        try:
            [address] = re.findall(r"http://127\.0\.0\.1:\d+", server.stdout.readline())
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                assert open_image(client.post(SQUARE_URL, content=jpeg).content).size == (160, 160)
                assert client.post("/plan?size=1001x1000", content=jpeg).status_code == 413
                with begin_upload(address, 1000):  # a disconnect is not an error
                    client.get("/health")
            server.send_signal(signal.SIGINT)
            assert (server.wait(60), server.stderr.read()) == (130, "")
        finally:
            server.kill()


def test_serve_reports_a_port_in_use(capsys):
    with serve.open_listener("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
        assert serve.main([f"--port={port}", "--no-browser"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert f"port {port}" in line and "in use" in line and "--port" in line


def test_serve_does_not_preallocate_gpu_memory(monkeypatch):
    def report_setting(*args, **kwargs):
        raise SystemExit(os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE"))

    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
    monkeypatch.setattr(cycle_ir.Retargeter, "__init__", report_setting)
    with pytest.raises(SystemExit, match="false"):
        serve.main(["--port=0", "--no-browser"])


def test_serve_names_the_missing_extra(python):
    hide = "import sys; sys.modules.update(starlette=None, uvicorn=None)"
    process = python("-c", f"{hide}; from cycle_ir.editor.serve import run; run()", "--port=0")
    [line] = process.stderr.decode().splitlines()
    assert process.returncode == 1 and "[editor]" in line


@pytest.mark.parametrize(
    "option",
    ["--port=70000", "--host=", "--max-queue=0", "--max-megapixels=301", "--allow-origin=*"],
)
def test_serve_rejects_invalid_arguments(capsys, monkeypatch, option):
    monkeypatch.setattr(serve, "_run_server", lambda *_: pytest.fail("the server started"))
    with pytest.raises(SystemExit, match="2"):
        serve.main([option])
    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://Example.com:443/", "https://example.com"),
        ("http://example.com:80", "http://example.com"),
        ("http://example.com:443", "http://example.com:443"),
        ("http://example.com:8080", "http://example.com:8080"),
    ],
)
def test_allow_origin_is_normalised_as_browsers_send_it(url, expected):
    assert serve.build_parser().parse_args([f"--allow-origin={url}"]).allow_origin == [expected]


def test_serve_options_are_documented():
    options = set(re.findall(r"--[a-z-]+", serve.build_parser().format_usage())) - {"--version"}
    assert options <= set(re.findall(r"--[a-z-]+", (ROOT / "docs/editor.md").read_text()))
