"""The words of requirements. With Python's comparisons, arithmetic, `&`, `|` and indexing, they make terms.

Comparisons go element by element, and hold if they hold for all elements. A term that names a list input stands for
each of its tensors in turn, and the shape of a resource is that of its variable. A requirement that reads a dim or an
element that is not there does not apply: another must ask for the rank or the size.
"""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from dynops._schema.term import (
    ATTRS,
    HELD,
    SHAPE,
    VALUES,
    Operator,
    UnknownError,
    all_of,
    flat,
    is_all,
    item_nodes,
    number,
    part_nodes,
    place,
)

_math = tf.math


def _known(sizes: Any) -> Any:
    if None in sizes:
        raise UnknownError
    return sizes


def _widened(array: Any) -> Any:
    array = np.asarray(array)
    return array.astype(np.int64, copy=False) if array.dtype.kind in "ib" else array


def _attr(node: Any, position: int, name: str) -> Any:
    value = node.attrs[name]
    return np.array(value) if isinstance(value, tuple) and node.spec.attrs[name].kind != "type" else value


def _length(node: Any, position: int, name: str) -> int:
    if name in node.attrs:
        return len(node.attrs[name])
    span = node.input_spans[name]
    return 1 if isinstance(span, int) else int(span.stop - span.start)


# Each of these takes the name of an input first.
rank = Operator("the rank of '{}'", len, lambda applies, sizes: tf.size(sizes), SHAPE)
size = Operator(
    "the size of '{}'", lambda sizes: math.prod(_known(sizes)), lambda applies, sizes: _math.reduce_prod(sizes), SHAPE
)
shape = Operator("the shape of '{}'", lambda sizes: np.array(_known(sizes), np.int64), lambda _, sizes: sizes, SHAPE)
dim = Operator("dim {1} of '{0}'", lambda sizes, axis: _known([sizes[axis]])[0], item_nodes, SHAPE)
values = Operator("'{}'", _widened, lambda applies, tensor: tensor, VALUES)
bytes_in = Operator(
    "the length of each string in '{}'",
    lambda texts: np.vectorize(len, [np.int64])(np.asarray(texts, object)),
    lambda applies, texts: tf.strings.length(texts),
    VALUES,
)
held = Operator("the dtype of the variable '{}'", lambda dtype: dtype, None, HELD)  # no node can ask for that

# These are known without the inputs. Their values come from a node and a position in its lists.
attr = Operator("'{}'", _attr, None, ATTRS)  # strings come as bytes
each = Operator("its entry of '{}'", lambda node, at, name: node.attrs[name][at], None, ATTRS)  # of a list attr
length = Operator("the length of '{}'", _length, None, ATTRS)  # of a list input or a list attr
position = Operator("the position of {1} in {0}", bytes.index)  # of a letter in a string attr
among = Operator("{1} @ among {0}", lambda items, value: value in list(items), is_condition=True)  # of a list attr


def _matrix(rows: Any) -> Any:
    if np.ndim(rows) != 2:
        raise IndexError
    return rows


def _matrix_nodes(applies: list[tf.Tensor], rows: tf.Tensor) -> tf.Tensor:
    """An empty one, if the tensor has another rank."""
    is_matrix = _math.equal(tf.rank(rows), 2)
    applies.append(is_matrix)
    sizes = tf.where(is_matrix, tf.slice(tf.pad(tf.shape(rows), [[0, 2]]), [0], [2]), tf.zeros([2], tf.int32))
    return tf.reshape(tf.slice(flat(rows), [0], [_math.reduce_prod(sizes)]), sizes)


def _column_nodes(applies: list[tf.Tensor], rows: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    matrix = _matrix_nodes(applies, rows)
    return tf.gather(tf.pad(matrix, [[0, 0], [0, 1]]), place(applies, index, tf.gather(tf.shape(matrix), 1)), axis=1)


def _same_nodes(applies: Any, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    sizes = tf.size(first), tf.size(second)
    shared = (tf.slice(number(flat(side)), [0], [_math.minimum(*sizes)]) for side in (first, second))
    return _math.logical_and(_math.equal(*sizes), all_of(_math.equal(*shared)))


def _extreme_nodes(reduce: Any) -> Any:
    """One pass over a tensor in its own dtype, which costs far less than comparing each element."""

    def nodes(applies: list[tf.Tensor], items: tf.Tensor) -> tf.Tensor:
        applies.append(tf.cast(tf.size(items, tf.int64), tf.bool))
        return reduce(flat(items))

    return nodes


def _ascending(items: Any) -> bool:
    items = np.ravel(items)
    return bool((items[1:] >= items[:-1]).all())


def _ascending_nodes(applies: Any, items: tf.Tensor) -> tf.Tensor:
    return _math.less_equal(part_nodes(applies, items, None, -1), part_nodes(applies, items, 1, None))


def _row_major(rows: Any) -> bool:
    ascends: Any = True
    for items in _matrix(rows).T[::-1]:
        ascends = (items[1:] > items[:-1]) | (ascends & (items[1:] == items[:-1]))
    return is_all(ascends)


def _row_major_nodes(applies: list[tf.Tensor], rows: tf.Tensor) -> tf.Tensor:
    """A row may be lower than the one before it only after a column in which it is higher."""
    matrix = _matrix_nodes(applies, rows)
    before = tf.raw_ops.StridedSlice(input=matrix, begin=[0], end=[-1], strides=[1])
    after = tf.raw_ops.StridedSlice(input=matrix, begin=[1], end=[0], strides=[1], end_mask=1)
    has_risen = tf.cast(_math.cumsum(tf.cast(_math.greater(after, before), tf.int32), axis=1), tf.bool)
    return _math.logical_or(has_risen, _math.greater_equal(after, before))


column = Operator("column {1} of {0}", lambda rows, index: _matrix(rows)[:, index], _column_nodes)
total = Operator(
    "the sum of {}", lambda items: sum(np.ravel(items).tolist()), lambda _, items: _math.reduce_sum(number(flat(items)))
)
product = Operator(
    "the product of {}",
    lambda items: math.prod(np.ravel(items).tolist()),
    lambda applies, items: _math.reduce_prod(number(flat(items))),
)
least = Operator("the smallest of {}", np.min, _extreme_nodes(_math.reduce_min))
most = Operator("the largest of {}", np.max, _extreme_nodes(_math.reduce_max))
is_nan = Operator("{} @ NaN", np.isnan, lambda applies, items: _math.is_nan(number(items)), is_condition=True)
# Two vectors have one length and equal elements.
same = Operator("{} @ {}", np.array_equal, _same_nodes, is_condition=True)
# Both allow equal neighbours. Their nodes compare integers as such, since hashed indices are too large for a float.
ascending = Operator("{} @ in ascending order", _ascending, _ascending_nodes, is_condition=True)
row_major = Operator("{} @ in row-major order", _row_major, _row_major_nodes, is_condition=True)
when = Operator(
    "if {}, {}",
    lambda condition, demand: demand,
    lambda applies, condition, demand: _math.logical_or(_math.logical_not(all_of(condition)), all_of(demand)),
    settled=lambda condition: None if is_all(condition) else True,
    is_condition=True,
)
