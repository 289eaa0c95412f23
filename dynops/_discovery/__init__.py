"""Finding an op, reading about it, and trying it without running it."""

from dynops._discovery.description import describe
from dynops._discovery.inference import infer
from dynops._discovery.searching import search

__all__ = ["describe", "infer", "search"]
