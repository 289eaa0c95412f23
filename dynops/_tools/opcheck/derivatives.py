"""An op's gradient beside the numerical one, and beside forward mode. The two comparisons run in a child process."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from dynops._core import _text
from dynops._core.schema import registry
from dynops._oplib.scripts import source
from dynops._oplib.scripts.script import Script
from dynops._oplib.scripts.source import Local, let
from dynops._tools.opcheck.calls import ExampleCall, TensorInput

MAX_ELEMENTS = 1000  # of an input and an output together; each costs a call or two
DTYPES = (tf.float32, tf.float64, tf.complex64, tf.complex128)  # narrower floats have too few digits for a difference
_STEPS = (2**-10, 2**-8)  # the first is that of tf.test.compute_gradient
_NOT_THERE = (NotImplementedError, tf.errors.UnimplementedError, tf.errors.NotFoundError)
_SHIFT = 0.03  # of each element's size
_TOLERANCE = 0.02  # of a derivative's size


class Disagreement(NamedTuple):
    words: str
    script: Script


class Derivative(NamedTuple):
    """Of one output with respect to one tensor."""

    call: ExampleCall
    name: str
    output: int
    order: int
    is_forward: bool = False


def function_of(derivative: Derivative) -> Any:
    """What is differentiated once. For the second order, that is the gradient of the output's cube."""
    call, name, output, order, _ = derivative
    outputs = registry.get(call.example.op).outputs
    is_single = len(outputs) == 1 and not (outputs[0].is_list or call.needs_builder)
    result = call.made() if is_single else source.tf.nest.flatten(call.made())[output]
    if order == 1:
        return source.function([name], result)
    cube = source.tf.pow(source.tf.math.real(result), 3)  # the squares of a normalized output have a constant sum
    first = source.tf.gradients(cube, Local(name), unconnected_gradients="zero")[0]
    return source.tf.function(source.function([name], source.tf.convert_to_tensor(first)), autograph=False)


def script(derivative: Derivative) -> Script:
    both = let("both", source.tf.test.compute_gradient(function_of(derivative), [Local(derivative.name)]))
    shown = source.builtin("print")("registered:", both[0][0], "numerical:", both[1][0], sep="\n")
    return Script([*derivative.call.setup(), shown])


def _points_near(call: ExampleCall, name: str) -> Iterator[ExampleCall]:
    """A kink or a tie at one point is not at the others."""
    tensor, rng = dict(call.tensors())[name], np.random.default_rng(0)
    for _ in range(2):
        shift = rng.uniform(0.3, 1, tensor.array.shape) * rng.choice([-1, 1], tensor.array.shape) * _SHIFT
        moved = np.round(tensor.array + shift * np.maximum(abs(tensor.array), 0.3), 4)
        other = TensorInput(tensor.dtype, np.asarray(moved, tensor.array.dtype))
        yield call.with_tensor(tensor, other)


def disagreement(derivative: Derivative) -> Disagreement | str | bool:
    """True if the two agree, False if there is rightly no gradient, or why none can tell."""
    function, point = prepared(derivative)
    try:
        with tf.GradientTape() as tape:
            tape.watch(point)
            result = function(point)
        if result.dtype not in DTYPES or not np.size(result) or not np.size(point):
            return False
        registered = tape.gradient(result, point)
    except Exception as error:
        return of_error(error, script(derivative))
    if registered is not None and (shape := tf.convert_to_tensor(registered).shape) != point.shape:
        return Disagreement(f"has shape {shape.as_list()}, not {point.shape.as_list()}", script(derivative))
    if np.size(result) + np.size(point) > MAX_ELEMENTS:
        return f"it and an output have more than {MAX_ELEMENTS:,} elements together; add a smaller example"
    calls = [derivative.call, *_points_near(derivative.call, derivative.name)]
    if all(_agrees_along_a_line(function, tf.constant(dict(c.tensors())[derivative.name].array)) for c in calls[:2]):
        return registered is not None
    found: list[tuple[Derivative, str | None]] = []
    for call in calls:
        if sum(words is None for _, words in found) < 2:  # after which the third cannot outvote them
            with contextlib.suppress(tf.errors.OpError, ValueError, FloatingPointError):  # it left the op's domain
                found.append((where := derivative._replace(call=call), _compared(where, registered is None)))
    if not found:
        return "the op has no derivative near the example"
    wrong = [Disagreement(words, script(where)) for where, words in found if words]
    # The last is away from the example, whose round numbers may lie on a kink.
    return wrong[-1] if len(wrong) >= min(2, len(found)) else registered is not None


def _direction(call: ExampleCall, name: str) -> Any:
    array = dict(call.tensors())[name].array
    return np.round(np.random.default_rng(0).uniform(0.5, 1.5, array.shape), 2).astype(array.dtype)


