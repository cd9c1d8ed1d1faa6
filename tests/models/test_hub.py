import hashlib
import threading
import time
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy

from cycle_ir import InputError
from cycle_ir.models.hub import Model, load_tensors

MODEL = Model("maker/model", "1234" * 10, "CYCLE_IR_TEST_MODEL")
EXPECTED_TENSORS = {name: np.full((9, 4), level, np.float32) for level, name in enumerate("abd")}
FILE = safetensors.numpy.save({**EXPECTED_TENSORS, "c": np.ones(99999, np.float32)})
WRONG_FILE = FILE[:-1] + b"\x01"


class HubHandler(BaseHTTPRequestHandler):
    """Serves byte ranges of the pinned revision, and rejects every token as stale."""

    def do_GET(self):
        hub, data = self.server, b""
        if hub.failure_count:
            hub.failure_count, status = hub.failure_count - 1, 503
        elif "Authorization" in self.headers:
            status = 401
        elif self.path != f"/maker/model/resolve/{MODEL.revision}/model.safetensors":
            status = 404
        elif hub.ignores_range:  # announces a whole file, of which a client must not wait for any
            self.send_response(200)
            self.send_header("Content-Length", 1 << 30)
            return self.end_headers()
        else:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            status, data = 206, hub.file[first : last + 1]
        hub.response_lengths.append(len(data))
        self.send_response(status)
        self.send_header("Content-Length", len(data))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), HubHandler) as hub:
        hub.file, hub.failure_count, hub.response_lengths = FILE, 0, []
        hub.ignores_range = False
        url = partial(huggingface_hub.hf_hub_url, endpoint=f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", url)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(time, "sleep", lambda _: None)
        monkeypatch.setenv("CYCLE_IR_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("HF_TOKEN", "stale")
        threading.Thread(target=hub.serve_forever, args=(0.01,)).start()
        yield hub
        hub.shutdown()


def assert_tensors_load(source=None):
    sha256 = hashlib.sha256(
        b"".join(tensor.tobytes() for tensor in EXPECTED_TENSORS.values())
    ).hexdigest()
    tensors = load_tensors(MODEL, dict.fromkeys(EXPECTED_TENSORS, (9, 4)), sha256, source)
    np.testing.assert_equal(tensors, EXPECTED_TENSORS)


def test_load_tensors_fetches_requested_ranges_once(hub):
    assert_tensors_load()
    assert_tensors_load()
    assert hub.response_lengths[2:] == [
        2 * 144,
        144,
    ]  # after the header: a with its neighbour b, then d


def test_load_tensors_retries_transient_failure(hub):
    hub.failure_count = 1
    assert_tensors_load()


def test_load_tensors_rejects_server_that_ignores_range(hub):
    hub.ignores_range = True
    with pytest.raises(InputError, match="ignores HTTP Range"):
        assert_tensors_load()


def test_load_tensors_rejects_wrong_hash_without_caching(hub, tmp_path):
    hub.file = WRONG_FILE
    with pytest.raises(InputError, match="wrong hash"):
        assert_tensors_load()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("damaged", [b"cut", WRONG_FILE], ids=["cut", "one byte"])
def test_load_tensors_replaces_damaged_cache(hub, tmp_path, damaged):
    assert_tensors_load()
    next((tmp_path / "cache").iterdir()).write_bytes(damaged)
    assert_tensors_load()


def test_load_tensors_tolerates_unwritable_cache(hub, tmp_path):
    (tmp_path / "cache").write_text("not a directory")
    assert_tensors_load()


def test_load_tensors_uses_hugging_face_cache(hub, tmp_path):
    snapshot = tmp_path / "hub/models--maker--model/snapshots" / MODEL.revision
    snapshot.mkdir(parents=True)
    (snapshot / "model.safetensors").write_bytes(FILE)
    assert_tensors_load()
    assert hub.response_lengths == []


def test_load_tensors_offline_error_names_working_override(hub, tmp_path, monkeypatch):
    hub.failure_count = 99
    with pytest.raises(InputError, match=r"HTTP status 503.*set CYCLE_IR_TEST_MODEL"):
        assert_tensors_load()
    (tmp_path / "model.safetensors").write_bytes(FILE)
    assert_tensors_load(tmp_path)
    monkeypatch.setenv(MODEL.variable, str(tmp_path / "model.safetensors"))
    assert_tensors_load()
    with pytest.raises(InputError, match=r"a has shape \(9, 4\)"):
        load_tensors(MODEL, {"a": (4, 9)}, "")
