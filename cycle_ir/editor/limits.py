"""The server's resource limits."""

from dataclasses import dataclass

MEGA = 10**6


@dataclass(frozen=True)
class Limits:
    max_body_bytes: int = 128 * MEGA
    max_pixels: int = 120 * MEGA  # of an image, a mask or an output, summed over its frames
    max_queue_length: int = 32  # requests that are being received, queued or processed
    max_cached_photos: int = 64  # for the page's previews
    read_timeout_seconds: float = 30  # between two chunks of a request body
