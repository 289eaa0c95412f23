"""Taking nodes out of a meta graph: those that cannot run and that only training needs, with all that needs them."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from dynops._core._tf import MetaGraphDef
from dynops._tools.models import entries, graphs
from dynops._tools.models.faults import DROP_OPTIMIZER, IMPORT, PLACEMENT, Fault
from dynops._tools.models.model_graph import ModelGraph, only_trains
from dynops._tools.models.rewrite import Rewriter


def if_possible(graph: ModelGraph, fault: Fault) -> Fault:
    """A node's fault that has no other repair, with dropping for one if no output needs the node or waits for it."""
    if fault.repair or fault.stage not in (IMPORT, PLACEMENT) or not (graph.has_signatures or only_trains(fault.op)):
        return fault
    if (fault.body.name, "" if fault.body.function else fault.node.name) in graph.needed:
        return fault
    detail = f"{fault.detail} No output needs it, so it can be dropped with all that depends on it."
    return fault._replace(detail=detail, repair=_drop, option=DROP_OPTIMIZER)


def _drop(rewriter: Rewriter, fault: Fault) -> None:
    rewriter.together(_drop_all, fault)


def _drop_all(rewriter: Rewriter, faults: list[Fault]) -> None:
    graph = rewriter.meta_graph.graph_def
    functions = _with_users({fault.body.name for fault in faults} - {""}, graphs.calls_by_function(graph.library))
    faulty = {fault.node.name for fault in faults if not fault.body.name}
    nodes = faulty | {node.name for node in graph.node if functions.intersection(graphs.calls(node))}
    nodes = _with_users(nodes, {node.name: map(graphs.source, node.input) for node in graph.node})
    lost = remove(rewriter.meta_graph, nodes, functions)
    detail = "It depends on a node that was dropped."
    rewriter.removed += [
        Fault("", "dependent", detail, option=DROP_OPTIMIZER, location=at) for at in lost if at not in faulty
    ]


def _with_users(names: set[str], uses: Mapping[str, Iterable[str]]) -> set[str]:
    users: dict[str, list[str]] = {}
    for user, used in uses.items():
        for name in used:
            users.setdefault(name, []).append(user)
    return graphs.closure(names, users)


def remove(meta_graph: MetaGraphDef, nodes: Collection[str], functions: set[str]) -> list[str]:
    """Removes top-level nodes and functions that nothing else reads, and every mention of them. Returns what went."""
    graph = meta_graph.graph_def
    graphs.remove(graph.node, lambda node: node.name in nodes)
    graphs.remove(graph.library.function, lambda function: function.signature.name in functions)
    graphs.remove(graph.library.gradient, lambda entry: functions & {entry.function_name, entry.gradient_func})
    graphs.remove(graph.library.registered_gradients, lambda entry: entry.gradient_func in functions)
    for node in (node for node in graph.node if "_class" in node.attr):
        graphs.remove(node.attr["_class"].list.s, lambda at: at.decode(errors="replace").removeprefix("loc:@") in nodes)
    lost = [*sorted(nodes), *(f"function {name}" for name in sorted(functions))]
    for key, signature in list(meta_graph.signature_def.items()):
        if any(
            graphs.source(name) in nodes for info in signature.outputs.values() for name in graphs.tensor_names(info)
        ):
            del meta_graph.signature_def[key]
            lost.append(f"signature {key}")
    _remove_saved_functions(meta_graph.object_graph_def, functions)
    for change in entries.changes(meta_graph):
        if change.apply and not change.absent.isdisjoint(nodes):
            change.apply()
    return lost


def _remove_saved_functions(objects: Any, functions: set[str]) -> None:
    for name in functions.intersection(objects.concrete_functions):
        del objects.concrete_functions[name]
    for item in objects.nodes:
        graphs.remove(item.function.concrete_functions, functions.__contains__)
        if item.bare_concrete_function.concrete_function_name in functions:
            item.user_object.identifier = "_generic_user_object"  # objects are known by their positions, so one stays
            item.user_object.version.producer = item.user_object.version.min_consumer = 1
