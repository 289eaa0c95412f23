"""Attaching the gradients in an op's record to a call. They live in Python, so a saved graph has the plain node."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from dynops import _tf
from dynops._check.node import Node
from dynops._dispatch import stand_ins
from dynops._dispatch.kernel_call import KernelCall
from dynops._schema import attrs as attr_values
from dynops._schema import gradients as gradient_states
from dynops._schema import records
from dynops._schema.records import Gradient
from dynops._schema.spec import group
from dynops._terms.bound import TermBinder

Upstream = Sequence[tf.Tensor | None]  # for each flat output
GradientFunction = Callable[[KernelCall, Upstream], Mapping[str, Any]]


def recorded(node: Node) -> tuple[Gradient, ...]:
    """Those in the op's record that hold for these attrs."""
    found = records.of(node.spec.name).running.gradients
    functions = tf.nest.flatten([node.attrs[name] for name, attr in node.spec.attrs.items() if attr.kind == "func"])
    if any(isinstance(function, bytes) for function in functions):  # only a name, by which it cannot be run again
        return ()
    return tuple(each for each in found if each.when is None or TermBinder(node).condition(each.when, default=False))


def _is_float(dtype: tf.DType) -> bool:
    return bool(dtype.is_floating or dtype.is_complex)


def is_differentiable(dtype: tf.DType) -> bool:
    return _is_float(dtype) or dtype in (tf.variant, tf.resource)


def filled(call: KernelCall, upstream: Upstream) -> list[Any]:
    """With zeros for each float output that has no gradient."""
    pairs = zip(upstream, call.outputs)
    return [tf.zeros_like(y) if each is None and _is_float(y.dtype) else each for each, y in pairs]


def by_name(node: Node, flat: Sequence[Any]) -> dict[str, Any]:
    return dict(zip((arg.name for arg in node.spec.inputs), group(node.inputs, list(flat))))


