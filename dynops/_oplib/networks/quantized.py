"""Quantized ops, and those that only pretend to quantize."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from dynops._core.schema.records import Docs, Running
from dynops._oplib.builds import ASSUMES_RANK, ASSUMES_SIZE, DIES, ONEDNN, before
from dynops._oplib.entry import instead_of, library
from dynops._oplib.gradient_kit import declared_flat, decomposition_for, flat, gradient_for, run, summed_to, unkept
from dynops._oplib.outputs import unless_folded
from dynops._repairs import gradients
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import Cause, Registered
from dynops._repairs.terms.term import Term
from dynops._repairs.terms.vocabulary import attr, dim, rank, same, shape, size, when

_UNIFORM = library("UniformQuantizedConvolution UniformQuantizedConvolutionHybrid")
_UNIFORM.allow("padding", "SAME", "VALID", "EXPLICIT")
_UNIFORM.require(
    when(attr("dimension_numbers") == "", dim("rhs", 1) > 0), why="The kernel divides by the number of input features."
)
if before("2.22"):
    _FITS = (dim("input", 1) >= dim("filter", 0)) & (dim("input", 2) >= dim("filter", 1))
    library("QuantizedConv2D").require(
        size("input") > 0,
        size("filter") > 0,
        when(attr("padding") == "VALID", _FITS),
        why="The kernel ends the process on an empty filter or result.",
    )


library("FakeQuantWithMinMaxVarsPerChannel FakeQuantWithMinMaxVarsPerChannelGradient").require(
    rank("inputs") >= 1, why=ASSUMES_RANK
)

_AXIS, _ENDS = attr("axis"), ("min_range", "max_range")
_RANGED = library("QuantizeV2 Dequantize")
_RANGED.require(*(when(_AXIS == -1, size(end) == 1) for end in _ENDS), why=ASSUMES_SIZE)
library("Dequantize").require(*(when(size(end) > 1, rank(end) == 1) for end in _ENDS), why=ASSUMES_RANK)
library("QuantizeAndDequantizeV3").require(_AXIS >= -1, why="The kernel reads the dim at this axis.").require(
    *(when((_AXIS == -1) & attr("range_given"), size(end) == 1) for end in ("input_min", "input_max")), why=ASSUMES_SIZE
)
library("RequantizePerChannel").require(
    dim("input", 0) > 0, dim("input", 3) > 0, size("requested_output_max") == 1, why=ASSUMES_SIZE
).require(size("input_min") >= dim("input", 3), why="The kernel reads a range for each channel.")
library("QuantizedInstanceNorm").require(rank("x") == 4, why=ASSUMES_RANK).require(dim("x", 3) > 0, why=ASSUMES_SIZE)


def _is_not_repeated(vector: str, tensor: str) -> Term:
    """Whether the shape of one side, which is no single number, is other than the last dims of the other's."""
    is_repeated = same(shape(tensor)[rank(tensor) - rank(vector) :], shape(vector))
    return (size(vector) != 1) & (is_repeated == 0)


