"""`dynops.check_function`."""

import inspect
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _cache, _frames, _text, _tf
from dynops._core._errors import CheckError
from dynops._core.schema import kernels
from dynops._repairs.gradients import is_differentiable
from dynops._tools.discovery.tracing import listening
from dynops._tools.models.faults import Fault
from dynops._tools.models.report import FunctionFault, FunctionReport, grouped
from dynops._tools.programs import targets, walk
from dynops._tools.programs.backward import BackwardPass
from dynops._tools.programs.walk import INPUTS, VARYING

TARGETS = ("cpu", "xla", "tflite", "vectorized_map")
_HIGHEST_ORDER = 3


@_tf.no_autograph
def check_function(function: Callable[..., Any], /, *inputs: Any, target: str = "cpu", gradients: int = 0) -> Any:
    """Traces a function, runs nothing, and reports every op that keeps it from a target, with your line that made it.

    Args:
        function: a Python function, a `tf.function` or a Keras model.
        inputs: its arguments, as tensors, arrays or `tf.TensorSpec`s.
        target: "cpu", "xla", "tflite" or "vectorized_map". For the last, the inputs are those of one example.
        gradients: the order, up to 3. The gradients are those of all float results, for the float inputs and the
            trainable variables. Their ops are checked too, and so is where one stops, raises or is wrong.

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

    try:
        with kernels.only_cpu():
            return _checked(function, inputs, target, gradients)
    finally:
        if kernels.local_devices() != kernels.CPU:
            _cache.clear()  # of what was decided for the CPU


def _checked(function: Callable[..., Any], inputs: Sequence[Any], target: str, gradients: int) -> FunctionReport:
    is_compiled = target == "xla"
    traced, layers = _traced(function, inputs, is_compiled)
    graph, blame = traced.graph, walk.blamer(layers, walk.Blame(_frames.users_line(_frames.current())))
    arguments = graph.inputs[: len(graph.inputs) - len(graph.internal_captures)]
    seeds = {tensor.op: VARYING for tensor in graph.inputs} | {tensor.op: VARYING | INPUTS for tensor in arguments}
    visits = list(walk.visits(graph, graph.outputs, seeds, blame, layers, is_compiled))
    backward = BackwardPass(graph, layers)
    if gradients:
        backward.follow(_sources(traced, arguments), gradients, blame, is_compiled)
    visits += backward.visits

    found, notes = list(backward.problems), list(backward.notes)
    if target == "tflite":
        has_gradient = gradients and not any(fault.kind == "no gradient" for fault in found)
        whole = _traced(_differentiated(traced, gradients), inputs, False)[0] if has_gradient else traced
        found += targets.of_tflite(whole, visits)
    else:
        of_nodes = targets.TargetFaults(target, visits)
        found += of_nodes.problems
        notes += of_nodes.notes
    name = getattr(function, "__name__", None) or getattr(function, "name", type(function).__name__)
    return FunctionReport(str(name), target, tf.__version__, not found, _reported(found), _reported(notes))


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


def _differentiated(traced: Any, order: int) -> Callable[..., Any]:
    """A function that gives the results and their gradients."""
    inner = traced if order == 1 else _differentiated(traced, order - 1)

    def floats(values: Any) -> list[tf.Tensor]:
        tensors = filter(tf.is_tensor, tf.nest.flatten(values, expand_composites=True))
        return [tensor for tensor in tensors if tensor.dtype.is_floating or tensor.dtype.is_complex]

    @_tf.no_autograph
    def function(*given: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(floats(given))
            results = floats(inner(*given))
        return results + floats(tape.gradient(results, [*floats(given), *traced.trainable_variables]))

    return function