def through(compute: Callable[[KernelCall], Any]) -> GradientFunction:
    """The gradient of a function in plain ops that computes a call's float outputs. It has gradients of its own."""

    def function(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
        inputs = [tf.identity(x) if index in call.wanted else x for index, x in enumerate(call.inputs)]
        sources = {index: inputs[index] for index in call.wanted}
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(sources)
            outputs = tf.nest.flatten(compute(dataclasses.replace(call, inputs=inputs)))
        used = [(output, each) for output, each in zip(outputs, upstream) if output is not None and each is not None]
        found = tape.gradient([y for y, _ in used], sources, [each for _, each in used]) if used else {}
        return by_name(call.node, [found.get(index) for index in range(len(inputs))])

    return function


def registered(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
    """TensorFlow's own."""
    node = call.node
    attrs = attr_values.flat_for_eager(node.spec, node.attrs, node.attrs)
    unwanted = [index for index in range(len(call.inputs)) if index not in call.wanted]
    found = _tf.registered_gradient(node.spec.name, attrs, call.inputs, call.outputs, filled(call, upstream), unwanted)
    found = list(found) if isinstance(found, list | tuple) else [found]
    return by_name(node, found + [None] * (len(call.inputs) - len(found)))


_REGISTERED = Gradient(registered, mends=False)


def differs(node: Node, gradient: Gradient) -> bool:
    """Whether TensorFlow would give another gradient, or none."""
    is_lacking = gradient is not _REGISTERED and gradient_states.of_kernel(node.spec) != gradient_states.REGISTERED
    return gradient.mends or is_lacking


def covering(gradients: Sequence[Gradient], output: str, source: str) -> Gradient:
    """The one that serves from an output to an input, by their names."""
    return _to_input(_from_output(gradients, output), source)


def _from_output(gradients: Sequence[Gradient], name: str) -> tuple[Gradient, ...]:
    """Those that serve it. The last is TensorFlow's own, which serves every input."""
    return (*(each for each in gradients if name in each.outputs or not each.outputs), _REGISTERED)


def _to_input(gradients: Sequence[Gradient], name: str) -> Gradient:
    return next(each for each in gradients if name in each.inputs or not each.inputs)


class Backward:
    """The gradient of the calls with one node.

    A tape fills in zeros for an output that nothing reads. So outputs with different gradients are recorded apart, and
    a call pays only for those that it uses.
    """

    def __init__(self, node: Node, gradients: Sequence[Gradient]) -> None:
        self._node = Node(node.spec, node.attrs)
        self.on_eager_tapes = next((each.on_eager_tapes for each in gradients if each.on_eager_tapes), None)
        self._sources = [index for index, dtype in enumerate(node.dtypes) if is_differentiable(dtype)]
        self._groups: dict[tuple[Gradient, ...], list[int]] = {}
        for index, (name, dtype) in enumerate(zip(node.output_names, node.output_dtypes)):
            if is_differentiable(dtype):
                self._groups.setdefault(_from_output(gradients, name), []).append(index)

    def watched(self, inputs: Sequence[tf.Tensor]) -> list[int]:
        return [index for index in self._sources if _tf.is_watched(inputs[index])]

    def record(self, inputs: Sequence[tf.Tensor], outputs: Sequence[tf.Tensor]) -> None:
        """Tells the tapes of a call that they have not seen."""
        call = KernelCall(self._node, list(inputs), list(outputs), self.watched(inputs))
        is_compiled = not tf.executing_eagerly() and _tf.is_compiling(_tf.get_default_graph())

        def backward(gradients: tuple[Gradient, ...], indexes: list[int], *given: Any) -> list[Any]:
            return _of_group(call, gradients, dict(zip(indexes, given)), is_compiled)

        for gradients, indexes in self._groups.items() if call.wanted else ():
            function = functools.partial(backward, gradients, indexes)
            _tf.record_operation(f"{self._node.spec.name}Call", [outputs[i] for i in indexes], call.inputs, function)

    def attach(self, operation: tf.Operation) -> None:
        """For tf.gradients, and for the gradient of a whole tf.function."""
        is_compiled = _tf.is_compiling(operation.graph)

        def backward(op: Any, *given: Any) -> list[Any]:
            call = KernelCall(self._node, list(op.inputs), list(op.outputs), self._sources)
            parts = [
                _of_group(call, gradients, {i: given[i] for i in indexes if not _is_filled_in(given[i])}, is_compiled)
                for gradients, indexes in self._groups.items()
            ]
            return [_total(each[index] for each in parts) for index in range(len(call.inputs))]

        _tf.set_gradient(operation, backward)


def _of_group(call: KernelCall, gradients: Sequence[Gradient], given: dict[int, Any], is_compiled: bool) -> list[Any]:
    """The gradient of each flat input, from those of some outputs that share their `gradients`."""
    node = call.node
    found: list[Any] = [None] * len(call.inputs)
    upstream = [None if given.get(i) is None else tf.convert_to_tensor(given[i]) for i in range(len(call.outputs))]
    if all(each is None for each in upstream):
        return found
    shares: dict[Gradient, list[int]] = {}
    for index in call.wanted:
        name = node.places[index][0].name
        shares.setdefault(_to_input(gradients, name), []).append(index)
    with _tf.as_compiled() if is_compiled and not tf.executing_eagerly() else contextlib.nullcontext():
        for gradient, wanted in shares.items():
            named = gradient.function(dataclasses.replace(call, wanted=wanted), upstream)
            if stand_ins.is_on and named and differs(node, gradient) and not _are_constants(call, wanted):
                stand_ins.report(node.spec.name, "TensorFlow's gradient for it is wrong or missing.")
            for index in wanted:
                arg, position = node.places[index]
                found[index] = named[arg.name][position] if arg.is_list and arg.name in named else named.get(arg.name)
                if type(found[index]) is _tf.SymbolicTensor and found[index].dtype != tf.variant:
                    _refine_shape(found[index], call.inputs[index])
    return found


def _are_constants(call: KernelCall, indexes: Iterable[int]) -> bool:
    """A graph asks for their gradients too, though it has no use for them."""
    return all(type(call.inputs[i]) is _tf.SymbolicTensor and call.inputs[i].op.type == "Const" for i in indexes)


def _refine_shape(gradient: tf.Tensor, source: tf.Tensor) -> None:
    if source.dtype != tf.resource and gradient.shape.is_compatible_with(source.shape):
        gradient.set_shape(source.shape)


def _is_filled_in(gradient: Any) -> bool:
    """Whether it is the zeros that a graph gives for an output that nothing reads."""
    return type(gradient) is _tf.SymbolicTensor and gradient.op.type == "ZerosLike"


def _total(parts: Iterable[Any]) -> Any:
    given = [part for part in parts if part is not None]
    return tf.add_n(given) if len(given) > 1 else given[0] if given else None
