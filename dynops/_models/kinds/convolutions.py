"""Grouped and dilated convolutions that TensorFlow's own CPU kernels refuse, or get wrong.

The repairs compute the convolution that the attrs describe. They are not offered where the source may have been run
by a kernel that ignored those attrs.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from dynops._check.node import Node
from dynops._dispatch.adapter import FlatFunction
from dynops._models import graphs, probing
from dynops._models.faults import NEVER, RUN, Fault, Repair
from dynops._models.graphs import Body
from dynops._models.kinds import layouts
from dynops._models.model_graph import ModelGraph
from dynops._models.rewrite import Rewriter
from dynops._schema import attrs as attr_values
from dynops._schema import records, registry
from dynops._schema.records import Convolution
from dynops._tf import NodeDef

MAX_GROUPS = 4096  # each becomes a node
_HEEDS_DILATIONS_FROM = 1395  # the graph version of TensorFlow 2.12, whose depthwise kernel refuses what it cannot do
_FUSED_OPS = ("BiasAdd", "BiasAddV1", "FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")


def _record(node: Node) -> Convolution:
    found = records.of(node.spec.name).models.convolution
    assert found
    return found


def find(graph: ModelGraph) -> Iterator[Fault]:
    for body, stored in graph.nodes([op for op in graph.by_op if records.of(op).models.convolution]):
        node = graphs.valid(stored)
        if node and False in graph.modes(body, stored) and node.attrs.get("batch_dims", 1) == 1:
            # Channels first is a fault of its own.
            plain = Node(node.spec, layouts.as_repaired(stored.op, node.attrs))
            faults = _of_groups(graph, body, stored, node, plain), _of_dilations(graph, plain)
            yield from (graph.at(fault, body, stored) for fault in faults if fault)


def _of_dilations(graph: ModelGraph, node: Node) -> Fault | None:
    rank, known, kind = probing.rank_of(node.attrs), _record(node), "dilated convolution"
    if max(node.attrs["dilations"], default=1) == 1 or rank in known.dilates_at:
        return None
    if known.is_depthwise and graph.meta_graph.graph_def.versions.producer < _HEEDS_DILATIONS_FROM:
        detail = (
            "It is dilated, and comes from before TensorFlow 2.12. Some kernels of that time ignored the dilations "
            "and others applied them, so nothing tells what it computed. Export it again with tf.nn.depthwise_conv2d."
        )
        return Fault(node.spec.name, kind, detail)
    fault = probing.fault(node, kind, "It is dilated.", RUN, _Undilating(), dilations=(1, *[2] * (rank - 2), 1))
    if fault and fault.repair and node.spec.name == "Conv3D":
        return fault._replace(repair=functools.partial(_with_new_shapes, graph, fault.repair))
    return fault


def _with_new_shapes(graph: ModelGraph, repair: Repair, rewriter: Rewriter, fault: Fault) -> None:
    """Conv3D's shape function swaps the last two dilations. So the shapes that were recorded after it may be wrong."""
    repair(rewriter, fault)
    node = graphs.valid(fault.node)
    assert node
    rates = node.attrs["dilations"][2:] if layouts.is_channels_first(node.attrs) else node.attrs["dilations"][1:-1]
    if rates[-1] != rates[-2]:
        rewriter.together(functools.partial(_forget_shapes, graph), fault)


def _forget_shapes(graph: ModelGraph, rewriter: Rewriter, faults: list[Fault]) -> None:
    pending, seen = [(fault.body, fault.node.name) for fault in faults], set()
    while pending:
        body, name = pending.pop()
        if (body.name, name) not in seen:
            seen.add((body.name, name))
            body.nodes[name].attr.pop("_output_shapes", None)
            pending += ((where, user.name) for where, user, _ in graph.walker.users(body, name))


