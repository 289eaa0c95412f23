"""Ops whose attrs hold functions or constants, from which builders read dtypes."""

import functools
import operator
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._errors import DTypeError
from dynops._core.check.node import Node
from dynops._core.schema.records import Builders, Callee
from dynops._oplib.builds import scalars
from dynops._oplib.entry import library
from dynops._oplib.gradient_kit import give, with_control_flow
from dynops._repairs import gradients
from dynops._repairs.gradients import Upstream
from dynops._repairs.graph_facts import before_identities
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import Registered
from dynops._repairs.terms.term import Term
from dynops._repairs.terms.vocabulary import attr, least, rank, result_shape, when

_BRANCH = Callee("input", "Tout")

library("If StatelessIf").add(Builders(callees={"then_branch": _BRANCH, "else_branch": _BRANCH}))
library("Case StatelessCase").add(Builders(callees={"branches": _BRANCH}))
library("While StatelessWhile").add(
    Builders(
        callees={"cond": Callee("input"), "body": Callee("input", "T", feeds="input")},
        elements=lambda call: call.spec("input"),  # without output_shapes, a graph takes the first state's for the last
    )
)
library("For").add(
    Builders(callees={"body": Callee("input", "T", lambda call: [tf.TensorSpec([], tf.int32)], "input")})
)
library("PartitionedCall StatefulPartitionedCall").add(Builders(callees={"f": Callee("args", "Tout")}))
library("Const HostConst").add(Builders(typed_by={"value": "dtype"}))
scalars("RemoteCall", "target")

_TRUTHS = (tf.bool, tf.int8, tf.int16, tf.int32, tf.int64, tf.uint8, tf.float32, tf.float64, tf.string)
library("If StatelessIf").require(
    when(rank("cond") == 0, functools.reduce(operator.or_, (attr("Tcond") == dtype for dtype in _TRUTHS))),
    why="The kernel ends the process on any other.",
    wording=f"a scalar 'cond' must be of {_text.listing(dtype.name for dtype in _TRUTHS)}",
    error=DTypeError,
)
library("While StatelessWhile").require(
    least(result_shape("cond")) <= 0,
    why="Any other tensor counts as true while it has elements, so the loop would never end.",
    wording="'cond' must return a scalar",
)


def _called(function: Any, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    """A function's gradient must know the variable behind each handle, which a TensorSpec does not tell."""
    for given, placeholder in zip(inputs, function.inputs):
        if given.dtype == tf.resource and (data := _tf.handle_data(given)):
            for tensor in (placeholder, *(y for y in function.outputs if before_identities(y) is placeholder)):
                _tf.set_handle_data(tensor, data)
    return [tensor for tensor in tf.nest.flatten(_tf.call_flat(function, inputs), True) if tensor is not None]


def _is_true(condition: tf.Tensor) -> tf.Tensor:
    """As the kernels read it: a scalar by its value, and any other tensor by whether it has elements."""
    return tf.raw_ops.ToBool(input=condition)


def _if(node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    then, otherwise = node.attrs["then_branch"], node.attrs["else_branch"]
    return tf.nest.flatten(
        tf.cond(_is_true(inputs[0]), lambda: _called(then, inputs[1:]), lambda: _called(otherwise, inputs[1:]))
    )


def _case(node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    branches = [lambda branch=branch: _called(branch, inputs[1:]) for branch in node.attrs["branches"]]
    return tf.nest.flatten(tf.switch_case(inputs[0], branches))


def _while(node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    body = node.attrs["body"]
    shapes = [given.shape.most_specific_compatible_shape(made.shape) for given, made in zip(inputs, body.outputs)]
    goes_on, step = (
        (lambda *state: _is_true(_called(node.attrs["cond"], [*state])[0])),
        (lambda *state: _called(body, [*state])),
    )
    return tf.nest.flatten(tf.while_loop(goes_on, step, inputs, None if tf.executing_eagerly() else shapes))


def _has_effects(function: Any) -> bool:
    graph = function.graph.as_graph_def()
    nodes = [*graph.node, *(node for called in graph.library.function for node in called.node_def)]
    definitions = (_tf.get_op_def(node.op) for node in nodes if node.op != "Assert")
    return any(each.is_stateful and not any(a.type == "func" for a in each.attr) for each in definitions if each)


def _give(ops: str, body: Any, *attrs: str, when: Term | None = None) -> None:
    """An eager tape follows the functions as they run. In a graph, the gradient runs those in `attrs` a second time."""

    def function(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
        if any(map(_has_effects, tf.nest.flatten([call.node.attrs[name] for name in attrs]))):
            raise LookupError(
                f"{call.node.spec.name} has no gradient in a graph, since its functions are stateful and so cannot "
                "run twice. Use tf.cond or tf.while_loop."
            )
        return with_control_flow(gradients.through(lambda again: body(again.node, again.inputs)), call, upstream)

    give(
        ops,
        function if attrs else gradients.registered,
        when=when,
        on_eager_tapes=body,
        registered=Registered.RAISES if attrs else Registered.RIGHT,
    )


_give("If StatelessIf", _if, "then_branch", "else_branch", when=attr("Tcond") != tf.bool)
_give("If StatelessIf", _if)
_give("Case StatelessCase", _case)
_give("While StatelessWhile", _while, "cond", "body")


def _first(node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    """Eagerly every input is there."""
    return [tf.identity(inputs[0]), tf.constant(0)]


_give("Merge", _first)
