"""Ops that are unknown or removed, and attrs that are wrong.

The repair puts plain ops or the op's new name in the node's place. It is offered only if the node has the inputs and
attrs that the replacement was written for.
"""

from collections.abc import Iterator

from dynops._core import _text
from dynops._core._errors import CheckError
from dynops._core._tf import NodeDef
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import availability, registry
from dynops._core.schema.spec import Attr, Spec
from dynops._oplib import packages
from dynops._repairs import rules
from dynops._repairs.rules import Rule
from dynops._tools.models import dropping, graphs, lost_ops
from dynops._tools.models.faults import EXPORT, IMPORT, NEVER, OUTDATED, Fault, replacing
from dynops._tools.models.model_graph import ModelGraph
from dynops._tools.models.rewrite import Renaming

_ANY_OP = "If it is a custom op, pass --load LIBRARY.so or --import MODULE. If it is new, use a later TensorFlow."


def find(graph: ModelGraph) -> Iterator[Fault]:
    producer = graph.meta_graph.graph_def.versions.producer
    for nodes in graph.alike:
        for fault in _faults(nodes[0][1], producer):
            yield from (dropping.if_possible(graph, graph.at(fault, body, node)) for body, node in nodes)


def _faults(node: NodeDef, producer: int) -> Iterator[Fault]:
    op, spec = node.op, registry.known(node.op)
    if spec is None or spec.name != op:
        fault = Fault(op, "unknown op", f"It is not registered. {packages.origin(op).advice or _ANY_OP}", IMPORT)
        yield fault if spec else _with_repair(fault, node, lost_ops.BY_OP.get(op))
        return
    for name in node.attr:
        if name not in spec.attrs and not name.startswith("_"):
            detail = f"This TensorFlow ignores {_text.brief(name)}. If results depend on it, use a later one."
            yield Fault(op, "unknown attr", detail, NEVER)
    if _has_open_attrs(node):
        return
    invalid = _invalid_attrs(spec, node)
    yield from (Fault(op, "invalid attr", f"{found} {EXPORT}.", IMPORT) for found in invalid)
    if spec.removal is not None and not invalid:
        stage = IMPORT if spec.op_def.deprecation.version <= producer else OUTDATED
        yield _with_repair(Fault(op, "removed", availability.removal_advice(spec), stage), node, _successor(op))


def is_open_to_a_verdict(node: NodeDef, producer: int) -> bool:
    """Whether the node gets as far as to look for a kernel, and no repair here takes its place."""
    spec = registry.known(node.op)
    if spec is None or spec.name != node.op or _has_open_attrs(node) or _invalid_attrs(spec, node):
        return False
    return spec.removal is None or (producer < spec.op_def.deprecation.version and _successor(node.op) is None)


def _has_open_attrs(node: NodeDef) -> bool:
    """Whether its function's caller sets some."""
    return any(value.placeholder for value in node.attr.values())


def _successor(op: str) -> Rule | Renaming | None:
    fallback = rules.of(op).fallback
    return lost_ops.BY_OP.get(op) or (fallback if fallback and not fallback.unstorable else None)


def _with_repair(fault: Fault, node: NodeDef, replacement: Rule | Renaming | None) -> Fault:
    if replacement is None:
        return fault
    spec = registry.known(node.op) or lost_ops.UNREGISTERED.get(node.op)  # a later TensorFlow may drop a removed op
    if spec and not _fits(spec, node):
        return fault._replace(detail=f"{fault.detail} {other_version(spec)}")
    return fault._replace(repair=replacing(replacement))


def _fits(spec: Spec, node: NodeDef) -> bool:
    has_other_attrs = any(name[:1] != "_" and name not in spec.attrs for name in node.attr)
    return graphs.valid(node, spec) is not None and not (has_other_attrs and spec.name in lost_ops.UNREGISTERED)


def other_version(spec: Spec) -> str:
    names = _text.listing((arg.name for arg in spec.inputs), "and")
    return f"Only the version that takes {names} can be repaired, and this node has other inputs or attrs."


def _invalid_attrs(spec: Spec, node: NodeDef) -> list[str]:
    return list(filter(None, (_invalid(spec, attr, node) for attr in spec.attrs.values())))


def _invalid(spec: Spec, attr: Attr, node: NodeDef) -> str | None:
    if attr.name not in node.attr:
        return f"It lacks the attr '{attr.name}', which has no default." if attr.default is None else None
    proto = node.attr[attr.name]
    if proto.WhichOneof("value") != attr_values.field(attr) and (proto.WhichOneof("value") or not attr.is_list):
        return f"Its attr '{attr.name}' is no {attr.type}."
    if attr.kind in ("string", "int", "type") and (attr.allowed or attr.minimum is not None):
        try:
            value = attr_values.plain(attr, attr_values.from_proto(attr, proto))
            attr_values.normalise(spec, attr, value, attr_values.EXACT)
        except CheckError as error:
            return f"Its {str(error).removeprefix(f'{spec.name}: ')}"
        except TypeError:
            return f"Its attr '{attr.name}' is a dtype that this TensorFlow does not know."
    return None