def forward_script(derivative: Derivative) -> Script:
    """At a point near the example, whose round numbers may lie on a kink or a pole."""
    name = derivative.name
    call = next(_points_near(derivative.call, name))
    function, point = let("function", function_of(derivative._replace(call=call))), Local(name)
    direction = let("direction", source.tf.constant(_direction(call, name).tolist(), point.dtype))
    stack = source.Imported("contextlib", "import contextlib", "contextlib").ExitStack()
    accumulator = let("accumulator", stack.enter_context(source.tf.autodiff.ForwardAccumulator(point, direction)))
    numerical = (function(point + _STEPS[0] * direction) - function(point - _STEPS[0] * direction)) / (2 * _STEPS[0])
    shown = source.builtin("print")("forward:", accumulator.jvp(function(point)), "numerical:", numerical, sep="\n")
    return Script([*call.setup(), shown])


def forward_disagreement(derivative: Derivative) -> Disagreement | str | bool:
    """As `disagreement`, between a forward accumulator and a tape."""
    call = next(_points_near(derivative.call, derivative.name))
    function, point = prepared(derivative._replace(call=call))
    direction = tf.constant(_direction(call, derivative.name))
    try:
        with tf.GradientTape() as tape:
            tape.watch(point)
            result = function(point)
        weights = np.random.default_rng(1).uniform(0.5, 1.5, result.shape) * np.isfinite(result)
        gradient = tape.gradient(result, point, tf.constant(weights, result.dtype), tf.UnconnectedGradients.ZERO)
    except (tf.errors.OpError, ValueError):
        return "the op has no derivative near the example"
    terms = np.conj(tf.convert_to_tensor(gradient)) * direction.numpy()
    if not (np.isfinite(terms).all() and weights.any()):
        return "the op has no derivative near the example"
    try:
        with tf.autodiff.ForwardAccumulator(point, direction) as accumulator:
            result = function(point)
        tangent = accumulator.jvp(result)
    except Exception as error:
        return of_error(error, forward_script(derivative))
    backward = terms.sum().real
    forward = 0.0 if tangent is None else np.vdot(weights, np.where(weights, tf.convert_to_tensor(tangent), 0)).real
    if abs(forward - backward) <= _TOLERANCE / 10 * abs(terms).sum() + 1e-4:
        return True
    stated = "None" if tangent is None else format(forward, ".4g")
    return Disagreement(
        f"is {stated} along a direction in which a tape gives {backward:.4g}", forward_script(derivative)
    )


def of_error(error: Exception, shown_by: Script) -> Disagreement | str:
    if type(error) is LookupError or isinstance(error, _NOT_THERE):
        return f"it cannot be worked out here ({_text.failure(error, 120)})"
    return Disagreement(f"raises {_text.failure(error)}", shown_by)


def prepared(derivative: Derivative) -> tuple[Any, Any]:
    names = Script([*derivative.call.setup(), let("function", function_of(derivative))]).run()
    return names["function"], names[derivative.name]


def _agrees_along_a_line(function: Any, point: tf.Tensor) -> bool:
    """A quick trial, which spares most derivatives their whole Jacobian."""
    rng = np.random.default_rng(0)

    def drawn(like: tf.Tensor) -> tf.Tensor:
        real, imaginary = rng.normal(size=(2, *like.shape))
        return tf.constant(real + 1j * imaginary if like.dtype.is_complex else real, like.dtype)

    try:
        with tf.GradientTape() as tape:
            tape.watch(point)
            result = function(point)
        weights, step = drawn(result), _STEPS[0] * drawn(point)
        gradient = tf.convert_to_tensor(tape.gradient(result, point, weights, tf.UnconnectedGradients.ZERO))
        change = (function(point + step) - function(point - step)) / 2
    except (tf.errors.OpError, ValueError):
        return False
    stated, numerical = np.vdot(gradient, step).real, np.vdot(weights, change).real
    noise = 4 * np.finfo(result.numpy().dtype).eps * np.linalg.norm(result)
    return bool(abs(stated - numerical) <= _TOLERANCE / 10 * abs(numerical) + noise)


def _compared(derivative: Derivative, is_none: bool) -> str | None:
    function, point = prepared(derivative)
    result = np.asarray(function(point))
    # A difference of two results has the rounding errors of both, and of the steps on the way to each.
    precision = max(np.finfo(dtype).eps for dtype in (result.dtype, point.numpy().dtype))
    noise = 16 * precision * max(abs(result).max(), abs(point.numpy()).max()) / _STEPS[0]

    def differ(one: Any, other: Any) -> Any:
        with np.errstate(invalid="ignore"):
            return ~(abs(one - other) <= _TOLERANCE * np.maximum(abs(one), abs(other)) + noise + 1e-5)

    (registered,), (numerical,) = tf.test.compute_gradient(function, [point], _STEPS[0])
    if not (np.isfinite(result).all() and np.isfinite(numerical).all()):
        raise FloatingPointError
    is_wrong = differ(registered, numerical)
    if is_wrong.any():  # where the step matters, there is no derivative
        is_wrong &= ~differ(numerical, tf.test.compute_gradient(function, [point], _STEPS[1])[1][0])
    if not is_wrong.any():
        return None
    at = tuple(np.argwhere(is_wrong)[0])
    return f"is {'None' if is_none else format(registered[at], '.4g')} where the numerical one is {numerical[at]:.4g}"
