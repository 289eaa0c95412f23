"""An op's own shape function, run on a node in a graph that is then thrown away."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._errors import ShapeError
from dynops._core.check.node import Node
from dynops._core.schema.spec import Shape, group, show_shape

_QUOTED_NODE = re.compile(r" for '\{\{node.*", re.DOTALL)


class Known(NamedTuple):
    """What a shape function may read of one input, or tells of one output."""

    shape: Shape
    constant: Any = None  # a TensorProto
    handle_data: Any = None


def static(value: Any) -> Shape:
    """What is known of the shape of a tensor, a variable or a TensorSpec."""
    shape = getattr(value, "shape", None)
    if isinstance(shape, tf.TensorShape):
        return None if shape.rank is None else tuple(shape.as_list())
    return None if shape is None else tuple(shape)


def infer(node: Node, known: Sequence[Known]) -> list[Known]:
    """What the shape function tells of the flat outputs."""
    graph = tf.Graph()
    inputs = []
    for index, (item, dtype, (arg, _)) in enumerate(zip(known, node.dtypes, node.places)):
        attrs = {"dtype": _tf.AttrValue(type=dtype.as_datatype_enum)}
        if item.constant is not None:
            source, attrs["value"] = "Const", _tf.AttrValue(tensor=item.constant)
        else:
            source = "VariableV2" if arg.is_ref else "Placeholder"
            attrs["shape"] = _tf.AttrValue(shape=tf.TensorShape(item.shape).as_proto())
        inputs += _tf.add_op(graph, source, [], f"input_{index}", attrs).outputs
        if item.handle_data is not None:
            _tf.set_handle_data(inputs[-1], item.handle_data)
    try:
        added = _tf.add_op(graph, node.spec.name, inputs, "node", node.protos)
    except ValueError as error:
        raise refusal(node, [item.shape for item in known], error) from None
    return [Known(static(y), None, _tf.handle_data(y) if y.dtype == tf.variant else None) for y in added.outputs]


def refusal(node: Node, shapes: Sequence[Shape], error: Exception) -> ShapeError:
    """Rewords the complaint of a shape function, which names no argument and quotes the whole node."""
    reason = _text.clip(_QUOTED_NODE.sub("", str(error)), 240).rstrip(".")
    inputs = listed(node, list(map(show_shape, shapes)))
    return ShapeError(f"{node.spec.name}: {_text.printable(reason)}.{inputs and f' Shapes: {inputs}.'}")


def listed(node: Node, descriptions: Sequence[str]) -> str:
    """Each input by name, with the descriptions of its first few tensors."""
    found = []
    for arg, shown in zip(node.spec.inputs, group(node.inputs, descriptions)):
        if arg.is_list:
            shown = " ".join(shown[:4]) + (" ..." if len(shown) > 4 else "")
        if shown:
            found.append(f"'{arg.keyword}' {shown}")
    return _text.clip(", ".join(found), 300)


def of_variable(value: Any) -> tuple[Shape, tf.DType | None]:
    """What is known of the shape and the dtype of a variable, or of the one behind a handle."""
    if not isinstance(value, tf.Tensor):
        dtype = tf.as_dtype(value.dtype)
        return (None, None) if dtype == tf.resource else (static(value), dtype)
    data = _tf.handle_data(value)
    if data is None or not data.shape_and_type:
        return None, None
    held = data.shape_and_type[0]
    return static(tf.TensorSpec(held.shape)), tf.as_dtype(held.dtype) if held.dtype else None
