"""The faults of a model as a whole: its versions, its files, its objects and its signatures."""

import importlib.util
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from dynops import _text
from dynops._models import forms, graphs
from dynops._models.faults import V1, V2, Fault, Finding
from dynops._models.forms import GraphFile
from dynops._models.graphs import Reach, Walker
from dynops._schema import records, registry

_SHARD = re.compile(r".*\.data-\d+-of-(\d+)")


def _finding(kind: str, detail: str, location: str, loaders: tuple[str, ...], **options: Any) -> Finding:
    return Finding(Fault("", kind, detail, option=options.pop("option", "")), location, loaders, **options)


def versions(meta_graph: Any, importers: tuple[str, ...]) -> Iterator[Finding]:
    """`importers` are the loaders that import the top-level graph."""
    found, ours = meta_graph.graph_def.versions, tf.version.GRAPH_DEF_VERSION
    if found.min_consumer > ours or ours in found.bad_consumers:
        why = f"min_consumer is {found.min_consumer}" if found.min_consumer > ours else "bad_consumers has that"
        detail = f"This TensorFlow reads graphs of version {ours}, but the graph's {why}. Use a later TensorFlow."
        yield _finding("version", detail, "versions", importers)


def optimizer_slots(meta_graph: Any) -> Iterator[Finding]:
    """The loader asks an optimizer to make its slots, but revives one only if Keras 2 is there."""
    has_keras_2 = importlib.util.find_spec("tf_keras") is not None
    for number, item in enumerate(meta_graph.object_graph_def.nodes):
        if item.slot_variables and not (has_keras_2 and item.user_object.identifier == "optimizer"):
            detail = (
                "Its optimizer has slot variables, on which loading fails with \"no attribute 'add_slot'\". "
                "Serving needs none of them. To train on, install tf_keras."
            )
            remove = lambda item=item: item.ClearField("slot_variables")  # noqa: E731
            yield _finding("optimizer slots", detail, f"object {number}", (V2,), option="drop_optimizer", remove=remove)


def signatures(
    meta_graph: Any, walker: Walker, reaches: dict[str, Reach], loaders: tuple[str, ...]
) -> Iterator[Finding]:
    """`loaders` are those that run the signatures' nodes."""
    top = walker.bodies[""].nodes
    assets = {graphs.source(asset.tensor_info.name) for asset in _assets(meta_graph)}
    for key, (fetched, fed) in walker.signatures().items():
        where = f"signature {key}"
        for name in sorted((fetched | fed) - top.keys()):
            detail = f"It names the node {_text.brief(name)}, which the graph lacks. Export the model again."
            yield _finding("signature", detail, where, loaders)
        for name in (name for owner, name in reaches[key] if not owner and name not in assets):
            if records.of(top[name].op).models.must_be_fed:
                detail = f"It needs the placeholder {_text.brief(name)}. Export it with that as an input."
                yield _finding("signature", detail, where, loaders)
        for tensor in (
            name for info in meta_graph.signature_def[key].outputs.values() for name in graphs.tensor_names(info)
        ):
            node = top.get(graphs.source(tensor))
            spec = node and registry.known(node.op)
            if V2 in loaders and spec and spec.outputs and all(arg.is_ref for arg in spec.outputs):
                detail = f"Its output {_text.brief(tensor)} is a reference. Export tf.identity of it instead."
                yield _finding("reference output", detail, where, (V2,))


def _assets(meta_graph: Any) -> list[Any]:
    found = list(meta_graph.asset_file_def)
    if not found and "saved_model_assets" in meta_graph.collection_def:
        kind = type(tf.compat.v1.MetaGraphDef().asset_file_def.add())
        found = [kind.FromString(item.value) for item in meta_graph.collection_def["saved_model_assets"].any_list.value]
    return found


def files(
    file: GraphFile, meta_graph: Any, walker: Walker, reach: Reach, loaders: tuple[str, ...]
) -> Iterator[Finding]:
    """Missing variables and assets. The checkpoint's index is read, and none of its data."""
    reached = [(walker.bodies[owner], walker.bodies[owner].nodes[name]) for owner, name in reach]
    if file.form == forms.SAVED_MODEL:
        is_read = any(records.of(node.op).models.reads_files for _, node in reached)
        for asset in _assets(meta_graph):
            if not os.path.exists(file.path.parent / "assets" / asset.filename):
                detail = f"The file {_text.brief(asset.filename)} is not among its assets. Copy the whole folder."
                yield _finding("missing asset", detail, "assets", loaders if is_read else ())
    if file.checkpoint and (meta_graph.saver_def.restore_op_name or meta_graph.HasField("object_graph_def")):
        wanted = {key for body, node in reached for key in _restored_keys(body, node)}
        if cause := _checkpoint_fault(file.checkpoint, wanted):
            yield _finding("missing variables", f"{cause} Copy the whole folder again.", "variables", loaders)


def _restored_keys(body: graphs.Body, node: Any) -> list[str]:
    position = records.of(node.op).models.restored_keys
    names = body.nodes.get(graphs.source(node.input[position])) if 0 < position < len(node.input) else None
    if names is None or "value" not in names.attr:
        return []
    return [key.decode(errors="replace") for key in names.attr["value"].tensor.string_val]


def _checkpoint_fault(prefix: Path, wanted: set[str]) -> str | None:
    try:
        reader = tf.compat.v1.train.NewCheckpointReader(os.fsencode(prefix))
    except tf.errors.NotFoundError:
        return f"Its variables are missing: there is no {prefix.name}.index."
    except tf.errors.OpError:
        return f"The index of its variables, {prefix.name}.index, is truncated or corrupt."
    shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
    if absent := sorted(wanted - shapes.keys()):
        return f"Its variables lack {_text.listing(map(_text.brief, absent), 'and', 3)}."
    if not prefix.with_name(f"{prefix.name}.index").exists():
        return None  # the oldest format has one file
    shards = [path for path in prefix.parent.iterdir() if path.name.startswith(f"{prefix.name}.data-")]
    counts = {int(found[1]) for path in shards if (found := _SHARD.fullmatch(path.name))}
    if not counts or len(shards) < min(counts):
        return f"Its variables are missing: not all of the files {prefix.name}.data-* are there."
    # Strings and variants take a byte each, at least.
    needed = sum(math.prod(shapes[key]) * (dtypes[key].size if dtypes[key].is_numeric else 1) for key in shapes)
    if sum(path.stat().st_size for path in shards) < needed:
        return f"Its variables are truncated: the files {prefix.name}.data-* are smaller than the index says."
    return None


def importers(file: GraphFile, meta_graph: Any) -> tuple[str, ...]:
    """The loaders that import the top-level graph. With an object graph, tf.saved_model.load needs only functions."""
    if file.form == forms.SAVED_MODEL:
        return (V1,) if meta_graph.HasField("object_graph_def") else (V2, V1)
    return ("tf.import_graph_def",) if file.form == forms.FROZEN else ("tf.compat.v1.train.import_meta_graph",)
