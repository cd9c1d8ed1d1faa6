"""Request bodies, parsed in memory and never written to disk."""

import asyncio
from collections.abc import AsyncGenerator
from typing import NamedTuple

from python_multipart.multipart import parse_options_header
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from cycle_ir.editor.limits import MEGA, Limits
from cycle_ir.errors import InputError, LimitError


class Part(NamedTuple):
    name: str
    content: bytes | str  # text for a plain field


class _InMemoryParser(MultiPartParser):
    spool_max_size = 0  # never roll over into a temporary file


def _check_length(length: int, limits: Limits) -> None:
    if length > limits.max_body_bytes:
        raise LimitError(f"the upload exceeds the limit of {limits.max_body_bytes / MEGA:g} MB")


async def _receive_body(request: Request, limits: Limits) -> bytes:
    _check_length(int(request.headers.get("content-length", 0)), limits)
    chunks, length, stream = [], 0, request.stream()
    try:
        while chunk := await asyncio.wait_for(anext(stream, b""), limits.read_timeout_seconds):
            _check_length(length := length + len(chunk), limits)
            chunks.append(chunk)
    except TimeoutError:
        raise HTTPException(
            408, f"the upload stalled for {limits.read_timeout_seconds:g} s"
        ) from None
    return b"".join(chunks)


async def read_parts(request: Request, limits: Limits) -> list[Part]:
    """Return the parts of a multipart body. Any other body is the single part "picture"."""
    body = await _receive_body(request, limits)
    media_type, parameters = parse_options_header(request.headers.get("content-type"))
    delimiter = b"\r\n--" + parameters.get(b"boundary", b"")
    # The first delimiter may follow a preamble. Without one, the body is a mislabelled image.
    is_labelled_multipart = media_type.lower().startswith(b"multipart/")
    if not (is_labelled_multipart and (body.startswith(b"--") or delimiter in body)):
        return [Part("picture", body)] if body else []
    if delimiter + b"--" not in body:  # the parser would silently drop or shorten the last part
        raise InputError("truncated multipart body: it has no closing boundary")

    async def stream_body() -> AsyncGenerator[bytes]:
        yield body

    try:
        form = await _InMemoryParser(request.headers, stream_body()).parse()
    except MultiPartException as error:
        raise InputError("damaged multipart body: check its boundary and part headers") from error
    parts = [
        Part(name, await value.read() if isinstance(value, UploadFile) else value)
        for name, value in form.multi_items()
    ]
    await form.close()
    return parts


def select_files(parts: list[Part], *names: str) -> dict[str, bytes]:
    """Return the files by part name. Each of `names` may occur once; others are errors."""
    files: dict[str, bytes] = {}
    for name, content in parts:
        if name not in names:
            raise InputError(f"unknown part {name!r}; expected one of {', '.join(names)}")
        if name in files:
            raise InputError(f"the part {name} may occur only once")
        if isinstance(content, str):
            raise InputError(f"the part {name} must be a file, with a filename")
        files[name] = content
    return files
