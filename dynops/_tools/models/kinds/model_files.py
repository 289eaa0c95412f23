"""A model's files: its graph's encoding, its path, its assets, and those that it names by a path of another machine.

The repairs only write the same model in a way that loaders can read.
"""

import functools
import os
from collections.abc import Iterator

from dynops._core import _text
from dynops._core._tf import NodeDef
from dynops._tools.models import forms, graphs, paths
from dynops._tools.models.faults import NEVER, RUN, Fault, of_model
from dynops._tools.models.forms import GraphFile
from dynops._tools.models.graphs import Body
from dynops._tools.models.model_graph import ModelGraph

TABLE_READERS = ("InitializeTableFromTextFile", "InitializeTableFromTextFileV2")
_PATH_INPUTS = {"ReadFile": 0} | dict.fromkeys(TABLE_READERS, 1)
READERS = (*_PATH_INPUTS, "MatchingFiles", "ImmutableConst", "GenerateVocabRemapping", "LoadAndRemapMatrix")


def find(graph: ModelGraph) -> Iterator[Fault]:
    yield from _of_graph_file(graph)
    readers = [(body, node) for body, node in graph.nodes(READERS) if (body.name, node.name) in graph.reach]
    for asset in graphs.assets(graph.meta_graph) if graph.is_saved_model else ():
        if not os.path.exists(graph.file.path.parent / "assets" / asset.filename):
            detail = f"The file {_text.brief(asset.filename)} is not among its assets. Copy the whole folder."
            loaders = graph.loaders if readers else ()
            at_load = tuple(one for one in loaders if any((b.name, n.name) in graph.loading[one] for b, n in readers))
            yield of_model("missing asset", detail, "assets", loaders, at_load=at_load)

    for body, node in readers:
        # Where no outputs are named, other files may be those of training.
        for path in outside_paths(graph, body, node) if graph.has_signatures or node.op in TABLE_READERS else ():
            is_there = "://" in path or os.path.exists(path)  # another file system is not asked
            advice = "A copy of the model needs it too" if is_there else "It is not on this machine: put it there"
            detail = (
                f"It reads {_text.clip(path, 200)!r}, which is no part of the model. {advice}, "
                "or export the model again with the file as an asset."
            )
            fault = Fault(node.op, "outside file", detail, NEVER if is_there else RUN, is_local=True)
            yield graph.at(fault, body, node)


def outside_paths(graph: ModelGraph, body: Body, node: NodeDef) -> list[str]:
    """Those that a node reads, as far as they are constants and no assets."""
    if len(node.input) <= (position := _PATH_INPUTS.get(node.op, len(node.input))):
        return []
    where, constant = graph.walker.origin(body, node.input[position])
    assets = graphs.assets(graph.meta_graph) if graph.is_saved_model else []
    fed = {graphs.source(asset.tensor_info.name) for asset in assets}
    return [] if constant is None or (where.function is None and constant.name in fed) else graphs.strings(constant)


def _of_graph_file(graph: ModelGraph) -> Iterator[Fault]:
    file = graph.file
    if file.has_byte_order_mark:
        detail = "Its text starts with a byte order mark, which TensorFlow does not read. Save it as plain UTF-8."
        loaders = () if file.form == forms.FROZEN else graph.loaders  # the user's own code reads a frozen graph
        yield of_model("byte order mark", detail, file.path.name, loaders, repair=functools.partial(_write_plain, file))
    if file.checkpoint and graph.has_variables and (cause := paths.unloadable(file.loaded_as or file.checkpoint)):
        repair = None if paths.unloadable(file.name_in_copy) else functools.partial(_move, file)
        detail = f"TensorFlow cannot read its variables at this path, since {cause}. Rename or move it."
        yield of_model("path", detail, "variables", graph.loaders, repair=repair, is_local=True)


def _write_plain(file: GraphFile, rewriter: object, fault: Fault) -> None:
    file.has_byte_order_mark = False


def _move(file: GraphFile, rewriter: object, fault: Fault) -> None:
    """The destination has been checked, so only the rest of the path counts."""
    file.loaded_as = file.name_in_copy
