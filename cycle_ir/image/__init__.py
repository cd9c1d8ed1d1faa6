"""Image sizes, pixel arrays, colour spaces, and the image types that callers pass."""
