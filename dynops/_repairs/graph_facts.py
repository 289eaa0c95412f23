"""What a graph tells of a node's inputs while it is built."""

import weakref
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _tf
from dynops._core.check import shapes
from dynops._core.check.node import Node
from dynops._core.dispatch.convert import Staged
from dynops._core.dispatch.shape_check import known_value
from dynops._core.schema import registry
from dynops._repairs import rules
from dynops._repairs.terms.bound import Facts

# The graphs that a session has been opened for, which runs all their nodes on the CPU whatever their pins.
run_on_the_cpu: weakref.WeakSet[tf.Graph] = weakref.WeakSet()


def of(node: Node, staged: Sequence[Staged]) -> Facts:
    """Terms see through a handle to its variable."""

    def shape(index: int) -> Any:
        if node.dtypes[index] is tf.resource:
            return shapes.of_variable(staged[index].value)[0]
        return staged[index].shape

    def values(index: int) -> Any:
        if node.dtypes[index] is tf.resource:
            return shapes.of_variable(staged[index].value)[1]
        return _value(staged[index])

    return Facts(
        shape,
        values,
        sizes=lambda index: _sizes(staged[index]),
        is_ordered=lambda index: _is_ordered(staged[index].value),
    )


def pinned_device(graph: tf.Graph) -> str:
    """The type of the device that a new node is meant for, or ""."""
    if graph in run_on_the_cpu:
        return "CPU"
    return _tf.pinned_device(graph) or _tf.preferred_device(graph)


def before_identities(value: Any) -> Any:
    """The tensor that a chain of Identity nodes passes on, or else the value itself."""
    while type(value) is _tf.SymbolicTensor and value.op.type == "Identity":
        value = value.op.inputs[0]
    return value


def _is_ordered(value: Any) -> bool:
    """Whether an op made it as a part of a sparse tensor in order. Outside a function, a session may feed another."""
    value = before_identities(value)
    if type(value) is not _tf.SymbolicTensor or not value.graph.building_function:
        return False
    node, start = value.op, 0
    names = rules.of(node.type).ordered_outputs
    if names:
        for arg in registry.get(node.type).outputs:
            count = node.get_attr(arg.length_attr) if arg.is_list else 1
            start += count if isinstance(count, int) else len(count)
            if value.value_index < start:
                return arg.name in names
    return False


def _value(item: Staged) -> Any:
    return tf.make_ndarray(item.proto) if item.constant else known_value(item.value)


def _sizes(item: Staged) -> Any:
    """The entries of a vector of sizes, with None for each that is not known while tracing."""
    if type(item.value) is not _tf.SymbolicTensor or item.value.shape.rank != 1:
        return _value(item)
    sizes = _tf.constant_value_as_shape(item.value)
    return None if sizes.rank is None else sizes.as_list()
