"""A saver that names nodes which the graph lacks."""

import functools
from collections.abc import Iterator

from dynops import _text
from dynops._models import graphs
from dynops._models.faults import EXPORT, Finding, of_model
from dynops._models.rewrite import Rewriter
from dynops._models.scene import Scene


def find(scene: Scene) -> Iterator[Finding]:
    saver, top = scene.meta_graph.saver_def, scene.top.nodes
    names = (saver.restore_op_name, saver.filename_tensor_name)
    if not (absent := [name for name in names if name and graphs.source(name) not in top]):
        return
    # A Saver gives its two nodes these names, in a scope of its own.
    scopes = [name.removesuffix("restore_all") for name in top if name.endswith("/restore_all")]
    scopes = [scope for scope in scopes if f"{scope}Const" in top]
    has_variables = any(scene.nodes(lambda known: known.is_variable))
    repair = functools.partial(_point_at, scopes[0]) if len(scopes) == 1 else None if has_variables else _remove
    detail = f"Its saver names {_text.listing(map(_text.brief, absent), 'and')}, which the graph lacks. {EXPORT}."
    yield of_model("saver", detail, "saver_def", scene.importers, repair=repair)


def _point_at(scope: str, rewriter: Rewriter, found: Finding) -> None:
    saver = rewriter.meta_graph.saver_def
    saver.restore_op_name, saver.filename_tensor_name = f"{scope}restore_all", f"{scope}Const:0"


def _remove(rewriter: Rewriter, found: Finding) -> None:
    rewriter.meta_graph.ClearField("saver_def")
