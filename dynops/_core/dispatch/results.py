"""A call's result, in the structure that its style promises."""

import collections
import types
from collections.abc import Callable
from operator import itemgetter
from typing import Any

from dynops._core import _tf
from dynops._core._text import python_name
from dynops._core.check.node import Node
from dynops._core.check.plan import Plan
from dynops._core.schema.spec import Spec, flatten, group

_result_classes: dict[Spec, type] = {}


def as_runtime(node: Node, flat: list[Any]) -> Any:
    """Flat outputs as the eager runtime gives them: None, the one output, or a list with an item for each."""
    grouped = group(node.outputs, flat)
    if not grouped:
        return None
    return grouped if len(grouped) > 1 else grouped[0]


def as_flat(node: Node, result: Any) -> list[Any]:
    """The reverse of `as_runtime`."""
    outputs = node.spec.outputs
    if not node.output_dtypes:
        return []
    return flatten(outputs, result if len(outputs) > 1 else [result])


def wrapper(plan: Plan) -> Callable[[Any], Any] | None:
    """What makes a call's result of what the runtime gives; None if they are the same."""
    outputs, sequence = plan.spec.outputs, plan.style.sequence
    if not outputs:
        return None
    if not plan.output_dtypes:  # the runtime gives None, though the op has lists
        return lambda nothing: _result(plan.spec, [sequence() for _ in outputs])
    if len(outputs) == 1:
        return sequence if outputs[0].is_list and sequence is not list else None
    make: Any = types.MethodType(tuple.__new__, _result_class(plan.spec))  # the namedtuple's `_make`, in C
    if sequence is list or not any(arg.is_list for arg in outputs):
        return make
    return lambda grouped: make([sequence(item) if type(item) is list else item for item in grouped])


def regrouper(plan: Plan) -> Callable[[list[Any]], Any]:
    """What makes a call's result of its flat outputs."""
    wrap = wrapper(plan)
    if plan.outputs == (0,):
        return itemgetter(0)
    return lambda flat: wrap(as_runtime(plan, flat)) if wrap else as_runtime(plan, flat)


def _result(spec: Spec, grouped: list[Any]) -> Any:
    return _result_class(spec)(*grouped) if len(grouped) > 1 else grouped[0]


def _result_class(spec: Spec) -> type:
    """TensorFlow's own namedtuple where it has one, so that `tf.cond` may mix the two libraries."""
    if spec not in _result_classes:
        found = spec.wrapper and _tf.result_class(spec.wrapper, spec.name)
        name, fields = python_name(spec.name), [arg.keyword for arg in spec.outputs]
        _result_classes.setdefault(spec, found or collections.namedtuple(name, fields, rename=True))
    return _result_classes[spec]
