"""Quantized ops. A tensor of integers comes with the floats that its lowest and its highest integer stand for."""

from typing import Any

from dynops._examples.source import tf
from dynops._oplib.builds import ONEDNN
from dynops._oplib.examples.kit import example, noted, ramp


def _unsigned(rows: Any) -> Any:
    return tf.constant(rows, tf.quint8)


def _signed(rows: Any) -> Any:
    return tf.constant(rows, tf.qint8)


def _wide(rows: Any) -> Any:
    return tf.constant(rows, tf.qint32)


_TENTHS = noted(0.0, "0 to 255 stand for 0.0 to 25.5, so a step is 0.1"), 25.5
_RANGE, _SYMMETRIC = (0.0, 25.5), (-12.7, 12.7)
_FLOATS = [-1.0, 0.33, 2.5, 30.0]
_COLUMNS, _EACH = [[0.3, 30.0], [-0.8, 5.0]], ([-1.0, -100.0], [1.0, 100.0])

example("QuantizeV2", _FLOATS, *_TENTHS, T=tf.quint8)
example("Dequantize", _unsigned([0, 3, 255]), *_TENTHS)
_ROUNDED = "With 2 bits, only 0, 1, 2 and 3 are left."
_CLIPPED = "The gradient passes where the input is within the range."
example("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars", _FLOATS, min=0.0, max=3.0, num_bits=2, remark=_ROUNDED)
example(
    "FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVarsGradient",
    [1.0, 2.0, 3.0, 4.0],
    _FLOATS,
    min=0.0,
    max=3.0,
    remark=_CLIPPED,
)
example("FakeQuantWithMinMaxVarsPerChannel", _COLUMNS, *_EACH, num_bits=4, remark="Each column has its own range.")
example("FakeQuantWithMinMaxVarsPerChannelGradient", _COLUMNS, [[0.3, 200.0], [-2.0, 5.0]], *_EACH, remark=_CLIPPED)
example(
    "QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4",
    _FLOATS,
    -4.0,
    3.0,
    num_bits=3,
    range_given=True,
    remark="With 3 bits, only the whole numbers from -4 to 3 are left.",
)
example("QuantizeAndDequantizeV4Grad", [1.0, 2.0, 3.0, 4.0], _FLOATS, 0.0, 3.0, remark=_CLIPPED)

_SUMS = _wide([0, 2**28, 2**30]), noted(-8.0, "so the three stand for 0.0, 1.0 and 4.0"), 8.0
example("RequantizationRange QuantizeDownAndShrinkRange Requantize", *_SUMS, 0.0, 5.1, out_type=tf.quint8)
if ONEDNN:
    example(
        "RequantizationRangePerChannel RequantizePerChannel",
        _wide([[[[2**29, 2**30]]]]),
        [-4.0, -8.0],
        [4.0, 8.0],
        0.0,
        5.1,
        clip_value_max=6.0,
        remark="One pixel, whose two channels stand for 1.0 and 4.0.",
    )

_ROW, _IMAGE = _unsigned([[10, 20, 90]]), _unsigned([[[[10], [20]], [[30], [60]]]])
example("QuantizedAdd QuantizedMul", _ROW, _unsigned([10, 10, 20]), *_TENTHS, *_RANGE)
example("QuantizedBiasAdd", _ROW, _unsigned([10, 10, 20]), *_TENTHS, *_RANGE, out_type=tf.qint32)
example(
    "QuantizedMatMul", _ROW, _unsigned([[10], [10], [0]]), *_TENTHS, *_RANGE, remark="A step of the result is 0.01."
)
example("QuantizedRelu QuantizedRelu6", _unsigned([0, 110, 255]), noted(-10.0, "so 100 stands for 0.0"), 15.5)
example("QuantizedReshape", _ROW, [3, 1], *_TENTHS)
example("QuantizedConcat", 0, [_unsigned([10, 20]), _unsigned([10, 20])], [0.0, 0.0], [25.5, 51.0])
example("QuantizedResizeBilinear", _IMAGE, [2, 4], *_TENTHS)
example("QuantizedInstanceNorm", _IMAGE, *_TENTHS)
_PLAIN = {"strides": [1, 1, 1, 1], "padding": "VALID"}
example("QuantizedAvgPool QuantizedMaxPool", _IMAGE, *_TENTHS, ksize=[1, 2, 2, 1], **_PLAIN)
example(
    "QuantizedBatchNormWithGlobalNormalization",
    _unsigned([[[[10, 50], [30, 90]]]]),
    *_TENTHS,
    *(value for step in (30, 40, 0, 10) for value in (_unsigned([step, step]), *_RANGE)),
    out_type=tf.qint32,
    variance_epsilon=0.001,
    scale_after_normalization=True,
    remark="The mean is 3, the variance 4, the offset 0 and the scale 1.",
)

