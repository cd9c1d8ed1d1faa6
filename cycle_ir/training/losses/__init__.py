"""Loss functions. Each returns one value for each example of a batch."""
