"""A real server on a free loopback port, in a thread of the test's own process."""

import io
import threading
from contextlib import contextmanager

import uvicorn
from PIL import Image

from cycle_ir.editor.app import create_app
from cycle_ir.editor.limits import Limits
from cycle_ir.editor.serve import open_listener


@contextmanager
def run_server(retargeter, hosts=(), origins=(), port=0, middleware=None, **limits):
    app = create_app(retargeter, Limits(**limits), hosts=hosts, origins=origins)
    if middleware:
        app.add_middleware(middleware)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", lifespan="off"))
    with open_listener("127.0.0.1", port) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


def encode_image(pixels, format="PNG", **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def open_image(data):
    return Image.open(io.BytesIO(data))
