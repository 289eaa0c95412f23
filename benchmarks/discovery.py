"""Times first uses, which a process has only once. Prints JSON, in milliseconds."""

from __future__ import annotations

import json
import statistics
import sys
import time
from collections.abc import Callable

import tensorflow as tf

import dynops
from dynops import ops


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def classes() -> dict[str, float]:
    imported = milliseconds(lambda: dynops.Builder)
    listing = milliseconds(lambda: dir(ops))
    each = [milliseconds(lambda name=name: getattr(ops, name)) for name in dir(ops) if not name.endswith("Inst")]
    return {
        "importing dynops' own modules": imported,
        "dir(ops)": listing,
        "first access to an op, median": statistics.median(each),
        "making every class": sum(each),
    }


def search() -> dict[str, float]:
    first = milliseconds(lambda: dynops.search("multiply"))
    queries = ["cross hash", "parse sequence", "sum segments", "resize image", "random", "convolution", "string split"]
    later = [milliseconds(lambda query=query: dynops.search(query)) for query in queries]
    return {
        "first search": first,
        "later searches, median": statistics.median(later),
        "later searches, worst": max(later),
    }


if __name__ == "__main__":
    tf.constant(0)
    print(json.dumps({"classes": classes, "search": search}[sys.argv[1]]()))
