"""float16 and bfloat16 through float32, where an op allows them and only the kernel is missing."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from dynops._core.check.node import Node
from dynops._core.schema import availability, kernels
from dynops._core.schema.kernels import Kernel
from dynops._core.schema.records import Cause
from dynops._core.schema.spec import Spec, flat_dtypes
from dynops._repairs.fallbacks import FlatFunction

_HALVES = (tf.float16, tf.bfloat16)
_FLOAT = tf.float32.as_datatype_enum


def widened(spec: Spec, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The attrs with float32 for each of the two, where the OpDef allows it."""
    wide = (name for name, attr in spec.attrs.items() if attr.type == "type" and _FLOAT in (attr.allowed or [_FLOAT]))
    return {**attrs, **{name: tf.float32 for name in wide if attrs.get(name) in _HALVES}}


def is_needed(spec: Spec, attrs: Mapping[str, Any], registered: Sequence[Kernel] | None = None) -> bool:
    """The registry of kernels is asked only about a call in half precision."""
    if not any(attrs.get(arg.type_attr) in _HALVES for arg in spec.inputs) or not _only_computes(spec, attrs):
        return False
    registered = kernels.of(spec.name) if registered is None else registered
    is_missing = availability.status(spec, attrs, registered) in (availability.NO_KERNEL, availability.XLA_ONLY)
    return is_missing and availability.status(spec, widened(spec, attrs), registered) == availability.NATIVE


def _only_computes(spec: Spec, attrs: Mapping[str, Any]) -> bool:
    """In a handle, in bytes or in a function, the dtype is part of what is held."""
    dtypes = flat_dtypes((*spec.inputs, *spec.outputs), attrs)
    has_objects = any(attr.kind in ("func", "tensor") for attr in spec.attrs.values())
    return not has_objects and {tf.resource, tf.variant, tf.string}.isdisjoint(dtypes)


@dataclasses.dataclass(frozen=True)
class Widening:
    def cause(self, node: Node) -> Cause:
        return Cause("TensorFlow has no kernel for it in half precision.", fails=True)

    def __call__(self, node: Node, inputs: list[tf.Tensor], inner: FlatFunction) -> list[tf.Tensor]:
        wide = Node(node.spec, widened(node.spec, node.attrs))
        return _cast(inner(wide, _cast(inputs, wide.dtypes)), node.output_dtypes)


def _cast(tensors: list[tf.Tensor], dtypes: list[tf.DType]) -> list[tf.Tensor]:
    return [tensor if tensor.dtype == dtype else tf.cast(tensor, dtype) for tensor, dtype in zip(tensors, dtypes)]
