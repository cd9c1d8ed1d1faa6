"""File storage, the compilation cache, threads and fork detection."""
