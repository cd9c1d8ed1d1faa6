import asyncio
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect
from starlette.responses import PlainTextResponse

from benchmarks.browser import CHROMIUM, launch_chromium, wait_until_idle
from tests.helpers.serving import encode_image, run_server

TIMEOUT_MS = 60_000
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("chromium is not on PATH")
    with launch_chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def faults():
    """Maps a part of a path to the fault of its next requests: a list that is consumed in order.

    A fault is None, an HTTP status, "truncate", or "hang", which lasts until it is removed.
    """
    return {}


@pytest.fixture(scope="module")
def start_server(retargeter, faults, photo):
    retargeter.plan(photo, aspect="1:1")  # compiles outside the timeout of the first page load

    def inject_faults(app):
        async def handle_request(scope, receive, send):
            pending = next((faults[part] for part in list(faults) if part in scope["path"]), [])
            while pending[:1] == ["hang"]:
                await asyncio.sleep(0.02)
            if not (fault := pending and pending.pop(0)):
                return await app(scope, receive, send)
            if fault != "truncate":
                return await PlainTextResponse("injected fault", fault)(scope, receive, send)
            headers = [(b"content-length", b"1000")]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": b"0", "more_body": True})

        return handle_request

    # With a capacity of one photo, the page has to upload the others repeatedly.
    limits = {"max_cached_photos": 1, "max_body_bytes": 300_000}
    return lambda port=0: run_server(retargeter, port=port, middleware=inject_faults, **limits)


@pytest.fixture(scope="module")
def address(start_server):
    with start_server() as address:
        yield address


@pytest.fixture(scope="module")
def create_tab(browser):
    @contextmanager
    def create_tab(**options):
        """Yield a blank tab, and check that it threw nothing and requested no other origin."""
        errors = []

        with browser.new_context(reduced_motion="reduce", **options) as context:
            context.set_default_timeout(TIMEOUT_MS)
            context.on("weberror", lambda error: errors.append(error.error))
            context.on(
                "console", lambda line: "Security Policy" in line.text and errors.append(line)
            )
            context.on("dialog", lambda dialog: dialog.accept())
            yield context.new_page()
        assert not errors

    return create_tab


@pytest.fixture(scope="module")
def shared_tab(create_tab):
    """One per module, because a new tab starts a renderer process."""
    with create_tab(viewport={"width": 1130, "height": 560}) as tab:
        yield tab


@pytest.fixture
def tab(shared_tab, address, faults, cli):
    """A tab with empty storage. `cli` makes the working directory temporary."""
    yield shared_tab
    for pending in faults.values():
        pending.clear()
    shared_tab.goto(f"{address}/health")
    shared_tab.evaluate("new Promise((r) => (indexedDB.deleteDatabase('cycle-ir').onsuccess = r))")


@pytest.fixture
def page(tab, address):
    tab.goto(address)
    wait_until_idle(tab)
    return tab


@pytest.fixture(scope="module")
def png(photo):
    return encode_image(photo)
