"""Quantized ops."""

import tensorflow as tf

from dynops._dispatch.substitute import fallback_for
from dynops._oplib.builds import ONEDNN
from dynops._schema.rules import rules
from dynops._schema.terms import attr, dim, rank, size, when

rules("FakeQuantWithMinMaxVarsPerChannel FakeQuantWithMinMaxVarsPerChannelGradient").require(rank("inputs") >= 1)

_AXIS = attr("axis")
for _end in ("min_range", "max_range"):
    rules("QuantizeV2 Dequantize").require(when(_AXIS == -1, size(_end) == 1), when(size(_end) > 1, rank(_end) == 1))
rules("QuantizeAndDequantizeV3").require(
    _AXIS >= -1, *(when((_AXIS == -1) & attr("range_given"), size(end) == 1) for end in ("input_min", "input_max"))
)
rules("RequantizePerChannel").require(dim("input", 0) > 0, dim("input", 3) > 0, size("requested_output_max") == 1)
rules("QuantizedInstanceNorm").require(rank("x") == 4, dim("x", 3) > 0)

# These can repeat a vector along a tensor, but not stretch both sides.
for _large, _small in ("xy", "yx"):
    _IS_REPEATED = (size(_small) > 1) & (size(_large) > 0) & (rank(_large) > rank(_small))
    rules("QuantizedAdd QuantizedMul").require(when(_IS_REPEATED, dim(_large, -1) == dim(_small, -1)))

if ONEDNN:  # without it, their kernels do nothing
    _PER_TENSOR = [f"QuantizedMatMulWithBias{suffix}" for suffix in ("", "AndRelu", "AndDequantize")]
    rules(*_PER_TENSOR).require(*(size(f"{end}_{side}") == 1 for end in ("min", "max") for side in "ab"))
    _FUSED = rules(*_PER_TENSOR, "QuantizedMatMulWithBiasAndRequantize QuantizedMatMulWithBiasAndReluAndRequantize")
    _FUSED.require(rank("a") == 2, rank("b") >= 2, size("b") == dim("b", 0) * dim("b", 1))
else:
    _HOLLOW = (
        "ConcatV2 Conv2D Conv2DAndRelu Conv2DAndReluAndRequantize Conv2DAndRequantize Conv2DPerChannel Conv2DWithBias "
        "Conv2DWithBiasAndRelu Conv2DWithBiasAndReluAndRequantize Conv2DWithBiasAndRequantize Conv2DWithBiasSumAndRelu "
        "Conv2DWithBiasSignedSumAndReluAndRequantize Conv2DWithBiasSumAndReluAndRequantize DepthwiseConv2D "
        "DepthwiseConv2DWithBias DepthwiseConv2DWithBiasAndRelu DepthwiseConv2DWithBiasAndReluAndRequantize "
        "MatMulWithBias MatMulWithBiasAndDequantize MatMulWithBiasAndRelu MatMulWithBiasAndReluAndRequantize "
        "MatMulWithBiasAndRequantize"
    )
    rules(*(f"Quantized{name}" for name in _HOLLOW.split())).set(has_hollow_kernels=True)
    rules("_FusedBatchNormEx _FusedDepthwiseConv2dNative").set(has_hollow_kernels=True)


def _dequantize_nothing(input: tf.Tensor, *ranges: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """oneDNN's kernel crashes on an empty input."""
    return tf.zeros(tf.shape(input), dtype)


if ONEDNN:
    fallback_for("Dequantize", when=size("input") == 0)(_dequantize_nothing)
