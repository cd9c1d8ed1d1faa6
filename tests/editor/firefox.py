"""A minimal WebDriver BiDi client. Playwright sends commands that Firefox ESR does not have."""

import json
import shutil
import subprocess
import time
from contextlib import contextmanager

from websockets.sync.client import connect

from benchmarks.browser import IDLE_SELECTOR

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
ENTER = "\ue007"
_TIMEOUT_SECONDS = 60
# The remote agent's own preferences switch off updates, telemetry and Safe Browsing.
_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "browser.download.alwaysOpenPanel": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "ui.primaryPointerCapabilities": 6,  # a mouse: fine, and able to hover
}


def wait_until(predicate):
    """Poll `predicate` until it returns a true value, and return that."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while not (value := predicate()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


class FirefoxTab:
    def __init__(self, websocket):
        self._websocket, self._command_id = websocket, 0
        self.errors = []  # uncaught exceptions
        self.send_command("session.new", capabilities={})
        self.send_command("session.subscribe", events=["log.entryAdded"])
        self._context = self.send_command("browsingContext.getTree")["contexts"][0]["context"]

    def send_command(self, method, **params):
        self._command_id += 1
        self._websocket.send(
            json.dumps({"id": self._command_id, "method": method, "params": params})
        )
        while (message := json.loads(self._websocket.recv(_TIMEOUT_SECONDS)))["type"] == "event":
            if message["params"]["type"] == "javascript" and message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def _evaluate_remote_value(self, expression):
        target = {"context": self._context}
        response = self.send_command(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        assert response["type"] == "success", response
        return response["result"]

    def evaluate_json(self, expression):
        return json.loads(self._evaluate_remote_value(f"JSON.stringify({expression})")["value"])

    def read_property(self, selector, name):
        return self.evaluate_json(f"document.querySelector({selector!r}).{name}")

    def wait_until_idle(self):
        wait_until(lambda: self.evaluate_json(f"!!document.querySelector({IDLE_SELECTOR!r})"))

    def open_url(self, url):
        self.send_command(
            "browsingContext.navigate", context=self._context, url=url, wait="complete"
        )
        self.wait_until_idle()

    def pick_files(self, *paths):
        element = self._evaluate_remote_value("document.querySelector('#picker')")
        files = [str(path.resolve()) for path in paths]
        self.send_command("input.setFiles", context=self._context, element=element, files=files)
        wait_until(lambda: paths[0].name in self.read_property("#source-note", "textContent"))
        self.wait_until_idle()

    def _perform_actions(self, source_type, actions):
        source = {"type": source_type, "id": source_type, "actions": actions}
        self.send_command("input.performActions", context=self._context, actions=[source])
        self.wait_until_idle()

    def drag_pointer(self, selector, *points):
        """Drag through `points`, which are (x, y) fractions of the element's size."""
        self.read_property(selector, "scrollIntoView({ block: 'nearest' }) ?? null")
        box = self.read_property(selector, "getBoundingClientRect()")
        first, *rest = (
            {
                "type": "pointerMove",
                "x": box["x"] + x * box["width"],
                "y": box["y"] + y * box["height"],
            }
            for x, y in points
        )
        down, up = ({"type": name, "button": 0} for name in ("pointerDown", "pointerUp"))
        self._perform_actions("pointer", [first, down, *rest, up])

    def click_element(self, selector):
        self.drag_pointer(selector, (0.5, 0.5))

    def type_text(self, text):
        actions = [{"type": name, "value": key} for key in text for name in ("keyDown", "keyUp")]
        self._perform_actions("key", actions)


@contextmanager
def launch_firefox(profile_directory, download_directory):
    preferences = _PREFERENCES | {
        "browser.download.folderList": 2,
        "browser.download.dir": str(download_directory),
    }
    lines = (
        f"user_pref({json.dumps(name)}, {json.dumps(value)});\n"
        for name, value in preferences.items()
    )
    (profile_directory / "user.js").write_text("".join(lines))
    flags = ["--headless", "--no-remote", "--remote-debugging-port=0"]
    command = [FIREFOX, *flags, "--profile", profile_directory, "about:blank"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            path = profile_directory / "WebDriverBiDiServer.json"
            server = json.loads(wait_until(lambda: path.exists() and path.read_text()))
            with connect(f"ws://127.0.0.1:{server['ws_port']}/session", proxy=None) as websocket:
                yield FirefoxTab(websocket)
        finally:
            process.kill()
