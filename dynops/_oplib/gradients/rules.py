"""The few ways to give an op a gradient, which the other modules here apply."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from dynops._api import raw_function
from dynops._check.node import Node
from dynops._check.rules import GRADIENTS
from dynops._dispatch import gradients, stand_ins
from dynops._dispatch.gradients import GradientFunction, Upstream
from dynops._dispatch.kernel_call import KernelCall
from dynops._oplib.entry import library
from dynops._schema import registry
from dynops._schema.gradients import ABSENT, NONE, in_registry
from dynops._schema.records import Docs, Gradient, Running
from dynops._terms.term import Term
from dynops._tf import F

_STEP = 2.0**-14  # of a difference in float64, for which truncation and rounding then cost about eight digits each


def give(ops: str, function: GradientFunction, inputs: str = "", outputs: str = "", **more: Any) -> None:
    """`inputs` and `outputs` have the names that it serves, with spaces between; by default all."""
    library(ops).add(Running(gradients=(Gradient(function, tuple(inputs.split()), tuple(outputs.split()), **more),)))


def gradient_for(ops: str, inputs: str = "", outputs: str = "", **more: Any) -> Callable[[F], F]:
    """The decorated function takes the call and each output's gradient, or None. It gives those of inputs by name."""

    def enter(function: F) -> F:
        give(ops, lambda call, upstream: function(call, *upstream), inputs, outputs, **more)
        return function

    return enter


def decomposition_for(ops: str, inputs: str = "", outputs: str = "", when: Term | None = None) -> Callable[[F], F]:
    """The decorated function takes the call, and computes its float outputs in plain ops, with None for the others."""

    def enter(function: F) -> F:
        give(ops, gradients.through(function), inputs, outputs, when=when)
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


def by_op(ops: str, source: str, other: str, upstream_as: str, **more: Callable[[KernelCall], Any]) -> None:
    """The gradient for one input is another op's result: a forward op's backward op, or a linear backward op's forward.

    The first output's gradient goes to the input `upstream_as`. `more` has inputs that go by other names in the call.
    """

    def function(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
        given = {name: read(call) for name, read in more.items()} | {upstream_as: upstream[0]}
        return {source: tf.cast(tf.nest.flatten(run(other, call, **given))[0], call[source].dtype)}

    give(ops, function, inputs=source, mends=False)


def flat(ops: str, inputs: str, when: Term | None = None, mends: bool = False) -> None:
    """For inputs in which the outputs are constant, but for steps."""
    give(
        ops,
        lambda call, _: {name: tf.zeros_like(call[name]) for name in inputs.split()},
        inputs,
        when=when,
        mends=mends,
    )


def as_that_of(op: str, **attrs: Any) -> GradientFunction:
    """The registered gradient of another op with the same inputs, and some more attrs."""

    def function(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
        node = Node(registry.get(op), call.node.attrs | attrs)
        return gradients.registered(KernelCall(node, call.inputs, call.outputs, call.wanted), upstream)

    return function


def refuse(ops: str, why: str, inputs: str = "", outputs: str = "") -> None:
    """In place of a silent None, for what has a derivative that dynops cannot give."""

    def function(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
        # A graph asks for the gradient of every input, though no one can want that of a constant.
        asked = [i for i in call.wanted if tf.executing_eagerly() or tf.get_static_value(call.inputs[i]) is None]
        op = call.node.spec.name
        if asked and stand_ins.is_on and in_registry(op) == NONE:  # a program that ran with None must go on running
            stand_ins.report(op, f"It has no gradient, so that is None, as in TensorFlow. {why}")
        elif asked:
            raise LookupError(f"{op} has no gradient for {call.node.label(asked[0])}. {why}")
        return {}

    give(ops, function, inputs, outputs)
    if not (inputs or outputs):
        library(ops).add(Docs(gradient=ABSENT))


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
    """For a smooth elementwise op whose derivative has no closed form: central differences, in float64."""
    node = call.node
    wide = {arg.name: tf.cast(tensor, tf.float64) for (arg, _), tensor in zip(node.places, call.inputs)}
    found = {}
    for name in (node.places[index][0].name for index in call.wanted):
        step = tf.stop_gradient(_STEP * tf.where(tf.equal(wide[name], 0), tf.constant(1, tf.float64), abs(wide[name])))
        ahead, behind = (run(node.spec.name, **wide | {name: wide[name] + sign * step}) for sign in (1, -1))
        found[name] = summed_to(upstream[0] * tf.cast((ahead - behind) / (2 * step), call[name].dtype), call[name])
    return found


def summed_to(gradient: tf.Tensor, source: tf.Tensor) -> tf.Tensor:
    """Over the axes along which the source was broadcast."""
    axes, _ = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(source), s1=tf.shape(gradient))
    return tf.reshape(tf.reduce_sum(gradient, axes), tf.shape(source))


def shape_of(name: str, part: slice = slice(None), dtype: tf.DType = tf.int32) -> Callable[[KernelCall], tf.Tensor]:
    return lambda call: tf.shape(call[name], dtype) if part == slice(None) else tf.shape(call[name], dtype)[part]


def value_of(name: str) -> Callable[[KernelCall], Any]:
    return lambda call: call[name]
