"""An op's gradient at zeros, ties and repeated indices, where a function may be smooth though its formula is not."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from dynops._oplib.scripts import source
from dynops._oplib.scripts.script import Script
from dynops._oplib.scripts.source import Local, let
from dynops._tools.opcheck import derivatives
from dynops._tools.opcheck.calls import ExampleCall, TensorInput
from dynops._tools.opcheck.derivatives import Derivative, Disagreement

_STEP = 2**-9
_TOLERANCE = 0.03  # of a slope's size
_INDICES = re.compile("ind(ex|ices)|ids")  # in the name of an input


def _every_other(array: Any, value: float) -> Any:
    changed = np.array(array)
    changed.flat[::2] = value
    return changed


def _changed(call: ExampleCall, words: str, arrays: dict[str, Any]) -> ExampleCall:
    for name, tensor in list(call.tensors()):
        if name in arrays:
            call = call.with_tensor(tensor, TensorInput(tensor.dtype, arrays[name]))
    return dataclasses.replace(call, slip=words)


def calls(call: ExampleCall) -> Iterator[ExampleCall]:
    """The example, each time with special values in some of its tensors."""
    tensors = {name: tensor for name, tensor in call.tensors() if tensor.is_plain and tensor.array.size}
    floats = {name: tensor.array for name, tensor in tensors.items() if tensor.dtype in derivatives.DTYPES}
    for name, array in floats.items():
        yield _changed(call, f"'{name}' has zeros", {name: _every_other(array, 0)})
        yield _changed(call, f"'{name}' has -2 in it", {name: _every_other(array, -2)})
        yield _changed(call, f"'{name}' is all ones", {name: np.ones_like(array)})
    if len(floats) > 1:
        yield _changed(call, "all float inputs have zeros", {n: _every_other(array, 0) for n, array in floats.items()})
    for name, tensor in tensors.items():
        if tensor.dtype.is_integer and _INDICES.search(name) and tensor.array.ndim and len(tensor.array) > 1:
            yield _changed(call, f"'{name}' repeats", {name: np.repeat(tensor.array[:1], len(tensor.array), 0)})


def script(derivative: Derivative, weights: Any = None) -> Script:
    """It prints the gradient for this upstream, or for ones."""
    point, stack = Local(derivative.name), source.Imported("contextlib", "import contextlib", "contextlib").ExitStack()
    tape = let("tape", stack.enter_context(source.tf.GradientTape()))
    result = let("result", let("function", derivatives.function_of(derivative))(point))
    upstream = None if weights is None else source.tf.constant(weights.tolist(), result.dtype)
    shown = source.builtin("print")("registered:", tape.gradient(result, point, upstream))
    return Script([*derivative.call.setup(), tape, tape.watch(point), shown])


def disagreement(derivative: Derivative) -> Disagreement | bool:
    """Along two directions, so that a kink which one of them misses does not count. False if the call is refused."""
    function, point = derivatives.prepared(derivative)
    try:
        function(point)
    except (tf.errors.OpError, ValueError):
        return False
    found = [_along_a_line(derivative, function, point, seed) for seed in range(2)]
    return found[0] if found[0] and found[1] else True


def _along_a_line(derivative: Derivative, function: Any, point: tf.Tensor, seed: int) -> Disagreement | None:
    """Results that are not smooth at the point get an upstream of zero, as from tf.where."""
    rng = np.random.default_rng(seed)
    direction = rng.uniform(0.3, 1.5, point.shape) * rng.choice([-1, 1], point.shape)
    try:
        results = [np.asarray(function(point + tf.cast(k * _STEP * direction, point.dtype))) for k in range(-2, 3)]
        with np.errstate(all="ignore"):
            slopes = np.diff(np.stack(results).astype(complex), axis=0) / _STEP
    except (tf.errors.OpError, ValueError):  # the line leaves the op's domain, or changes the size of its result
        return None
    with np.errstate(all="ignore"):
        slope = (slopes[1] + slopes[2]) / 2
        noise = 8 * np.finfo(results[2].dtype).eps * (abs(results[2]) + 1) / _STEP
        is_smooth = (abs(slopes - slope) <= _TOLERANCE * abs(slope) + noise + 0.01).all(0) & np.isfinite(slopes).all(0)
    weights = np.where(is_smooth, np.round(rng.uniform(0.5, 1.5, slope.shape), 2), 0)
    if not weights.any():
        return None

    try:
        with tf.GradientTape() as tape:
            tape.watch(point)
            result = function(point)
        gradient = tape.gradient(result, point, tf.constant(weights, result.dtype), tf.UnconnectedGradients.ZERO)
    except Exception as error:  # it is anyone's code
        found = derivatives.of_error(error, script(derivative, weights))
        return found if isinstance(found, Disagreement) else None
    terms = weights[is_smooth] * slope[is_smooth].real
    stated = np.vdot(tf.convert_to_tensor(gradient), direction).real
    if abs(stated - terms.sum()) <= (_TOLERANCE * abs(terms) + noise[is_smooth] + 0.01).sum():
        return None
    words = f"is {stated:.4g} along a direction in which the numerical one is {terms.sum():.4g}"
    if not is_smooth.all():
        words += ", with an upstream of zero for the results that are not smooth"
    return Disagreement(words, script(derivative, weights))
