"""What a child process is asked to do, but for gradients."""

import gc
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from dynops._core import _cache, _text
from dynops._core._errors import CheckError, Error
from dynops._core.check import derive
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import records, registry
from dynops._oplib import store
from dynops._oplib.scripts import source
from dynops._oplib.scripts.example import MAX_ELEMENTS, Example, written
from dynops._oplib.scripts.script import Script
from dynops._oplib.store import Part
from dynops._repairs import rules
from dynops._repairs.gradient_states import in_registry
from dynops._repairs.rules import Repairs
from dynops._tools.opcheck.calls import ExampleCall, TensorInput
from dynops._tools.opcheck.child import OutOfMemoryError
from dynops._tools.opcheck.setting import Setting

RAN, REFUSED, RAISED = "ran", "refused", "raised"  # by dynops, and by TensorFlow
HANDLES = (tf.resource, tf.variant)


class Outcome(NamedTuple):
    kind: str
    message: str = ""
    shapes: Sequence[list[int]] = ()  # of the results
    stated: Sequence[list[int | None] | None] = ()  # by the shape function
    arrays: Sequence[Any] = ()  # None for a handle


def prepare(setting: Setting | None = None, op: str = "", checks: Sequence[Part] = ()) -> None:
    """`checks` are the parent's, which may come from no module."""
    tf.get_logger().setLevel("ERROR")
    if setting:
        setting.enter()
    if checks and registry.find(op):
        for part in checks:
            store.add(op, part)
        _cache.records_changed()
    tf.add(0, 0)  # the first op starts the runtime, which is no time of the op under test
    gc.freeze()


def checks_of(op: str) -> list[Part]:
    """All that the op's record demands of a call."""
    return [records.of(op).checks, Repairs(requirements=rules.of(op).requirements)]


def gradient_state(op: str) -> str | None:
    """None, if there is no such op here."""
    return in_registry(op) if registry.find(op) else None


def attempt(script: Script, with_arrays: bool = False) -> Outcome:
    try:
        names = script.run()
    except (tf.errors.ResourceExhaustedError, MemoryError) as error:
        if isinstance(error, MemoryError) or "OOM" in str(error):
            raise OutOfMemoryError from None
        return Outcome(RAISED, _text.failure(error))
    except Exception as error:
        return Outcome(REFUSED if isinstance(error, Error) else RAISED, _text.failure(error, 600))
    outputs = [tensor for tensor in tf.nest.flatten(names["outputs"]) if tensor is not None]
    traced = names["function"].outputs if "function" in names else []
    # Some resources have one shape in a graph and another outside, to no effect.
    stated = [tf.TensorShape(None) if tensor.dtype == tf.resource else tensor.shape for tensor in traced]
    return Outcome(
        RAN,
        shapes=[tensor.shape.as_list() for tensor in outputs],
        stated=[None if shape.rank is None else shape.as_list() for shape in stated],
        arrays=[None if tensor.dtype in HANDLES else _array(tensor) for tensor in outputs if with_arrays],
    )


def _array(tensor: tf.Tensor) -> Any:
    value = tf.get_static_value(tensor)
    return None if value is None else np.array(value, object if tensor.dtype == tf.string else None)


def taken_apart(example: Example) -> ExampleCall:
    """Runs the example, to learn what its values become."""
    spec = registry.get(example.op)
    try:
        given = Script([*example.before, source.let("given", dict(example.inputs))]).run()["given"]
        variables = {id(value): _array(value.read_value()) for value in tf.nest.flatten(given) if _is_variable(value)}
        names = example.script().run()
    except Exception as error:
        raise CheckError(f"{spec.name}: an example does not run. {_text.failure(error, 600)}") from None
    inst = names["inst"]
    takes_datasets = any(isinstance(value, tf.data.Dataset) for value in tf.nest.flatten(given))
    needs_builder = bool(example.after) or _has_functions(example) or takes_datasets
    attrs, plain = _attrs_of(example, inst, needs_builder)
    later = list(names)[list(names).index("inst") :]
    datasets = tuple(name for name in later if isinstance(names[name], tf.data.Dataset))
    return ExampleCall(example, _inputs_of(example, inst, given, variables), attrs, plain, needs_builder, datasets)


def _inputs_of(example: Example, inst: Any, given: Any, variables: Any) -> dict[str, TensorInput | list[TensorInput]]:
    """`given` has the values of the example's expressions, and `variables` what each variable held before the call."""
    inputs: dict[str, TensorInput | list[TensorInput]] = {}
    for arg in inst._node.spec.inputs:
        name, tensors = arg.keyword, list(inst.op.inputs)[inst._node.input_spans[arg.name]]
        expression: Any = example.inputs.get(name)
        value = given.get(name)
        if not arg.is_list:
            inputs[name] = _described(name, tensors, expression, variables.get(id(value)), value)
            continue
        values = value if isinstance(value, list | tuple) else []
        if _has_functions(example):
            del tensors[len(values) :]  # a builder adds what they capture
        items = []
        for at, tensor in enumerate(tensors):
            item_expression, item = (expression[at], values[at]) if at < len(values) else (None, None)
            items.append(_described(f"{name}_{at}", tensor, item_expression, variables.get(id(item)), item))
        inputs[name] = items
    return inputs


def _described(name: str, tensor: tf.Tensor, expression: Any, held: Any, value: Any) -> TensorInput:
    if tensor.dtype == tf.resource and _is_variable(value):
        return TensorInput(value.dtype, held, variable=source.name_of(expression) or f"{name}_variable")
    array = None if tensor.dtype in HANDLES else _array(tensor)
    if array is None or (array.size > MAX_ELEMENTS and expression is not None):
        return TensorInput(tensor.dtype, None, expression)
    if any(map(source.is_assigned, source.within(expression))):  # such as the name of a resource, new in each run
        return TensorInput(tensor.dtype, array, source.tf.convert_to_tensor(expression, written(tensor.dtype, name)))
    return TensorInput(tensor.dtype, array)


def _attrs_of(example: Example, inst: Any, needs_builder: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """The expressions of the attrs that a call must state, and the plain values of those that a slip may change."""
    spec = inst._node.spec
    derived = derive.derivable(spec) if needs_builder else set()
    attrs, plain = dict(example.attrs), {}
    for attr in spec.explicit_attrs:
        if attr.kind in ("func", "tensor") or (attr.name in derived and attr.keyword not in attrs):
            continue
        normal = inst._node.attrs[attr.name]
        plain[attr.keyword] = attr_values.plain(attr, normal)
        if attr.default is None or normal != attr_values.from_proto(attr, attr.default):
            attrs.setdefault(attr.keyword, written(plain[attr.keyword], attr.keyword))
    if not needs_builder:
        attrs = {attr.keyword: attrs[attr.keyword] for attr in spec.explicit_attrs if attr.keyword in attrs}
    return attrs, plain


def _is_variable(value: Any) -> bool:
    return isinstance(value, tf.Variable)


def _has_functions(example: Example) -> bool:
    return any(attr.kind == "func" for attr in registry.get(example.op).attrs.values())
