"""Quantized ops. A tensor of integers comes with the floats that its lowest and its highest integer stand for."""

from typing import Any

from dynops._oplib.builds import ONEDNN
from dynops._oplib.example_kit import example, inst, noted, purpose, ramp
from dynops._oplib.scripts.source import let, tf


def _unsigned(rows: Any) -> Any:
    return tf.constant(rows, tf.quint8)


def _signed(rows: Any) -> Any:
    return tf.constant(rows, tf.qint8)


def _wide(rows: Any) -> Any:
    return tf.constant(rows, tf.qint32)


def _as_floats(output: str, limits: str) -> dict[str, Any]:
    """Shows what a 32-bit result stands for. `limits` ends the names of its range."""
    step = (getattr(inst, f"max_{limits}")() - getattr(inst, f"min_{limits}")()) / 2**32
    return {"after": (let("floats", tf.cast(getattr(inst, output)(), tf.float32) * step),)}


_TENTHS = noted(0.0, "0 to 255 stand for 0.0 to 25.5, so a step is 0.1"), 25.5
_RANGE, _SYMMETRIC = (0.0, 25.5), (-12.7, 12.7)
_FLOATS = [-1.0, 0.33, 2.5, 30.0]
_COLUMNS, _EACH = [[0.3, 30.0], [-0.8, 5.0]], ([-1.0, -100.0], [1.0, 100.0])

example("QuantizeV2", _FLOATS, *_TENTHS, T=tf.quint8)
purpose(
    "QuantizeV2",
    "Converts floats to 8-bit or other low-precision integers that cover a range, as to shrink a model to int8.",
)

example("Dequantize", _unsigned([0, 3, 255]), *_TENTHS)
purpose("Dequantize", "Converts quantized integers, such as int8, back to the floats that they stand for.")

_ROUNDED = "With 2 bits, only 0, 1, 2 and 3 are left."
_CLIPPED = "The gradient passes where the input is within the range."
example("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars", _FLOATS, min=0.0, max=3.0, num_bits=2, remark=_ROUNDED)
purpose(
    "FakeQuantWithMinMaxArgs",
    "Simulates low precision by rounding floats to a few levels in a fixed range, for quantization-aware training.",
)
purpose(
    "FakeQuantWithMinMaxVars",
    "Simulates low precision by rounding floats to a few levels in a learned range, for quantization-aware training.",
)

example(
    "FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVarsGradient",
    [1.0, 2.0, 3.0, 4.0],
    _FLOATS,
    min=0.0,
    max=3.0,
    remark=_CLIPPED,
)
purpose("FakeQuantWithMinMaxArgsGradient", "The backward pass of FakeQuantWithMinMaxArgs.")
purpose("FakeQuantWithMinMaxVarsGradient", "The backward pass of FakeQuantWithMinMaxVars.")

example("FakeQuantWithMinMaxVarsPerChannel", _COLUMNS, *_EACH, num_bits=4, remark="Each column has its own range.")
purpose(
    "FakeQuantWithMinMaxVarsPerChannel",
    "Simulates low precision with a learned range for each channel, for quantization-aware training.",
)

example("FakeQuantWithMinMaxVarsPerChannelGradient", _COLUMNS, [[0.3, 200.0], [-2.0, 5.0]], *_EACH, remark=_CLIPPED)
purpose("FakeQuantWithMinMaxVarsPerChannelGradient", "The backward pass of FakeQuantWithMinMaxVarsPerChannel.")

example(
    "QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4",
    _FLOATS,
    -4.0,
    3.0,
    num_bits=3,
    range_given=True,
    remark="With 3 bits, only the whole numbers from -4 to 3 are left.",
)
purpose(
    "QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4",
    "Rounds floats to a few bits and back, to simulate the precision that quantization loses.",
)

example("QuantizeAndDequantizeV4Grad", [1.0, 2.0, 3.0, 4.0], _FLOATS, 0.0, 3.0, remark=_CLIPPED)
purpose("QuantizeAndDequantizeV4Grad", "The backward pass of QuantizeAndDequantizeV4.")


_SUMS = _wide([0, 2**28, 2**30]), noted(-8.0, "so the three stand for 0.0, 1.0 and 4.0"), 8.0
example("RequantizationRange QuantizeDownAndShrinkRange Requantize", *_SUMS, 0.0, 5.1, out_type=tf.quint8)
purpose("RequantizationRange", "Finds the range that the values of a quantized tensor really use, for Requantize.")
purpose("QuantizeDownAndShrinkRange", "Narrows 32-bit quantized values to 8 bits, over the range that they really use.")
purpose("Requantize", "Narrows 32-bit quantized values to 8 bits, over a given range.")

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
purpose(
    "RequantizationRangePerChannel", "Finds one range that covers a tensor whose channels are quantized separately."
)
purpose(
    "RequantizePerChannel", "Narrows 32-bit values whose channels are quantized separately to 8 bits, over one range."
)


