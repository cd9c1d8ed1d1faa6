"""ICC profiles for colour spaces that a file specifies numerically, and HDR tone mapping.

CICP (ITU-T H.273) is a pair of codes: colour primaries and a transfer function. A PQ or HLG image
carries a profile with a `cicp` tag, so the profile alone defines its pixel values.
"""

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

_D65 = (0.3127, 0.329)
# x and y of white, red, green and blue
SRGB_POINTS = (*_D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
_POINTS = {
    4: (0.31, 0.316, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),  # NTSC of 1953
    5: (*_D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),  # PAL
    6: (*_D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07),  # NTSC
    7: (*_D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07),
    9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),  # BT.2020
    11: (0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # cinema P3
    12: (*_D65, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # Display P3
}
_ADOBE_POINTS, _ADOBE_GAMMA = (*_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06), 563 / 256
# Browsers treat every other SDR transfer function, such as BT.709, as sRGB in still images.
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}
PQ, HLG = 16, 18
_REFERENCE_WHITE_NITS, _HLG_PEAK_NITS, _HLG_GAMMA = 203, 1000, 1.2  # ITU-R BT.2408, BT.2100
_KNEE = 0.5  # fraction of reference white below which tone mapping is the identity
_TAG_TABLE_OFFSET = 128  # of the tag count in an ICC profile


class Cicp(NamedTuple):
    primaries: int
    curve: int


def srgb_to_linear(signal: np.ndarray) -> np.ndarray:
    """Decode sRGB floats in [0, 1], of any shape, to linear light."""
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def linear_to_srgb(linear: np.ndarray) -> np.ndarray:
    """Encode linear floats in [0, 1], of any shape, with the sRGB transfer function."""
    return np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)


def _linearise_hdr(signal: np.ndarray, curve: int) -> np.ndarray:
    """Return linear light relative to reference white; for HLG, before the display gamma."""
    if curve == HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, bright) * (
            _HLG_PEAK_NITS / _REFERENCE_WHITE_NITS
        )
    root = signal ** (1 / 78.84375)
    fraction = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
    return fraction ** (1 / 0.1593017578125) * (10_000 / _REFERENCE_WHITE_NITS)


def _compute_xyz_matrix(primaries: int) -> np.ndarray:
    x, y = np.reshape(_POINTS.get(primaries, SRGB_POINTS), (4, 2)).T
    xyz = np.stack([x, y, 1 - x - y]) / y
    return xyz[:, 1:] * np.linalg.solve(xyz[:, 1:], xyz[:, 0])


def _compress_highlights(linear: np.ndarray) -> np.ndarray:
    """Map [0, inf) to [0, 1), with a continuous slope at `_KNEE`."""
    excess = np.maximum(linear - _KNEE, 0)
    return np.minimum(linear, _KNEE) + excess / (1 + excess / (1 - _KNEE))


def tone_map(signal: np.ndarray, cicp: Cicp) -> np.ndarray:
    """Convert HDR to sRGB floats. All channels get the same gain, which preserves hue.

    Args:
        signal: (..., 1 or 3) floats in [0, 1].
        cicp: the colour space of `signal`; its curve is `PQ` or `HLG`.
    """
    linear, has_colour = _linearise_hdr(signal, cicp.curve), signal.shape[-1] == 3
    to_xyz = _compute_xyz_matrix(cicp.primaries)
    if cicp.curve == HLG:
        luminance = linear @ to_xyz[1, :, None].astype(linear.dtype) if has_colour else linear
        linear = linear * (luminance * (_REFERENCE_WHITE_NITS / _HLG_PEAK_NITS)) ** (_HLG_GAMMA - 1)
    if has_colour:
        linear = np.maximum(
            linear @ np.linalg.solve(_compute_xyz_matrix(1), to_xyz).T.astype(linear.dtype), 0
        )
    max_channel = np.maximum.reduce([*np.moveaxis(linear, -1, 0)]).clip(1e-9)[..., None]
    return linear_to_srgb(linear * (_compress_highlights(max_channel) / max_channel))


