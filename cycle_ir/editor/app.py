"""The web application: routes, request queue and error responses."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from cycle_ir import __version__
from cycle_ir.editor.bodies import Part, read_parts
from cycle_ir.editor.endpoints import REPORT_HEADER, Endpoints, create_zip
from cycle_ir.editor.limits import Limits
from cycle_ir.editor.origin_guard import OriginGuard
from cycle_ir.editor.previews import PhotoCache
from cycle_ir.errors import InputError, LimitError
from cycle_ir.image.sizes import MAX_SIDE, pixel_limit
from cycle_ir.io.formats import WRITABLE
from cycle_ir.pipeline.retargeter import Retargeter

PAGE_DIRECTORY = Path(__file__).parent / "page"
_MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".jpg": "image/jpeg",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_MAX_WORKERS = 4  # each keeps a decoded image in memory

Handler = Callable[[Request, list[Part]], Response]


def _make_text_response(status: int, text: str, headers: dict[str, str] | None = None) -> Response:
    return PlainTextResponse(" ".join(text.split()) + "\n", status, headers)


class _RequestQueue:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.length = 0  # only the event loop's thread changes it
        worker_count = min((os.cpu_count() or 1) + 1, _MAX_WORKERS)
        self._pool = ThreadPoolExecutor(
            worker_count, "worker", pixel_limit.set, (limits.max_pixels,)
        )

    def create_endpoint(self, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        def run_handler(request: Request, parts: list[Part]) -> Response:
            # An exception that crosses threads would keep the image alive until the next GC.
            try:
                return handler(request, parts)
            except (InputError, MemoryError, HTTPException) as error:
                return _make_error_response(request, error)

        async def handle_request(request: Request) -> Response:
            if self.length >= self._limits.max_queue_length:
                message = f"the queue is at its limit of {self.length} requests; try again"
                return _make_text_response(503, message, {"Retry-After": "1"})
            self.length += 1
            try:
                parts = await read_parts(request, self._limits)
                return await asyncio.wrap_future(self._pool.submit(run_handler, request, parts))
            finally:
                self.length -= 1

        return handle_request


def _make_error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        messages = {
            404: "no such path; the endpoints are POST /retarget, POST /plan and GET /health",
            405: f"this path does not accept {request.method}",
        }
        detail = messages.get(error.status_code, error.detail)
        return _make_text_response(error.status_code, detail, dict(error.headers or {}))
    if isinstance(error, MemoryError):
        return _make_text_response(413, "not enough memory for this image")
    return _make_text_response(413 if isinstance(error, LimitError) else 400, str(error))


def _create_page_routes() -> Iterator[Route]:
    """Yield one route per file, so that no request supplies a file system path."""
    for path in PAGE_DIRECTORY.iterdir():
        if media_type := _MEDIA_TYPES.get(path.suffix):
            url_path = "/" if path.name == "index.html" else f"/page/{path.name}"
            yield Route(
                url_path, Response(path.read_bytes(), media_type=media_type), methods=["GET"]
            )


def create_app(
    retargeter: Retargeter,
    limits: Limits,
    *,
    hosts: Collection[str] = (),
    origins: Collection[str] = (),
) -> Starlette:
    """Return the ASGI application. `hosts` and `origins` are as for `OriginGuard`."""
    endpoints, queue = (
        Endpoints(retargeter, PhotoCache(limits.max_cached_photos)),
        _RequestQueue(limits),
    )

    async def get_health(request: Request) -> Response:
        return JSONResponse(
            {
                "version": __version__,
                "queue": queue.length,
                "max_body_bytes": limits.max_body_bytes,
                "max_pixels": limits.max_pixels,
                "max_side": MAX_SIDE,
                "formats": [
                    {"name": name, "suffix": format.suffixes[0][1:], "alpha": format.alpha}
                    for name, format in WRITABLE.items()
                ],
            }
        )

    post_handlers: dict[str, Handler] = {
        "/retarget": endpoints.retarget_image,
        "/plan": endpoints.compute_plan,
        "/photos": endpoints.cache_photo,
        "/photos/{id}/source": endpoints.render_source,
        "/photos/{id}/detections": endpoints.render_detections,
        "/photos/{id}/preview/{side:int}": endpoints.render_preview,
        "/zip": create_zip,
    }
    routes = [
        Route(path, queue.create_endpoint(handler), methods=["POST"])
        for path, handler in post_handlers.items()
    ]
    cors = Middleware(
        CORSMiddleware,
        allow_origins=list(origins),
        allow_methods=["GET", "POST"],
        allow_headers=["Content-Type"],
        expose_headers=[REPORT_HEADER],
    )
    return Starlette(
        routes=[*routes, Route("/health", get_health), *_create_page_routes()],
        middleware=[Middleware(OriginGuard, hosts, origins), cors],
        exception_handlers=dict.fromkeys(
            (HTTPException, InputError, ClientDisconnect), _make_error_response
        ),
    )
