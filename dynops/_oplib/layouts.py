"""Channels first, for kernels that take only channels last: a pair of transposes, which only move elements."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core.check.node import Node
from dynops._repairs.rules import FlatFunction

_LAST = {b"NCHW": b"NHWC", b"NCDHW": b"NDHWC", b"CHANNELS_FIRST": b"CHANNELS_LAST"}
_BY_AXIS = ("strides", "dilations", "ksize", "explicit_paddings")  # the last has two entries for each


class Layout(NamedTuple):
    """How `data_format` orders an op's arguments. Those not named here, and its first output, are images."""

    vectors: tuple[str, ...] = ()  # of sizes, one for each axis
    others: tuple[str, ...] = ()  # that it does not touch; "output" for the first output
    forward: str = ""  # the op that makes its second input from its first; oneDNN runs it only beside that one
    unless: str = ""  # a flag with which every kernel takes channels first
    filter: str = ""  # of a convolution: the input that is its filter, or that has the filter's sizes
    is_depthwise: bool = False


def is_channels_first(attrs: Mapping[str, Any]) -> bool:
    return attrs.get("data_format") in _LAST


def as_channels_last(node: Node) -> Node:
    """With only its `data_format` changed."""
    if not is_channels_first(node.attrs):
        return node
    return Node(node.spec, node.attrs | {"data_format": _LAST[node.attrs["data_format"]]})


def rank_of(attrs: Mapping[str, Any]) -> int:
    letters = attrs.get("data_format", b"")
    return len(letters) if 0 < len(letters) <= 5 else len(attrs["strides"])


@dataclasses.dataclass(frozen=True)
class Transposing:
    layout: Layout

    def __call__(self, node: Node, inputs: list[tf.Tensor], inner: FlatFunction) -> list[tf.Tensor]:
        layout, rank = self.layout, rank_of(node.attrs)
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
        result, *rest = inner(as_channels_last(Node(node.spec, attrs)), given)
        if "output" not in layout.others:
            result = tf.transpose(result, [order.index(axis) for axis in range(rank)])
        return [result, *rest]
