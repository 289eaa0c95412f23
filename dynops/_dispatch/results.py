"""Outputs, regrouped as callers expect them."""

import collections
import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from dynops import _spec
from dynops._plan import Plan
from dynops._spec import Spec

_result_classes: dict[Spec, type] = {}


def grouped(plan: Plan, flat: list[tf.Tensor]) -> Any:
    """Flat outputs in the form that the eager fast path gives: None, the one output, or a list of them."""
    outputs = _spec.group(plan.outputs, flat)
    return outputs if len(outputs) > 1 else outputs[0] if outputs else None


def finisher(spec: Spec, strict: bool) -> Callable[[Any], Any] | None:
    """What turns that form into a call's result, if anything must. Builders have tuples for lists."""
    lists = [position for position, arg in enumerate(spec.outputs) if arg.is_list and strict]
    if len(spec.outputs) < 2:
        return tuple if lists else None
    make: Callable[[Any], Any] = functools.partial(tuple.__new__, _result_class(spec))
    if not lists:
        return make

    def finish(outputs: list[Any]) -> Any:
        for position in lists:
            outputs[position] = tuple(outputs[position])
        return make(outputs)

    return finish


def _result_class(spec: Spec) -> type:
    """TensorFlow's own namedtuple where it has one, so that `tf.cond` may mix the two libraries."""
    if spec not in _result_classes:
        found = spec.wrapper and spec.wrapper.__globals__.get(f"_{spec.name}Output")
        name, fields = _spec.python_name(spec.name), [arg.keyword for arg in spec.outputs]
        _result_classes.setdefault(spec, found or collections.namedtuple(name, fields, rename=True))
    return _result_classes[spec]
