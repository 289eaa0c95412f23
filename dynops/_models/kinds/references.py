"""Nodes that want a reference to a variable and get a value, as when a graph that assigns has been frozen."""

import collections
from collections.abc import Iterator
from typing import Any

from dynops._check.node import stored_attrs
from dynops._models import graphs
from dynops._models.faults import EXPORT, IMPORT, Fault, Finding, replacing
from dynops._models.scene import Scene
from dynops._schema import records, registry
from dynops._schema import spec as specs


def _are_refs(node: Any, side: str) -> list[bool]:
    """For each flat input or output. Empty if that cannot be told."""
    if (spec := registry.known(node.op)) is None:
        return []
    attrs = stored_attrs(spec, node.attr, [name for name, attr in spec.attrs.items() if attr.kind in ("int", "type")])
    try:
        return [arg.is_ref for arg in getattr(spec, side) for _ in range(min(specs.length(arg, attrs), 10_000))]
    except KeyError:
        return []


def find(scene: Scene) -> Iterator[Finding]:
    top, pending, users = scene.top, [], collections.defaultdict(list)
    for op, nodes in scene.by_op.items():
        if (spec := registry.known(op)) is None or not any(arg.is_ref for arg in spec.inputs):
            continue
        for node in (node for body, node in nodes if body is top):
            for tensor in (tensor for tensor, is_ref in zip(node.input, _are_refs(node, "inputs")) if is_ref):
                users[graphs.source(tensor)].append(node)
                given = _are_refs(top.nodes[name], "outputs") if (name := graphs.source(tensor)) in top.nodes else []
                pending += [node] * (given[graphs.position(top, tensor) :][:1] == [False])
    # Once repaired, each of them gives a value too.
    faulty: dict[str, Any] = {}
    while pending:
        if (node := pending.pop()).name not in faulty:
            faulty[node.name] = node
            pending += users[node.name]
    for node in faulty.values():
        repair = replacing(records.of(node.op).models.on_values)
        detail = (
            "It wants a reference to a variable (such as float_ref), but gets a value: the graph was frozen with its "
            "updates in it, as those of batch norm. "
        ) + ("A repair keeps what it returns, and it then updates nothing." if repair else f"{EXPORT}, for inference.")
        yield scene.at(Fault(node.op, "reference input", detail, IMPORT, repair), top, node)
