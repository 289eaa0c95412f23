"""Terms as nodes, for what is unknown while tracing."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from dynops._check.guard import Check, Facts, Guard
from dynops._check.node import Node
from dynops._schema.term import EQUAL, SHAPE, VALUES, Requirement, Term, all_of, part_nodes
from dynops._schema.terms import rank

_ops = tf.raw_ops


def _nodes(term: Any, inputs: Sequence[tf.Tensor], applies: list[tf.Tensor]) -> tf.Tensor:
    """No node fails on a dim or an element that is not there. It adds a condition to `applies` instead."""
    if not isinstance(term, Term):
        array = np.asarray(term)
        return tf.constant(array, tf.bool if array.dtype == bool else tf.float64)
    how, (first, *rest) = term.operator, term.operands
    assert how.nodes
    if how.reads:
        first = _shape(inputs[first]) if how.reads == SHAPE else inputs[first]
    else:
        first = _nodes(first, inputs, applies)
    # The ends of a stretch are plain numbers.
    return how.nodes(applies, first, *(rest if how.nodes is part_nodes else [_nodes(o, inputs, applies) for o in rest]))


def _shape(tensor: tf.Tensor) -> tf.Tensor:
    return (_ops.VariableShape if tensor.dtype == tf.resource else _ops.Shape)(input=tensor, out_type=tf.int64)


def holds(term: Term, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
    """Whether a bound term holds or does not apply, as a scalar."""
    applies: list[tf.Tensor] = []
    verdict = all_of(_nodes(term, inputs, applies))
    return functools.reduce(tf.math.logical_or, map(tf.math.logical_not, applies), verdict)


def is_checkable(check: Check) -> bool:
    return all(part.operator.nodes for part in check.term.parts())


def asserted(op: str, guard: Guard, checks: Sequence[Check], inputs: Sequence[tf.Tensor]) -> list[tf.Operation]:
    """Nodes that fail unless the checks hold, in their order. The result has the last."""
    # Grappler would take the op's own shape function as proof of the sizes, and fold the checks away.
    read = {leaf.operands[0] for check in checks for leaf in check.term.leaves()}
    read = {index for index in read if inputs[index].dtype != tf.resource}
    hidden = [_ops.PlaceholderWithDefault(input=x, shape=None) if i in read else x for i, x in enumerate(inputs)]
    last: list[tf.Operation] = []
    for check in checks:
        message = f"{op}: {guard.placed_demand(check)}. {check.requirement.why}".rstrip()
        message = message.replace("'", "`")  # Assert would put a backslash before each quote
        with tf.control_dependencies(last):
            leaves = {(leaf.operator.reads == VALUES, leaf.operands[0]) for leaf in check.term.leaves()}
            found = [hidden[index] if is_read else _shape(hidden[index]) for is_read, index in sorted(leaves)]
            last = [_ops.Assert(condition=holds(check.term, hidden), data=[message, *found], summarize=8)]
    return last


def ensured(node: Node, requirements: Sequence[Requirement], inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    """Within a substitute: its inputs once they have met its requirements, with the ranks that those ask for."""
    if not requirements:
        return inputs
    guard = Guard(node, requirements)
    shapes = [tensor.shape.as_list() if tensor.shape.rank is not None else None for tensor in inputs]
    checks = guard.check(Facts(shapes.__getitem__, lambda index: None))
    for term in (check.term for check in checks):
        asked, number = term.operands[0], term.operands[-1]
        if term.operator is EQUAL and getattr(asked, "operator", None) is rank and isinstance(number, int):
            shapes[asked.operands[0]] = [None] * number
    # These hide the caller's static sizes too. On wrong ones, shape inference would otherwise fail before the checks
    # can run, with a message that names no argument.
    with tf.control_dependencies(asserted(node.spec.name, guard, checks, inputs)):
        return [
            tf.identity(tensor)
            if tensor.dtype == tf.resource
            else _ops.PlaceholderWithDefault(input=tensor, shape=shape)
            for tensor, shape in zip(inputs, shapes)
        ]
