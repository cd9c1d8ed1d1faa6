"""Resampling an image by its row and column scales, and filling its padding."""
