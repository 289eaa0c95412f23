"""Cases from many calls: the ops' examples, and the recorded calls in tests/data."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf
from cases import BASELINE, BUILDER, RAW, Case
from tensorflow.python.framework.op_callbacks import add_op_callback, remove_op_callback

import dynops
from dynops import ops, raw_ops
from dynops._core.schema import registry
from dynops._repairs import rules

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import recorded
from samples import samples


def sample_cases(every: int) -> Iterator[Case]:
    """Every input is a tensor, which is where tf.raw_ops is at its best. Those with handles are left out."""
    for sample in samples()[::every]:
        yield from filter(None, [_case(sample.op, sample.tensors() | sample.attrs)])


def recorded_cases(every: int, as_tensors: bool) -> Iterator[Case]:
    for op, encoded in recorded.calls()[::every]:
        arguments = recorded.arguments(encoded)
        yield from filter(None, [_case(op, arguments | (_tensors(op, arguments) if as_tensors else {}))])


def _tensors(op: str, arguments: dict[str, object]) -> dict[str, object]:
    """The inputs as TensorFlow converts them, which it tells an op callback."""
    seen = []

    def callback(op_type: str | bytes, inputs: tuple[tf.Tensor, ...], *rest: object, **more: object) -> None:
        if tf.compat.as_str(op_type) == op:
            seen.append(inputs)

    add_op_callback(callback)
    try:
        getattr(tf.raw_ops, op)(**arguments)
    except tf.errors.OpError:
        return {}
    finally:
        remove_op_callback(callback)
    flat = iter(seen[-1])
    return {
        arg.keyword: [next(flat) for _ in arguments[arg.keyword]] if arg.is_list else next(flat)
        for arg in registry.get(op).inputs
    }


def _case(op: str, arguments: dict[str, object]) -> Case | None:
    theirs, ours, builder_class = getattr(tf.raw_ops, op), getattr(raw_ops, op), getattr(ops, op)
    sides = {BASELINE: lambda: theirs(**arguments), RAW: lambda: ours(**arguments)}
    try:
        theirs(**arguments)
    except tf.errors.OpError:
        return None  # such as channels first, without oneDNN
    attrs = inspect.signature(builder_class).parameters
    inputs = [
        arguments[name] for name, p in inspect.signature(builder_class()).parameters.items() if p.kind < p.KEYWORD_ONLY
    ]
    try:
        builder = builder_class(**{name: value for name, value in arguments.items() if name in attrs})
        builder(*inputs)
        sides[BUILDER] = lambda: builder(*inputs)
    except dynops.Error:
        pass  # builders refuse a few things that tf.raw_ops takes; the report counts the calls of each side
    return Case(op, sides, is_mended=any(rule.runs is rules.Runs.AFTER for rule in rules.of(op).rules))
