"""Variables that are missing, or that the checkpoint has with another dtype or shape. Only its index is read."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core import _text
from dynops._core._tf import NodeDef
from dynops._tools.models import graphs, paths
from dynops._tools.models.faults import Fault, of_model
from dynops._tools.models.graphs import Body
from dynops._tools.models.model_graph import ModelGraph

_SHARD = re.compile(r".*\.data-\d+-of-(\d+)")


class _Wanted(NamedTuple):
    key: str
    dtype: int
    shape: tf.TensorShape


def find(graph: ModelGraph) -> Iterator[Fault]:
    prefix = graph.file.checkpoint
    if not (prefix and graph.has_variables):
        return
    wanted = list(_wanted(graph, graph.walker.restore_op()))
    try:
        shapes, dtypes = _index(prefix)
        cause = _missing(prefix, wanted, shapes, dtypes)
    except tf.errors.NotFoundError:
        cause = f"Its variables are missing: there is no {prefix.name}.index."
    except (tf.errors.OpError, UnicodeDecodeError):
        cause = f"The index of its variables, {prefix.name}.index, is truncated or corrupt."
    if cause:
        yield of_model("missing variables", f"{cause} Copy the whole folder again.", "variables", graph.loaders)
        return
    others = []
    for key, dtype, shape in wanted:
        if dtypes[key].as_datatype_enum != dtype:
            others.append(f"{_text.brief(key)} has the dtype {dtypes[key].name}, not {tf.as_dtype(dtype).name}")
        elif not shape.is_compatible_with(shapes[key]):
            others.append(f"{_text.brief(key)} has the shape {shapes[key]}, not {shape.as_list()}")
    if others:
        detail = f"In its checkpoint, {_text.listing(others, 'and', 3)}. Use the variables that were saved with it."
        # A session assigns any shape to a resource variable, and fails only when it computes with that.
        is_seen = any(graph.nodes(["Assign"])) or any(dtypes[key] != dtype for key, dtype, _ in wanted)
        at_load = tuple(loader for loader in graph.loaders if is_seen or loader not in graph.importers)
        yield of_model("other variables", detail, "variables", graph.loaders, at_load=at_load)


def _index(prefix: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The shapes and the dtypes in a checkpoint, by key."""
    with paths.under_a_plain_name(prefix) as plain:
        reader = tf.compat.v1.train.NewCheckpointReader(str(plain))
        return reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()


def stored_keys(graph: ModelGraph) -> set[str] | None:
    """Those of the graph's checkpoint. None if it has none that can be read."""
    with contextlib.suppress(tf.errors.OpError, UnicodeDecodeError):
        return set(_index(graph.file.checkpoint)[0]) if graph.file.checkpoint else None
    return None


def restored_keys(graph: ModelGraph, restore_op: str) -> set[str]:
    return {wanted.key for wanted in _wanted(graph, {restore_op})}


def _wanted(graph: ModelGraph, restore_op: set[str]) -> Iterator[_Wanted]:
    """What a restore op reads. Initializers may read other checkpoints, but no loader runs those."""
    walker = graph.walker
    reach = walker.reach(restore_op)
    shapes = {}  # of the variables, by the output that is assigned to each
    for body, node in graph.nodes(graphs.ASSIGNS):
        if (body.name, node.name) in reach and len(node.input) > 1:
            variable, value = walker.origin(body, node.input[0])[1], walker.unchanged(body, node.input[1])
            takes_any = node.op == "Assign" and not _flag(node, "validate_shape")
            if variable is not None and "shape" in variable.attr and not takes_any:
                shapes[body.name, graphs.source(value), graphs.position(body, value)] = _shape_of(variable)
    for body, node in graph.nodes(["RestoreV2"]):
        if (body.name, node.name) in reach and len(node.input) > 2 and "dtypes" in node.attr:
            keys, slices = (_strings(body, tensor) for tensor in node.input[1:3])
            for at, (key, part, dtype) in enumerate(zip(keys, slices, node.attr["dtypes"].list.type)):
                # A slice is written as the whole shape, then the part: "10 4 0,5:-".
                whole = [*map(int, itertools.takewhile(str.isdecimal, part.split()[:-1]))]
                shape = tf.TensorShape(whole) if part else shapes.get((body.name, node.name, at), tf.TensorShape(None))
                yield _Wanted(key, dtype, shape)


def _flag(node: NodeDef, name: str) -> bool:
    return name not in node.attr or bool(node.attr[name].b)


def _shape_of(variable: Any) -> tf.TensorShape:
    shape = tf.TensorShape(variable.attr["shape"].shape)
    is_unknown = shape.rank == 0 and variable.op == "Variable"  # it writes an unknown shape as a scalar's
    return tf.TensorShape(None) if is_unknown else shape


def _strings(body: Body, tensor: str) -> list[str]:
    node = body.nodes.get(graphs.source(tensor))
    return graphs.strings(node) if node is not None else []


def _missing(prefix: Path, wanted: list[_Wanted], shapes: dict[str, Any], dtypes: dict[str, Any]) -> str | None:
    if absent := sorted({item.key for item in wanted} - shapes.keys()):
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
