"""`dynops.infer`."""

from typing import Any

import tensorflow as tf

from dynops import _tf
from dynops._binding import Binder
from dynops._call import call
from dynops._discovery.description import builder_of
from dynops._inst import Input, untraced
from dynops._scope import Scope


@untraced
def infer(builder: Any, /, *inputs: Any, **named_inputs: Any) -> Any:
    """The TensorSpecs of a builder's outputs, structured like the outputs, from the op's shape function.

    Each input is a `tf.TensorSpec` or a value. Nothing is run.

    Raises:
        ShapeError: the op refuses these shapes.
    """
    site = builder_of(builder)._site
    spec = site.spec
    form = Binder(spec, spec.inputs, len(spec.inputs)).form(len(inputs), named_inputs)

    def stand_in(value: Any, is_ref: bool) -> Any:
        value = value.tensor if isinstance(value, Input) else value
        if type(value) in (list, tuple):
            return [stand_in(item, is_ref) for item in value]
        if is_ref and hasattr(value, "dtype"):
            return tf.raw_ops.VariableV2(shape=value.shape, dtype=value.dtype)
        if isinstance(value, tf.TensorSpec | _tf.SymbolicTensor):
            return tf.raw_ops.Placeholder(shape=value.shape, dtype=value.dtype)
        return value

    graph = _tf.FuncGraph("infer")
    with graph.as_default():
        values = form.inputs((*inputs, *named_inputs.values()))
        result = call(site, [stand_in(v, arg.is_ref) for v, arg in zip(values, spec.inputs)], None, Scope(graph))
    if isinstance(result, tf.Operation):
        return () if spec.outputs else None
    return tf.nest.map_structure(lambda output: tf.TensorSpec(output.shape, output.dtype.base_dtype), result)
