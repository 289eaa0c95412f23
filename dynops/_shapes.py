"""An op's own shape function, run on a node in a graph that is then thrown away."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from dynops import _spec, _text, _tf
from dynops._errors import ShapeError
from dynops._plan import Plan
from dynops._rules import Shape


def static(value: Any) -> Shape:
    """What is known of the shape of a tensor, a variable or a TensorSpec."""
    shape = getattr(value, "shape", None)
    return None if shape is None or getattr(shape, "rank", 0) is None else tuple(shape)


def infer(plan: Plan, shapes: Sequence[Shape], constants: Sequence[Any] = ()) -> list[tf.TensorShape]:
    """The shapes of the flat outputs. `constants` may give a TensorProto, or None, for each input."""
    graph = tf.Graph()
    inputs = []
    for index, (shape, dtype, member) in enumerate(zip(shapes, plan.dtypes, plan.members)):
        attrs = {"dtype": _tf.AttrValue(type=dtype.as_datatype_enum)}
        if constants and constants[index] is not None:
            source, attrs["value"] = "Const", _tf.AttrValue(tensor=constants[index])
        else:
            source = "VariableV2" if member.arg.is_ref else "Placeholder"
            attrs["shape"] = _tf.AttrValue(shape=tf.TensorShape(shape).as_proto())
        inputs += graph._create_op_internal(source, [], name=f"input_{index}", attrs=attrs).outputs
    try:
        node = graph._create_op_internal(plan.spec.name, inputs, name="node", attrs=plan.protos)
    except ValueError as error:
        raise refusal(plan, shapes, error) from None
    return [output.shape for output in node.outputs]


def refusal(plan: Plan, shapes: Sequence[Shape], error: Exception) -> ShapeError:
    """Rewords the complaint of a shape function, which names no argument and quotes the whole node."""
    reason = _text.clip(str(error).partition(" for '{{node")[0], 240).rstrip(".")
    found = []
    for arg, shape in zip(plan.spec.inputs, _spec.group(plan.inputs, shapes)):
        shown = [show(item) for item in (shape[:4] if arg.is_list else [shape])]
        if shown:
            found.append(f"'{arg.keyword}' {' '.join(shown)}{' ...' if arg.is_list and len(shape) > 4 else ''}")
    inputs = f" Shapes: {_text.clip(', '.join(found), 240)}." if found else ""
    return ShapeError(f"{plan.spec.name}: {_text.printable(reason)}.{inputs}")


def show(shape: Shape) -> str:
    return "<unknown>" if shape is None else str(list(shape))
