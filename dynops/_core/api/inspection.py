"""`dynops.instance` and `dynops.attrs`: from what exists, back to its op."""

import types
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._errors import CheckError
from dynops._core.api import factory
from dynops._core.api.builder import Builder
from dynops._core.api.inst import EagerOperation, Input, Inst, operation_of
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import registry
from dynops._core.schema.spec import Spec

_MADE = (Inst, Input, tf.Operation, EagerOperation, _tf.SymbolicTensor)


@_tf.no_autograph
def instance(x: Any) -> Any:
    """The Inst of an existing operation, whoever built it.

    Args:
        x: an operation, or a graph tensor or an `Input` that comes from one. An eager tensor does not know its
            operation; use `build_instance` for that.

    >>> with tf.Graph().as_default():
    ...     total = tf.add(tf.zeros([2]), 1.0, name="total")
    >>> dynops.instance(total)
    <AddV2Inst 'total' (x: float32[2], y: float32[]) -> (z: float32[2])>
    """
    if isinstance(x, Inst):
        return x
    operation = operation_of("instance", x)
    return factory.classes(registry.get(operation.type))[1](operation)


@_tf.no_autograph
def attrs(x: Any) -> Mapping[str, Any]:
    """The attrs of a builder, an Inst or an operation, as a read-only mapping.

    The op's builder class takes them as keywords, so `ops.X(**dynops.attrs(inst))` builds the same node again. A shape
    comes as a `tf.TensorShape`, a tensor as a `TensorProto`, and a function as a `NameAttrList`, which means something
    only in a graph that has that function.

    Args:
        x: a builder, which has only the attrs that were set; or an Inst or an operation, which has them all.

    >>> dict(dynops.attrs(ops.MatMul(transpose_a=True)))
    {'transpose_a': True}
    """
    if not isinstance(x, (Builder, *_MADE)):
        raise CheckError(f"attrs takes a builder, an Inst or an operation, not {_text.brief(x)}.")
    holder = x._configured if isinstance(x, Builder) else instance(x)._node
    return types.MappingProxyType(_by_keyword(holder.spec, holder.attrs))


def _by_keyword(spec: Spec, values: Mapping[str, Any]) -> dict[str, Any]:
    return {_text.python_name(name): attr_values.given(spec.attrs[name], value) for name, value in values.items()}


def builder_of(op: Any) -> Builder:
    """The builder that a name, a class, an Inst, an operation or a function of either raw_ops stands for."""
    if isinstance(op, Builder):
        return op
    if isinstance(op, _MADE):
        return factory.classes(instance(op)._node.spec)[0](**attrs(op))
    kind = factory.named(op) if isinstance(op, str) else op
    if isinstance(kind, type) and hasattr(kind, "_spec"):
        return factory.classes(kind._spec)[0]()
    if getattr(op, "__module__", None) == "dynops.raw_ops":
        return factory.named(op.__name__)()
    for name, exported in vars(tf.raw_ops).items():
        if exported is op and name[0].isupper():
            return factory.named(name)()
    raise CheckError(f"Expected an op's name, class or builder, an Inst or an operation, not {_text.brief(op)}.")
