"""The choice of a video encoder and its options."""

import os
import struct
from typing import NamedTuple

DEFAULT_QUALITY = 80


class Encoder(NamedTuple):
    name: str
    options: dict[str, str]


def _format_x265_light_levels(side_data: dict[str, bytes]) -> list[str]:
    """Return x265 parameters for AVMasteringDisplayMetadata and AVContentLightMetadata."""
    parameters = []
    if display := side_data.get("MASTERING_DISPLAY_METADATA"):
        *integers, has_colours, has_luminance = struct.unpack_from("22i", display)
        if has_colours and has_luminance and all(integers[1::2]):
            values = [num / den for num, den in zip(integers[::2], integers[1::2], strict=True)]
            red, green, blue, white = (
                f"({values[n] * 50000:.0f},{values[n + 1] * 50000:.0f})" for n in (0, 2, 4, 6)
            )
            luminance = f"({values[9] * 10000:.0f},{values[8] * 10000:.0f})"
            parameters.append(f"master-display=G{green}B{blue}R{red}WP{white}L{luminance}")
    if content := side_data.get("CONTENT_LIGHT_LEVEL"):
        parameters.append("max-cll={},{}".format(*struct.unpack_from("2I", content)))
    return parameters


def choose_encoder(
    container: str, is_high_bit_depth: bool, quality: int | None, light_levels: dict[str, bytes]
) -> Encoder:
    """Return the encoder for an FFmpeg `container` name.

    `quality` is 1..100, or None for the default. `light_levels` is `Clip.light_levels`.
    """
    # The default gives x264 a constant rate factor of 20; the others have their own scales.
    rate_factor = 52 - 0.4 * (quality or DEFAULT_QUALITY)
    if container == "webm":
        crf = str(min(round(1.5 * rate_factor), 63))
        if is_high_bit_depth:  # PyAV's VP9 encoder has only 8 bits
            os.environ.setdefault("SVT_LOG", "0")  # SVT-AV1 bypasses FFmpeg's log
            return Encoder("libsvtav1", {"crf": crf, "preset": "9"})
        return Encoder("libvpx-vp9", {"crf": crf, "b": "0", "cpu-used": "4", "row-mt": "1"})
    options = {"crf": f"{min(rate_factor, 51):.1f}", "preset": "fast"}
    if is_high_bit_depth:  # phones and browsers play 10 bits as HEVC, but not as H.264
        parameters = ["log-level=none", *_format_x265_light_levels(light_levels)]
        return Encoder("libx265", options | {"a53cc": "1", "x265-params": ":".join(parameters)})
    return Encoder("libx264", options)