# oneDNN's convolutions want a filter that is a constant of a graph.
_TIMES_TWO = "The filter doubles each pixel."
example("QuantizedConv2D", _IMAGE, _unsigned([[[[20]]]]), *_TENTHS, *_RANGE, **_PLAIN, remark=_TIMES_TWO)
if ONEDNN:
    _DOUBLING = noted(_signed([[[[20]]]]), "[height, width, in, out]")
    _RANGES = (*_TENTHS, *_SYMMETRIC, *_RANGE)
    _IN_GRAPH = {**_PLAIN, "in_graph": True, "remark": f"{_TIMES_TWO} It must be a constant in a graph."}
    _FUSED = ("", "AndRelu", "AndReluAndRequantize", "AndRequantize")
    for _op in ("Conv2DAndRelu", "Conv2DAndReluAndRequantize", "Conv2DAndRequantize", "Conv2DPerChannel"):
        example(f"Quantized{_op}", _IMAGE, _DOUBLING, *_RANGES, **_IN_GRAPH)
    example("QuantizedDepthwiseConv2D", _IMAGE, _DOUBLING, *_RANGES, **_IN_GRAPH)
    for _op in (*(f"Conv2DWithBias{end}" for end in _FUSED), *(f"DepthwiseConv2DWithBias{end}" for end in _FUSED[:3])):
        example(f"Quantized{_op}", _IMAGE, _DOUBLING, [1.0], *_RANGES, **_IN_GRAPH)
    _PRODUCT = _ROW, _signed([[10], [10], [0]]), [0.5], *_RANGES
    for _end in _FUSED:
        example(f"QuantizedMatMulWithBias{_end}", *_PRODUCT, input_quant_mode="SCALED", remark="1.0 + 2.0 + 0.5")
    example("QuantizedMatMulWithBiasAndDequantize", *_PRODUCT, Toutput=tf.float32, remark="1.0 + 2.0 + 0.5")


def _limits(bits: int, *sides: str) -> dict[str, int]:
    ends = {"min": -(2 ** (bits - 1)), "max": 2 ** (bits - 1) - 1}
    return {f"{side}quantization_{end}_val": value for side in sides for end, value in ends.items()}


_UNIFORM = "An integer q stands for (q - zero_point) * scale."
_HALVES, _NARROW = (0.5, 0), _limits(8, "", "lhs_", "rhs_", "input_", "output_")
_TO_WIDE = {"Tout": tf.qint32, **_NARROW, **_limits(32, "output_"), "remark": _UNIFORM}
_HYBRID = {"Tout": tf.float32, **_NARROW, "remark": _UNIFORM}
example("UniformQuantize", [-1.0, 0.3, 2.5, 99.0], 0.5, 10, Tout=tf.qint8, **_NARROW, remark=_UNIFORM)
example("UniformDequantize", _signed([8, 11, 15]), 0.5, 10, **_HYBRID)
example("UniformRequantize", _wide([4, 8, 900]), *_HALVES, 2.0, 0, Tout=tf.qint8, **_NARROW, remark=_UNIFORM)
example("UniformQuantizedAdd", _wide([2, 4]), _wide([1, 1]), *_HALVES, 1.0, 0, *_HALVES, **_NARROW, remark=_UNIFORM)
example("UniformQuantizedClipByValue", _wide([-5, 3, 20]), _wide(0), _wide(12), *_HALVES, **_NARROW)
example("UniformQuantizedDot", _signed([[2, 4]]), _signed([[6], [2]]), *_HALVES * 2, 1.0, 0, **_TO_WIDE)
example("UniformQuantizedDotHybrid", [[1.0, 2.0]], _signed([[6], [2]]), *_HALVES, **_HYBRID)
_KERNEL = noted(_signed([[[[2, 4]]]]), "[out, in, height, width]")
_LAYOUT = "[batch, channels, height, width]"
_STEPS = {"padding": "VALID", "window_strides": [1, 1], "lhs_dilation": [1, 1], "rhs_dilation": [1, 1]}
_LINE = noted(_signed([[[[2, 4, 6]]]]), _LAYOUT)
example("UniformQuantizedConvolution", _LINE, _KERNEL, *_HALVES * 2, 1.0, 0, **_STEPS, **_TO_WIDE)
example(
    "UniformQuantizedConvolutionHybrid", noted([[[[1.0, 2.0, 3.0]]]], _LAYOUT), _KERNEL, *_HALVES, **_STEPS, **_HYBRID
)

