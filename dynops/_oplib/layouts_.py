"""Channels first, for kernels that take only channels last: a pair of transposes, which only move elements."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from dynops._core.check.node import Node
from dynops._core.schema import records
from dynops._core.schema.records import Cause
from dynops._repairs.fallbacks import FlatFunction

_LAST = {b"NCHW": b"NHWC", b"NCDHW": b"NDHWC", b"CHANNELS_FIRST": b"CHANNELS_LAST"}
_BY_AXIS = ("strides", "dilations", "ksize", "explicit_paddings")  # the last has two entries for each


def is_channels_first(attrs: Mapping[str, Any]) -> bool:
    return attrs.get("data_format") in _LAST


def as_repaired(op: str, attrs: dict[str, Any]) -> dict[str, Any]:
    """The attrs with which the op's kernel would run."""
    layout = records.of(op).running.layout
    is_faulty = layout and is_channels_first(attrs) and not attrs.get(layout.unless) and attrs.get("batch_dims", 1) == 1
    return attrs | {"data_format": _LAST[attrs["data_format"]]} if is_faulty else attrs


def rank_of(attrs: Mapping[str, Any]) -> int:
    letters = attrs.get("data_format", b"")
    return len(letters) if len(letters) <= 5 else len(attrs["strides"])


@dataclasses.dataclass(frozen=True)
class Transposing:
    def cause(self, node: Node) -> Cause:
        return Cause("This CPU's kernel does not take channels first.", fails=True)

    def __call__(self, node: Node, inputs: list[tf.Tensor], inner: FlatFunction) -> list[tf.Tensor]:
        layout, rank = records.of(node.spec.name).running.layout, rank_of(node.attrs)
        assert layout
        order = [0, *range(2, rank), 1]

        def moved(entries: Sequence[int]) -> tuple[int, ...]:
            width = len(entries) // rank
            return tuple(entries[axis * width + offset] for axis in order for offset in range(width))

        def channels_last(name: str, tensor: tf.Tensor) -> tf.Tensor:
            if name in layout.vectors and name not in layout.others:
                # Two sizes are the height and the width, in either format.
                places = tf.where(tf.size(tensor) > 2, order, tf.range(rank))[: tf.size(tensor)]
                return tf.gather(tensor, places)
            return tensor if name in layout.others else tf.transpose(tensor, order)

        attrs = node.attrs | {name: moved(node.attrs[name]) for name in _BY_AXIS if name in node.attrs}
        given = [channels_last(arg.name, tensor) for (arg, _), tensor in zip(node.places, inputs)]
        image, *rest = inner(Node(node.spec, as_repaired(node.spec.name, attrs)), given)
        return [image if "output" in layout.others else tf.transpose(image, [*map(order.index, range(rank))]), *rest]
