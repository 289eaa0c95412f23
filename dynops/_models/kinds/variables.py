"""Variables that are missing, or that the checkpoint has with another dtype or shape. Only its index is read."""

import itertools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from dynops import _text
from dynops._models import graphs
from dynops._models.faults import Finding, of_model
from dynops._models.graphs import Body
from dynops._models.scene import Scene
from dynops._schema import records

_SHARD = re.compile(r".*\.data-\d+-of-(\d+)")


class _Wanted(NamedTuple):
    key: str
    dtype: int
    shape: tf.TensorShape


def find(scene: Scene) -> Iterator[Finding]:
    prefix, meta_graph = scene.file.checkpoint, scene.meta_graph
    if not (prefix and (meta_graph.saver_def.restore_op_name or meta_graph.HasField("object_graph_def"))):
        return
    wanted = list(_wanted(scene))
    try:
        reader = tf.compat.v1.train.NewCheckpointReader(os.fsencode(prefix))
        shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
        cause = _missing(prefix, wanted, shapes, dtypes)
    except tf.errors.NotFoundError:
        cause = f"Its variables are missing: there is no {prefix.name}.index."
    except tf.errors.OpError:
        cause = f"The index of its variables, {prefix.name}.index, is truncated or corrupt."
    if cause:
        yield of_model("missing variables", f"{cause} Copy the whole folder again.", "variables", scene.loaders)
        return
    others = []
    for key, dtype, shape in wanted:
        if dtypes[key].as_datatype_enum != dtype:
            others.append(f"{_text.brief(key)} has the dtype {dtypes[key].name}, not {tf.as_dtype(dtype).name}")
        elif not shape.is_compatible_with(shapes[key]):
            others.append(f"{_text.brief(key)} has the shape {shapes[key]}, not {shape.as_list()}")
    if others:
        detail = f"In its checkpoint, {_text.listing(others, 'and', 3)}. Use the variables that were saved with it."
        yield of_model("other variables", detail, "variables", scene.loaders)


def _wanted(scene: Scene) -> Iterator[_Wanted]:
    """What the restore op reads. Initializers may read other checkpoints, but no loader runs those."""
    walker = scene.walker
    reach = walker.reach(walker.restore_op())
    shapes = {}  # of the variables, by the output that is assigned to each
    for body, node in scene.nodes(lambda known: known.assigns):
        if (body.name, node.name) in reach and len(node.input) > 1:
            variable, value = walker.origin(body, node.input[0])[1], walker.unchanged(body, node.input[1])
            takes_any = records.of(node.op).models.assigns == "validate_shape" and not _flag(node, "validate_shape")
            if variable is not None and "shape" in variable.attr and not takes_any:
                shapes[body.name, graphs.source(value), graphs.position(body, value)] = _shape_of(variable)
    for body, node in scene.nodes(lambda known: known.restores):
        if (body.name, node.name) in reach and len(node.input) > 2 and "dtypes" in node.attr:
            keys, slices = (_strings(body, tensor) for tensor in node.input[1:3])
            for at, (key, part, dtype) in enumerate(zip(keys, slices, node.attr["dtypes"].list.type)):
                # A slice is written as the whole shape, then the part: "10 4 0,5:-".
                whole = [*map(int, itertools.takewhile(str.isdecimal, part.split()[:-1]))]
                shape = tf.TensorShape(whole) if part else shapes.get((body.name, node.name, at), tf.TensorShape(None))
                yield _Wanted(key, dtype, shape)


def _flag(node: Any, name: str) -> bool:
    return name not in node.attr or bool(node.attr[name].b)


def _shape_of(variable: Any) -> tf.TensorShape:
    shape = tf.TensorShape(variable.attr["shape"].shape)
    return tf.TensorShape(None) if shape.rank == 0 and records.of(variable.op).models.may_hide_shape else shape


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
