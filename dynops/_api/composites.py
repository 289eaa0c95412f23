"""Sparse and ragged tensors, to and from the arguments of their group."""

import contextlib
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from dynops import _text, _tf
from dynops._errors import DTypeError
from dynops._schema.groups import SPARSE, Group

_INT32 = tf.int32.as_datatype_enum


def split(op: str, group: Group, value: Any) -> tuple[Any, Any, Any]:
    """The three arguments for what was given under a group's name."""
    is_list = isinstance(value, (list, tuple))
    indices, values, shapes = [], [], []
    for item in value if is_list else (value,):
        if isinstance(item, tf.SparseTensor):
            indices.append(item.indices)
            values.append(item.values)
            shapes.append(item.dense_shape)
    if is_list != group.args[0].is_list or len(values) != (len(value) if is_list else 1):
        expected = "a list of tf.SparseTensors" if group.is_list else "a tf.SparseTensor"
        got = _text.brief(
            [type(item).__name__ for item in value] if is_list and group.is_list else type(value).__name__
        )
        raise DTypeError(f"{op}: '{group.name}' must be {expected}, not {got}.")
    if group.args[0].dtype == _INT32:
        indices = list(map(_narrowed, indices))
    if group.args[2].dtype == _INT32:
        shapes = list(map(_narrowed, shapes))
    return (indices, values, shapes) if is_list else (indices[0], values[0], shapes[0])


def _narrowed(tensor: tf.Tensor) -> Any:
    """As an array, it is checked for numbers that do not fit."""
    return tensor.numpy() if type(tensor) is _tf.EagerTensor else _cast(tensor, tf.int32)


def _where(tensor: tf.Tensor) -> Any:
    """The context for nodes that read a tensor: the function being traced, or else the tensor's own graph."""
    if type(tensor) is _tf.EagerTensor or tf.inside_function():
        return contextlib.nullcontext()
    return tensor.graph.as_default()


def _cast(tensor: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    with _where(tensor):
        return tf.cast(tensor, dtype)


def joined(group: Group, parts: Sequence[Any], is_single: bool = False) -> Any:
    """The value of a group, or a tuple of them. With `is_single`, a ragged one has no outermost dimension."""

    def join(*tensors: tf.Tensor) -> Any:
        with _where(tensors[0]):
            if group.kind == SPARSE:
                indices, values, shape = tensors
                return tf.SparseTensor(tf.cast(indices, tf.int64), values, tf.cast(shape, tf.int64))
            values, *splits = tensors
            return tf.RaggedTensor.from_nested_row_splits(values, splits[is_single:], validate=False)

    return tuple(map(join, *parts)) if group.is_list else join(*parts)
