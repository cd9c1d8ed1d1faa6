"""Feature maps of an image: from the networks, from its pixels and from users' masks."""
