"""The one rule that every op has: float16 and bfloat16 through float32, where only the kernel is missing."""

from typing import Any

import tensorflow as tf

from dynops._core.check.node import Node
from dynops._core.schema import availability, kernels
from dynops._repairs.rules import NO_KERNEL, Case, Cause, FlatFunction, Rule, Site

HALVES = (tf.float16, tf.bfloat16)

_FLOAT = tf.float32.as_datatype_enum


def as_computed(node: Node, site: Site) -> Node:
    """The node as its kernel gets it."""
    return widened(node) if _is_needed(node, site) else node


def widened(node: Node) -> Node:
    """With float32 for each of the two, where the OpDef allows it."""
    attrs = dict(node.attrs)
    for name, attr in node.spec.attrs.items():
        if attr.type == "type" and attrs[name] in HALVES and (not attr.allowed or _FLOAT in attr.allowed):
            attrs[name] = tf.float32
    return Node(node.spec, attrs)


def _is_needed(node: Node, site: Site) -> bool:
    """The registry of kernels is asked only about a call in half precision."""
    spec = node.spec
    if not any(node.attrs.get(arg.type_attr) in HALVES for arg in spec.inputs):
        return False
    # In a handle, in bytes or in a function, the dtype is part of what is held.
    if spec.holds_objects or {tf.resource, tf.variant, tf.string} & {*node.dtypes, *node.output_dtypes}:
        return False
    registered = site.kernels_of(spec.name)
    if availability.status(spec, None, registered) != availability.NATIVE:
        return False
    usable = kernels.on(registered, kernels.local_devices())
    return not kernels.take_dtypes(usable, node.attrs) and kernels.take_dtypes(usable, widened(node).attrs)


def through_float32(node: Node, inputs: list[tf.Tensor], inner: FlatFunction) -> list[tf.Tensor]:
    wide = widened(node)
    return _cast(inner(wide, _cast(inputs, wide.dtypes)), node.output_dtypes)


def _cast(tensors: list[tf.Tensor], dtypes: list[Any]) -> list[tf.Tensor]:
    return [tensor if tensor.dtype == dtype else tf.cast(tensor, dtype) for tensor, dtype in zip(tensors, dtypes)]


def _if_needed(rule: Rule, case: Case) -> Rule | None:
    return rule if _is_needed(case.node, case.site) else None


THROUGH_FLOAT32 = Rule(
    through_float32,
    cause=Cause("TensorFlow has no kernel for it in half precision.", fails=True, kind=NO_KERNEL),
    dtypes=HALVES,
    narrow=_if_needed,
)
