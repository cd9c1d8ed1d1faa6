"""The `cycle-ir-serve` command."""

import argparse
import os
import socket
import sys
import threading
import webbrowser
from importlib.util import find_spec
from urllib.parse import urlsplit

from cycle_ir.cli import FAILED, INTERRUPTED
from cycle_ir.cli.parser import Parser, silence_library_logs
from cycle_ir.cli.report import redirect_warnings
from cycle_ir.editor.limits import MEGA, Limits
from cycle_ir.errors import InputError, format_error
from cycle_ir.image.sizes import MAX_PIXELS
from cycle_ir.runtime.devices import configure_accelerator

DEFAULT_PORT = 8642
EXAMPLES = f"""examples:
  cycle-ir-serve
  cycle-ir-serve --no-browser &
  curl --data-binary @photo.jpg "http://127.0.0.1:{DEFAULT_PORT}/retarget?aspect=9:16" -o story.jpg
"""
_REQUIRED_MODULES = ("starlette", "uvicorn", "python_multipart")
_DEFAULT_PORT_SUFFIXES = {"http": ":80", "https": ":443"}
_LOOPBACK_BY_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def _parse_origin(text: str) -> str:
    url = urlsplit(text.lower())
    if not (url.scheme in ("http", "https") and url.hostname and url.path in ("", "/")):
        raise argparse.ArgumentTypeError(f"an origin is like https://example.com, not {text!r}")
    # Browsers omit the default port from the Origin header.
    return f"{url.scheme}://{url.netloc.removesuffix(_DEFAULT_PORT_SUFFIXES[url.scheme])}"


def build_parser() -> Parser:
    parser = Parser("cycle-ir-serve", "An editor in the browser, and an HTTP endpoint.", EXAMPLES)
    add = parser.add_argument
    add("--port", type=int, default=DEFAULT_PORT, help="0 selects a free port (%(default)s)")
    add("--no-browser", action="store_true", help="do not open the page")
    add("--weights", metavar="PATH", help="a training run or weights file of your own")

    add = parser.add_argument_group("who may connect (there is no password)").add_argument
    add("--host", default="127.0.0.1", help="where to listen; by default for this machine only")
    add("--allow-host", action="append", default=[], metavar="NAME", help="a name of this server")
    origin_help = "a site whose pages may call it"
    add(
        "--allow-origin",
        action="append",
        default=[],
        type=_parse_origin,
        metavar="URL",
        help=origin_help,
    )

    add = parser.add_argument_group("limits").add_argument
    for name, default, description in (
        ("megabytes", Limits.max_body_bytes // MEGA, "of a request's body"),
        ("megapixels", Limits.max_pixels // MEGA, "of an image or output"),
        ("queue", Limits.max_queue_length, "concurrent requests"),
        ("photos", Limits.max_cached_photos, "cached for the page's previews"),
    ):
        add(
            f"--max-{name}",
            type=int,
            default=default,
            metavar="N",
            help=f"{description} ({default})",
        )
    return parser


def _parse_arguments(argv: list[str] | None) -> tuple[argparse.Namespace, Limits]:
    parser = build_parser()
    args = parser.parse_args(argv)
    if not 0 <= args.port <= 65535:
        parser.error(f"--port must be from 0 to 65535, not {args.port}")
    if not args.host:  # as from an unset variable; the OS would bind every interface
        parser.error("--host needs an address")
    limit_values = (
        args.max_megabytes * MEGA,
        args.max_megapixels * MEGA,
        args.max_queue,
        args.max_photos,
    )
    for name in ("megabytes", "megapixels", "queue", "photos"):
        if (limit := getattr(args, f"max_{name}")) < 1:
            parser.error(f"--max-{name} must be at least 1, not {limit}")
    if args.max_megapixels * MEGA > MAX_PIXELS:
        parser.error(
            f"--max-megapixels must be at most {MAX_PIXELS // MEGA}, not {args.max_megapixels}"
        )
    return args, Limits(*limit_values)


def open_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = format_error(error).partition(" (")[0].lower()
        raise InputError(
            f"cannot listen on port {port} of {host}: {cause}; choose another with --port or --host"
        ) from error
    # asyncio omits this on a socket that it did not create, which delays responses by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _format_url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    host = _LOOPBACK_BY_WILDCARD.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def _run_server(args: argparse.Namespace, limits: Limits) -> None:
    if not all(map(find_spec, _REQUIRED_MODULES)):
        raise InputError('the editor is not installed; add it with: pip install "cycle-ir[editor]"')
    with open_listener(args.host, args.port) as listener:
        configure_accelerator()
        import uvicorn

        from cycle_ir.editor.app import create_app
        from cycle_ir.io.read import install_decoder_limits
        from cycle_ir.pipeline.retargeter import Retargeter

        install_decoder_limits()
        retargeter = Retargeter(args.weights, vgg=args.vgg)
        hosts = [args.host, *args.allow_host]
        app = create_app(retargeter, limits, hosts=hosts, origins=args.allow_origin)
        config = uvicorn.Config(app, log_level="error", ws="none", timeout_graceful_shutdown=5)
        address = _format_url(listener)
        print(f"Cycle-IR is at {address} (Ctrl-C stops it)", flush=True)
        if not args.no_browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        uvicorn.Server(config).run([listener])


def main(argv: list[str] | None = None) -> int:
    args, limits = _parse_arguments(argv)
    silence_library_logs()
    try:
        with redirect_warnings():
            _run_server(args, limits)
    except (InputError, OSError) as error:
        print(f"cycle-ir-serve: {error}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0


def run() -> None:
    status = main()
    sys.stderr.flush()
    os._exit(status)  # without joining workers, whose responses can no longer be sent
