"""Signatures that no loader can serve."""

from collections.abc import Iterator

from dynops._core import _text
from dynops._core.schema import registry
from dynops._tools.models import graphs
from dynops._tools.models.faults import V2, Fault, of_model
from dynops._tools.models.model_graph import ModelGraph


def find(graph: ModelGraph) -> Iterator[Fault]:
    if not graph.is_saved_model:
        return
    top, loaders = graph.top.nodes, graph.importers
    at_load = (V2,) if V2 in loaders else ()  # it makes a function of each signature
    assets = {graphs.source(asset.tensor_info.name) for asset in graphs.assets(graph.meta_graph)}
    for key, (fetched, fed) in graph.walker.signatures().items():
        where = f"signature {key}"
        for name in sorted((fetched | fed) - top.keys()):
            detail = f"It names the node {_text.brief(name)}, which the graph lacks. Export the model again."
            yield of_model("signature", detail, where, loaders, at_load=at_load)
        for name in (name for owner, name in graph.by_signature[key] if not owner and name not in assets):
            if top[name].op in graphs.PLACEHOLDERS:
                detail = f"It needs the placeholder {_text.brief(name)}. Export it with that as an input."
                yield of_model("signature", detail, where, loaders, at_load=at_load)
        outputs = graph.meta_graph.signature_def[key].outputs.values()
        for tensor in (name for info in outputs for name in graphs.tensor_names(info)):
            node = top.get(graphs.source(tensor))
            spec = node and registry.known(node.op)
            if V2 in loaders and spec and spec.outputs and all(arg.is_ref for arg in spec.outputs):
                detail = f"Its output {_text.brief(tensor)} is a reference. Export tf.identity of it instead."
                yield of_model("reference output", detail, where, (V2,))
