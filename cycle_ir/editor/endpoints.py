"""The handlers of POST requests. They run in worker threads."""

import io
import json
import re
import secrets
import zipfile
from dataclasses import fields

import numpy as np
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from cycle_ir.editor.bodies import Part, select_files
from cycle_ir.editor.previews import CachedPhoto, PhotoCache, encode_preview
from cycle_ir.errors import InputError
from cycle_ir.image import pixels as px
from cycle_ir.io.formats import WRITABLE
from cycle_ir.io.read import decode_picture
from cycle_ir.pipeline import convert_image, explain
from cycle_ir.pipeline.option_parser import REGION_OPTIONS, CliOptions, parse_query
from cycle_ir.pipeline.plan import Plan
from cycle_ir.pipeline.report import build_report
from cycle_ir.pipeline.retargeter import Retargeter

REPORT_HEADER = "Cycle-IR-Report"
_LEGEND_HEADER = "Cycle-IR-Legend"
_FILE_NAME_PATTERN = re.compile(r"(?!\.)[^\x00-\x1f/\\:]{1,255}")


def _parse_request_options(request: Request, files: dict[str, bytes]) -> CliOptions:
    """Return the query's options, with the masks in `files` appended to its regions."""
    parsed = parse_query(request.query_params.multi_items())
    for name in files.keys() & REGION_OPTIONS:
        try:
            mask = decode_picture(files[name]).frames[0].pixels
        except InputError as error:
            raise type(error)(f"the {name} mask: {error}") from error
        parsed.options.setdefault(name, []).append(mask)
    return parsed


def _get_image_file(files: dict[str, bytes]) -> bytes:
    if "picture" not in files:
        raise InputError("no image: send one as the body, or as the part named picture")
    return files["picture"]


def _make_output_response(data: bytes, media_type: str, plans: list[Plan]) -> Response:
    headers = {REPORT_HEADER: json.dumps(build_report(plans))}
    return Response(data, media_type=media_type, headers=headers)


class Endpoints:
    def __init__(self, retargeter: Retargeter, photos: PhotoCache) -> None:
        self._retargeter, self._photos = retargeter, photos

    def retarget_image(self, request: Request, parts: list[Part]) -> Response:
        files = select_files(parts, "picture", *REGION_OPTIONS)
        parsed = _parse_request_options(request, files)
        conversion = convert_image.Request(parsed.targets[0], parsed.format, parsed.quality)
        [converted] = convert_image.convert_image(
            lambda: self._retargeter, _get_image_file(files), [conversion], **parsed.options
        )
        return _make_output_response(
            converted.data, WRITABLE[converted.format].media_type, converted.result.plans
        )

    def compute_plan(self, request: Request, parts: list[Part]) -> Response:
        files = select_files(parts, "picture", *REGION_OPTIONS)
        parsed = _parse_request_options(request, files)
        data = _get_image_file(files)
        analysed = convert_image.AnalysedPicture.from_bytes(self._retargeter, data)
        plans = analysed.solve_plans(parsed.targets[0], **parsed.options)
        names = [field.name for field in fields(plans[0]) if field.init]
        values = {name: np.asarray(getattr(plans[0], name)).tolist() for name in names}
        return JSONResponse({"plan": values, "report": build_report(plans)})

    def cache_photo(self, request: Request, parts: list[Part]) -> Response:
        data = _get_image_file(select_files(parts, "picture"))
        photo = CachedPhoto.from_bytes(self._retargeter, data)
        self._photos.add(key := secrets.token_urlsafe(16), photo)
        height, width = photo.analyses[0].size
        return JSONResponse(
            {
                "id": key,
                "width": width,
                "height": height,
                "suffix": photo.suffix,
                "has_alpha": px.has_alpha(photo.pixels),
                "format_errors": photo.format_errors,
                "attention": np.asarray(photo.analyses[0].attention, float).round(2).tolist(),
            }
        )

    def _load_photo(self, request: Request, files: dict[str, bytes]) -> CachedPhoto:
        """Return the photo with the path's id. After a 410, a client attaches the file again."""
        key = request.path_params["id"]
        if photo := self._photos.get(key):
            return photo
        if "picture" not in files:
            raise HTTPException(410, "the photo is not in the cache; attach it as picture")
        self._photos.add(key, photo := CachedPhoto.from_bytes(self._retargeter, files["picture"]))
        return photo

    def render_source(self, request: Request, parts: list[Part]) -> Response:
        photo = self._load_photo(request, select_files(parts, "picture"))
        data, media_type = encode_preview(photo.pixels)
        return Response(data, media_type=media_type)

    def render_detections(self, request: Request, parts: list[Part]) -> Response:
        photo = self._load_photo(request, select_files(parts, "picture"))
        image = px.to_pillow(px.composite_alpha(photo.pixels, 0.5)).convert("RGB")
        overlay = explain.render_detections(image, photo.analyses[0].maps)
        data, media_type = encode_preview(np.asarray(overlay))
        headers = {_LEGEND_HEADER: json.dumps(explain.DETECTION_COLOURS)}
        return Response(data, media_type=media_type, headers=headers)

    def render_preview(self, request: Request, parts: list[Part]) -> Response:
        files = select_files(parts, "picture", *REGION_OPTIONS)
        photo, parsed = self._load_photo(request, files), _parse_request_options(request, files)
        plans = photo.compute_plans(parsed.targets[0], **parsed.options)
        pixels = photo.render_preview(plans[0], request.path_params["side"])
        return _make_output_response(*encode_preview(pixels), plans)


def create_zip(request: Request, parts: list[Part]) -> Response:
    """Zip (name, file) pairs of parts. Browsers escape a part's own filename attribute."""
    contents = [part.content for part in parts]
    content_types = [type(content) for content in contents]
    if not parts or content_types != [str, bytes] * (len(parts) // 2):
        raise InputError("send pairs of parts: a name, and then its file")
    file, names = io.BytesIO(), set()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in zip(map(str, contents[::2]), contents[1::2], strict=True):
            if not _FILE_NAME_PATTERN.fullmatch(name) or name in names:
                raise InputError(f"a name must be unique and not a path: {name[:80]!r}")
            names.add(name)
            archive.writestr(name, data)
    return Response(file.getbuffer(), media_type="application/zip")
