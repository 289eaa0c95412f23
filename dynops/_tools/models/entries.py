"""The entries of a meta graph's collections that name nodes which it lacks, and what can be done about each.

An entry is dropped only if the graph has nothing left of what it stands for. Otherwise it is mended.
"""

import collections
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from google.protobuf import message

from dynops._core import _tf
from dynops._tools.models import graphs

_NOT_LOOKED_UP = ("savers", "unbound_inputs")
_NO_NODES = ("context_name", "full_name")
# What becomes of an entry.
MENDED, LOSES_CONTEXT, UNCLEAR = "mended", "loses a context", "unclear"

Nodes = Mapping[str, Any]


class Change(NamedTuple):
    """For the entries of one collection that have the same outcome."""

    key: str
    outcome: str
    absent: set[str]  # the nodes that they name
    apply: Callable[[], None] | None


class _Mended(NamedTuple):
    outcome: str
    entry: Any = None  # None drops it
    new_nodes: tuple[Any, ...] = ()


def changes(meta_graph: _tf.MetaGraphDef) -> list[Change]:
    top, found = {node.name: node for node in meta_graph.graph_def.node}, []
    for key, collection in meta_graph.collection_def.items():
        absent: dict[str, set[str]] = collections.defaultdict(set)
        mended: dict[str, dict[Any, _Mended]] = collections.defaultdict(dict)
        for entry, names, how in _faulty(key, collection, top) if key not in _NOT_LOOKED_UP else ():
            absent[how.outcome] |= names
            mended[how.outcome][entry] = how
        for outcome, names in absent.items():
            apply = functools.partial(_apply, meta_graph, key, mended[outcome])
            found.append(Change(key, outcome, names, None if outcome == UNCLEAR else apply))
    return found


def _faulty(key: str, collection: Any, top: Nodes) -> Iterator[tuple[Any, set[str], _Mended]]:
    is_init_op = key in (graphs.MAIN_OP, graphs.LEGACY_INIT_OP)  # nothing tells what it set up
    for name in collection.node_list.value:
        if graphs.source(name) not in top:
            yield name, {graphs.source(name)}, _Mended(UNCLEAR if is_init_op else MENDED)
    kind = _tf.get_collection_proto_type(key)
    for entry in collection.bytes_list.value if kind else ():
        try:
            proto = kind.FromString(entry)
        except message.DecodeError:
            yield entry, {"(an entry that cannot be read)"}, _Mended(UNCLEAR)
            continue
        if absent := _absent(proto, top):
            yield entry, absent, _MENDERS.get(kind.__name__, _mended_other)(proto, top)


def _named(proto: Any) -> Iterator[str]:
    """The nodes and tensors in the description of a variable, a queue runner, or a v1 loop or branch."""
    for field, value in proto.ListFields():
        items = [value] if isinstance(value, str | message.Message) else value
        if field.name == "values":
            yield from (name for name in items if name not in proto.external_values)
        elif field.name == "external_values":
            yield from value.values()
        elif field.message_type:
            yield from (name for item in items for name in _named(item))
        elif field.name.endswith(("_name", "_names")) and field.name not in _NO_NODES:
            yield from items


def _absent(proto: Any, top: Nodes) -> set[str]:
    return {name for name in map(graphs.source, _named(proto)) if name not in top}


def _mended_other(proto: Any, top: Nodes) -> _Mended:
    return _Mended(UNCLEAR if any(graphs.source(name) in top for name in _named(proto)) else MENDED)


def _mended_variable(proto: Any, top: Nodes) -> _Mended:
    """A variable that lost its initial value gets an initializer that does nothing. A saver still restores it."""
    variable, absent = top.get(graphs.source(proto.variable_name)), _absent(proto, top)
    if variable is None or variable.op not in graphs.VARIABLES or "dtype" not in variable.attr:
        return _Mended(MENDED)
    dtype, new_nodes = variable.attr["dtype"], []
    if graphs.source(proto.initial_value_name) in absent:
        proto.ClearField("initial_value_name")
    if (name := graphs.source(proto.initializer_name)) in absent:
        op, attr = ("AssignVariableOp", "dtype") if proto.is_resource else ("Assign", "T")
        inputs = [variable.name, proto.initial_value_name]
        assign = _tf.NodeDef(name=name, op=op, input=inputs, attr={attr: dtype}, device=variable.device)
        new_nodes.append(assign if proto.initial_value_name else _tf.NodeDef(name=name, op="NoOp"))
    if (name := graphs.source(proto.snapshot_name)) in absent:
        op, attr = ("ReadVariableOp", "dtype") if proto.is_resource else ("Identity", "T")
        new_nodes.append(_tf.NodeDef(name=name, op=op, input=[variable.name], attr={attr: dtype}))
    return _Mended(MENDED, proto.SerializeToString(), tuple(new_nodes))


def _mended_queue_runner(proto: Any, top: Nodes) -> _Mended:
    return _Mended(UNCLEAR if any(graphs.source(name) in top for name in proto.enqueue_op_name) else MENDED)


def _mended_context(proto: Any, top: Nodes) -> _Mended:
    """A v1 loop or branch needs its context only for new gradients."""
    is_whole, is_kept = _prune_context(proto, top)
    return _Mended(MENDED if is_whole else LOSES_CONTEXT, proto.SerializeToString() if is_kept else None)


def _prune_context(proto: Any, top: Nodes) -> tuple[bool, bool]:
    """Takes the absent nodes out. Returns whether all that are there keep their context, and whether this one stays."""
    values, is_whole = proto.values_def, True
    for name, inner in list(values.external_values.items()):
        if graphs.source(inner) not in top:
            del values.external_values[name]
    for names in (values.values, getattr(proto, "loop_exit_names", []), getattr(proto, "loop_enter_names", [])):
        graphs.remove(names, lambda name: graphs.source(name) not in top)
    for at, nested in reversed(list(enumerate(proto.nested_contexts))):
        nested_is_whole, is_kept = _prune_context(getattr(nested, nested.WhichOneof("ctxt") or "cond_ctxt"), top)
        is_whole &= nested_is_whole
        if not is_kept:
            del proto.nested_contexts[at]
    if not _absent(proto, top):
        return is_whole, True
    has_nodes = any(name.startswith(proto.context_name.rpartition("/")[0] + "/") for name in values.values)
    return is_whole and not has_nodes, False


_MENDERS = {
    "VariableDef": _mended_variable,
    "QueueRunnerDef": _mended_queue_runner,
    "CondContextDef": _mended_context,
    "WhileContextDef": _mended_context,
}


def _apply(meta_graph: _tf.MetaGraphDef, key: str, mended: Mapping[Any, _Mended]) -> None:
    collection, nodes = meta_graph.collection_def[key], meta_graph.graph_def.node
    values = getattr(collection, collection.WhichOneof("kind")).value
    kept = (mended[entry].entry if entry in mended else entry for entry in values)
    values[:] = [entry for entry in kept if entry is not None]
    if not values:
        del meta_graph.collection_def[key]
    if new_nodes := {node.name: node for how in mended.values() for node in how.new_nodes}:
        names = {node.name for node in nodes}  # a variable may be in several collections
        nodes.extend(node for name, node in new_nodes.items() if name not in names)
