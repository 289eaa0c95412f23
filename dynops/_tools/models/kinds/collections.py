"""Entries of collections that name nodes which the graph lacks. Importing a meta graph looks each one up.

The repair keeps every entry that still stands for something. To drop the context of a loop or a branch that is still
there takes away only new gradients through it, so that needs `drop_optimizer`.
"""

import functools
from collections.abc import Callable, Iterator

from dynops._core import _text
from dynops._tools.models import entries
from dynops._tools.models.faults import DROP_OPTIMIZER, EXPORT, Fault, of_model
from dynops._tools.models.model_graph import ModelGraph
from dynops._tools.models.rewrite import Rewriter

_ADVICE = {
    entries.MENDED: "",
    entries.LOSES_CONTEXT: " Without that entry, no new gradient can be taken through its loop or branch.",
    entries.UNCLEAR: f" Nothing tells what the model did with that. {EXPORT}.",
}


def find(graph: ModelGraph) -> Iterator[Fault]:
    for key, outcome, absent, apply in entries.changes(graph.meta_graph):
        names = _text.listing(map(_text.brief, sorted(absent)), "and", 3)
        detail = f"Its collection {_text.brief(key)} names {names}, which the graph lacks.{_ADVICE[outcome]}"
        repair = apply and functools.partial(_repair, apply)
        option = DROP_OPTIMIZER if outcome == entries.LOSES_CONTEXT else ""
        yield of_model("collection", detail, f"collection {key}", graph.importers, repair=repair, option=option)


def _repair(apply: Callable[[], None], rewriter: Rewriter, fault: Fault) -> None:
    apply()
