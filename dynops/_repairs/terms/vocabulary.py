"""The operators that go by a name. With Python's comparisons, arithmetic, `&`, `|` and indexing, they make terms."""

from typing import Any

import numpy as np
import tensorflow as tf

from dynops._repairs.terms import on_arrays, on_nodes
from dynops._repairs.terms.term import ATTRS, COMPARISON, DECLARED, HELD, IF, PHRASE, SHAPE, VALUES, Operator


def _attr_item(kind: str, item: Any) -> Any:
    if kind == "type":
        return item.as_datatype_enum
    if kind == "float":
        with np.errstate(over="ignore"):
            return on_arrays.values(np.float32(item))  # as the kernel gets it
    if kind == "shape" and item is None:
        raise on_arrays.InapplicableError
    return np.array([-1 if size is None else size for size in item], np.int64) if kind == "shape" else item


def _attr(node: Any, position: int, name: str) -> Any:
    declared, value = node.spec.attrs[name], node.attrs[name]
    if not declared.is_list:
        return _attr_item(declared.kind, value)
    dtype = {"string": object, "float": np.float64}.get(declared.kind, np.int64)
    return np.array([_attr_item(declared.kind, item) for item in value], dtype)


def _each(node: Any, position: int, name: str) -> Any:
    return _attr_item(node.spec.attrs[name].kind, node.attrs[name][position])


def _length(node: Any, position: int, name: str) -> int:
    if name in node.attrs:
        return len(node.attrs[name])
    span = node.input_spans[name]
    return 1 if isinstance(span, int) else int(span.stop - span.start)


def _result_shape(node: Any, position: int, name: str) -> Any:
    results = getattr(node.attrs[name], "outputs", None)  # a function's name tells nothing
    return _attr_item("shape", results[0].shape.as_list() if results and results[0].shape.rank is not None else None)


# Each of these takes the name of an input first. The shape of a resource is that of its variable.
rank = Operator("the rank of '{}'", len, on_nodes.rank, SHAPE)
size = Operator("the size of '{}'", on_arrays.size, on_nodes.size, SHAPE)
shape = Operator("the shape of '{}'", on_arrays.shape, on_nodes.shape, SHAPE, is_scalar=False)
dim = Operator("dim {1} of '{0}'", on_arrays.dim, on_nodes.dim, SHAPE)
values = Operator("'{}'", on_arrays.values, on_nodes.values, VALUES, is_scalar=False)
bytes_in = Operator(
    "the length of each string in '{}'", on_arrays.string_lengths, on_nodes.string_lengths, VALUES, is_scalar=False
)
# No node can ask for these two, so they do not apply unless the handle tells.
held = Operator("the dtype of the variable '{}'", lambda dtype: dtype.as_datatype_enum, reads=HELD)
declared = Operator("the declared shape of the variable '{}'", on_arrays.shape, reads=DECLARED, is_scalar=False)

# These are known without the inputs. Their values come from a node and a position in its lists.
attr = Operator("'{}'", _attr, reads=ATTRS)
each = Operator("its entry of '{}'", _each, reads=ATTRS)  # of a list attr
length = Operator("the length of '{}'", _length, reads=ATTRS)  # of a list input or a list attr
result_shape = Operator("the shape that '{}' returns", _result_shape, reads=ATTRS)  # with -1 for an unknown dim
position = Operator("the position of {1} in {0}", on_arrays.position, precedence=PHRASE)  # of a letter in a string attr
matches = Operator("{} @ of the form {}", on_arrays.matches, precedence=COMPARISON)  # a string attr, and a pattern

column = Operator("column {1} of {0}", on_arrays.column, on_nodes.column, precedence=PHRASE, is_scalar=False)
total = Operator("the sum of {}", on_arrays.total, on_nodes.total, precedence=PHRASE)
product = Operator("the product of {}", on_arrays.product, on_nodes.product, precedence=PHRASE)
least = Operator("the smallest of {}", on_arrays.extreme(np.min), on_nodes.extreme(tf.raw_ops.Min), precedence=PHRASE)
most = Operator("the largest of {}", on_arrays.extreme(np.max), on_nodes.extreme(tf.raw_ops.Max), precedence=PHRASE)

is_nan = Operator("{} @ NaN", on_arrays.is_nan, on_nodes.is_nan, precedence=COMPARISON, is_scalar=None)
same = Operator("{} @ {}", on_arrays.same, on_nodes.same, precedence=COMPARISON)  # in shape and in every element
among = Operator("{1} @ among {0}", on_arrays.among, on_nodes.among, precedence=COMPARISON)
# Both allow equal neighbours.
ascending = Operator("{} @ in ascending order", on_arrays.ascending, on_nodes.ascending, precedence=COMPARISON)
row_major = Operator("{} @ in row-major order", on_arrays.row_major, on_nodes.row_major, precedence=COMPARISON)
when = Operator("if {}, {}", precedence=IF)  # `bound.py` puts it in other operators
