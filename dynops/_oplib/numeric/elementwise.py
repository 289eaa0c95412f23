"""Elementwise ops. An upstream gradient of zero gives zero, whatever the derivative is there.

Each gradient is TensorFlow's to the last bit, unless that is NaN. A select on the upstream alone would lose the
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


def _keeping_zeros(function: GradientFunction) -> GradientFunction:
    """For any gradient function. It gets inputs of the result's shape, so that it adds no NaN to other numbers."""

    def gradient(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
        (given,) = upstream
        spread = call
        if len(call.inputs) > 1:
            inputs = [None if each is None else tf.broadcast_to(each, tf.shape(given)) for each in call.inputs]
            spread = dataclasses.replace(call, inputs=inputs)
        is_zero, found = run("Equal", x=given, y=0), {}
        for name, each in function(spread, upstream).items():
            if each is not None and call.wants(name):
                is_spoilt = run("LogicalAnd", x=is_zero, y=run("NotEqual", x=each, y=each))
                found[name] = _summed(call, name, run("SelectV2", condition=is_spoilt, t=0, e=each))
        return found

    return gradient


def _formulas(ops: str, options: Mapping[str, Any] = _AS_TENSORFLOWS, **by_input: Callable[..., tf.Tensor]) -> None:
    """Each takes the upstream, and then the inputs and the result, as far as TensorFlow's tape keeps them."""

    def gradient(call: KernelCall, upstream: Upstream) -> Mapping[str, Any]:
        # Without the wait, a graph would hold the derivatives from its forward pass on. In an old loop, the shapes
        # that a sum reads must not wait.
        with tf.control_dependencies(upstream):
            tensors = [*map(_conjugated, call.inputs + call.outputs)]
            found = {name: by_input[name](*upstream, *tensors) for name in filter(call.wants, by_input)}
        return {name: _summed(call, name, each) for name, each in found.items()}

    give(ops, gradient, " ".join(by_input), **options)


# By what a tape keeps for them.
_FROM_INPUT = (
    "Abs Acos Angle Asin Atan Atanh BesselI0 BesselJ0 BesselK0 BesselY0 Cos Cosh Digamma Erf Erfc Expint Expm1 "
    "FresnelCos FresnelSin Lgamma Sin Sinh Softplus Softsign Spence Tan"
)
_FROM_RESULT = "Acosh Asinh Erfinv Inv Ndtri Reciprocal Sigmoid"
_FROM_BOTH = "BesselI0e BesselI1 BesselI1e BesselJ1 BesselK0e BesselK1 BesselK1e BesselY1 ComplexAbs Dawsn"
_BACKWARD = "InvGrad ReciprocalGrad RsqrtGrad SigmoidGrad SoftplusGrad TanhGrad"
_REGISTERED = _keeping_zeros(gradients.registered)
give(f"{_FROM_INPUT} {_FROM_RESULT} {_FROM_BOTH} {_BACKWARD} FloorMod Polygamma", _REGISTERED, **_AS_TENSORFLOWS)

# Most programs have the ops below. A product or a quotient that keeps a zero spares them the select and the broadcast.
_formulas("Exp", x=lambda upstream, x, y: _times(y, upstream))
_formulas("Log", x=lambda upstream, x, y: _times(run("Reciprocal", x=x), upstream))
_formulas("Log1p", x=lambda upstream, x, y: _times(run("Reciprocal", x=run("AddV2", x=x, y=1)), upstream))
_formulas("Tanh", x=lambda upstream, x, y: _times(run("Sub", x=1, y=_times(y, y)), upstream))
_formulas("Rsqrt", x=lambda upstream, x, y: _times(_times(y, y), _times(y, run("Mul", x=upstream, y=-0.5))))
_formulas("Sqrt", x=lambda upstream, x, y: _over(run("Mul", x=upstream, y=0.5), y))
_formulas(
    "SqrtGrad",
    _IF_REAL,
    y=lambda upstream, y, dy, z: _times(-_over(upstream, y), _unless(tf.equal(upstream, 0) & ~tf.math.is_finite(z), z)),
    dy=lambda upstream, y, dy, z: 0.5 * _over(upstream, y),
)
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
    y=lambda upstream, x, y, z: -_times(_conjugated(x - y), 2 * upstream),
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


def _by_base(upstream: tf.Tensor, x: tf.Tensor, y: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
    """x ** 0 is flat at 0 too, and with it the derivative of x ** 1."""
    exponent = tf.get_static_value(y) if y.shape.rank == 0 else None
    if not exponent:
        x = tf.where(tf.equal(x, 0) & tf.equal(y, 0), tf.ones([], x.dtype), x)
    return _times(run("Pow", x=x, y=run("Sub", x=y, y=1)), _times(y, upstream))


def _by_exponent(upstream: tf.Tensor, x: tf.Tensor, y: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
    """As in TensorFlow, a base that has no logarithm gives zero."""
    has_logarithm = tf.not_equal(x, 0) if x.dtype.is_complex else x > 0
    return _times(tf.math.log(tf.where(has_logarithm, x, tf.ones([], x.dtype))), _times(z, upstream))


_formulas("Pow", x=_by_base, y=_by_exponent)


def _has_zero(call: KernelCall, upstream: Upstream) -> bool | None:
    x = tf.get_static_value(call["x"])
    return None if x is None else not np.all(x)


def _by_numerator(upstream: tf.Tensor, x: tf.Tensor, y: tf.Tensor, z: None) -> tf.Tensor:
    """0 / 0 counts as a constant, as it does in TensorFlow."""
    return _times(_over(tf.cast(tf.not_equal(x, 0) | tf.not_equal(y, 0), y.dtype), y), upstream)


_AT_ZERO = {"is_needed": _has_zero, "reads_more": False, "why": "TensorFlow's gradient is zero where 'x' is."}
_formulas("Xdivy", _AT_ZERO, x=_by_numerator)
_formulas("Xdivy", x=_by_numerator, y=lambda upstream, x, y, z: _times(_over(-x, run("Pow", x=y, y=2)), upstream))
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
give("Betainc", _keeping_zeros(by_differences), "a b")
give("Zeta", _keeping_zeros(by_differences), "x")
give("IgammaGradA RandomGammaGrad", _keeping_zeros(by_differences))
give("Betainc Igamma Igammac Zeta", _REGISTERED, **_AS_TENSORFLOWS)

_BINARY = "Atan2 Div DivNoNan FloorMod Mul MulNoNan Polygamma RealDiv SquaredDifference Xdivy Xlog1py Xlogy"
unkept(f"{_FROM_INPUT} Log Log1p Square", "y output activations")
unkept(f"{_FROM_RESULT} Exp Rsqrt Sqrt Tanh", "x")
unkept(_BACKWARD, "z backprops")
unkept("SqrtGrad", "dy")
unkept(f"{_BINARY} Betainc Igamma Igammac Zeta", "z")
gradient_adds_up(f"{_BINARY} Mod Pow TruncateMod", only_broadcasts=True)

library("Log Pow Rsqrt Sqrt").note(
    "Its gradient at 0 can be infinite. A flat step before it makes that NaN, as in relu(x) ** 0.4. Use tf.where."
)
