"""Elementwise ops. An upstream gradient of zero gives zero, whatever the derivative is there.

So each gradient is a product or a quotient that is zero where the upstream is. Unlike a select, those keep the
derivative by the upstream, which second derivatives and forward mode need.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from dynops._oplib.entry import library
from dynops._oplib.gradient_kit import by_differences, give, run, summed_to, unkept
from dynops._oplib.long_sums import gradient_adds_up
from dynops._repairs import gradients
from dynops._repairs.gradients import GradientFunction, Upstream
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import Registered
from dynops._repairs.terms.vocabulary import attr

# For ops whose own formula differs from TensorFlow's only where that gives NaN.
_AS_TENSORFLOWS: dict[str, Any] = {"registered": Registered.WHERE_FINITE, "reads_more": False}
_IF_REAL = _AS_TENSORFLOWS | {"when": (attr("T") != tf.complex64) & (attr("T") != tf.complex128)}
_IS_COMPLEX = (attr("T") == tf.complex64) | (attr("T") == tf.complex128)


def _times(factor: Any, upstream: Any) -> tf.Tensor:
    return run("MulNoNan", x=factor, y=upstream)


def _over(upstream: Any, divisor: Any) -> tf.Tensor:
    return run("Xdivy", x=upstream, y=divisor)


def _unless(is_flat: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
    return tf.where(is_flat, tf.zeros([], upstream.dtype), upstream)


def _conjugated(tensor: Any) -> Any:
    return tf.math.conj(tensor) if tensor is not None and tensor.dtype.is_complex else tensor


def _summed(call: KernelCall, name: str, gradient: tf.Tensor) -> tf.Tensor:
    others = [each for each in call.inputs if each is not call[name]]
    if not others or any(each is None for each in call.inputs):  # a tape drops an input only if none is broadcast
        return gradient
    return summed_to(gradient, call[name], others)


def _by_derivative(function: GradientFunction) -> GradientFunction:
    """For an upstream of ones, and inputs of the result's shape, a gradient function gives the derivatives."""

    def gradient(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
        (given,) = upstream
        assert given is not None
        with tf.control_dependencies([given]):  # or a graph would hold the derivatives from its forward pass on
            if len(call.inputs) == 1:
                derivatives = function(call, [tf.ones([], given.dtype)])
            else:
                spread = [None if each is None else tf.broadcast_to(each, tf.shape(given)) for each in call.inputs]
                derivatives = function(dataclasses.replace(call, inputs=spread), [tf.ones_like(given)])
        wanted = {name: each for name, each in derivatives.items() if each is not None and call.wants(name)}
        return {name: _summed(call, name, _times(each, tf.cast(given, each.dtype))) for name, each in wanted.items()}

    return gradient


def _formulas(ops: str, options: Mapping[str, Any] = _AS_TENSORFLOWS, **by_input: Callable[..., tf.Tensor]) -> None:
    """Each takes the upstream, and then the inputs and the result, as far as TensorFlow's tape keeps them."""

    def gradient(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
        with tf.control_dependencies(upstream):
            tensors = [*map(_conjugated, call.inputs + call.outputs)]
            wanted = filter(call.wants, by_input)
            return {name: _summed(call, name, by_input[name](*upstream, *tensors)) for name in wanted}

    give(ops, gradient, " ".join(by_input), **options)


_FROM_INPUT = (
    "Abs Acos Angle Asin Atan Atanh BesselI0 BesselJ0 BesselK0 BesselY0 Cos Cosh Digamma Erf Erfc Expint Expm1 "
    "FresnelCos FresnelSin Lgamma Log Log1p Sin Sinh Spence Tan"
)
_FROM_RESULT = "Acosh Asinh Erfinv Exp Ndtri"
_FROM_BOTH = "BesselI0e BesselI1 BesselI1e BesselJ1 BesselK0e BesselK1 BesselK1e BesselY1 ComplexAbs Dawsn"
_BACKWARD = "InvGrad ReciprocalGrad RsqrtGrad SigmoidGrad SoftplusGrad TanhGrad"
_REGISTERED = _by_derivative(gradients.registered)
give(f"{_FROM_INPUT} {_FROM_RESULT} {_FROM_BOTH} FloorMod Polygamma", _REGISTERED, **_AS_TENSORFLOWS)
give(_BACKWARD, _REGISTERED, **_IF_REAL)

# Their backward kernels take no scalar upstream. And some of their derivatives overflow where the product does not.
_formulas("Sqrt", x=lambda upstream, x, y: _over(run("Mul", x=upstream, y=0.5), y))
_formulas(
    "SqrtGrad",
    _IF_REAL,
    y=lambda upstream, y, dy, z: _times(_over(-z, y), upstream),
    dy=lambda upstream, y, dy, z: _over(0.5 * upstream, y),
)
_formulas("Rsqrt", x=lambda upstream, x, y: _times(_times(y, y), _times(y, run("Mul", x=upstream, y=-0.5))))
_formulas("Reciprocal Inv", x=lambda upstream, x, y: _times(y, _times(y, -upstream)))
_formulas("Tanh", x=lambda upstream, x, y: _times(run("Sub", x=1.0, y=_times(y, y)), upstream))
_formulas("Sigmoid", x=lambda upstream, x, y: _times(_times(y, run("Sub", x=1.0, y=y)), upstream))
_formulas("Softplus", features=lambda upstream, x, y: _times(run("Sigmoid", x=x), upstream))
_formulas("Softsign", features=lambda upstream, x, y: _over(upstream, tf.square(1 + abs(x))))

# Most programs have these, so their formulas spare them a product with ones and a broadcast of their inputs.
_formulas("Square", x=lambda upstream, x, y: _times(run("AddV2", x=x, y=x), upstream))
_formulas("Mul", x=lambda upstream, x, y, z: _times(y, upstream), y=lambda upstream, x, y, z: _times(x, upstream))
_formulas(
    "Div RealDiv",
    x=lambda upstream, x, y, z: _over(upstream, y),
    y=lambda upstream, x, y, z: _times(run("RealDiv", x=run("RealDiv", x=-x, y=y), y=y), upstream),
)
_formulas(
    "DivNoNan",
    x=lambda upstream, x, y, z: _over(_unless(tf.equal(y, 0), upstream), y),
    y=lambda upstream, x, y, z: _times(run("DivNoNan", x=run("DivNoNan", x=-x, y=y), y=y), upstream),
)
_formulas(
    "SquaredDifference",
    x=lambda upstream, x, y, z: _times(_conjugated(x - y), 2 * upstream),
    y=lambda upstream, x, y, z: _times(_conjugated(y - x), 2 * upstream),
)
_formulas(
    "Atan2",
    y=lambda upstream, y, x, z: _times(x, _over(upstream, _times(x, x) + _times(y, y))),
    x=lambda upstream, y, x, z: _times(-y, _over(upstream, _times(x, x) + _times(y, y))),
)
_formulas(
    "MulNoNan",
    {"when": _IS_COMPLEX, "reads_more": False, "why": "TensorFlow's gradient leaves out the conjugate."},
    x=lambda upstream, x, y, z: _times(upstream, y),
    y=lambda upstream, x, y, z: _times(x, upstream),
)


def _by_exponent(upstream: tf.Tensor, x: tf.Tensor, y: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
    """As in TensorFlow, a base that has no logarithm gives zero."""
    has_logarithm = tf.not_equal(x, 0) if x.dtype.is_complex else x > 0
    return _times(run("Mul", x=z, y=tf.math.log(tf.where(has_logarithm, x, tf.ones([], x.dtype)))), upstream)


# The exponent is a factor of zero too, so that x ** 0 is flat at 0, and with it the derivative of x ** 1.
_formulas("Pow", x=lambda upstream, x, y, z: _times(_times(run("Pow", x=x, y=y - 1), y), upstream), y=_by_exponent)


def _has_zero(call: KernelCall, upstream: Upstream) -> bool | None:
    x = tf.get_static_value(call["x"])
    return None if x is None else not np.all(x)


def _by_numerator(upstream: tf.Tensor, x: tf.Tensor, y: tf.Tensor, z: None) -> tf.Tensor:
    """0 / 0 counts as a constant, as it does in TensorFlow."""
    return _over(_unless(tf.equal(x, 0) & tf.equal(y, 0), upstream), y)


_AT_ZERO = {"is_needed": _has_zero, "reads_more": False, "why": "TensorFlow's gradient is zero where 'x' is."}
_formulas("Xdivy", _AT_ZERO, x=_by_numerator)
_formulas("Xdivy", x=_by_numerator, y=lambda upstream, x, y, z: _times(_over(_over(-x, y), y), upstream))
for _op, _shift in (("Xlogy", 0), ("Xlog1py", 1)):
    _formulas(
        _op,
        x=lambda upstream, x, y, z, op="Log1p" if _shift else "Log": _times(run(op, x=y), upstream),
        y=lambda upstream, x, y, z, shift=_shift: _times(_over(x, y + shift), upstream),
    )

_formulas(
    "Mod TruncateMod",
    {},
    x=lambda upstream, x, y, z: upstream,
    y=lambda upstream, x, y, z: _times(-tf.stop_gradient(tf.round((x - z) / y)), upstream),
)


def _of_shape_parameter(sign: int, call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
    return {"a": _summed(call, "a", _times(sign * run("IgammaGradA", call), upstream[0]))}


give("Igamma", functools.partial(_of_shape_parameter, 1), "a", **_AS_TENSORFLOWS)
give("Igammac", functools.partial(_of_shape_parameter, -1), "a", **_AS_TENSORFLOWS)
give("Betainc", _by_derivative(by_differences), "a b")
give("Zeta", _by_derivative(by_differences), "x")
give("IgammaGradA RandomGammaGrad", _by_derivative(by_differences))
give("Betainc Igamma Igammac Zeta", _REGISTERED, **_AS_TENSORFLOWS)

_BINARY = "Atan2 Div DivNoNan FloorMod Mul MulNoNan Polygamma RealDiv SquaredDifference Xdivy Xlog1py Xlogy"
unkept(f"{_FROM_INPUT} Square", "y output")
unkept(f"{_FROM_RESULT} Inv Reciprocal Rsqrt Sigmoid Sqrt Tanh", "x")
unkept("Softplus Softsign", "activations")
unkept(_BACKWARD, "z backprops")
unkept("SqrtGrad", "dy")
unkept(f"{_BINARY} Betainc Igamma Igammac Zeta", "z")
gradient_adds_up(f"{_BINARY} Mod Pow TruncateMod", only_broadcasts=True)

library("Log Pow Rsqrt Sqrt").note(
    "Its gradient at 0 can be infinite. A flat step before it makes that NaN, as in relu(x) ** 0.4. Use tf.where."
)
