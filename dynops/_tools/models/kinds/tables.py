"""Lookup tables that a signature reads and that loading does not fill.

The repair adds the table's initializer to the init op. It is offered only if the table has one initializer, and if all
that the new init op runs needs nothing but constants and the model's assets.
"""

import functools
from collections.abc import Iterator
from typing import Any

from dynops._core import _tf
from dynops._tools.models import graphs
from dynops._tools.models.faults import V1, Fault
from dynops._tools.models.graphs import INIT_SIGNATURE, MAIN_OP
from dynops._tools.models.kinds import model_files
from dynops._tools.models.model_graph import ModelGraph
from dynops._tools.models.rewrite import Rewriter

_TABLES = ("HashTable", "HashTableV2")
_FILLERS = (
    *model_files.TABLE_READERS,
    *("InitializeTable", "InitializeTableV2", "InitializeTableFromDataset", "LookupTableImport", "LookupTableImportV2"),
)
_DETAIL = "Its table is never initialized. Export it with main_op=tf.compat.v1.tables_initializer()."


def _name(table: Any) -> bytes | str:
    """Nodes with one shared name stand for one table."""
    return ("shared_name" in table.attr and table.attr["shared_name"].s) or table.name


def find(graph: ModelGraph) -> Iterator[Fault]:
    tables = [node for body, node in graph.nodes(_TABLES) if body is graph.top]
    if not (tables and graph.has_signatures):
        return
    walker, fillers = graph.walker, {}
    for body, node in graph.nodes(_FILLERS):
        if node.input and (table := walker.origin(body, node.input[0])[1]) is not None:
            fillers[body.name, node.name] = _name(table)

    def filled(roots: set[str]) -> set[bytes | str]:
        reaches = (walker.reach(roots), *graph.by_signature.values())
        return {table for key, table in fillers.items() if any(key in reach for reach in reaches)}

    # If there is no init op, tf.saved_model.load runs the tables' own initializers, and the other loader nothing.
    by_first, by_second = filled(walker.restore_op() | walker.init_op()), filled(walker.set_up())
    implied = set() if walker.init_op() else walker.table_initializers()
    for table in tables:
        name = _name(table)
        is_read = any(("", table.name) in reach for key, reach in graph.by_signature.items() if key != INIT_SIGNATURE)
        if is_read and name not in by_first:
            own = {node for (owner, node), which in fillers.items() if which == name and not owner}
            is_sure = len(own) == 1 and _needs_only_the_model(graph, own | implied)
            repair = functools.partial(_initialize, walker.init_op() | implied | own) if is_sure else None
            detail = _DETAIL if is_sure or not own else "Loading does not fill its table, so the application must."
            loaders = (V1,) if name in by_second else graph.importers
            yield Fault(table.op, "empty table", detail, repair=repair, location=table.name, loaders=loaders)


def _needs_only_the_model(graph: ModelGraph, initializers: set[str]) -> bool:
    assets = {graphs.source(asset.tensor_info.name) for asset in graphs.assets(graph.meta_graph)}
    fed = set().union(*(inputs for _, inputs in graph.walker.signatures().values()))
    for owner, name in graph.walker.reach(initializers, fed=assets):
        body = graph.walker.bodies[owner]
        node = body.nodes[name]
        if node.op in model_files.READERS and model_files.outside_paths(graph, body, node):
            return False
        is_fed = node.op in (*graphs.PLACEHOLDERS, "PlaceholderWithDefault") or (not owner and name in fed)
        if is_fed or (graphs.is_stateful(node) and node.op not in (*_TABLES, *_FILLERS)):
            return False
    return True


def _initialize(initializers: set[str], rewriter: Rewriter, fault: Fault) -> None:
    """The init op becomes a node that waits for these."""
    meta_graph = rewriter.meta_graph
    node = rewriter.added("init", _tf.NodeDef(op="NoOp"))
    node.input[:] = sorted({*node.input, *(f"^{name}" for name in initializers)})
    if INIT_SIGNATURE in meta_graph.signature_def:
        meta_graph.signature_def[INIT_SIGNATURE].outputs[INIT_SIGNATURE].name = node.name
    else:
        meta_graph.collection_def.pop(graphs.LEGACY_INIT_OP, None)  # TensorFlow Serving refuses to have both
        meta_graph.collection_def[MAIN_OP].node_list.value[:] = [node.name]
