"""Cases from a corpus of recorded calls: a `calls.jsonl.gz` with the `replay.py` that decodes it beside it."""

from __future__ import annotations

import gzip
import inspect
import json
import runpy
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf
from cases import BASELINE, BUILDER, RAW, Case

import dynops
from dynops import ops, raw_ops


def corpus_cases(path: Path) -> Iterator[Case]:
    decode = runpy.run_path(str(path.with_name("replay.py")), run_name=__name__)["decode"]
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        for record in map(json.loads, lines):
            if hasattr(tf.raw_ops, record["op"]):
                yield _case(record["op"], {key: decode(value) for key, value in record["kwargs"].items()})


def _case(op: str, arguments: dict[str, object]) -> Case:
    theirs, ours, builder_class = getattr(tf.raw_ops, op), getattr(raw_ops, op), getattr(ops, op)
    sides = {BASELINE: lambda: theirs(**arguments), RAW: lambda: ours(**arguments)}
    attrs = inspect.signature(builder_class).parameters
    inputs = [
        arguments[name] for name in inspect.signature(builder_class()).parameters if name not in ("name", "scope")
    ]
    try:
        builder = builder_class(**{name: value for name, value in arguments.items() if name in attrs})
        builder(*inputs)
        sides[BUILDER] = lambda: builder(*inputs)
    except dynops.Error:
        pass  # builders refuse a few things that tf.raw_ops takes; the report counts the calls of each side
    return Case(op, sides)
