"""Nodes with channels first: whether a kernel here takes them, and the same op between transposes if none does."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from dynops._check.node import Node
from dynops._dispatch import tracing
from dynops._schema import attrs as attr_values
from dynops._schema import records
from dynops._schema.spec import Spec

_LAST = {b"NCHW": b"NHWC", b"NCDHW": b"NDHWC"}
_BY_AXIS = ("strides", "dilations", "ksize", "explicit_paddings")  # the last has two entries for each


def _layout(op: str) -> records.Layout:
    return records.of(op).models.layout or records.Layout()


def lacks_kernel(spec: Spec, attrs: Mapping[str, Any]) -> bool:
    if not records.of(spec.name).models.layout or attrs.get("data_format") not in _LAST:
        return False
    types = tuple((name, value) for name, value in attrs.items() if spec.attrs[name].kind == "type")
    first = attrs["data_format"]
    return _runs(spec, types, _LAST[first]) and not _runs(spec, types, first)


@functools.lru_cache(maxsize=256)
def _runs(spec: Spec, types: tuple[tuple[str, tf.DType], ...], data_format: bytes) -> bool:
    """Tries the op on a few ones, since the registry does not say which formats a kernel takes."""
    rank, side = len(data_format), 4 if "block_size" in spec.attrs else 1
    attrs = {name: attr_values.from_proto(a, a.default) for name, a in spec.attrs.items() if a.default is not None}
    tried = {"strides": (1,) * rank, "ksize": (1,) * rank, "padding": b"VALID", "block_size": 2}
    attrs |= {name: value for name, value in tried.items() if name in spec.attrs}
    node = Node(spec, attrs | dict(types) | {"data_format": data_format})
    is_vector = [arg.name in _layout(spec.name).vectors for arg in spec.inputs]
    with tf.init_scope(), tf.Graph().as_default(), tf.compat.v1.Session() as session:
        inputs = [tf.ones([rank] if vector else [side] * rank, dtype) for vector, dtype in zip(is_vector, node.dtypes)]
        fed = [tf.compat.v1.placeholder_with_default(tensor, tensor.shape) for tensor in inputs]
        try:
            session.run(tracing.native(node, fed), dict(zip(fed, session.run(inputs))))
        except (tf.errors.OpError, ValueError):
            return False
    return True


@dataclasses.dataclass(frozen=True)
class Transposing:
    """Stands where a Substitute would."""

    op: str

    def body(self, node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        layout, first = _layout(self.op), node.attrs["data_format"]
        order = [first.index(axis) for axis in _LAST[first]]

        def moved(entries: Sequence[int]) -> tuple[int, ...]:
            width = len(entries) // len(order)
            return tuple(entries[axis * width + offset] for axis in order for offset in range(width))

        def channels_last(name: str, tensor: tf.Tensor) -> tf.Tensor:
            if name in layout.vectors and name not in layout.others:
                # Two sizes are the height and the width, in either format.
                return tf.cond(tf.size(tensor) > 2, lambda: tf.gather(tensor, order), lambda: tensor)
            return tensor if name in layout.others else tf.transpose(tensor, order)

        attrs = node.attrs | {name: moved(node.attrs[name]) for name in _BY_AXIS if name in node.attrs}
        given = [channels_last(arg.name, tensor) for arg, tensor in zip(node.spec.inputs, inputs)]
        (output,) = tracing.native(Node(node.spec, attrs | {"data_format": _LAST[first]}), given)
        return [output if "output" in layout.others else tf.transpose(output, [*map(order.index, range(len(order)))])]
