"""The gradients in an op's record, as gradient functions that TensorFlow finds by its own look-up.

A node holds its function itself. A tape is told of the call under a name of ours that is in TensorFlow's registry,
since under the op's name it would drop the tensors that TensorFlow's gradient does not read. Neither is saved.
"""

import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from dynops._core import _tf
from dynops._core.check.node import Node
from dynops._core.schema import attrs as attr_values
from dynops._core.schema.spec import Spec, group
from dynops._repairs import gradient_states, log, rules
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import Cause, Gradient, Registered
from dynops._repairs.terms.bound import TermBinder

Upstream = Sequence[tf.Tensor | None]  # for each flat output
GradientFunction = Callable[[KernelCall, Upstream], Mapping[str, Any]]

_TENSORS = (_tf.EagerTensor, _tf.SymbolicTensor)

_lock = threading.Lock()


def recorded(node: Node) -> tuple[Gradient, ...]:
    """Those in the op's record that hold for these attrs."""
    found = rules.of(node.spec.name).gradients
    functions = tf.nest.flatten([node.attrs[name] for name, attr in node.spec.attrs.items() if attr.kind == "func"])
    if any(isinstance(function, bytes) for function in functions):  # only a name, by which it cannot be run again
        return ()
    return tuple(each for each in found if each.when is None or TermBinder(node).condition(each.when, default=False))


def serves_programs(spec: Spec, gradient: Gradient) -> bool:
    """Whether `install` puts it in the place of TensorFlow's."""
    if gradient.refuses:
        return False
    is_right = gradient.registered is Registered.RIGHT and gradient.on_eager_tapes is None
    return not is_right or gradient_states.of_kernel(spec) != gradient_states.REGISTERED


def needs_own_record(spec: Spec, gradient: Gradient) -> bool:
    """Whether a program's tape must be told of the call under a name of ours."""
    return gradient.reads_more and serves_programs(spec, gradient)


def around(node: Node) -> Callable[..., list[Any]] | None:
    """What runs around the gradient of a builder's call with these dtypes."""
    found = rules.of(node.spec.name).around_gradient
    return found.function if found and any(dtype in found.dtypes for dtype in node.dtypes) else None


def _is_float(dtype: tf.DType) -> bool:
    return bool(dtype.is_floating or dtype.is_complex)


def is_differentiable(dtype: tf.DType) -> bool:
    return _is_float(dtype) or dtype in (tf.variant, tf.resource)


def filled(call: KernelCall, upstream: Upstream) -> list[Any]:
    """With zeros for each float output that has no gradient, and that the tape has kept."""
    pairs = zip(upstream, call.outputs)
    return [tf.zeros_like(y) if each is None and y is not None and _is_float(y.dtype) else each for each, y in pairs]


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


def as_operation(node: Node, inputs: Sequence[Any], outputs: Sequence[Any], unwanted: Sequence[int] | None) -> Any:
    """A call as a gradient function gets it from a tape."""
    attrs = attr_values.flat_for_eager(node.spec, node.attrs, node.attrs)
    return _tf.TapeOperation(attrs, inputs, outputs, node.spec.name, unwanted)


