"""Finding an op, reading about it, and trying it."""
