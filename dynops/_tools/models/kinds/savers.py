"""A saver that names nodes which the graph lacks.

The repair points it at the graph's one saver, if that reads exactly the keys that the checkpoint has. A saver with
nothing to restore is removed.
"""

import functools
from collections.abc import Iterator

from dynops._core import _text
from dynops._tools.models import graphs
from dynops._tools.models.faults import EXPORT, Fault, Repair, of_model
from dynops._tools.models.kinds import variables
from dynops._tools.models.model_graph import ModelGraph
from dynops._tools.models.rewrite import Rewriter


def find(graph: ModelGraph) -> Iterator[Fault]:
    saver = graph.meta_graph.saver_def
    names = (saver.restore_op_name, saver.filename_tensor_name)
    if absent := [name for name in names if name and graphs.source(name) not in graph.top.nodes]:
        detail = f"Its saver names {_text.listing(map(_text.brief, absent), 'and')}, which the graph lacks. {EXPORT}."
        yield of_model("saver", detail, "saver_def", graph.importers, repair=_repair(graph))


def _repair(graph: ModelGraph) -> Repair | None:
    top, stored = graph.top.nodes, variables.stored_keys(graph)
    # A Saver gives its nodes these names, in a scope of its own.
    scopes = [name.removesuffix("restore_all") for name in top if name.endswith("/restore_all")]
    scopes = [scope for scope in scopes if f"{scope}Const" in top]
    if len(scopes) == 1 and stored in (None, variables.restored_keys(graph, f"{scopes[0]}restore_all")):
        saves = (f"{scopes[0]}{name}" for name in ("control_dependency", "Identity"))
        return functools.partial(_point_at, scopes[0], next((name for name in saves if name in top), None))
    return None if stored or any(graph.nodes(graphs.VARIABLES)) else _remove


def _point_at(scope: str, save: str | None, rewriter: Rewriter, fault: Fault) -> None:
    saver = rewriter.meta_graph.saver_def
    saver.restore_op_name, saver.filename_tensor_name = f"{scope}restore_all", f"{scope}Const:0"
    if save:
        saver.save_tensor_name = f"{save}:0"


def _remove(rewriter: Rewriter, fault: Fault) -> None:
    rewriter.meta_graph.ClearField("saver_def")
