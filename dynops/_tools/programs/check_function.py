"""`dynops.check_function`."""

import inspect
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from dynops._core import _cache, _frames, _text, _tf
from dynops._core._errors import CheckError
from dynops._core.schema import kernels
from dynops._repairs.gradients import is_differentiable
from dynops._tools.discovery.tracing import listening
from dynops._tools.models.faults import Fault
from dynops._tools.models.report import FunctionFault, FunctionReport, grouped
from dynops._tools.programs import refusals, targets, walk
from dynops._tools.programs.backward import BackwardPass
from dynops._tools.programs.walk import INPUTS, VARYING

TARGETS = ("cpu", "xla", "tflite", "vectorized_map")
_HIGHEST_ORDER = 3


@_tf.no_autograph
def check_function(function: Callable[..., Any], /, *inputs: Any, target: str = "cpu", gradients: int = 0) -> Any:
    """Traces a function, runs nothing, and reports every op that keeps it from a target, with your line that made it.

    Args:
        function: a Python function, a `tf.function` or a Keras model.
        inputs: its arguments, as tensors, arrays or `tf.TensorSpec`s. A Keras model needs none: it is then traced for
            its own input shapes.
        target: "cpu", "xla", "tflite" or "vectorized_map". For the last, the inputs are those of one example.
        gradients: the order, up to 3. The gradients are those of all float results, for the float inputs and the
            trainable variables. Their ops are checked too, and so is where one stops, raises or is wrong. A Keras
            model is then traced as in training, and only the gradients of its weights count.

    Returns:
        A report with `ok`, `problems` and `notes`, like that of `check_model`.

    >>> report = dynops.check_function(tf.linalg.eigvals, tf.TensorSpec([3, 3]), target="xla")
    >>> [problem.op for problem in report.problems]
    ['Eig']
    """
    if not callable(function):
        raise CheckError(f"check_function takes a function and its inputs, not {_text.brief(function)}.")
    if target not in TARGETS:
        hint = _text.suggestion(str(target), TARGETS)
        raise CheckError(f"target must be {_text.listing(map(repr, TARGETS))}, not {_text.brief(target)}.{hint}")
    if not isinstance(gradients, int) or not 0 <= gradients <= _HIGHEST_ORDER:
        raise CheckError(f"gradients must be an order from 0 to {_HIGHEST_ORDER}, not {_text.brief(gradients)}.")

    subject = _Subject(function, _is_keras_model(function), target, gradients)
    if subject.is_model and not inputs:
        inputs = _own_inputs(function)
        if not inputs:
            raise CheckError("This Keras model does not know its input shapes. Pass its inputs too.")

    try:
        with kernels.only_cpu(), refusals.whole_tracebacks():
            found, notes = _faults(subject, inputs)
            notes += [] if found else _for_other_shapes(subject, inputs)
    finally:
        if kernels.local_devices() != kernels.CPU:
            _cache.clear()  # of what was decided for the CPU
    name = getattr(function, "__name__", None) or getattr(function, "name", type(function).__name__)
    return FunctionReport(str(name), target, tf.__version__, not found, _reported(found), _reported(notes))


class _Subject(NamedTuple):
    function: Any
    is_model: bool
    target: str
    gradients: int


def _is_keras_model(function: Any) -> bool:
    return any("keras" in base.__module__ and base.__name__ == "Model" for base in type(function).__mro__)


def _own_inputs(model: Any) -> tuple[Any, ...]:
    """A Keras model's one argument, as specs. There is none for a model that Keras has not seen the inputs of."""

    def spec(tensor: Any) -> Any:
        if getattr(tensor, "sparse", False):
            return tf.SparseTensorSpec(tensor.shape, tensor.dtype)
        if getattr(tensor, "ragged", False):
            return tf.RaggedTensorSpec(tensor.shape, tensor.dtype)
        return getattr(tensor, "type_spec", None) or tf.TensorSpec(tensor.shape, tensor.dtype)

    # A Sequential that was never called has only the flat list.
    declared = getattr(model, "input", None)
    if declared is None:
        flat = getattr(model, "inputs", None) or []
        declared = flat[0] if len(flat) == 1 else flat or None
    return () if declared is None else (tf.nest.map_structure(spec, declared),)


