"""Lookup tables that a signature reads and that loading does not fill."""

import functools
from collections.abc import Iterator
from typing import Any

from dynops._models import graphs
from dynops._models.faults import V1, Fault, Finding
from dynops._models.graphs import INIT_SIGNATURE, MAIN_OP
from dynops._models.rewrite import Rewriter
from dynops._models.scene import Scene


def _name(table: Any) -> bytes | str:
    """Nodes with one shared name stand for one table."""
    return ("shared_name" in table.attr and table.attr["shared_name"].s) or table.name


def find(scene: Scene) -> Iterator[Finding]:
    tables = [node for body, node in scene.nodes(lambda known: known.must_be_filled) if body is scene.top]
    if not (tables and scene.has_signatures):
        return
    walker, fillers = scene.walker, {}
    for body, node in scene.nodes(lambda known: known.fills_table):
        if node.input and (table := walker.origin(body, node.input[0])[1]) is not None:
            fillers[body.name, node.name] = _name(table)

    def filled(roots: set[str]) -> set[bytes | str]:
        reaches = (walker.reach(roots), *scene.by_signature.values())
        return {table for key, table in fillers.items() if any(key in reach for reach in reaches)}

    # If there is no init op, tf.saved_model.load runs the tables' own initializers, and the other loader nothing.
    by_first, by_second = filled(walker.restore_op() | walker.init_op()), filled(walker.set_up())
    for table in tables:
        name = _name(table)
        is_read = any(("", table.name) in reach for key, reach in scene.by_signature.items() if key != INIT_SIGNATURE)
        if is_read and name not in by_first:
            own = [node for (owner, node), which in fillers.items() if which == name and not owner]
            detail = "Its table is never initialized. Export it with main_op=tf.compat.v1.tables_initializer()."
            repair = (
                functools.partial(_initialize, walker.init_op() or walker.table_initializers(), own) if own else None
            )
            loaders = (V1,) if name in by_second else scene.importers
            yield Finding(Fault(table.op, "empty table", detail, repair=repair), table.name, loaders)


def _initialize(earlier: set[str], fillers: list[str], rewriter: Rewriter, found: Finding) -> None:
    """The init op becomes a node that waits for these too."""
    meta_graph = rewriter.meta_graph
    node = rewriter.gathering("init")
    node.input[:] = sorted({*node.input, *(f"^{name}" for name in (*earlier, *fillers))})
    if INIT_SIGNATURE in meta_graph.signature_def:
        meta_graph.signature_def[INIT_SIGNATURE].outputs[INIT_SIGNATURE].name = node.name
    else:
        meta_graph.collection_def.pop(graphs.LEGACY_INIT_OP, None)  # TensorFlow Serving refuses to have both
        meta_graph.collection_def[MAIN_OP].node_list.value[:] = [node.name]