_ROW, _IMAGE = _unsigned([[10, 20, 90]]), _unsigned([[[[10], [20]], [[30], [60]]]])
example("QuantizedAdd QuantizedMul", _ROW, _unsigned([10, 10, 20]), *_TENTHS, *_RANGE, **_as_floats("z", "z"))
purpose("QuantizedAdd", "Adds two quantized tensors, giving 32-bit results.")
purpose("QuantizedMul", "Multiplies two quantized tensors element by element, giving 32-bit results.")

example(
    "QuantizedBiasAdd",
    _ROW,
    _unsigned([10, 10, 20]),
    *_TENTHS,
    *_RANGE,
    out_type=tf.qint32,
    **_as_floats("output", "out"),
)
purpose("QuantizedBiasAdd", "Adds a quantized bias to the channels of a quantized tensor.")

example(
    "QuantizedMatMul", _ROW, _unsigned([[10], [10], [0]]), *_TENTHS, *_RANGE, remark="A step of the result is 0.01."
)
purpose("QuantizedMatMul", "Multiplies two quantized 8-bit matrices, giving 32-bit results.")

example("QuantizedRelu QuantizedRelu6", _unsigned([0, 110, 255]), noted(-10.0, "so 100 stands for 0.0"), 15.5)
purpose("QuantizedRelu", "Applies ReLU to a quantized tensor.")
purpose("QuantizedRelu6", "Applies ReLU, capped at 6, to a quantized tensor.")

example("QuantizedReshape", _ROW, [3, 1], *_TENTHS)
purpose("QuantizedReshape", "Reshapes a quantized tensor, and passes its range on.")

example("QuantizedConcat", 0, [_unsigned([10, 20]), _unsigned([10, 20])], [0.0, 0.0], [25.5, 51.0])
purpose("QuantizedConcat", "Concatenates quantized tensors, and brings them to one range.")

example("QuantizedResizeBilinear", _IMAGE, [2, 4], *_TENTHS)
purpose("QuantizedResizeBilinear", "Resizes a quantized image with bilinear interpolation.")

example("QuantizedInstanceNorm", _IMAGE, *_TENTHS)
purpose("QuantizedInstanceNorm", "Applies instance normalization to a quantized image.")

_PLAIN = {"strides": [1, 1, 1, 1], "padding": "VALID"}
example("QuantizedAvgPool QuantizedMaxPool", _IMAGE, *_TENTHS, ksize=[1, 2, 2, 1], **_PLAIN)
purpose("QuantizedAvgPool", "Applies average pooling to a quantized image.")
purpose("QuantizedMaxPool", "Applies max pooling to a quantized image.")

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
purpose(
    "QuantizedBatchNormWithGlobalNormalization",
    "Applies batch normalization with given statistics to a quantized image.",
)


# oneDNN's convolutions want a filter that is a constant of a graph.
_TIMES_TWO = "The filter doubles each pixel."
example("QuantizedConv2D", _IMAGE, _unsigned([[[[20]]]]), *_TENTHS, *_RANGE, **_PLAIN, remark=_TIMES_TWO)
purpose("QuantizedConv2D", "Convolves a quantized 8-bit image with a quantized filter, giving 32-bit results.")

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
purpose("QuantizedConv2DAndRelu", "Fuses a quantized convolution with ReLU, for oneDNN.")
purpose(
    "QuantizedConv2DAndReluAndRequantize", "Fuses a quantized convolution with ReLU and a return to 8 bits, for oneDNN."
)
purpose("QuantizedConv2DAndRequantize", "Fuses a quantized convolution with a return to 8 bits, for oneDNN.")
purpose(
    "QuantizedConv2DPerChannel", "Runs a quantized convolution whose filter has a range for each channel, for oneDNN."
)
purpose("QuantizedDepthwiseConv2D", "Runs a quantized depthwise convolution, for oneDNN.")
purpose("QuantizedConv2DWithBias", "Fuses a quantized convolution with its bias, for oneDNN.")
purpose("QuantizedConv2DWithBiasAndRelu", "Fuses a quantized convolution with its bias and ReLU, for oneDNN.")
purpose(
    "QuantizedConv2DWithBiasAndReluAndRequantize",
    "Fuses a quantized convolution with its bias, ReLU and a return to 8 bits, for oneDNN.",
)
purpose(
    "QuantizedConv2DWithBiasAndRequantize",
    "Fuses a quantized convolution with its bias and a return to 8 bits, for oneDNN.",
)
purpose("QuantizedDepthwiseConv2DWithBias", "Fuses a quantized depthwise convolution with its bias, for oneDNN.")
purpose(
    "QuantizedDepthwiseConv2DWithBiasAndRelu",
    "Fuses a quantized depthwise convolution with its bias and ReLU, for oneDNN.",
)
purpose(
    "QuantizedDepthwiseConv2DWithBiasAndReluAndRequantize",
    "Fuses a quantized depthwise convolution with its bias, ReLU and a return to 8 bits, for oneDNN.",
)
purpose("QuantizedMatMulWithBias", "Fuses a quantized matrix product with its bias, for oneDNN.")
purpose("QuantizedMatMulWithBiasAndRelu", "Fuses a quantized matrix product with its bias and ReLU, for oneDNN.")
purpose(
    "QuantizedMatMulWithBiasAndReluAndRequantize",
    "Fuses a quantized matrix product with its bias, ReLU and a return to 8 bits, for oneDNN.",
)
purpose(
    "QuantizedMatMulWithBiasAndRequantize",
    "Fuses a quantized matrix product with its bias and a return to 8 bits, for oneDNN.",
)
purpose(
    "QuantizedMatMulWithBiasAndDequantize",
    "Fuses a quantized matrix product with its bias and a return to floats, for oneDNN.",
)


