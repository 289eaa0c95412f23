"""`dynops.check_model`: which faults stop which loader."""

from typing import Any, NamedTuple

import tensorflow as tf
from rich.console import Console
from rich.progress import Progress

from dynops._core._errors import ModelError
from dynops._core.schema import registry
from dynops._tools.models import cutting, forms, kinds, paths
from dynops._tools.models.cutting import Names
from dynops._tools.models.faults import IMPORT, OUTDATED, Fault
from dynops._tools.models.forms import GraphFile, Model
from dynops._tools.models.kinds import importing
from dynops._tools.models.model_graph import ModelGraph
from dynops._tools.models.report import Cut, ModelReport, grouped

_SHOW_PROGRESS_FROM = 20_000  # nodes


class Judgement(NamedTuple):
    """On one meta graph."""

    file: GraphFile
    meta_graph: Any
    loaders: tuple[str, ...]  # all that take its form
    faults: list[Fault]  # in the order in which they were found
    problems: list[Fault]
    notes: list[Fault]
    cuts: list[Cut]  # that might leave out the problems without a repair


def check_model(path: paths.PathLike, *, inputs: Names = (), outputs: Names = ()) -> ModelReport:
    """Reads a model, without running it, and reports what keeps this TensorFlow's loaders from running it.

    Args:
        path: a SavedModel, a serving folder of them, an archive of models, a frozen GraphDef, or a checkpoint.
        inputs: nodes of a checkpoint or a frozen graph to take for placeholders.
        outputs: nodes of a checkpoint or a frozen graph. Only what they need is then judged, and the saver.

    Returns:
        A report with `ok`, `problems` and `notes`, which prints as a table.

    Raises:
        ModelError: the path is none of these, or cannot be read.

    >>> with tf.Graph().as_default() as graph:
    ...     _ = tf.raw_ops.BoostedTreesBucketize(float_values=[[0.5]], bucket_boundaries=[[1.0]])
    >>> path = tf.io.write_graph(graph, ".", "frozen.pb", as_text=False)
    >>> [(problem.op, problem.kind) for problem in dynops.check_model(path).problems]
    [('BoostedTreesBucketize', 'no kernel')]
    """
    with forms.opened(path, with_data=False) as model:
        cutting.cut(model, inputs, outputs)
        found = judgements(model)
    problems, notes = grouped(f for v in found for f in v.problems), grouped(f for v in found for f in v.notes)
    proposed = [] if inputs or outputs or len(found) != 1 else found[0].cuts
    cuts = tuple(cut for cut in proposed if _repairs(path, cut))
    return ModelReport(str(model.location), tf.__version__, not problems, problems, notes, model.form, cuts)


def _repairs(path: paths.PathLike, cut: Cut) -> bool:
    """Whether an upgrade can mend all that is left after the cut."""
    try:
        return all(problem.repairable for problem in check_model(path, inputs=cut.inputs, outputs=cut.outputs).problems)
    except ModelError:
        return False


def _size(graph: Any) -> int:
    return len(graph.node) + sum(len(function.node_def) for function in graph.library.function)


def judgements(model: Model, with_import: bool = True) -> list[Judgement]:
    registry.version()  # takes in the ops of libraries that were loaded meanwhile
    graphs = [
        (file, meta_graph, _size(meta_graph.graph_def)) for file in model.files for meta_graph in file.meta_graphs
    ]
    total, found = sum(size for *_, size in graphs), []
    with Progress(console=Console(stderr=True), disable=total < _SHOW_PROGRESS_FROM) as progress:
        task = progress.add_task("", total=total * (1 + with_import))
        for file, meta_graph, size in graphs:
            with paths.file_errors(file.path):
                progress.update(task, description=f"Reading {total:,} nodes", refresh=True)
                graph = ModelGraph(file, meta_graph)
                faults = [fault for find in kinds.FINDERS for fault in find(graph)]
                progress.advance(task, size)
                if with_import:
                    progress.update(task, description=f"Importing {total:,} nodes", refresh=True)
                    faults += list(importing.refusals(graph, faults))
                    progress.advance(task, size)
            found.append(_judgement(graph, faults))
    return found


def _judgement(graph: ModelGraph, faults: list[Fault]) -> Judgement:
    file, meta_graph = graph.file, graph.meta_graph
    label = file.label + (f"[{','.join(meta_graph.meta_info_def.tags)}] " if len(file.meta_graphs) > 1 else "")
    # What nothing reaches is only a note, unless no loader gets past the notes.
    is_hopeless = {name for fault in faults if not fault.is_reached for name in fault.loaders} == {*graph.loaders}
    # Whatever is in a function for another device is left alone, unless it keeps the function from being built.
    others = graph.walker.for_other_devices() if any(fault.body.function for fault in faults) else set()
    faults = [fault for fault in faults if fault.body.name not in others or fault.stage in (IMPORT, OUTDATED)]
    faults = [fault._replace(location=label + fault.location) for fault in faults] if label else faults
    judgement = Judgement(file, meta_graph, graph.loaders, faults, [], [], [])
    for fault in faults:
        is_problem = fault.loaders and (fault.is_reached or is_hopeless)
        (judgement.problems if is_problem else judgement.notes).append(fault)
    if not graph.is_saved_model:
        hopeless = (fault for fault in judgement.problems if not fault.repair and fault.node is not None)
        names = {fault.node.name for fault in hopeless if not fault.body.function}
        judgement.cuts.extend(cutting.around(graph.top, names, graph.likely_outputs) if names else ())
    return judgement