def _of_groups(graph: ModelGraph, body: Body, stored: NodeDef, node: Node, plain: Node) -> Fault | None:
    known = _record(node)
    if known.is_depthwise:
        return None

    def dim(name: str, axis: int) -> int | None:
        """For sizes, that of the output."""
        is_given = name not in _layout(node).vectors
        output = f"{stored.name}:{node.spec.outputs[0].name}:0" if body.function else stored.name
        return graph.dim(body, stored.input[node.input_spans[name]] if is_given else output, axis)

    groups = node.attrs.get("groups")
    if groups is None:
        taken = dim(known.filter, -2)
        channels = taken and dim(known.image, 1 if layouts.is_channels_first(node.attrs) else -1)
        groups = channels // taken if channels and taken and channels % taken == 0 else 1
    if groups <= 1:
        return None
    changes = {"in_groups": 2, "is_biased": known.groups_alone} | ({"groups": 2} if "groups" in node.attrs else {})
    what = "It is grouped, and is fused with a bias or a batch norm." if known.groups_alone else "It is grouped."
    fault = probing.fault(plain, "grouped convolution", what, RUN, _Splitting(groups), **changes)
    if fault and known.groups_alone and not (fused := _is_fused(graph, body, stored)):
        detail = "It is grouped. CPU builds without oneDNN fail if it gets fused with a bias."
        return None if fused is False else fault._replace(detail=detail, stage=NEVER)
    return fault._replace(repair=None) if fault and groups > MAX_GROUPS else fault


def _layout(node: Node) -> records.Layout:
    return records.of(node.spec.name).models.layout or records.Layout()


def _is_fused(graph: ModelGraph, body: Body, node: NodeDef) -> bool | None:
    """Whether the graph's optimizer fuses the node with what reads it. None if that depends on what it prunes."""
    found, pending, seen = [], [(body, node.name)], set()
    while pending:
        for where, user, is_return in graph.walker.users(*pending.pop()):
            if user.op in (*graphs.IDENTITIES, "Squeeze") or is_return:
                if (where.name, user.name) not in seen:
                    seen.add((where.name, user.name))
                    pending.append((where, user.name))
            else:
                found.append(user.op in _FUSED_OPS or (None if any(graphs.called(user)) else False))
    return True if found and all(found) else False if all(item is False for item in found) else None


@dataclasses.dataclass(frozen=True)
class _Splitting:
    """One convolution for each group."""

    groups: int

    def for_groups(self, groups: int) -> "_Splitting":
        return _Splitting(groups)

    def __call__(self, node: Node, inputs: list[tf.Tensor], inner: FlatFunction) -> list[tf.Tensor]:
        """All that it takes and gives is divided along the last axis."""
        single = Node(node.spec, node.attrs | {"groups": 1} if "groups" in node.attrs else node.attrs)

        def divided(name: str, tensor: tf.Tensor) -> list[tf.Tensor]:
            if name in _layout(node).vectors:
                return [tf.concat([tensor[:-1], tensor[-1:] // self.groups], 0)] * self.groups
            return list(tf.split(tensor, self.groups, -1))

        parts = zip(*(divided(arg.name, tensor) for (arg, _), tensor in zip(node.places, inputs)))
        return [tf.concat([inner(single, list(part))[0] for part in parts], -1)]


@dataclasses.dataclass(frozen=True)
class _Undilating:
    """The pixels that one filter sees become an image of their own, so the work does not grow with the rate."""

    def for_groups(self, groups: int) -> "_Undilating":
        return self

    def __call__(self, node: Node, inputs: list[tf.Tensor], inner: FlatFunction) -> list[tf.Tensor]:
        known, rank = _record(node), probing.rank_of(node.attrs)
        given = {arg.name: tensor for (arg, _), tensor in zip(node.places, inputs)}
        forward = functools.partial(_forward, node, registry.get(known.forward or node.spec.name), rank, inner)
        if not known.forward:
            return [forward(*inputs)]
        # A backprop is the gradient of that, which is linear in each side.
        (sizes,), upstream = _layout(node).vectors, inputs[-1]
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
    plain = {name: attr_values.from_proto(attr, attr.default) for name, attr in spec.attrs.items() if attr.default}
    plain |= {"T": attrs["T"], "strides": (1,) * rank, "padding": b"VALID"}
    (result,) = inner(Node(spec, plain), [tf.space_to_batch(image, rates, paddings), taps])
    result = tf.batch_to_space(result, rates, crops)
    return result[tuple(slice(None, None, stride) for stride in (1, *strides))] if max(strides) > 1 else result