def _for_other_shapes(subject: _Subject, inputs: Sequence[Any]) -> list[Fault]:
    """A note, if what has no problem would have one for a model's own shapes, or in TFLite for any batch size."""

    def for_any_batch(value: Any) -> Any:
        if isinstance(value, tf.TensorSpec | tf.Tensor | np.ndarray) and tf.TensorShape(value.shape).rank:
            return tf.TensorSpec([None, *value.shape[1:]], value.dtype)
        return value

    def shapes(values: Any) -> list[Any]:
        return [tf.TensorShape(getattr(value, "shape", None)) for value in tf.nest.flatten(values)]

    others = _own_inputs(subject.function) if subject.is_model else ()
    if not others and subject.target == "tflite":
        others = tf.nest.map_structure(for_any_batch, tuple(inputs))
    if not others or subject.target == "vectorized_map" or shapes(others) == shapes(inputs):
        return []
    try:
        blamed = _text.listing(sorted({each.op or "the whole" for each in _faults(subject, others)[0]}), "and", 5)
    except Exception:  # it is anyone's code, which may need to know its sizes
        blamed = "tracing"
    detail = (
        f"This holds only for the shapes that were given. If their sizes may vary, there are problems with {blamed}."
    )
    return [targets.fault("", "given shapes", detail, "the inputs")] if blamed else []


def _faults(subject: _Subject, inputs: Sequence[Any]) -> tuple[list[Fault], list[Fault]]:
    """The problems and the notes."""
    function, is_model, target, gradients = subject
    is_compiled, callers_line = target == "xla", _frames.users_line(_frames.current())
    if is_model and gradients:
        function = _in_training(function)
    try:
        traced, layers = _traced(function, inputs, is_compiled)
    except Exception as error:
        refusal = refusals.of(error, callers_line)
        if refusal is None:
            raise
        return [refusal], []
    graph, blame = traced.graph, walk.blamer(layers, walk.Blame(callers_line))
    arguments = graph.inputs[: len(graph.inputs) - len(graph.internal_captures)]
    seeds = {tensor.op: VARYING for tensor in graph.inputs} | {tensor.op: VARYING | INPUTS for tensor in arguments}
    visits = list(walk.visits(graph, graph.outputs, seeds, blame, layers, is_compiled))
    backward = BackwardPass(graph, layers)
    if gradients:
        backward.follow(_sources(traced, [] if is_model else arguments), gradients, blame, is_compiled)
    visits += backward.visits

    found, notes = list(backward.problems), list(backward.notes)
    if target == "tflite":
        has_gradient = gradients and not any(fault.kind == "no gradient" for fault in found)
        whole = _traced(_differentiated(traced, gradients, is_model), inputs, False)[0] if has_gradient else traced
        found += targets.of_tflite(whole, visits)
    else:
        of_nodes = targets.TargetFaults(target, visits)
        found += of_nodes.problems
        notes += of_nodes.notes
    return found, notes


def _in_training(model: Any) -> Callable[..., Any]:
    @_tf.no_autograph
    def function(*inputs: Any) -> Any:
        return model(*inputs, training=True)

    return function


def _reported(faults: Sequence[Fault]) -> Any:
    """A function that is called twice may be judged twice."""
    return grouped(
        {(fault.op, fault.kind, fault.detail, fault.location): fault for fault in faults}.values(), FunctionFault
    )


def _traced(function: Callable[..., Any], inputs: Sequence[Any], is_compiled: bool) -> tuple[Any, walk.Layers]:
    layers = {}

    def callback(*_: Any, op_name: Any = None, graph: Any = None) -> None:
        if graph is not None and (layer := _keras_layer()):
            layers[graph, op_name] = layer

    with listening(callback):
        traced = tf.function(function, jit_compile=is_compiled or None)
        return traced.get_concrete_function(*inputs), layers


def _keras_layer() -> str:
    """The name of the innermost one that is being called."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        is_call = frame.f_code.co_name == "__call__" and "keras" in frame.f_code.co_filename
        if is_call and hasattr(caller := frame.f_locals.get("self"), "trainable_weights"):
            return str(getattr(caller, "name", ""))
    return ""


def _sources(traced: Any, arguments: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    trained = {id(variable.handle) for variable in traced.graph.trainable_variables}
    handles = (inner for outer, inner in traced.graph.captures if id(outer) in trained)
    return [*(tensor for tensor in arguments if is_differentiable(tensor.dtype)), *handles]


def _differentiated(traced: Any, order: int, only_weights: bool) -> Callable[..., Any]:
    """A function that gives the results and their gradients."""
    inner = traced if order == 1 else _differentiated(traced, order - 1, only_weights)

    def floats(values: Any) -> list[tf.Tensor]:
        tensors = filter(tf.is_tensor, tf.nest.flatten(values, expand_composites=True))
        return [tensor for tensor in tensors if tensor.dtype.is_floating or tensor.dtype.is_complex]

    @_tf.no_autograph
    def function(*given: Any) -> Any:
        sources = [] if only_weights else floats(given)
        with tf.GradientTape() as tape:
            tape.watch(sources)
            results = floats(inner(*given))
        return results + floats(tape.gradient(results, [*sources, *traced.trainable_variables]))

    return function
