"""Finding an op, reading about it, and trying it."""

from dynops._discovery.description import describe, example
from dynops._discovery.finding import find
from dynops._discovery.inference import infer
from dynops._discovery.searching import search
from dynops._discovery.tracing import trace

__all__ = ["describe", "example", "find", "infer", "search", "trace"]
