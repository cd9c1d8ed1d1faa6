"""Third-party pretrained tensors: partial download, caching, and conversion to Flax layout."""

import hashlib
import json
import os
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from cycle_ir.errors import InputError
from cycle_ir.models import Params
from cycle_ir.runtime.storage import StrPath, get_cache_directory, write_atomically

Shapes = Mapping[str, tuple[int, ...]]
Tensors = dict[str, np.ndarray]


class Model(NamedTuple):
    repository: str  # on huggingface.co
    revision: str
    variable: str  # environment variable that overrides the download with a local path


class _DownloadError(Exception):
    """A failed download, with a reason that can be shown to users."""


_FILE_NAME = "model.safetensors"
_MAX_REQUEST_BYTES = 4 << 20

VGG = Model("timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f", "CYCLE_IR_VGG")
BACKBONE_END = "conv4_1"
# Checksums of the downloadable prefixes of the network, by last layer.
_VGG_SHA256 = {
    BACKBONE_END: "5b7e4cefce51120b4927db02ec6be7a8b549c999b6adf4705d49f1b3b13b4b40",
    "conv5_3": "d649de3c8126095cbd4ddf98051ee4c6eb54127548e4623473d5a202c46418fe",
}
# name: (index in torchvision's `features`, channels in, channels out)
VGG_LAYERS = {
    "conv1_1": (0, 3, 64),
    "conv1_2": (2, 64, 64),
    "conv2_1": (5, 64, 128),
    "conv2_2": (7, 128, 128),
    "conv3_1": (10, 128, 256),
    "conv3_2": (12, 256, 256),
    "conv3_3": (14, 256, 256),
    "conv4_1": (17, 256, 512),
    "conv4_2": (19, 512, 512),
    "conv4_3": (21, 512, 512),
    "conv5_1": (24, 512, 512),
    "conv5_2": (26, 512, 512),
    "conv5_3": (28, 512, 512),
}


def hash_tensors(tensors: Tensors) -> str:
    """Return the SHA-256 of the values of `tensors` in name order; the hub hashes whole files."""
    sha256 = hashlib.sha256()
    for name in sorted(tensors):
        sha256.update(np.ascontiguousarray(tensors[name]).data)
    return sha256.hexdigest()


def _fetch_range(url: str, start: int, end: int) -> bytes:
    """Return bytes [start, end) of `url`. No token is sent, since a stale one causes HTTP 401."""
    from huggingface_hub.utils import http_stream_backoff

    headers = {"Range": f"bytes={start}-{end - 1}"}
    # Streamed, so that a whole file sent in reply is rejected by its status, before its body.
    with http_stream_backoff("GET", url, headers=headers, timeout=60, max_retries=2) as response:
        if response.status_code == 200:
            raise _DownloadError("the server ignores HTTP Range requests")
        if response.status_code != 206:
            raise _DownloadError(f"HTTP status {response.status_code}")
        data = bytearray()
        for part in response.iter_bytes():
            data += part
            if len(data) > end - start:
                break
    if len(data) != end - start:
        raise _DownloadError(f"the server's reply is not the requested {end - start} bytes")
    return bytes(data)


def _group_adjacent_tensors(spans: Mapping[str, list[int]]) -> list[list[str]]:
    """Group tensor names whose byte `spans` are contiguous, so that one request fetches a group."""
    groups: list[list[str]] = []
    group_start = group_end = -1
    for name in sorted(spans, key=spans.__getitem__):
        start, end = spans[name]
        if start != group_end or end - group_start > _MAX_REQUEST_BYTES:
            groups.append([])
            group_start = start
        groups[-1].append(name)
        group_end = end
    return groups


def _download_tensors(model: Model, shapes: Shapes) -> Tensors:
    """Download only the tensors named in `shapes`, by byte range, from a safetensors file."""
    from huggingface_hub import hf_hub_url
    from tqdm import tqdm

    url = hf_hub_url(model.repository, _FILE_NAME, revision=model.revision)
    data_offset = 8 + struct.unpack("<Q", _fetch_range(url, 0, 8))[0]
    header = json.loads(_fetch_range(url, 8, data_offset))
    spans = {name: header[name]["data_offsets"] for name in shapes}
    total_bytes = sum(end - start for start, end in spans.values())
    label = f"Fetching {model.repository}"
    tensors = {}
    with tqdm(desc=label, total=total_bytes, unit="B", unit_scale=True, disable=None) as progress:
        for group in _group_adjacent_tensors(spans):
            group_offset = spans[group[0]][0]
            data = _fetch_range(url, data_offset + group_offset, data_offset + spans[group[-1]][1])
            for name in group:
                start, end = (offset - group_offset for offset in spans[name])
                tensors[name] = np.frombuffer(data[start:end], "<f4").reshape(shapes[name])
            progress.update(len(data))
    return tensors


