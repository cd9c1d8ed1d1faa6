"""Training data: sources, augmentation, batching and prefetching."""
