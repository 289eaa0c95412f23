"""`inputs=` and `outputs=`: a checkpoint or a frozen graph, cut down to what some of its nodes need."""

from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._errors import ModelError
from dynops._core.schema import registry
from dynops._tools.models import dropping, forms, graphs, imported
from dynops._tools.models.faults import Fault
from dynops._tools.models.forms import GraphFile, Model
from dynops._tools.models.graphs import Body
from dynops._tools.models.paths import error
from dynops._tools.models.report import Cut

_MOST_NAMED = 16  # nodes in a cut that is proposed

Names = str | Iterable[str]


def cut(model: Model, inputs: Names, outputs: Names) -> list[Fault]:
    """Changes the model's graphs in memory. Returns what was taken away."""
    fed, fetched = _names("inputs", inputs), _names("outputs", outputs)
    if not (fed or fetched):
        return []
    if not fetched:
        raise ModelError("With inputs (--input), name the outputs too (--output).")
    files = [file for file in model.files if file.form != forms.SAVED_MODEL]
    if not files:
        raise error(
            str(model.location), "inputs and outputs are for checkpoints and frozen graphs; this has signatures"
        )
    detail = "The outputs do not need it."
    lost = [file.label + name for file in files for name in _cut(file, fed, fetched)]
    return [Fault("", "not needed", detail, option="outputs", location=location) for location in lost]


def around(top: Body, faulty: set[str], results: set[str]) -> list[Cut]:
    """The cuts that keep what comes after some nodes, and what comes before them. The first keeps more."""
    reads = {name: [*map(graphs.source, graphs.data_inputs(node))] for name, node in top.nodes.items()}
    readers = graphs.readers(top)
    spoilt, feeding = graphs.closure(faulty, readers), graphs.closure(faulty, reads)
    fed = graphs.closure((name for name, node in top.nodes.items() if node.op.startswith("Placeholder")), readers)

    # Nodes that lie between two faulty ones are lost either way.
    later = graphs.closure(results - feeding, reads, but=faulty)
    last = {source for name in later for source in reads.get(name, ()) if source in faulty}
    after = Cut(tuple(sorted(last)), tuple(sorted(results - feeding)))
    first = {source for name in faulty for source in reads[name] if source in fed - spoilt and reads[source]}
    before = Cut((), tuple(sorted(first | (results - spoilt))))

    def size(cut: Cut) -> int:
        return len(graphs.closure(cut.outputs, reads, but=cut.inputs))

    cuts = (
        cut
        for cut in dict.fromkeys([after, before])
        if len(cut.outputs) > 0 and len(cut.inputs + cut.outputs) <= _MOST_NAMED
    )
    return sorted(cuts, key=size, reverse=True)


def _names(what: str, given: Any) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    if not all(isinstance(name, str) for name in names):
        raise ModelError(f"'{what}' must be the names of nodes, not {_text.brief(given)}.")
    return names


def _cut(file: GraphFile, fed: list[str], fetched: list[str]) -> list[str]:
    meta_graph = file.proto
    bodies = graphs.bodies(meta_graph.graph_def)
    top = bodies[""]
    for name in map(graphs.source, (*fed, *fetched)):
        if name not in top.nodes:
            hint = _text.suggestion(name, top.nodes).rstrip("?")
            raise error(file.path, f"there is no node {_text.brief(name)}{hint and f'.{hint}'}")
    inputs, file.outputs = set(map(graphs.source, fed)), tuple(map(graphs.source, fetched))
    kept = _needed(meta_graph, top, inputs, file.outputs)
    used = {name for kept_name in kept - inputs for name in graphs.calls(top.nodes[kept_name])}
    functions = graphs.closure(used, _functions_called(meta_graph.graph_def.library))

    built = imported.Built(meta_graph.graph_def)
    readers = [top.nodes[name] for name in kept - inputs]
    placeholders = {
        name: _placeholders(file, top, built, name, readers, [*fed, *fetched]) for name in sorted(inputs & kept)
    }
    for name, (first, *others) in placeholders.items():
        top.nodes[name].CopyFrom(first)
        meta_graph.graph_def.node.extend(others)
    file.is_changed = True
    return dropping.remove(meta_graph, top.nodes.keys() - kept, bodies.keys() - functions - {""})