def _limits(bits: int, *sides: str) -> dict[str, int]:
    ends = {"min": -(2 ** (bits - 1)), "max": 2 ** (bits - 1) - 1}
    return {f"{side}quantization_{end}_val": value for side in sides for end, value in ends.items()}


_UNIFORM = "An integer q stands for (q - zero_point) * scale."
_HALVES, _NARROW = (0.5, 0), _limits(8, "", "lhs_", "rhs_", "input_", "output_")
_TO_WIDE = {"Tout": tf.qint32, **_NARROW, **_limits(32, "output_"), "remark": _UNIFORM}
_HYBRID = {"Tout": tf.float32, **_NARROW, "remark": _UNIFORM}
example("UniformQuantize", [-1.0, 0.3, 2.5, 99.0], 0.5, 10, Tout=tf.qint8, **_NARROW, remark=_UNIFORM)
purpose(
    "UniformQuantize", "Converts floats to quantized integers by a scale and a zero point (torch.quantize_per_tensor)."
)

example("UniformDequantize", _signed([8, 11, 15]), 0.5, 10, **_HYBRID)
purpose("UniformDequantize", "Converts quantized integers back to floats by a scale and a zero point.")

example("UniformRequantize", _wide([4, 8, 900]), *_HALVES, 2.0, 0, Tout=tf.qint8, **_NARROW, remark=_UNIFORM)
purpose("UniformRequantize", "Converts quantized integers from one scale and zero point to another.")

example("UniformQuantizedAdd", _wide([2, 4]), _wide([1, 1]), *_HALVES, 1.0, 0, *_HALVES, **_NARROW, remark=_UNIFORM)
purpose("UniformQuantizedAdd", "Adds two tensors that are quantized by a scale and a zero point.")

example("UniformQuantizedClipByValue", _wide([-5, 3, 20]), _wide(0), _wide(12), *_HALVES, **_NARROW)
purpose("UniformQuantizedClipByValue", "Clips a tensor that is quantized by a scale and a zero point.")

example("UniformQuantizedDot", _signed([[2, 4]]), _signed([[6], [2]]), *_HALVES * 2, 1.0, 0, **_TO_WIDE)
purpose("UniformQuantizedDot", "Multiplies two matrices that are quantized by a scale and a zero point.")

example("UniformQuantizedDotHybrid", [[1.0, 2.0]], _signed([[6], [2]]), *_HALVES, **_HYBRID)
purpose("UniformQuantizedDotHybrid", "Multiplies a float matrix by one that is quantized by a scale and a zero point.")

_KERNEL = noted(_signed([[[[2, 4]]]]), "[out, in, height, width]")
_LAYOUT = "[batch, channels, height, width]"
_STEPS = {"padding": "VALID", "window_strides": [1, 1], "lhs_dilation": [1, 1], "rhs_dilation": [1, 1]}
_LINE = noted(_signed([[[[2, 4, 6]]]]), _LAYOUT)
example("UniformQuantizedConvolution", _LINE, _KERNEL, *_HALVES * 2, 1.0, 0, **_STEPS, **_TO_WIDE)
purpose(
    "UniformQuantizedConvolution", "Convolves an input and a filter that are quantized by a scale and a zero point."
)

example(
    "UniformQuantizedConvolutionHybrid", noted([[[[1.0, 2.0, 3.0]]]], _LAYOUT), _KERNEL, *_HALVES, **_STEPS, **_HYBRID
)
purpose(
    "UniformQuantizedConvolutionHybrid",
    "Convolves a float input with a filter that is quantized by a scale and a zero point.",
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