def srgb_to_hdr(srgb: Sequence[int], cicp: Cicp) -> list[int]:
    """Convert an 8-bit sRGB triple to 8-bit values in `cicp`, with white at reference white."""
    to_xyz = _compute_xyz_matrix(cicp.primaries)
    linear = np.linalg.solve(to_xyz, _compute_xyz_matrix(1) @ srgb_to_linear(np.divide(srgb, 255)))
    if cicp.curve == HLG:
        linear *= max(to_xyz[1] @ linear * _REFERENCE_WHITE_NITS / _HLG_PEAK_NITS, 1e-9) ** (
            1 / _HLG_GAMMA - 1
        )
    levels = np.arange(256)
    return [round(v) for v in np.interp(linear, _linearise_hdr(levels / 255, cicp.curve), levels)]


def build_matrix_profile(points: Sequence[float], curve: float | np.ndarray, grey: bool) -> bytes:
    """Return a matrix/TRC ICC profile.

    Args:
        points: the x, y chromaticities of white, red, green and blue (8 floats).
        curve: a gamma, or (N,) linear values in [0, 1] at evenly spaced signal values.
        grey: whether the profile is for a single channel.
    """
    import imagecodecs

    arguments: dict[str, Any] = {"gamma": curve}
    if isinstance(curve, np.ndarray):
        arguments = {"transferfunction": (curve * 65535).round().astype(np.uint16)}
    arguments |= {"whitepoint": points[:2]} | ({} if grey else {"primaries": points[2:]})
    profile = imagecodecs.cms_profile("gray" if grey else "rgb", **arguments)
    # A fixed creation date makes the output deterministic.
    return profile[:24] + struct.pack(">6H", 2025, 1, 1, 0, 0, 0) + profile[36:]


@lru_cache(maxsize=1)
def build_adobe_rgb_profile() -> bytes:
    return build_matrix_profile(_ADOBE_POINTS, _ADOBE_GAMMA, grey=False)


def _parse_tag_table(profile: bytes) -> list[tuple[bytes, int, int]]:
    """Return the name, offset and length of each tag in `profile`."""
    count = int.from_bytes(profile[_TAG_TABLE_OFFSET : _TAG_TABLE_OFFSET + 4])
    table = profile[_TAG_TABLE_OFFSET + 4 :][: 12 * min(count, 100)]
    return list(struct.iter_unpack(">4sII", table[: len(table) // 12 * 12]))


def _add_cicp_tag(profile: bytes, cicp: Cicp) -> bytes:
    tags = [(name, offset + 12, length) for name, offset, length in _parse_tag_table(profile)]
    tag_data = (
        profile[_TAG_TABLE_OFFSET + 4 + 12 * len(tags) :] + b"cicp\0\0\0\0" + bytes([*cicp, 0, 1])
    )
    tags.append((b"cicp", len(profile) + 12, 12))
    table = len(tags).to_bytes(4) + b"".join(struct.pack(">4sII", *tag) for tag in tags)
    return (len(profile) + 24).to_bytes(4) + profile[4:_TAG_TABLE_OFFSET] + table + tag_data


@lru_cache(maxsize=16)
def build_cicp_profile(cicp: Cicp, grey: bool = False) -> bytes | None:
    """Return the ICC profile for `cicp`, or None for sRGB and for unspecified codes."""
    points, signal = _POINTS.get(cicp.primaries, SRGB_POINTS), np.linspace(0, 1, 256)
    if cicp.curve in (PQ, HLG):
        greys = srgb_to_linear(tone_map(signal[:, None], cicp)[:, 0])
        return _add_cicp_tag(build_matrix_profile(points, greys, grey), cicp)
    if cicp.curve in _GAMMAS:
        return build_matrix_profile(points, _GAMMAS[cicp.curve], grey)
    if grey or points == SRGB_POINTS:
        return None
    return build_matrix_profile(points, srgb_to_linear(signal), grey)


def find_hdr_cicp(profile: bytes | None) -> Cicp | None:
    """Return the CICP codes of the ICC `profile` if it is PQ or HLG, or else None."""
    for name, offset, _ in _parse_tag_table(profile) if profile else ():
        if profile and name == b"cicp" and len(codes := profile[offset + 8 : offset + 10]) == 2:
            return Cicp(*codes) if codes[1] in (PQ, HLG) else None
    return None