def _describe_download_error(error: Exception) -> str:
    if isinstance(error, _DownloadError):
        return str(error)
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return f"HTTP status {status}"
    is_unparsable = isinstance(error, ValueError | LookupError)
    return "the reply is not the expected safetensors file" if is_unparsable else "no connection"


def _read_tensors(path: Path, shapes: Shapes) -> Tensors:
    try:
        with safetensors.safe_open(path, "np") as file:
            tensors = {name: file.get_tensor(name) for name in shapes}
    except (OSError, safetensors.SafetensorError) as error:
        reason = "not a safetensors file with its tensors" if path.is_file() else "no such file"
        raise InputError(f"{path}: cannot read the pretrained model ({reason})") from error
    for name, shape in shapes.items():
        if tensors[name].shape != shape:
            raise InputError(f"{path}: {name} has shape {tensors[name].shape}, not {shape}")
    return {name: tensor.astype(np.float32, copy=False) for name, tensor in tensors.items()}


def _iter_cached_paths(model: Model, cache_path: Path) -> Iterator[Path]:
    """Yield `cache_path`, then any copy of `model` in the Hugging Face cache."""
    yield cache_path
    from huggingface_hub import try_to_load_from_cache

    for revision in (model.revision, "main"):
        with suppress(OSError):
            path = try_to_load_from_cache(model.repository, _FILE_NAME, revision=revision)
            if isinstance(path, str):
                yield Path(path)


def load_tensors(
    model: Model, shapes: Shapes, sha256: str, source: StrPath | None = None
) -> Tensors:
    """Load float32 tensors from a user's file, a cache or the hub, in that order.

    Args:
        model: the repository to download from.
        shapes: the expected shape of each tensor, by name.
        sha256: the expected `hash_tensors` of these tensors. A user's file is not verified.
        source: a safetensors file or its directory; the default is `model.variable`, if set.
    """
    if user_path := source or os.environ.get(model.variable):
        path = Path(user_path)
        return _read_tensors(path / _FILE_NAME if path.is_dir() else path, shapes)

    cache_path = get_cache_directory() / f"{Path(model.repository).name}-{len(shapes)}.safetensors"
    for path in _iter_cached_paths(model, cache_path):
        with suppress(InputError):  # absent or damaged
            if hash_tensors(tensors := _read_tensors(path, shapes)) == sha256:
                return tensors
    try:
        tensors = _download_tensors(model, shapes)
        if (actual_sha256 := hash_tensors(tensors)) != sha256:
            raise _DownloadError(f"the download has the wrong hash, {actual_sha256}")
    except Exception as error:  # the hub's client has no common base for its network errors
        raise InputError(
            f"cannot fetch {model.repository} ({_describe_download_error(error)}). "
            "Connect once, or copy "
            f"https://huggingface.co/{model.repository}/resolve/{model.revision}/{_FILE_NAME} here "
            f"and set {model.variable} to its path"
        ) from error
    with suppress(OSError):  # the cache is optional
        write_atomically(cache_path, safetensors.numpy.save(tensors))
    return tensors


def load_vgg(source: StrPath | None = None, last: str = BACKBONE_END) -> Params:
    """Return VGG16's Flax parameters up to `last`, a key of `VGG_LAYERS`. See `load_tensors`."""
    download_end = min(end for end in _VGG_SHA256 if end >= last)
    shapes: dict[str, tuple[int, ...]] = {}
    for name, (index, input_channels, output_channels) in VGG_LAYERS.items():
        if name <= download_end:
            shapes[f"features.{index}.weight"] = (output_channels, input_channels, 3, 3)
            shapes[f"features.{index}.bias"] = (output_channels,)
    tensors = load_tensors(VGG, shapes, _VGG_SHA256[download_end], source)
    return {
        name: {
            "kernel": tensors[f"features.{index}.weight"].transpose(2, 3, 1, 0),  # OIHW to HWIO
            "bias": tensors[f"features.{index}.bias"],
        }
        for name, (index, _, _) in VGG_LAYERS.items()
        if name <= last
    }
