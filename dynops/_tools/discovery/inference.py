"""`dynops.infer`."""

from typing import Any

import tensorflow as tf

from dynops._core import _tf
from dynops._core.api.inspection import builder_of
from dynops._core.api.inst import Input
from dynops._core.schema.spec import spellings


@_tf.no_autograph
def infer(builder: Any, /, *inputs: Any, **named_inputs: Any) -> Any:
    """The TensorSpecs of a builder's outputs, structured like the outputs, from the op's shape function.

    Nothing is run.

    Args:
        builder: the op, with its attrs.
        inputs: its inputs by position, each a `tf.TensorSpec` or a value.
        named_inputs: the same by name.

    Raises:
        ShapeError: the op refuses these shapes.

    >>> dynops.infer(ops.MatMul(transpose_a=True), tf.TensorSpec([3, None]), tf.ones([3, 5])).shape
    TensorShape([None, 5])
    """
    builder = builder_of(builder)
    configured = builder._configured
    spec = configured.spec
    refs = {name for position, arg in enumerate(spec.inputs) if arg.is_ref for name in (position, *spellings(arg))}

    def stand_in(value: Any, is_ref: bool) -> Any:
        value = value.tensor if isinstance(value, Input) else value
        if type(value) in (list, tuple):
            return [stand_in(item, is_ref) for item in value]
        if is_ref and hasattr(value, "dtype"):
            return tf.raw_ops.VariableV2(shape=value.shape, dtype=value.dtype)
        if isinstance(value, tf.SparseTensorSpec):
            return tf.compat.v1.sparse_placeholder(value.dtype, None if value.shape.rank is None else value.shape)
        if isinstance(value, tf.RaggedTensorSpec):
            return tf.nest.map_structure(lambda part: stand_in(part, False), value, expand_composites=True)
        if isinstance(value, tf.TensorSpec | _tf.SymbolicTensor):
            return tf.raw_ops.Placeholder(shape=value.shape, dtype=value.dtype)
        return value

    with _tf.FuncGraph("infer").as_default():
        given = [stand_in(value, position in refs) for position, value in enumerate(inputs)]
        named = {keyword: stand_in(value, keyword in refs) for keyword, value in named_inputs.items()}
        result = builder._derive(configured, ())(*given, **named)
    if isinstance(result, tf.Operation):
        return () if spec.outputs else None
    return tf.nest.map_structure(lambda output: tf.TensorSpec(output.shape, output.dtype.base_dtype), result)