def _on_broadcast_sides(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """The kernel repeats the smaller side along the other's elements, whichever axes are to be stretched."""

    def function(x: tf.Tensor, y: tf.Tensor, Toutput: tf.DType, **arguments: Any) -> Any:
        sizes = tf.broadcast_dynamic_shape(tf.shape(x), tf.shape(y))
        x, y = (tf.bitcast(tf.broadcast_to(tf.bitcast(side, tf.uint8), sizes), side.dtype) for side in (x, y))
        ranges = {name: arguments[name] for name in ("min_x", "max_x", "min_y", "max_y")}
        return kernel(x=x, y=y, Toutput=Toutput, **ranges)

    return function


_HAS_KERNEL = (attr("T1") == tf.quint8) & (attr("T2") == tf.quint8)
_IS_STRETCHED = _HAS_KERNEL & _is_not_repeated("x", "y") & _is_not_repeated("y", "x")
_REPEATS = Cause("Its kernel broadcasts these shapes in the wrong order.")
for _op in ("QuantizedAdd", "QuantizedMul"):
    instead_of(_op, when=_IS_STRETCHED, cause=_REPEATS)(_on_broadcast_sides(getattr(tf.raw_ops, _op)))

if ONEDNN:  # without it, their kernels do nothing
    _ENDINGS = ("", "AndRelu", "AndDequantize", "AndRequantize", "AndReluAndRequantize")
    _PRODUCTS = [f"QuantizedMatMulWithBias{ending}" for ending in _ENDINGS]
    _SUMS = ("SumAndRelu", "SumAndReluAndRequantize", "SignedSumAndReluAndRequantize")
    _LIMITS = ("min_a", "max_a", "min_b", "max_b")
    library(*_PRODUCTS[:3]).require(*(size(name) == 1 for name in _LIMITS), why=ASSUMES_SIZE)
    library(*_PRODUCTS[3:]).require(*(size(name) >= 1 for name in _LIMITS), why=ASSUMES_SIZE)
    _FUSED = library(*_PRODUCTS)
    _FUSED.require(rank("a") == 2, rank("b") >= 2, size("b") == dim("b", 0) * dim("b", 1), why=ASSUMES_RANK)
    library(*(f"QuantizedConv2DWithBias{ending}" for ending in _SUMS)).add(
        Running(unusable="oneDNN's kernel ends the process on a valid call. Add the summand in a step of its own.")
    )

_NOOP = (
    "ConcatV2 Conv2D Conv2DAndRelu Conv2DAndReluAndRequantize Conv2DAndRequantize Conv2DPerChannel Conv2DWithBias "
    "Conv2DWithBiasAndRelu Conv2DWithBiasAndReluAndRequantize Conv2DWithBiasAndRequantize Conv2DWithBiasSumAndRelu "
    "Conv2DWithBiasSignedSumAndReluAndRequantize Conv2DWithBiasSumAndReluAndRequantize DepthwiseConv2D "
    "DepthwiseConv2DWithBias DepthwiseConv2DWithBiasAndRelu DepthwiseConv2DWithBiasAndReluAndRequantize "
    "MatMulWithBias MatMulWithBiasAndDequantize MatMulWithBiasAndRelu MatMulWithBiasAndReluAndRequantize "
    "MatMulWithBiasAndRequantize"
)
_ONLY_FOR_ONEDNN = library(
    *(f"Quantized{name}" for name in _NOOP.split()), "_FusedBatchNormEx _FusedDepthwiseConv2dNative"
)
_ONLY_FOR_ONEDNN.add(Running(has_noop_kernels=not ONEDNN, needs_onednn=True))


def _dequantize_nothing(input: tf.Tensor, *ranges: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """oneDNN's kernel crashes on an empty input."""
    return tf.zeros(tf.shape(input), dtype)


if ONEDNN:
    instead_of("Dequantize", when=size("input") == 0, cause=DIES, narrow=unless_folded)(_dequantize_nothing)

library("QuantizeAndDequantizeV2").add(Docs(replacement="QuantizeAndDequantizeV4")).note(
    "Its gradient passes through values that were clipped to the range. That of QuantizeAndDequantizeV4 does not."
)


_FAKES = "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel"


@gradient_for(_FAKES, registered=Registered.RIGHT)
def _straight_through(call: KernelCall, upstream: tf.Tensor) -> Any:
    found = run(f"{call.node.spec.name}Gradient", call, gradients=upstream)
    return gradients.by_name(call.node, tf.nest.flatten(found))


@gradient_for("QuantizeAndDequantizeV4", registered=Registered.RIGHT)
def _within_the_range(call: KernelCall, upstream: tf.Tensor) -> Any:
    return gradients.by_name(call.node, run("QuantizeAndDequantizeV4Grad", call, gradients=upstream))


unkept(_FAKES, "outputs")
unkept("QuantizeAndDequantizeV4", "output")


@decomposition_for("FakeQuantWithMinMaxArgsGradient", "gradients")
@decomposition_for("FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannelGradient", "gradients")
def _passed_or_clipped(call: KernelCall) -> Any:
    """Each element goes to the input, or else to the nearer end of the range, which holds 0."""
    given = call["gradients"]
    passed = given * tf.stop_gradient(tf.nest.flatten(run(call.node.spec.name, call, gradients=tf.ones_like(given)))[0])
    below = (given - passed) * tf.cast(call["inputs"] < 0, given.dtype)
    return passed, *map(summed_to, (below, given - passed - below), call.outputs[1:])


@decomposition_for("QuantizeAndDequantizeV4Grad", "gradients")
def _passed_or_cut(call: KernelCall) -> Any:
    given = call["gradients"]
    return given * tf.stop_gradient(run("QuantizeAndDequantizeV4Grad", call, gradients=tf.ones_like(given))[0])


flat("QuantizeAndDequantizeV4Grad", "input input_min input_max")

declared_flat(" ".join(f"{op}Gradient" for op in _FAKES.split()))

library(_FAKES, "QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4").flaw(
    "gradient", "Its gradient treats the rounding as the identity, so it is not the derivative."
)
