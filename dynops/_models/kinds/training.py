"""What only training needs, and keeps a model from loading. `drop_optimizer` takes it out."""

import importlib.util
from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow as tf

from dynops._models import graphs
from dynops._models.faults import IMPORT, PLACEMENT, V2, Finding, of_model
from dynops._models.rewrite import Rewriter
from dynops._models.scene import Scene, merged
from dynops._schema import records, registry

OPTION = "drop_optimizer"
_COLLECTIONS = ("train_op", "update_ops", "summaries", "summary_op")


def find(scene: Scene) -> Iterator[Finding]:
    """Besides, it offers to drop the nodes that were found to stop a loader, if no output needs them."""
    stuck = [at for at, found in enumerate(scene.found) if _is_stuck(found)]
    needed = _needed(scene) if stuck else set()
    for at in stuck:
        fault, body, node = (found := scene.found[at]).fault, found.body, found.node
        if (body.name or (node.name,)) not in needed and (scene.has_signatures or _trains(node.op)):
            detail = f"{fault.detail} No output needs it, so it can be dropped with all that depends on it."
            scene.found[at] = found._replace(fault=fault._replace(detail=detail, repair=_drop, option=OPTION))
    if V2 in scene.loaders:
        yield from _slots(scene.meta_graph)


def _is_stuck(found: Finding) -> bool:
    return found.node is not None and not found.fault.repair and found.fault.stage in (IMPORT, PLACEMENT)


def _trains(op: str) -> bool:
    return records.of(op).models.only_trains or records.origin(op).only_trains


def _needed(scene: Scene) -> set[str | tuple[str]]:
    """The functions, by their names, and the top-level nodes, each by its name in a tuple."""
    reach, walker = scene.served, scene.walker
    if not (scene.has_signatures or scene.meta_graph.HasField("object_graph_def")):
        reach = merged([walker.reach(walker.set_up()), walker.reach(_results(scene), by_data=True)])
    return {owner or (name,) for owner, name in reach}


def _results(scene: Scene) -> Iterator[str]:
    """Where a graph names no outputs: each value that nothing reads, but for those of updates and of training."""
    collected = scene.meta_graph.collection_def
    skipped = {
        graphs.source(name) for key in _COLLECTIONS if key in collected for name in collected[key].node_list.value
    }
    skipped |= {graphs.source(name) for node in scene.top.nodes.values() for name in node.input if name[:1] != "^"}
    for name, node in scene.top.nodes.items():
        if name not in skipped and not _trains(node.op):
            spec = registry.known(node.op)
            if spec is None or (
                spec.outputs and not any(arg.is_ref or arg.dtype == tf.resource for arg in spec.inputs)
            ):
                yield name


def _drop(rewriter: Rewriter, found: Finding) -> None:
    rewriter.together(_drop_all, found)


def _drop_all(rewriter: Rewriter, findings: list[Finding]) -> None:
    """Their names in collections are then found like any other dead ones."""
    meta_graph = rewriter.meta_graph
    graph = meta_graph.graph_def
    callers = {f.signature.name: {n for node in f.node_def for n in _calls(node)} for f in graph.library.function}
    functions = _with_users({found.body.name for found in findings} - {""}, callers)
    nodes = {found.node.name for found in findings if not found.body.name}
    nodes |= {node.name for node in graph.node if functions.intersection(_calls(node))}
    nodes = _with_users(nodes, {node.name: map(graphs.source, node.input) for node in graph.node})

    graphs.remove(graph.node, lambda node: node.name in nodes)
    graphs.remove(graph.library.function, lambda function: function.signature.name in functions)
    graphs.remove(graph.library.gradient, lambda entry: functions & {entry.function_name, entry.gradient_func})
    graphs.remove(graph.library.registered_gradients, lambda entry: entry.gradient_func in functions)
    for node in (node for node in graph.node if "_class" in node.attr):
        graphs.remove(node.attr["_class"].list.s, lambda at: at.decode(errors="replace").removeprefix("loc:@") in nodes)
    train = meta_graph.signature_def.get(graphs.TRAIN_SIGNATURE)
    if train and any(graphs.source(info.name) in nodes for info in train.outputs.values()):
        del meta_graph.signature_def[graphs.TRAIN_SIGNATURE]
    for name in functions.intersection(meta_graph.object_graph_def.concrete_functions):
        del meta_graph.object_graph_def.concrete_functions[name]
    for item in meta_graph.object_graph_def.nodes:
        graphs.remove(item.function.concrete_functions, functions.__contains__)
        if item.bare_concrete_function.concrete_function_name in functions:
            item.user_object.identifier = "_generic_user_object"  # objects are known by their positions, so one stays
            item.user_object.version.producer = item.user_object.version.min_consumer = 1


def _calls(node: Any) -> list[str]:
    return [node.op, *(function.name for function in graphs.called(node))]


def _with_users(names: set[str], uses: dict[str, Iterable[str]] | dict[str, Any]) -> set[str]:
    users: dict[str, list[str]] = {}
    for user, used in uses.items():
        for name in used:
            users.setdefault(name, []).append(user)
    return graphs.closure(names, users)


def _slots(meta_graph: Any) -> Iterator[Finding]:
    """The loader asks an optimizer to make its slots, but revives one only if Keras 2 is there."""
    has_keras_2 = importlib.util.find_spec("tf_keras") is not None
    for number, item in enumerate(meta_graph.object_graph_def.nodes):
        if item.slot_variables:
            detail = (
                "Its optimizer has slot variables, on which loading fails with \"no attribute 'add_slot'\". "
                "Serving needs none of them. To train on, install tf_keras."
            )
            loaders = () if has_keras_2 and item.user_object.identifier == "optimizer" else (V2,)
            repair = lambda rewriter, found, item=item: item.ClearField("slot_variables")  # noqa: E731
            yield of_model("optimizer slots", detail, f"object {number}", loaders, repair=repair, option=OPTION)