# From here on, no dim is 1, and attrs choose other code.
_MATRIX, _Q, _Q8, _Q32 = (ramp(3, 4, dtype=dtype) for dtype in ("float32", "quint8", "qint8", "qint32"))
_PER_CHANNEL, _IMAGES = (0.0 * ramp(4) - ramp(4), ramp(4)), ramp(2, 4, 4, 2, dtype="quint8")
example("Dequantize", _Q, *_RANGE, mode="SCALED")
example("Dequantize", _Q, *_PER_CHANNEL, mode="SCALED", axis=1)
example("QuantizeV2", _MATRIX, *_RANGE, T=tf.quint8, mode="MIN_FIRST")
example("QuantizeV2", _MATRIX, *_RANGE, T=tf.quint8, mode="SCALED")
example("QuantizeV2", _MATRIX, *_PER_CHANNEL, T=tf.qint8, mode="SCALED", axis=1)
example("QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4", _MATRIX, *_PER_CHANNEL, 8, axis=1)
example("QuantizeAndDequantizeV4Grad", _MATRIX, _MATRIX, *_PER_CHANNEL, axis=1)
example("QuantizedAdd QuantizedMul", _Q, _Q, *_RANGE, *_RANGE)
example("QuantizedAdd QuantizedMul", _Q, ramp(4, dtype="quint8"), *_RANGE, *_RANGE)
example("QuantizedAvgPool QuantizedMaxPool QuantizedInstanceNorm", _IMAGES, *_RANGE, ksize=[1, 2, 2, 1], **_PLAIN)
example("QuantizedConv2D", _IMAGES, ramp(2, 2, 2, 3, dtype="quint8"), *_RANGE, *_RANGE, **_PLAIN)
_SCALES = ramp(4), [0, 1, 0, 1]
_AXES = {f"{side}quantization_axis": 1 for side in ("", "lhs_", "rhs_", "input_", "output_")} | _NARROW
example("UniformQuantize", _MATRIX, *_SCALES, Tout=tf.qint8, **_AXES)
example("UniformDequantize", _Q8, *_SCALES, Tout=tf.float32, **_AXES)
example("UniformRequantize", _Q32, *_SCALES * 2, Tout=tf.qint8, **_AXES)
example("UniformQuantizedAdd", _Q32, _Q32, *_SCALES * 3, **_AXES)
example("UniformQuantizedClipByValue", _Q32, *[ramp(4, dtype="qint32")] * 2, *_SCALES, **_AXES)
_AXES["lhs_quantization_axis"] = -1
example("UniformQuantizedDot", ramp(2, 3, dtype="qint8"), _Q8, *_HALVES, *_SCALES * 2, Tout=tf.qint32, **_AXES)
example("UniformQuantizedDotHybrid", ramp(2, 3), _Q8, *_SCALES, Tout=tf.float32, **_AXES)
_BY_FILTER, _KERNELS = _AXES | _STEPS | {"rhs_quantization_axis": 0}, ramp(4, 2, 2, 2, dtype="qint8")
_SIGNED = ramp(1, 2, 4, 4, dtype="qint8")
example("UniformQuantizedConvolution", _SIGNED, _KERNELS, *_HALVES, *_SCALES * 2, Tout=tf.qint32, **_BY_FILTER)
example("UniformQuantizedConvolutionHybrid", ramp(1, 2, 4, 4), _KERNELS, *_SCALES, Tout=tf.float32, **_BY_FILTER)
