"""A call's result, from the flat list of its outputs."""

import collections
import types
from collections.abc import Callable
from operator import itemgetter
from typing import Any

from dynops import _spec
from dynops._plan import Plan
from dynops._spec import Spec

_result_classes: dict[Spec, type] = {}


def regrouper(plan: Plan, strict: bool) -> Callable[[list[Any]], Any]:
    """What makes a call's result of its flat outputs. Builders have tuples where raw_ops has lists."""
    outputs = plan.spec.outputs
    if not outputs:
        return lambda flat: None
    if len(outputs) == 1:
        return (tuple if strict else list) if outputs[0].is_list else itemgetter(0)
    make: Callable[[Any], Any] = types.MethodType(tuple.__new__, _result_class(plan.spec))  # `_make` in C
    if not any(arg.is_list for arg in outputs):
        return make
    group: Callable[[Any], Any] = itemgetter(*plan.outputs)
    return (lambda flat: make(group(tuple(flat)))) if strict else (lambda flat: make(group(flat)))


def _result_class(spec: Spec) -> type:
    """TensorFlow's own namedtuple where it has one, so that `tf.cond` may mix the two libraries."""
    if spec not in _result_classes:
        found = spec.wrapper and spec.wrapper.__globals__.get(f"_{spec.name}Output")
        name, fields = _spec.python_name(spec.name), [arg.keyword for arg in spec.outputs]
        _result_classes.setdefault(spec, found or collections.namedtuple(name, fields, rename=True))
    return _result_classes[spec]
