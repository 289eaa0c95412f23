"""Values to tensors, of the dtypes that a plan chose."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from dynops import _shapes, _text, _tf, _values
from dynops._errors import CheckError, DTypeError, ShapeError
from dynops._plan import Plan
from dynops._rules import Shape
from dynops._tf import EagerTensor
from dynops._values import (
    ARRAY,
    ARRAY_LIKE,
    EMPTY,
    EMPTY_ARRAY,
    FORM,
    LITERAL,
    PACKED,
    SCALAR,
    TENSOR,
)

Converter = Callable[[Any, str], Any]
"""Takes a value and the name of the current device."""

_NOT_NUMBERS = {list, tuple, str, bytes}
_LARGE = 1 << 18  # bytes
_ALIGNMENT = 64
_FAILURES = (TypeError, ValueError, OverflowError)
_CONSTANT_FORMS = (ARRAY, EMPTY_ARRAY, ARRAY_LIKE, SCALAR, LITERAL, EMPTY)


def _failure(plan: Plan, index: int, error: Exception) -> CheckError:
    reason = _text.printable(_text.clip(str(error), 240)).rstrip(".")
    uneven = any(word in reason for word in ("rectangular", "inhomogeneous", "dense tensor", "Shapes "))
    label, dtype = plan.members[index].label, plan.dtypes[index].name
    message = f"{plan.spec.name}: {label} does not convert to a tensor of {dtype}: {reason}."
    return ShapeError(message) if uneven else DTypeError(message)


def general(plan: Plan, index: int, value: Any, name: str | None = None) -> tf.Tensor:
    """TensorFlow's own conversion, which takes everything and is slow."""
    dtype = plan.dtypes[index]
    try:
        if dtype == tf.resource and _values.is_variable(plan.tokens[index]):
            _tf.variable_accessed(getattr(value, "_value", value))  # a Keras variable wraps TensorFlow's
            return value.handle
        if plan.members[index].arg.is_ref:
            return _tf.convert_to_tensor(value, name=name, as_ref=True)
        return _tf.convert_to_tensor(value, dtype, name)
    except _FAILURES as error:
        raise _failure(plan, index, error) from None


def _aligned_copy(array: Any) -> Any:
    """A copy that TensorFlow can take over. Any other it would copy a second time."""
    if array.dtype.hasobject:
        return array.copy()
    buffer = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, buffer, -buffer.ctypes.data % _ALIGNMENT)
    copy[...] = array
    return copy


def eager(plan: Plan, index: int) -> Converter | None:
    """What makes one flat input an eager tensor; None if it is one."""
    form, enum = plan.tokens[index] & FORM, plan.dtypes[index].as_datatype_enum

    # With None for a device, a value stays on the host, where "" would cost a whole op to place it.
    # Python numbers come from a cache instead, whose look-up crashes on None in TensorFlow 2.16.
    def literal(value: Any, device: str) -> Any:
        try:
            return EagerTensor(value, device or None if type(value) in _NOT_NUMBERS else device, enum)
        except _FAILURES:
            return general(plan, index, value)

    def array(value: Any, device: str) -> Any:
        try:
            # Without a copy, the tensor could share the buffer of the original.
            return EagerTensor(value.copy() if value.nbytes < _LARGE else _aligned_copy(value), device or None, enum)
        except _FAILURES:
            return general(plan, index, value)

    def other(value: Any, device: str) -> Any:
        tensor = general(plan, index, value)
        if type(tensor) is not EagerTensor:
            raise CheckError(
                f"{plan.spec.name}: {plan.members[index].label} belongs to a graph, but this call is eager. "
                "Pass scope=dynops.Scope(graph), or make the call where that graph is the default."
            )
        return tensor

    if form in (SCALAR, LITERAL, EMPTY):
        return literal
    if form == ARRAY_LIKE:
        return lambda value, device: array(np.asarray(value), device)
    return None if form == TENSOR else array if form in (ARRAY, EMPTY_ARRAY) else other


class Staged(NamedTuple):
    """An input on its way into a graph, which has not changed yet."""

    value: Any
    shape: Shape
    constant: Any = None  # a TensorProto


def stage(plan: Plan, index: int, value: Any, graph: tf.Graph) -> Staged:
    """Does all of one flat input's conversion that can fail, short of adding nodes."""
    form, dtype = plan.tokens[index] & FORM, plan.dtypes[index]
    try:
        if form in _CONSTANT_FORMS or (form == TENSOR and not graph.building_function):
            if form == TENSOR and dtype in (tf.resource, tf.variant):
                raise TypeError("an eager handle cannot become a constant; use tf.function")
            proto = tf.make_tensor_proto(value.as_list() if isinstance(value, tf.TensorShape) else value, dtype)
            return Staged(value, tuple(dim.size for dim in proto.tensor_shape.dim), proto)
        if form == PACKED:
            if not graph.building_function:
                value = tf.nest.map_structure(lambda v: v.numpy() if type(v) is EagerTensor else v, value)
            return Staged(value, _shapes.static(tf.TensorSpec(_packed_shape(value, dtype))))
        if _values.is_variable(plan.tokens[index]):
            if not graph.building_function and type(getattr(value, "handle", None)) is EagerTensor:
                raise TypeError("an eager variable cannot be read in this graph; use tf.function")
            if dtype == tf.resource:
                return Staged(value, ())
    except _FAILURES as error:
        raise _failure(plan, index, error) from None
    return Staged(value, _shapes.static(value))


def _packed_shape(value: Any, dtype: tf.DType) -> tf.TensorShape:
    if isinstance(value, _tf.TensorLike):
        return value.shape
    if not isinstance(value, list | tuple):
        return tf.TensorShape(tf.make_tensor_proto(value, dtype).tensor_shape)
    inner = tf.TensorShape(None if value else [])
    for item in value:
        inner = inner.merge_with(_packed_shape(item, dtype))
    return tf.TensorShape([len(value)]).concatenate(inner)
