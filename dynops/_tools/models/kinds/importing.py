"""What TensorFlow itself refuses to import."""

from collections.abc import Iterator

import tensorflow as tf

from dynops._tools.models.faults import EXPORT, IMPORT, OUTDATED, V2, Fault, of_model
from dynops._tools.models.model_graph import ModelGraph

INVALID = "invalid graph"


def find(graph: ModelGraph) -> Iterator[Fault]:
    found, ours = graph.meta_graph.graph_def.versions, tf.version.GRAPH_DEF_VERSION
    if found.min_consumer > ours or ours in found.bad_consumers:
        why = f"min_consumer is {found.min_consumer}" if found.min_consumer > ours else "bad_consumers has that"
        detail = f"This TensorFlow reads graphs of version {ours}, but the graph's {why}. Use a later TensorFlow."
        yield of_model("version", detail, "versions", graph.importers)


def refusals(graph: ModelGraph, faults: list[Fault]) -> Iterator[Fault]:
    """This is slow, so it comes last, and skips the parts that other faults are known to keep from being built."""
    known = [fault for fault in faults if fault.node is not None and fault.stage in (IMPORT, OUTDATED)]
    parts = []
    # The shape of a call is inferred from its function, so what is reached there stops the top level too.
    if not any(f.stage == IMPORT and (f.is_reached or f.body.function is None) for f in known):
        parts.append(("the graph", graph.built.top, graph.importers))
    if V2 in graph.loaders and not any(found.body.function for found in known):
        parts.append(("the functions", graph.built.functions, (V2,)))
    for where, refusal, loaders in parts:
        if isinstance(refusal, str):
            yield of_model(INVALID, f"TensorFlow cannot import it: {refusal}. {EXPORT}.", where, loaders, stage=IMPORT)
