"""Quantized ops."""

import tensorflow as tf

from dynops._oplib.builds import ASSUMES_RANK, ASSUMES_SIZE, ONEDNN
from dynops._oplib.entry import fallback_for, library
from dynops._schema.records import Models, Running
from dynops._schema.terms import attr, dim, rank, size, when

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
)
library("QuantizedInstanceNorm").require(rank("x") == 4, why=ASSUMES_RANK).require(dim("x", 3) > 0, why=ASSUMES_SIZE)

for _large, _small in ("xy", "yx"):
    _IS_REPEATED = (size(_small) > 1) & (size(_large) > 0) & (rank(_large) > rank(_small))
    library("QuantizedAdd QuantizedMul").require(
        when(_IS_REPEATED, dim(_large, -1) == dim(_small, -1)),
        why="The kernel can repeat a vector along a tensor, but not stretch both sides.",
    )

if ONEDNN:  # without it, their kernels do nothing
    _ENDINGS = ("", "AndRelu", "AndDequantize", "AndRequantize", "AndReluAndRequantize")
    _PRODUCTS = [f"QuantizedMatMulWithBias{ending}" for ending in _ENDINGS]
    _SUMS = ("SumAndRelu", "SumAndReluAndRequantize", "SignedSumAndReluAndRequantize")
    _LIMITS = ("min_a", "max_a", "min_b", "max_b")
    library(*_PRODUCTS[:3]).require(*(size(name) == 1 for name in _LIMITS), why=ASSUMES_SIZE)
    library(*_PRODUCTS[3:]).require(*(size(name) >= 1 for name in _LIMITS), why=ASSUMES_SIZE)
    _FUSED = library(*_PRODUCTS)
    _FUSED.require(rank("a") == 2, rank("b") >= 2, size("b") == dim("b", 0) * dim("b", 1), why=ASSUMES_RANK)
    library(*(f"QuantizedConv2DWithBias{ending}" for ending in _SUMS)).note(
        "With oneDNN, its kernel ends the process on a valid call in a graph. It does not run eagerly."
    )

_HOLLOW = (
    "ConcatV2 Conv2D Conv2DAndRelu Conv2DAndReluAndRequantize Conv2DAndRequantize Conv2DPerChannel Conv2DWithBias "
    "Conv2DWithBiasAndRelu Conv2DWithBiasAndReluAndRequantize Conv2DWithBiasAndRequantize Conv2DWithBiasSumAndRelu "
    "Conv2DWithBiasSignedSumAndReluAndRequantize Conv2DWithBiasSumAndReluAndRequantize DepthwiseConv2D "
    "DepthwiseConv2DWithBias DepthwiseConv2DWithBiasAndRelu DepthwiseConv2DWithBiasAndReluAndRequantize "
    "MatMulWithBias MatMulWithBiasAndDequantize MatMulWithBiasAndRelu MatMulWithBiasAndReluAndRequantize "
    "MatMulWithBiasAndRequantize"
)
_ONLY_FOR_ONEDNN = library(
    *(f"Quantized{name}" for name in _HOLLOW.split()), "_FusedBatchNormEx _FusedDepthwiseConv2dNative"
)
_ONLY_FOR_ONEDNN.add(Models(may_need_onednn=True) if ONEDNN else Running(has_hollow_kernels=True))


def _dequantize_nothing(input: tf.Tensor, *ranges: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """oneDNN's kernel crashes on an empty input."""
    return tf.zeros(tf.shape(input), dtype)


if ONEDNN:
    fallback_for("Dequantize", when=size("input") == 0)(_dequantize_nothing)
