"""One module for each format, named as in `cycle_ir.io.formats`.

Each has `decode(data, get_min_size) -> Picture`. A writable format also has `encode(picture,
options) -> bytes`, which receives only features that the format supports.
"""
