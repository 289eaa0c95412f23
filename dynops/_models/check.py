"""`dynops.check_model`: which faults stop which loader."""

import collections
from collections.abc import Iterable
from typing import Any, NamedTuple

import tensorflow as tf
from rich.console import Console
from rich.progress import Progress

from dynops._models import forms, kinds, paths
from dynops._models.faults import IMPORT, OUTDATED, Finding
from dynops._models.forms import GraphFile, Model
from dynops._models.report import Problem, Report
from dynops._models.scene import Scene
from dynops._schema import registry

_SHOW_PROGRESS_FROM = 20_000  # nodes


class Verdict(NamedTuple):
    """On one meta graph."""

    file: GraphFile
    meta_graph: Any
    loaders: tuple[str, ...]  # all that take its form
    findings: list[Finding]  # in the order in which they were found
    problems: list[Finding]
    notes: list[Finding]


def check_model(path: paths.PathLike) -> Report:
    """Reads a model, without running it, and reports what keeps this TensorFlow's loaders from running it.

    `path` leads to a SavedModel, a serving folder of them, an archive of models, a frozen GraphDef, or a checkpoint.

    Raises:
        ModelError: the path is none of these, or cannot be read.
    """
    with forms.opened(path, with_data=False) as model:
        found = verdicts(model)
    problems, notes = grouped(f for v in found for f in v.problems), grouped(f for v in found for f in v.notes)
    return Report(str(model.location), tf.__version__, not problems, problems, notes, model.form)


def grouped(findings: Iterable[Finding]) -> tuple[Problem, ...]:
    locations = collections.defaultdict(list)
    for fault, location, loaders, *_ in findings:
        locations[fault.op, fault.kind, fault.detail, bool(fault.repair), loaders, fault.option].append(location)
    return tuple(Problem(*key[:4], len(at), tuple(at), *key[4:]) for key, at in sorted(locations.items()))


def _size(graph: Any) -> int:
    return len(graph.node) + sum(len(function.node_def) for function in graph.library.function)


def verdicts(model: Model, with_import: bool = True) -> list[Verdict]:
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
                scene = Scene(file, meta_graph)
                for find in kinds.FINDERS:
                    scene.found += [*find(scene)]
                progress.advance(task, size)
                if with_import:
                    progress.update(task, description=f"Importing {total:,} nodes", refresh=True)
                    scene.found += [*kinds.LAST(scene)]
                    progress.advance(task, size)
            found.append(_verdict(scene))
    return found


def _verdict(scene: Scene) -> Verdict:
    file, meta_graph = scene.file, scene.meta_graph
    label = file.label + (f"[{','.join(meta_graph.meta_info_def.tags)}] " if len(file.meta_graphs) > 1 else "")
    # What nothing reaches is only a note, unless no loader gets past the notes.
    is_hopeless = {name for f in scene.found if not f.is_reached for name in f.loaders} == {*scene.loaders}
    # Whatever is in a function for another device is left alone, unless it keeps the function from being built.
    others = scene.walker.for_other_devices() if any(found.body.function for found in scene.found) else set()
    findings = [f for f in scene.found if f.body.name not in others or f.fault.stage in (IMPORT, OUTDATED)]
    findings = [f._replace(location=label + f.location) for f in findings] if label else findings
    verdict = Verdict(file, meta_graph, scene.loaders, findings, [], [])
    for finding in findings:
        is_problem = finding.loaders and (finding.is_reached or is_hopeless)
        (verdict.problems if is_problem else verdict.notes).append(finding)
    return verdict
