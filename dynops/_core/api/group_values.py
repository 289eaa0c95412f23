"""Sparse and ragged tensors, to and from the arguments of their group."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._errors import DTypeError, ShapeError
from dynops._core.schema.groups import SPARSE, Group

_INT32 = tf.int32.as_datatype_enum


def splitter(op: str, group: Group) -> Callable[[Any], tuple[Any, ...]]:
    """What gives a group's arguments, from what was given under its name."""
    kind, nothing = group.kind, ((),) * len(group.args)
    parts: Callable[[Any], tuple[Any, ...]] = _tf.sparse_parts
    if kind is not SPARSE:
        parts = functools.partial(_ragged, op, group)
    elif _INT32 in (group.args[0].dtype, group.args[2].dtype):
        parts = functools.partial(_narrow_sparse, group)

    def of_one(value: Any) -> tuple[Any, ...]:
        if not isinstance(value, kind):
            raise _refusal(op, group, value)
        return parts(value)

    def of_list(items: Any) -> tuple[Any, ...]:
        if not isinstance(items, (list, tuple)):
            raise _refusal(op, group, items)
        for item in items:
            if type(item) is not kind and not isinstance(item, kind):  # which is slow, for an abstract class
                raise _refusal(op, group, items)
        return tuple(zip(*map(parts, items))) or nothing

    return of_list if group.is_list else of_one


def _refusal(op: str, group: Group, value: Any) -> DTypeError:
    expected = f"a list of tf.{group.kind.__name__}s" if group.is_list else f"a tf.{group.kind.__name__}"
    is_list = group.is_list and isinstance(value, list | tuple)
    got = _text.brief([type(item).__name__ for item in value] if is_list else type(value).__name__)
    return DTypeError(f"{op}: '{group.name}' must be {expected}, not {got}.")


def _narrow_sparse(group: Group, value: tf.SparseTensor) -> tuple[Any, ...]:
    indices, values, shape = _tf.sparse_parts(value)
    return (
        _narrowed(indices) if group.args[0].dtype == _INT32 else indices,
        values,
        _narrowed(shape) if group.args[2].dtype == _INT32 else shape,
    )


def _ragged(op: str, group: Group, value: tf.RaggedTensor) -> tuple[Any, ...]:
    splits, wanted = list(value.nested_row_splits), group.args[1].dtype
    if wanted and splits[0].dtype != wanted:
        splits = [_narrowed(tensor) if wanted == _INT32 else _cast(tensor, tf.as_dtype(wanted)) for tensor in splits]
    if group.is_nested:
        return value.flat_values, splits
    if len(splits) != len(group.args) - 1:
        need = _text.count(len(group.args) - 1, "ragged dim")
        raise ShapeError(f"{op}: '{group.name}' must have {need}, not {len(splits)}.")
    return value.flat_values, *splits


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
            if group.kind is SPARSE:
                indices, values, shape = tensors
                return tf.SparseTensor(tf.cast(indices, tf.int64), values, tf.cast(shape, tf.int64))
            values, *splits = (tensors[0], *tensors[1]) if group.is_nested else tensors
            return tf.RaggedTensor.from_nested_row_splits(values, splits[is_single:], validate=False)

    return tuple(map(join, *parts)) if group.is_list else join(*parts)
