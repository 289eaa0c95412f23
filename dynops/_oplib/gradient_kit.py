"""The few ways to give an op a gradient, which the families apply."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _tf
from dynops._core._tf import F
from dynops._core.api import raw_function
from dynops._core.check.node import Node
from dynops._core.check.styles import GRADIENTS
from dynops._core.schema import registry
from dynops._core.schema.records import Docs
from dynops._oplib.entry import library
from dynops._repairs import gradient_states, gradients
from dynops._repairs.gradients import GradientFunction, Upstream
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import Gradient, Registered, Repairs
from dynops._repairs.terms.term import Term

_STEP = 2.0**-14  # of a difference in float64, for which truncation and rounding then cost about eight digits each


def give(ops: str, function: GradientFunction, inputs: str = "", outputs: str = "", **more: Any) -> None:
    """`inputs` and `outputs` have the names that it serves, with spaces between; by default all."""
    library(ops).add(Repairs(gradients=(Gradient(function, tuple(inputs.split()), tuple(outputs.split()), **more),)))


def gradient_for(ops: str, inputs: str = "", outputs: str = "", **more: Any) -> Callable[[F], F]:
    """The decorated function takes the call and each output's gradient, or None. It gives those of inputs by name."""

    def enter(function: F) -> F:
        give(ops, lambda call, upstream: function(call, *upstream), inputs, outputs, **more)
        return function

    return enter


def decomposition_for(ops: str, inputs: str = "", outputs: str = "", **more: Any) -> Callable[[F], F]:
    """The decorated function takes the call, and computes its float outputs in plain ops, with None for the others."""

    def enter(function: F) -> F:
        give(ops, gradients.through(function), inputs, outputs, **more)
        return function

    return enter


def run(op: str, call: KernelCall | None = None, /, **arguments: Any) -> Any:
    """Calls an op with all that dynops mends in it. Arguments that are not given come from `call`, by name."""
    spec = registry.get(op)
    if call:
        own = call.node.spec
        shared = [arg.name for arg in spec.inputs if arg.name in call.node.input_spans]
        shared += [attr.name for attr in spec.explicit_attrs if attr.name in own.attrs and attr.kind != "type"]
        arguments = {name: call[name] for name in shared} | arguments
    return raw_function.named(op, GRADIENTS)(**arguments)


