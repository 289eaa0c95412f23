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
from dynops._core.schema.records import Checks
from dynops._oplib.scripts import source
from dynops._oplib.scripts.example import MAX_ELEMENTS, Example, written
from dynops._oplib.scripts.script import Script
from dynops._repairs.gradient_states import in_registry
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


def prepare(setting: Setting | None = None, op: str = "", checks: Checks | None = None) -> None:
    """`checks` are the parent's, which may come from no module."""
    tf.get_logger().setLevel("ERROR")
    if setting:
        setting.enter()
    if checks and registry.find(op):
        records.add(op, checks)
        _cache.records_changed()
    tf.add(0, 0)  # the first op starts the runtime, which is no time of the op under test
    gc.freeze()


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

    def described(name: str, tensor: tf.Tensor, expression: Any, value: Any) -> TensorInput:
        if tensor.dtype == tf.resource and _is_variable(value):
            return TensorInput(
                value.dtype, variables[id(value)], variable=source.name_of(expression) or f"{name}_variable"
            )
        array = None if tensor.dtype in HANDLES else _array(tensor)
        if array is None or (array.size > MAX_ELEMENTS and expression is not None):
            return TensorInput(tensor.dtype, None, expression)
        if any(map(source.is_assigned, source.within(expression))):  # such as the name of a resource, new in each run
            return TensorInput(
                tensor.dtype, array, source.tf.convert_to_tensor(expression, written(tensor.dtype, name))
            )
        return TensorInput(tensor.dtype, array)

    inputs: dict[str, TensorInput | list[TensorInput]] = {}
    for arg in spec.inputs:
        name, tensors = arg.keyword, list(inst.op.inputs)[inst._node.input_spans[arg.name]]
        expression: Any = example.inputs.get(name)
        value = given.get(name)
        if not arg.is_list:
            inputs[name] = described(name, tensors, expression, None if tf.nest.is_nested(value) else value)
            continue
        values = value if isinstance(value, list | tuple) else []
        del tensors[len(values) if _has_functions(example) else len(tensors) :]  # a builder adds what they capture
        inputs[name] = [
            described(f"{name}_{at}", tensor, *((expression[at], values[at]) if at < len(values) else (None, None)))
            for at, tensor in enumerate(tensors)
        ]

    needs_builder = bool(example.after) or _has_functions(example)
    needs_builder |= any(isinstance(value, tf.data.Dataset) for value in tf.nest.flatten(given))
    derived = derive.derivable(spec) if needs_builder else set()
    attrs, plain = dict(example.attrs), {}
    for attr in spec.explicit_attrs:
        if attr.kind not in ("func", "tensor") and (attr.keyword in attrs or attr.name not in derived):
            normal = inst._node.attrs[attr.name]
            plain[attr.keyword] = attr_values.plain(attr, normal)
            if attr.default is None or normal != attr_values.from_proto(attr, attr.default):
                attrs.setdefault(attr.keyword, written(plain[attr.keyword], attr.keyword))
    if not needs_builder:
        attrs = {attr.keyword: attrs[attr.keyword] for attr in spec.explicit_attrs if attr.keyword in attrs}
    later = list(names)[list(names).index("inst") :]
    datasets = tuple(name for name in later if isinstance(names[name], tf.data.Dataset))
    return ExampleCall(example, inputs, attrs, plain, needs_builder, datasets)


def _is_variable(value: Any) -> bool:
    return isinstance(value, tf.Variable)


def _has_functions(example: Example) -> bool:
    return any(attr.kind == "func" for attr in registry.get(example.op).attrs.values())
