"""What TensorFlow itself refuses to import."""

from collections.abc import Iterator

import tensorflow as tf

from dynops._models.faults import EXPORT, IMPORT, OUTDATED, V2, Finding, of_model
from dynops._models.scene import Scene

INVALID = "invalid graph"


def versions(scene: Scene) -> Iterator[Finding]:
    found, ours = scene.meta_graph.graph_def.versions, tf.version.GRAPH_DEF_VERSION
    if found.min_consumer > ours or ours in found.bad_consumers:
        why = f"min_consumer is {found.min_consumer}" if found.min_consumer > ours else "bad_consumers has that"
        detail = f"This TensorFlow reads graphs of version {ours}, but the graph's {why}. Use a later TensorFlow."
        yield of_model("version", detail, "versions", scene.importers)


def find(scene: Scene) -> Iterator[Finding]:
    """In the parts in which no node is known to stop it."""
    known = [found for found in scene.found if found.node is not None and found.fault.stage in (IMPORT, OUTDATED)]
    parts = []
    # The shape of a call is inferred from its function, so what is reached there stops the top level too.
    if not any(f.fault.stage == IMPORT and (f.is_reached or f.body.function is None) for f in known):
        parts.append(("the graph", scene.built.top, scene.importers))
    if V2 in scene.loaders and not any(found.body.function for found in known):
        parts.append(("the functions", scene.built.functions, (V2,)))
    for where, refusal, loaders in parts:
        if isinstance(refusal, str):
            yield of_model(INVALID, f"TensorFlow cannot import it: {refusal}. {EXPORT}.", where, loaders, stage=IMPORT)