def from_op(source: str, other: str, upstream_as: str, **more: Callable[[KernelCall], Any]) -> GradientFunction:
    """The gradient for one input is another op's result: a forward op's backward op, or a linear backward op's forward.

    The first output's gradient goes to the input `upstream_as`. `more` has inputs that go by other names in the call.
    """

    def function(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
        given = {name: read(call) for name, read in more.items()} | {upstream_as: upstream[0]}
        dtype = call.node.dtypes[call.node.input_spans[source]]
        return {source: tf.cast(tf.nest.flatten(run(other, call, **given))[0], dtype)}

    return function


def by_op(ops: str, source: str, other: str, upstream_as: str, **more: Callable[[KernelCall], Any]) -> None:
    """Gives the ops `from_op`, which is TensorFlow's formula too, if it has one."""
    give(ops, from_op(source, other, upstream_as, **more), source, registered=Registered.RIGHT)


def flat(ops: str, inputs: str, when: Term | None = None, registered: Registered = Registered.RIGHT) -> None:
    """For inputs in which the outputs are constant, but for steps."""

    def zeros(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
        return {name: tf.zeros_like(call[name]) for name in inputs.split() if call.wants(name)}

    give(ops, zeros, inputs, when=when, registered=registered)


def unkept(ops: str, names: str) -> None:
    """A tape drops these inputs and outputs, as it does for TensorFlow's gradient."""
    library(ops).add(Repairs(unkept=tuple(names.split())))


def dense_for_forward_mode(ops: str) -> None:
    """Their registered gradients are IndexedSlices, on which forward mode raises. Any of ours is made dense for it."""
    give(
        ops, gradients.registered, is_needed=lambda call, _: _tf.is_tracing_forward_mode(), registered=Registered.RAISES
    )


def declared_flat(ops: str) -> None:
    """TensorFlow registers None for these. For any other op, a None in the registry is the program's wish, and wins."""
    library(ops).add(Repairs(is_declared_flat=True))


def with_control_flow(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls what makes a loop or a branch. In version 1's form no tape follows those, and no gradient can hold them."""
    if tf.executing_eagerly() or tf.compat.v1.control_flow_v2_enabled():
        return function(*arguments)
    return tf.function(lambda: function(*arguments), autograph=False)()


def as_that_of(op: str, **attrs: Any) -> GradientFunction:
    """The registered gradient of another op with the same inputs, and some more attrs."""

    def function(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
        node = Node(registry.get(op), call.node.attrs | attrs)
        return gradients.registered(
            dataclasses.replace(call, node=node, registered=gradient_states.function(op)), upstream
        )

    return function


def refuse(ops: str, why: str, inputs: str = "", outputs: str = "") -> None:
    """In place of a silent None, for what has a derivative that dynops cannot give."""

    def function(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
        # A graph asks for the gradient of every input, though no one can want that of a constant.
        asked = [i for i in call.wanted if tf.executing_eagerly() or tf.get_static_value(call.inputs[i]) is None]
        if asked:
            raise LookupError(f"{call.node.spec.name} has no gradient for {call.node.label(asked[0])}. {why}")
        return {}

    give(ops, function, inputs, outputs, refuses=True)
    if not (inputs or outputs):
        library(ops).add(Docs(gradient=gradient_states.ABSENT))


def moved(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
    """For an op that only moves the elements of its float inputs. Run on their numbers, it tells where each went."""
    node = call.node
    sources = [index for index, dtype in enumerate(node.dtypes) if dtype == node.dtypes[call.wanted[0]]]
    sizes = [tf.size(call.inputs[index], tf.int64) for index in sources]
    starts = tf.cumsum([tf.constant(1, tf.int64), *sizes])  # 0 is what comes from no input
    numbered = list(call.inputs)
    for at, index in enumerate(sources):
        numbers = tf.cast(tf.range(starts[at], starts[at + 1]), tf.float64)
        numbered[index] = tf.reshape(numbers, tf.shape(call.inputs[index]))
    origins = tf.nest.flatten(run(node.spec.name, call, **gradients.by_name(node, numbered)))
    used = [(origin, each) for origin, each in zip(origins, upstream) if each is not None]
    places, values = (tf.concat([tf.reshape(tensor, [-1]) for tensor in side], 0) for side in zip(*used))
    total = tf.math.unsorted_segment_sum(values, tf.cast(places, tf.int64) - 1, starts[-1] - 1)
    found: list[Any] = [None] * len(call.inputs)
    for index, part in zip(sources, tf.split(total, tf.stack(sizes), num=len(sizes))):
        found[index] = tf.reshape(part, tf.shape(call.inputs[index]))
    return gradients.by_name(node, found)


def by_differences(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
    """For a smooth op on inputs of one shape, whose derivative has no closed form: central differences, in float64."""
    node = call.node
    wide = {arg.name: tf.cast(tensor, tf.float64) for (arg, _), tensor in zip(node.places, call.inputs)}
    found = {}
    for name in (node.places[index][0].name for index in call.wanted):
        step = tf.stop_gradient(_STEP * tf.where(tf.equal(wide[name], 0), tf.constant(1, tf.float64), abs(wide[name])))
        ahead, behind = (run(node.spec.name, **wide | {name: wide[name] + sign * step}) for sign in (1, -1))
        found[name] = upstream[0] * tf.cast((ahead - behind) / (2 * step), call[name].dtype)
    return found


def summed_to(gradient: tf.Tensor, source: tf.Tensor, others: Sequence[tf.Tensor] | None = None) -> tf.Tensor:
    """Over the axes along which the source was broadcast. `others` are the tensors that it was broadcast with."""
    axes: Any = _broadcast_axes(source, [gradient] if others is None else others)
    if axes is None:
        axes, _ = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(source), s1=tf.shape(gradient))
    elif not axes:
        return gradient
    shape = source.shape.as_list() if source.shape.is_fully_defined() else tf.shape(source)
    return run("Reshape", tensor=run("Sum", input=gradient, axis=axes), shape=shape)


def _broadcast_axes(source: tf.Tensor, others: Sequence[tf.Tensor]) -> list[int] | None:
    """Counted from the end. None if a graph does not tell them."""
    own, *shapes = (_tf.static_dims(tensor) for tensor in (source, *others))
    if own is None or None in shapes:
        return None
    axes = []
    for axis in range(-max(map(len, (own, *shapes))), 0):
        is_longer_elsewhere = any(-axis <= len(shape) and shape[axis] != 1 for shape in shapes)
        if -axis > len(own) or (own[axis] == 1 and is_longer_elsewhere):
            axes.append(axis)
        elif own[axis] is None and is_longer_elsewhere:
            return None
    return axes


def shape_of(name: str, part: slice = slice(None), dtype: tf.DType = tf.int32) -> Callable[[KernelCall], tf.Tensor]:
    return lambda call: tf.shape(call[name], dtype) if part == slice(None) else tf.shape(call[name], dtype)[part]


def value_of(name: str) -> Callable[[KernelCall], Any]:
    return lambda call: call[name]
