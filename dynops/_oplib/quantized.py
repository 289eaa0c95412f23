"""Quantized ops."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from dynops._core.schema.records import Cause, Running
from dynops._oplib.builds import ASSUMES_RANK, ASSUMES_SIZE, DIES, ONEDNN
from dynops._oplib.entry import fallback_for, library
from dynops._repairs.terms.term import Term
from dynops._repairs.terms.vocabulary import attr, dim, rank, same, shape, size, when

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
    fallback_for(_op, when=_IS_STRETCHED, cause=_REPEATS)(_on_broadcast_sides(getattr(tf.raw_ops, _op)))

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
    fallback_for("Dequantize", when=size("input") == 0, cause=DIES)(_dequantize_nothing)
