"""Convolutions and their gradients. oneDNN's kernels check far less than TensorFlow's own."""

from dynops._oplib.builds import ASSUMES_RANK, BY_AXIS, ONEDNN, before
from dynops._oplib.entry import library
from dynops._repairs.terms.vocabulary import attr, dim, length, position, rank, size, values, when

_SIZES = size("input_sizes")  # two stand for the height and the width
for _rank, _by_input, _by_filter in (
    (4, "Conv2DBackpropInput", "Conv2DBackpropFilter"),
    (4, "DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNativeBackpropFilter"),
    (5, "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"),
):
    _INPUT, _FILTER, _BOTH = library(_by_input), library(_by_filter), library(_by_input, _by_filter)
    _INPUT.require(rank("input_sizes") == 1, rank("filter") == _rank, why=ASSUMES_RANK)
    _FILTER.require(rank("input") == _rank, why=ASSUMES_RANK)
    _BOTH.require(rank("out_backprop") == _rank, why=ASSUMES_RANK)
    _INPUT.require(
        values("input_sizes")[0] >= (0 if before("2.22") else -1),
        values("input_sizes")[1:] >= 0,
        why="They are the dims of the result, and a negative one can end the process.",
    )
    _INPUT.require(_SIZES == 5 if _rank == 5 else (_SIZES == 4) | (_SIZES == 2), why=BY_AXIS)
    _FILTER.require(size("filter_sizes") == _rank, why=BY_AXIS)
    _BOTH.require(length("strides") == _rank, why=BY_AXIS)
    _BOTH.require(attr("strides") > 0, why="TensorFlow divides by each stride.")
library("Conv3DBackpropInputV2 Conv3DBackpropFilterV2").require(length("dilations") == 5, why=BY_AXIS)
_DEPTHWISE = "DepthwiseConv2dNativeBackpropInput DepthwiseConv2dNativeBackpropFilter"
_CHANNELS = position(attr("data_format"), "C")
library("Conv3DBackpropInputV2 Conv3DBackpropFilterV2", _DEPTHWISE).require(
    (attr("dilations")[0] == 1) & (attr("dilations")[_CHANNELS] == 1), why="The kernel would ignore them."
)
if ONEDNN:
    _PADDINGS, _FORWARD = length("explicit_paddings"), "Conv2D DepthwiseConv2dNative"
    _BY_COUNT = "oneDNN's kernel goes by whether there are any, and then reads two for each axis."
    library(_FORWARD, "Conv2DBackpropInput Conv2DBackpropFilter", _DEPTHWISE).require(
        when(attr("padding") != "EXPLICIT", _PADDINGS == 0), why=_BY_COUNT
    )
    library(_FORWARD).require(when(attr("padding") == "EXPLICIT", _PADDINGS == 8), why=_BY_COUNT).require(
        attr("explicit_paddings") >= 0, why="oneDNN's kernel leaves its result unwritten, or dies."
    )
if ONEDNN and before("2.22"):
    library("Conv2D DepthwiseConv2dNative").require(rank("input") == 4, why=ASSUMES_RANK)
    library("Conv3D").require(rank("input") == 5, why=ASSUMES_RANK)

library("Conv").require(rank("filter") == rank("input") - attr("batch_dims") + 1, why=ASSUMES_RANK)
library("FusedPadConv2D").require(rank("input") >= 4, why=ASSUMES_RANK)
library("FusedPadConv2D FusedResizeAndPadConv2D").require(
    size("filter") > 0, why="For an empty filter the kernel never writes its result."
)
for _rank, _op in ((4, "ExtractImagePatches"), (5, "ExtractVolumePatches")):
    library(_op).require(length("ksizes") == _rank, why="The kernel ignores further ones, and its gradient fails.")
library("Dilation2DBackpropInput Dilation2DBackpropFilter").require(rank("out_backprop") == 4, why=ASSUMES_RANK)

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
