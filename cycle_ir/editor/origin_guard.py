"""Host and Origin checks, against DNS rebinding and cross-site requests."""

from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'"
)
_SECURITY_HEADERS = [
    (b"content-security-policy", _CONTENT_SECURITY_POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


def _parse_hostname(host: str) -> str | None:
    """Return `host` without its port, which a tunnel or a container may remap."""
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None


class OriginGuard:
    """Middleware that allows the host names `hosts`, and cross-origin calls from `origins`."""

    def __init__(self, app: ASGIApp, hosts: Collection[str], origins: Collection[str]) -> None:
        self._app, self._origins = app, origins
        self._hosts = {*_LOOPBACK_HOSTS, *filter(None, map(_parse_hostname, hosts))}

    def _find_violation(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if _parse_hostname(host) not in {*self._hosts, scope["server"][0]}:
            return f"{host!r} is not this server's name; list it with --allow-host"
        if origin not in (None, f"http://{host}", f"https://{host}", *self._origins):
            return f"pages from {origin!r} may not call this server; list it with --allow-origin"
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SECURITY_HEADERS]
            await send(message)

        violation = self._find_violation(scope) if scope["type"] == "http" else None
        app = PlainTextResponse(f"{violation}\n", 403) if violation else self._app
        await app(scope, receive, send_with_headers)
