"""Grouped and dilated convolutions that TensorFlow's own CPU kernels refuse, or get wrong.

The repairs compute the convolution that the attrs describe. They are not offered where the source may have been run
by a kernel that ignored those attrs.
"""

import functools
from collections.abc import Iterator

from dynops._core._tf import NodeDef
from dynops._core.check.node import Node
from dynops._core.schema import records
from dynops._oplib import convolution_steps, layouts_, trials
from dynops._oplib.convolution_steps import MAX_GROUPS, Splitting, Undilating
from dynops._tools.models import graphs
from dynops._tools.models.faults import NEVER, RUN, Fault, Repair, of_trial
from dynops._tools.models.graphs import Body
from dynops._tools.models.model_graph import ModelGraph
from dynops._tools.models.rewrite import Rewriter

_HEEDS_DILATIONS_FROM = 1395  # the graph version of TensorFlow 2.12, whose depthwise kernel refuses what it cannot do
_FUSED_OPS = ("BiasAdd", "BiasAddV1", "FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")


def find(graph: ModelGraph) -> Iterator[Fault]:
    for body, stored in graph.nodes([op for op in graph.by_op if records.of(op).running.convolution]):
        node = graphs.valid(stored)
        if node and False in graph.modes(body, stored) and node.attrs.get("batch_dims", 1) == 1:
            # Channels first is a fault of its own.
            plain = Node(node.spec, layouts_.as_repaired(stored.op, node.attrs))
            faults = _of_groups(graph, body, stored, node, plain), _of_dilations(graph, plain)
            yield from (graph.at(fault, body, stored) for fault in faults if fault)


def _of_dilations(graph: ModelGraph, node: Node) -> Fault | None:
    known, kind = convolution_steps.record(node), "dilated convolution"
    if not convolution_steps.is_dilated(node):
        return None
    if known.is_depthwise and graph.meta_graph.graph_def.versions.producer < _HEEDS_DILATIONS_FROM:
        detail = (
            "It is dilated, and comes from before TensorFlow 2.12. Some kernels of that time ignored the dilations "
            "and others applied them, so nothing tells what it computed. Export it again with tf.nn.depthwise_conv2d."
        )
        return Fault(node.spec.name, kind, detail)
    runs = trials.takes_dilations(node, trials.STORED)
    fault = of_trial(node.spec.name, kind, "It is dilated.", RUN, runs, Undilating())
    if fault and fault.repair and convolution_steps.has_wrong_shapes(node):
        return fault._replace(repair=functools.partial(_with_new_shapes, graph, fault.repair))
    return fault


def _with_new_shapes(graph: ModelGraph, repair: Repair, rewriter: Rewriter, fault: Fault) -> None:
    """Conv3D's shape function swaps the last two dilations. So the shapes that were recorded after it may be wrong."""
    repair(rewriter, fault)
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
    known = convolution_steps.record(node)
    if known.is_depthwise:
        return None

    def dim(name: str, axis: int) -> int | None:
        """For sizes, that of the output."""
        is_given = name not in convolution_steps.layout(node).vectors
        output = f"{stored.name}:{node.spec.outputs[0].name}:0" if body.function else stored.name
        return graph.dim(body, stored.input[node.input_spans[name]] if is_given else output, axis)

    groups = node.attrs.get("groups")
    if groups is None:
        taken = dim(known.filter, -2)
        channels = taken and dim(known.image, 1 if layouts_.is_channels_first(node.attrs) else -1)
        groups = convolution_steps.groups(channels, taken)
    if groups <= 1:
        return None
    what = "It is grouped, and is fused with a bias or a batch norm." if known.groups_alone else "It is grouped."
    runs = trials.takes_groups(plain, trials.STORED)
    fault = of_trial(stored.op, "grouped convolution", what, RUN, runs, Splitting(groups))
    if fault and known.groups_alone and not (fused := _is_fused(graph, body, stored)):
        detail = "It is grouped. CPU builds without oneDNN fail if it gets fused with a bias."
        return None if fused is False else fault._replace(detail=detail, stage=NEVER)
    return fault._replace(repair=None) if fault and groups > MAX_GROUPS else fault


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