def registered(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
    """TensorFlow's own."""
    unwanted = tuple(index for index in range(len(call.inputs)) if index not in call.wanted)
    found = call.registered(as_operation(call.node, call.inputs, call.outputs, unwanted), *filled(call, upstream))
    found = list(found) if isinstance(found, list | tuple) else [found]
    return by_name(call.node, found + [None] * (len(call.inputs) - len(found)))


_REGISTERED = Gradient(registered, registered=Registered.RIGHT)


class Share(NamedTuple):
    """The part of a call's gradient that one function gives: from some flat outputs to some flat inputs."""

    gradient: Gradient
    outputs: list[int]
    inputs: list[int]
    is_certain: bool  # that the call needs this function


class Backward:
    """The gradient function of the calls with one node."""

    def __init__(self, node: Node, gradients: Sequence[Gradient], is_program: bool = False) -> None:
        self.node, self._gradients, self._is_program = Node(node.spec, node.attrs), gradients, is_program
        self._left_to_tensorflow = {each for each in gradients if is_program and not serves_programs(node.spec, each)}
        self.on_eager_tapes = next((each.on_eager_tapes for each in gradients if each.on_eager_tapes), None)
        self.sources = [index for index, dtype in enumerate(node.dtypes) if is_differentiable(dtype)]
        self._results = [index for index, dtype in enumerate(node.output_dtypes) if is_differentiable(dtype)]
        self._around = None if is_program else around(node)
        # Otherwise a program's tape records the op as it is, and `install` gives it this function when it looks one up.
        self.needs_own_record = not is_program or any(needs_own_record(node.spec, each) for each in gradients)
        unkept = rules.of(node.spec.name).unkept
        self._unkept_inputs = [index for index, (arg, _) in enumerate(node.places) if arg.name in unkept]
        self._unkept_outputs = [index for index, name in enumerate(node.output_names) if name in unkept]

    def record(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Tells the tapes and the forward accumulators of a call that they have not seen."""
        kept_inputs, kept_outputs = list(inputs), list(outputs)
        _tf.record_gradient(_registered_name(self.node.spec.name), kept_inputs, ("backward", self), kept_outputs)
        # A tape holds these very lists.
        for index in self._unkept_inputs:
            kept_inputs[index] = None
        for index in self._unkept_outputs:
            kept_outputs[index] = None

    def __call__(self, operation: Any, *upstream: Any) -> Any:
        op = self.node.spec.name
        if gradient_states.is_the_programs(op):
            return gradient_states.function(op)(operation, *upstream)
        return self.in_place_of(gradient_states.function(op), operation, *upstream)

    def in_place_of(self, theirs: Callable[..., Any], operation: Any, *upstream: Any) -> Any:
        """`theirs` is TensorFlow's function, which serves wherever ours do not."""
        unwanted = getattr(operation, "skip_input_indices", None) or ()
        wanted = [index for index in self.sources if index not in unwanted]
        # A tape that has dropped all the inputs, or all the outputs, has None for them.
        inputs = list(operation.inputs or [None] * len(self.node.dtypes))
        outputs = list(operation.outputs or [None] * len(upstream))
        call = KernelCall(self.node, inputs, outputs, wanted, theirs)
        if self._around:
            return self._around(call, upstream, lambda: self._of_call(call, operation, upstream))
        return self._of_call(call, operation, upstream)

    def _of_call(self, call: KernelCall, operation: Any, upstream: Upstream) -> Any:
        given = [index for index in self._results if upstream[index] is not None]
        # TensorFlow fills in zeros for an output that nothing reads. If all are zeros, so must the gradients be.
        read = [index for index in given if len(given) == 1 or not _is_zero(upstream[index])]
        used = [each if index in (read or given) else None for index, each in enumerate(upstream)]
        shares = list(self.shares(call, used))
        if shares and all(share.gradient is _REGISTERED for share in shares):
            return call.registered(operation, *upstream)
        if self._is_program and read:
            causes = (_cause(call, share, _asks_for_all(operation)) for share in shares)
            for cause in filter(None, causes):
                log.report(self.node.spec.name, cause)
        return _added_up(call, shares, upstream)

    def shares(self, call: KernelCall, upstream: Upstream) -> Iterator[Share]:
        """Outputs that have the same gradient functions go to them together."""
        verdicts = {each: each.is_needed(call, upstream) if each.is_needed else True for each in self._gradients}
        needed = [each for each in self._gradients if verdicts[each] is not False]
        outputs: dict[tuple[Gradient, ...], list[int]] = {}
        for index, name in enumerate(self.node.output_names):
            if upstream[index] is not None:
                serving = tuple(each for each in needed if name in each.outputs or not each.outputs)
                outputs.setdefault(serving, []).append(index)
        for serving, indexes in outputs.items():
            inputs: dict[Gradient, list[int]] = {}
            for index in call.wanted:
                name = self.node.places[index][0].name
                first = next((each for each in serving if name in each.inputs or not each.inputs), _REGISTERED)
                inputs.setdefault(_REGISTERED if first in self._left_to_tensorflow else first, []).append(index)
            for gradient, wanted in inputs.items():
                yield Share(gradient, indexes, wanted, verdicts.get(gradient, True) is True)


@functools.cache  # bounded by the number of ops
def _registered_name(op: str) -> str:
    """There is one for each op, since forward mode counts its traces by the name."""
    name = f"Dynops{op}"
    with _lock:
        if _tf.gradient_entry(name) is None:
            tf.RegisterGradient(name)(_of_recorded)
    return name


def _of_recorded(operation: Any, *upstream: Any) -> Any:
    _, backward = operation.attrs
    call = as_operation(backward.node, operation.inputs, operation.outputs, operation.skip_input_indices)
    return backward(call, *upstream)


def _is_zero(gradient: Any) -> bool:
    """Whether it is zero, and has no derivative either."""
    if type(gradient) not in _TENSORS or not _is_float(gradient.dtype) or _tf.is_watched(gradient):
        return False
    if _tf.has_zeros_mark(gradient):
        return True
    if type(gradient) is _tf.EagerTensor:
        is_zero = not np.count_nonzero(_tf.array_view(gradient))
    else:
        is_zero = _is_constant(gradient) and not np.any(tf.make_ndarray(gradient.op.get_attr("value")))
    if is_zero:
        _tf.mark_as_zeros(gradient)
    return is_zero


def _added_up(call: KernelCall, shares: Sequence[Share], upstream: Upstream) -> list[Any]:
    """The gradient of each flat input, or None."""
    parts: list[list[Any]] = [[] for _ in call.inputs]
    for share in shares:
        for index, found in _of_share(call, share, upstream):
            parts[index].append(found)
    return [_total(each) for each in parts]


def _of_share(call: KernelCall, share: Share, upstream: Upstream) -> Iterator[tuple[int, Any]]:
    """The flat inputs that get a gradient, each with it."""
    given: list[Any] = [None] * len(upstream)
    for index, each in enumerate(upstream):
        if index in share.outputs:
            given[index] = each if type(each) in _TENSORS else tf.convert_to_tensor(each)
        elif share.gradient is _REGISTERED and call.outputs[index] is None and each is not None:
            given[index] = tf.zeros_like(each)  # which `filled` cannot make
    named = share.gradient.function(
        KernelCall(call.node, call.inputs, call.outputs, share.inputs, call.registered), given
    )
    for index in share.inputs:
        arg, position = call.node.places[index]
        found = named[arg.name][position] if arg.is_list and arg.name in named else named.get(arg.name)
        if found is None:
            continue
        if isinstance(found, tf.IndexedSlices) and _tf.is_tracing_forward_mode():  # which takes only tensors
            found = tf.convert_to_tensor(found)
        if type(found) is _tf.SymbolicTensor and found.dtype != tf.variant:
            _refine_shape(found, call.inputs[index])
        yield index, found


def _refine_shape(gradient: tf.Tensor, source: tf.Tensor | None) -> None:
    if source is not None and source.dtype != tf.resource and gradient.shape.is_compatible_with(source.shape):
        gradient.set_shape(source.shape)


def _total(parts: Sequence[Any]) -> Any:
    if len(parts) > 1:
        return tf.add_n(parts)
    return parts[0] if parts else None


def _asks_for_all(operation: Any) -> bool:
    """tf.gradients and forward mode ask for the gradient of every input, whether or not anything will read it."""
    return isinstance(operation, tf.Operation) or _tf.is_tracing_forward_mode()


def differs(spec: Spec, gradient: Gradient) -> bool:
    """Whether TensorFlow would give another gradient, or none. That it would give NaN, no one can know beforehand."""
    if gradient is _REGISTERED or gradient.registered is Registered.WHERE_FINITE:
        return False
    is_right = gradient.registered in (Registered.RIGHT, Registered.FIRST_ORDER)
    return not is_right or gradient_states.of_kernel(spec) != gradient_states.REGISTERED


def _cause(call: KernelCall, share: Share, asks_for_all: bool) -> Cause | None:
    """What a program is told of a share."""
    spec, gradient = call.node.spec, share.gradient
    if not differs(spec, gradient):
        return None
    if gradient.registered is Registered.RAISES or gradient_states.of_kernel(spec) == gradient_states.ABSENT:
        return Cause("TensorFlow raises an error for its gradient.", fails=True, is_certain=share.is_certain)
    may_be_unread = asks_for_all and bool(gradient.inputs or gradient.outputs)
    if may_be_unread and all(_is_constant(call.inputs[index]) for index in share.inputs):
        return None
    return Cause(gradient.why, is_certain=share.is_certain and not may_be_unread)


def _is_constant(tensor: Any) -> bool:
    return type(tensor) is _tf.SymbolicTensor and tensor.op.type == "Const"