def _functions_called(library: Any) -> dict[str, set[str]]:
    called = graphs.calls_by_function(library)
    for entry in library.gradient:
        called.setdefault(entry.function_name, set()).add(entry.gradient_func)
    return called


def _needed(meta_graph: _tf.MetaGraphDef, top: Body, inputs: set[str], outputs: Iterable[str]) -> set[str]:
    """The outputs and the saver with all that they read, what fills their tables and queues, and their initializers."""
    reads = {name: [*map(graphs.source, node.input)] for name, node in top.nodes.items() if name not in inputs}
    initializers = {}
    for name, node in top.nodes.items():
        spec = registry.known(node.op)
        if node.op in graphs.ASSIGNS and node.input and name == f"{graphs.source(node.input[0])}/Assign":
            initializers[graphs.source(node.input[0])] = name
        elif spec and not spec.outputs and name not in inputs:
            for handle in filter(lambda source: _is_shared_state(top.nodes.get(source)), reads[name]):
                reads.setdefault(handle, []).extend([] if handle in inputs else [name])
    saver = meta_graph.saver_def
    roots = (*outputs, *map(graphs.source, (saver.restore_op_name, saver.save_tensor_name, saver.filename_tensor_name)))
    kept = graphs.closure(roots, reads)
    for variable in sorted((kept - inputs) & initializers.keys()):
        own = graphs.closure([initializers[variable]], reads, but=kept)
        if all(name in top.nodes and name not in inputs and registry.known(top.nodes[name].op) for name in own):
            kept |= own
    return kept & top.nodes.keys()


def _is_shared_state(node: _tf.NodeDef) -> bool:
    """Whether it is a table, a queue or an iterator, which other nodes fill."""
    spec = registry.known(node.op) if node is not None and node.op not in graphs.VARIABLES else None
    return bool(spec and spec.is_stateful and any(arg.is_ref or arg.dtype == tf.resource for arg in spec.outputs))


def _placeholders(
    file: GraphFile, top: Body, built: imported.Built, name: str, readers: list[Any], named: list[str]
) -> list[Any]:
    """What takes an input node's place, first, and any further nodes. Each of its outputs keeps its name."""
    node = top.nodes[name]
    dtypes: dict[int, Any] = {at: dtype for at, (_, dtype) in enumerate(graphs.flat_args(node, "outputs"))}
    wanted = {graphs.position(top, tensor) for tensor in named if graphs.source(tensor) == name}
    for reader in readers:
        taken = [dtype for _, dtype in graphs.flat_args(reader, "inputs")]
        for at, tensor in enumerate(graphs.data_inputs(reader)):
            if graphs.source(tensor) == name:
                wanted.add(position := graphs.position(top, tensor))
                dtypes[position] = dtypes.get(position) or (taken[at] if at < len(taken) else None)

    def placeholder(own_name: str, position: int) -> Any:
        if dtypes.get(position) is None and position in wanted:
            raise error(file.path, f"nothing tells the dtype of the input '{name}:{position}'")
        tensor = f"{name}:{position}"
        recorded = graphs.recorded_shape(top, tensor)
        shape = tf.TensorShape(built.shape(top, tensor) if recorded is None else recorded)
        dtype = _tf.AttrValue(type=(dtypes.get(position) or tf.float32).base_dtype.as_datatype_enum)
        attrs = {"dtype": dtype, "shape": _tf.AttrValue(shape=shape.as_proto())}
        return _tf.NodeDef(name=own_name, op="Placeholder", attr=attrs)

    if node.op == "Placeholder":
        return [_tf.NodeDef(name=name, op=node.op, attr=node.attr, device=node.device)]
    if max(wanted) == 0:
        return [placeholder(name, 0)]
    parts = [placeholder(f"{name}/dynops_input_{position}", position) for position in range(max(wanted) + 1)]
    types = _tf.AttrValue(list={"type": [part.attr["dtype"].type for part in parts]})
    return [_tf.NodeDef(name=name, op="IdentityN", input=[part.name for part in parts], attr={"T": types}), *parts]
