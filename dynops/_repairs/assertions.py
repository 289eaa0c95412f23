"""Terms as nodes, for what is unknown while tracing."""

from collections.abc import Sequence

import tensorflow as tf

from dynops._core.check.node import Node
from dynops._repairs.requirements import BoundRequirement, BoundRequirements
from dynops._repairs.terms import bound
from dynops._repairs.terms.bound import Facts
from dynops._repairs.terms.term import EQUAL, VALUES, Requirement
from dynops._repairs.terms.vocabulary import rank

_ops = tf.raw_ops


def asserted(
    op: str, required: BoundRequirements, checks: Sequence[BoundRequirement], inputs: Sequence[tf.Tensor], facts: Facts
) -> list[tf.Operation]:
    """Nodes that fail unless the checks hold, in their order. The result has the last."""
    read = {leaf.operands[0] for check in checks for leaf in check.term.leaves()}
    read = {index for index in read if inputs[index].dtype != tf.resource}
    # Grappler would take the op's own shape function as proof of the sizes, and fold the checks away.
    partly_known = [i for i in read if inputs[i].dtype != tf.variant and not inputs[i].shape.is_fully_defined()]
    hidden = list(inputs)
    for index, tensor in zip(partly_known, with_hidden_shapes([inputs[index] for index in partly_known])):
        hidden[index] = tensor
        if (known_rank := inputs[index].shape.rank) is not None:  # which saves nodes, and tells Grappler nothing
            tensor.set_shape([None] * known_rank)
    last: list[tf.Operation] = []
    for check in checks:
        message = f"{op}: {required.placed_demand(check)}. {check.requirement.why}".rstrip()
        message = message.replace("'", "`")  # Assert would put a backslash before each quote
        with tf.control_dependencies(last):
            leaves = {(leaf.operator.reads == VALUES, leaf.operands[0]) for leaf in check.term.leaves()}
            found = [hidden[index] if is_read else bound.shape_node(hidden[index]) for is_read, index in sorted(leaves)]
            holds = bound.holds_at_run_time(check.term, hidden, facts)
            last = [_ops.Assert(condition=holds, data=[message, *found], summarize=8)]
    return last


def with_hidden_shapes(tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Grappler sees through any op whose output has its input's shape, but not through an axis that may be fed."""
    axis = _ops.PlaceholderWithDefault(input=tf.constant(0), shape=[]) if tensors else None
    return [_ops.Squeeze(input=_ops.ExpandDims(input=tensor, axis=axis), axis=[0]) for tensor in tensors]


def ensured(node: Node, requirements: Sequence[Requirement], inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    """Within a fallback: its inputs once they have met its requirements, with the ranks that those ask for."""
    if not requirements:
        return inputs
    required = BoundRequirements(node, requirements)
    shapes = [tensor.shape.as_list() if tensor.shape.rank is not None else None for tensor in inputs]
    facts = Facts(shapes.__getitem__, lambda index: None)
    checks = required.check(facts)
    for term in (bound.demanded(check.term) for check in checks):
        if term is None:
            continue
        asked, number = term.operands[0], term.operands[-1]
        if term.operator is EQUAL and getattr(asked, "operator", None) is rank and isinstance(number, int):
            shapes[asked.operands[0]] = [None] * number
    # These hide the caller's static sizes too. On wrong ones, shape inference would otherwise fail before the checks
    # can run, with a message that names no argument.
    with tf.control_dependencies(asserted(node.spec.name, required, checks, inputs, facts)):
        return [
            tf.identity(tensor)
            if tensor.dtype == tf.resource
            else _ops.PlaceholderWithDefault(input=tensor, shape=shape)
            for tensor, shape in zip(inputs, shapes)
        ]
