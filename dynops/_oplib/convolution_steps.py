"""Grouped and dilated convolutions, from kernels that take neither."""

import dataclasses
import functools
from typing import Any

import tensorflow as tf

from dynops._core.check.node import Node, stored_attrs
from dynops._core.schema import records, registry
from dynops._core.schema.records import Cause, Convolution, Layout
from dynops._oplib import layouts_
from dynops._repairs.fallbacks import FlatFunction

MAX_GROUPS = 4096  # each becomes a node


def record(node: Node) -> Convolution:
    found = records.of(node.spec.name).running.convolution
    assert found
    return found


def layout(node: Node) -> Layout:
    return records.of(node.spec.name).running.layout or Layout()


def is_dilated(node: Node) -> bool:
    """Whether it has dilations that not every kernel takes."""
    return max(node.attrs["dilations"], default=1) > 1 and layouts_.rank_of(node.attrs) not in record(node).dilates_at


def _spatial(node: Node, attr: str) -> Any:
    return node.attrs[attr][2:] if layouts_.is_channels_first(node.attrs) else node.attrs[attr][1:-1]


def has_uneven_strides(node: Node) -> bool:
    """Whether it has strides that the depthwise kernels refuse. Undilating takes any."""
    strides = _spatial(node, "strides")
    return record(node).is_depthwise and len(set(strides)) == len(strides) == 2 and min(strides) > 0


def has_wrong_shapes(node: Node) -> bool:
    """Whether the op's shape function is misled by these dilations."""
    return record(node).swaps_dilations and len(set(_spatial(node, "dilations")[-2:])) > 1


def groups(channels: int | None, taken: int | None) -> int:
    """From the image's channels and those that the filter takes. It is 1 where they do not tell."""
    return channels // taken if channels and taken and channels % taken == 0 else 1


@dataclasses.dataclass(frozen=True)
class Splitting:
    """One convolution for each group."""

    groups: int

    def cause(self, node: Node) -> Cause:
        return Cause("This CPU's kernel does not take groups.", fails=True)

    def __call__(self, node: Node, inputs: list[tf.Tensor], inner: FlatFunction) -> list[tf.Tensor]:
        """All that it takes and gives is divided along the last axis."""
        single = Node(node.spec, node.attrs | {"groups": 1} if "groups" in node.attrs else node.attrs)

        def divided(name: str, tensor: tf.Tensor) -> list[tf.Tensor]:
            if name in layout(node).vectors:
                return [tf.concat([tensor[:-1], tensor[-1:] // self.groups], 0)] * self.groups
            return list(tf.split(tensor, self.groups, -1))

        parts = zip(*(divided(arg.name, tensor) for (arg, _), tensor in zip(node.places, inputs)))
        return [tf.concat([inner(single, list(part))[0] for part in parts], -1)]


@dataclasses.dataclass(frozen=True)
class Undilating:
    """The pixels that one filter sees become an image of their own, so the work does not grow with the rate."""

    def cause(self, node: Node) -> Cause:
        if record(node).is_depthwise and record(node).forward and not has_uneven_strides(node):
            return Cause("This CPU's kernel ignores these dilations.")
        return Cause("This CPU's kernel does not take these dilations or strides.", fails=True)

    def __call__(self, node: Node, inputs: list[tf.Tensor], inner: FlatFunction) -> list[tf.Tensor]:
        known, rank = record(node), layouts_.rank_of(node.attrs)
        given = {arg.name: tensor for (arg, _), tensor in zip(node.places, inputs)}
        forward = functools.partial(_forward, node, registry.get(known.forward or node.spec.name), rank, inner)
        if not known.forward:
            return [forward(*inputs)]
        # A backprop is the gradient of that, which is linear in each side.
        (sizes,), upstream = layout(node).vectors, inputs[-1]
        shape = tf.cast(given[sizes], tf.int32)
        if sizes == known.image:  # they may be only the height and the width
            spatial = shape[tf.size(shape) // rank :][: rank - 2]
            shape = tf.concat([tf.shape(upstream)[:1], spatial, tf.shape(given[known.filter])[-2:-1]], 0)
        given[sizes] = tf.zeros(shape, upstream.dtype)
        return list(tf.gradients(forward(given[known.image], given[known.filter]), given[sizes], upstream))


def _forward(node: Node, spec: Any, rank: int, inner: FlatFunction, image: tf.Tensor, taps: tf.Tensor) -> tf.Tensor:
    attrs = node.attrs
    image, taps = (tf.ensure_shape(tensor, [None] * rank) for tensor in (image, taps))
    rates, strides = attrs["dilations"][1:-1], attrs["strides"][1:-1]
    sizes, window = tf.shape(image)[1:-1], (tf.shape(taps)[:-2] - 1) * rates + 1
    paddings = tf.reshape(tf.constant(attrs.get("explicit_paddings", ())[2:-2] or [0, 0] * (rank - 2)), [-1, 2])
    if attrs["padding"] == b"SAME":
        total = tf.maximum((sizes - 1) // strides * strides + window - sizes, 0)
        paddings = tf.stack([total // 2, total - total // 2], 1)
    paddings, crops = tf.required_space_to_batch_paddings(sizes, rates, paddings)
    plain = stored_attrs(spec, {}) | {"T": attrs["T"], "padding": b"VALID"}
    # The kernel still gets to refuse those along the batch and the channels.
    plain |= {name: (attrs[name][0], *[1] * (rank - 2), attrs[name][-1]) for name in ("strides", "dilations")}
    (result,) = inner(Node(spec, plain), [tf.space_to_batch(image, rates, paddings), taps])
    result = tf.batch_to_space(result, rates, crops)
    return result[tuple(slice(None, None, stride) for stride in (1, *strides))] if max(strides) > 1 else result
