"""`dynops.infer`."""

from typing import Any

import tensorflow as tf

from dynops import _tf
from dynops._binding import pick
from dynops._discovery.description import builder_of
from dynops._inst import Input, untraced


@untraced
def infer(builder: Any, /, *inputs: Any, **named_inputs: Any) -> Any:
    """The TensorSpecs of a builder's outputs, structured like the outputs, from the op's shape function.

    Each input is a `tf.TensorSpec` or a value. Nothing is run.

    Raises:
        ShapeError: the op refuses these shapes.
    """
    builder = builder_of(builder)
    site = builder._site
    spec = site.spec
    form = site.binder.form(len(inputs), named_inputs)

    def stand_in(value: Any, is_ref: bool) -> Any:
        value = value.tensor if isinstance(value, Input) else value
        if type(value) in (list, tuple):
            return [stand_in(item, is_ref) for item in value]
        if is_ref and hasattr(value, "dtype"):
            return tf.raw_ops.VariableV2(shape=value.shape, dtype=value.dtype)
        if isinstance(value, tf.TensorSpec | _tf.SymbolicTensor):
            return tf.raw_ops.Placeholder(shape=value.shape, dtype=value.dtype)
        return value

    with _tf.FuncGraph("infer").as_default():
        values = pick((*inputs, *named_inputs.values()), form.inputs)
        result = builder._derive(site, ())(*(stand_in(value, arg.is_ref) for value, arg in zip(values, spec.inputs)))
    if isinstance(result, tf.Operation):
        return () if spec.outputs else None
    return tf.nest.map_structure(lambda output: tf.TensorSpec(output.shape, output.dtype.base_dtype), result)
