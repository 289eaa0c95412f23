"""Convolutions and their backprops. oneDNN's kernels check far less than TensorFlow's own.

Each of a convolution's three ops is linear in both its sides, so the other two are its gradient.
"""

import functools
import operator
from typing import Any

import tensorflow as tf

from dynops._core import _tf
from dynops._oplib import layouts
from dynops._oplib.builds import ASSUMES_RANK, BY_AXIS, MISSHAPES, ONEDNN, before
from dynops._oplib.entry import after, library
from dynops._oplib.gradient_kit import by_op, decomposition_for, run, shape_of, unkept
from dynops._oplib.halves import through_float32
from dynops._oplib.layouts import Layout
from dynops._oplib.long_sums import BFLOAT16, FLOAT16, IN_BLOCKS, SHORT, along, beside, long_sum, per_channel_exceeds
from dynops._oplib.networks.groups_and_dilations import Convolution, rules_for
from dynops._oplib.networks.volumes import cropping
from dynops._oplib.outputs import unless_folded
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import Cause, InPrograms, Rule
from dynops._repairs.terms.term import Term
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


def _unless_onednn(is_empty: Term) -> Term:
    """oneDNN's kernels write zeros. They take float32, and no explicit padding."""
    return is_empty & ((attr("T") != tf.float32) | (attr("padding") == b"EXPLICIT")) if ONEDNN else is_empty


def _has_no_window(rank: int) -> Term:
    """Though there is an image. For an empty input, all but the depthwise kernel write zeros."""
    is_empty = functools.reduce(operator.or_, (dim("out_backprop", axis) == 0 for axis in range(1, rank)))
    return is_empty & (size("input") > 0)


_UNWRITTEN: dict[str, Any] = {"cause": MISSHAPES, "in_programs": InPrograms.IN_GRADIENTS}


@after("Conv2DBackpropFilter", _unless_onednn(_has_no_window(4)), **_UNWRITTEN)
@after("Conv3DBackpropFilterV2", _unless_onednn(_has_no_window(5)), **_UNWRITTEN)
@after("DepthwiseConv2dNativeBackpropFilter", _unless_onednn(size("out_backprop") == 0), **_UNWRITTEN)
def _without_windows(call: KernelCall) -> Any:
    """The filter touched no pixel, so its gradient is zero. TensorFlow's own kernels return before they write that."""
    # Many graphs get these nodes, and `run` adds one in less than half of TensorFlow's time.
    has_windows = run("Cast", x=run("Size", input=call["out_backprop"], out_type=tf.int64), DstT=tf.bool)
    return {"output": run("SelectV2", condition=has_windows, t=call["output"], e=0)}


def _dim(tensor: tf.Tensor, axis: int) -> Any:
    known = None if tensor.shape.rank is None else tf.compat.dimension_value(tensor.shape[axis])
    return tf.shape(tensor)[axis] if known is None else known


def _convolved_shape(call: KernelCall) -> list[Any]:
    image, taps, attrs = call["input"], call["filter"], call.node.attrs
    rank = layouts.rank_of(attrs)
    channels = 1 if layouts.is_channels_first(attrs) else rank - 1
    dims = [_dim(image, 0)]
    for at, axis in enumerate(axis for axis in range(1, rank) if axis != channels):
        window = 1 if attrs["padding"] == b"SAME" else (_dim(taps, at) - 1) * attrs["dilations"][axis] + 1
        padded = _dim(image, axis) + sum(attrs.get("explicit_paddings", ())[2 * axis : 2 * axis + 2])
        dims.append((padded - window) // attrs["strides"][axis] + 1)
    is_depthwise = call.node.spec.name == "DepthwiseConv2dNative"
    dims.insert(channels, _dim(taps, -1) * (_dim(taps, -2) if is_depthwise else 1))
    # With the input's own batch size, Grappler would find that the reshape changes nothing.
    return [tf.maximum(each, 0) if tf.is_tensor(each) else max(each, 0) for each in dims]


def _empty_result(call: KernelCall) -> Any:
    """Where the result has no elements, oneDNN returns a tensor of the input's shape that it never writes."""
    wrong = call["output"]
    if "CPU" not in wrong.device and tf.config.get_visible_devices("GPU"):
        return {}
    with _tf.stop_recording():
        dims = tf.stack(_convolved_shape(call))
        count = tf.reduce_prod(tf.cast(dims, tf.int64), keepdims=True)
        right = tf.reshape(tf.slice(tf.reshape(wrong, [-1]), tf.zeros([1], tf.int64), count), dims)
        # The backprops want the gradient in the right shape, so it passes by all that.
        if not tf.executing_eagerly():
            right = tf.identity_n([right, wrong])[0]
            right.set_shape(wrong.shape)
            _tf.set_gradient(right.op, lambda op, upstream, _: [None, upstream])
    _tf.record_operation("EmptyConvolution", [right], [wrong], lambda upstream: [upstream])
    return {"output": right}


def _may_be_empty(axes: str) -> Term:
    places = [position(attr("data_format"), axis.encode()) for axis in axes]
    reaches = ((dim("filter", at) - 1) * attr("dilations")[place] for at, place in enumerate(places))
    is_small = functools.reduce(operator.or_, (dim("input", place) <= reach for place, reach in zip(places, reaches)))
    return (attr("T") != tf.float64) & ((size("input") == 0) | ((attr("padding") != b"SAME") & is_small))


if ONEDNN:
    after("Conv2D DepthwiseConv2dNative", _may_be_empty("HW"), cause=MISSHAPES, narrow=unless_folded)(_empty_result)
    after("Conv3D", _may_be_empty("DHW"), cause=MISSHAPES, narrow=unless_folded)(_empty_result)

library("Conv").rule(cropping(b"CHANNELS_FIRST"))
library("Conv3D").rule(cropping(b"NCDHW"))

_FILTERED = Layout(others=("filter", "args", "host_args"), filter="filter")
library("Conv2D").rule(*rules_for(Convolution(_FILTERED, dilates_at=(4,), groups_alone=True)))
library("Conv3D").rule(*rules_for(Convolution(_FILTERED, swaps_dilations=True)))
library("Conv _FusedConv2D").rule(*rules_for(Convolution(_FILTERED, dilates_at=(4,))))
library("DepthwiseConv2dNative").rule(*rules_for(Convolution(_FILTERED._replace(is_depthwise=True))))
for _forward, _version in (("Conv2D", ""), ("Conv3D", "V2"), ("DepthwiseConv2dNative", "")):
    _BACKPROP = Layout(is_depthwise=_forward.startswith("Depthwise"))
    _OF_INPUT = _BACKPROP._replace(vectors=("input_sizes",), others=("filter",), filter="filter")
    _OF_FILTER = _BACKPROP._replace(vectors=("filter_sizes",), others=("filter_sizes", "output"), filter="filter_sizes")
    library(f"{_forward}BackpropInput{_version}").rule(*rules_for(Convolution(_OF_INPUT, "input_sizes", _forward)))
    library(f"{_forward}BackpropFilter{_version}").rule(*rules_for(Convolution(_OF_FILTER, "input", _forward)))


for _forward, _by_input, _by_filter in (
    ("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"),
    ("Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"),
    ("DepthwiseConv2dNative", "DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNativeBackpropFilter"),
):
    by_op(_forward, "input", _by_input, "out_backprop", input_sizes=shape_of("input"))
    by_op(_forward, "filter", _by_filter, "out_backprop", filter_sizes=shape_of("filter"))
    by_op(_by_input, "filter", _by_filter, "input", filter_sizes=shape_of("filter"))
    by_op(_by_input, "out_backprop", _forward, "input")
    by_op(_by_filter, "input", _by_input, "filter", input_sizes=shape_of("input"))
    by_op(_by_filter, "out_backprop", _forward, "filter")
    unkept(f"{_forward} {_by_input} {_by_filter}", "output")


@decomposition_for("Conv")
def _conv(call: KernelCall) -> Any:
    image, rank, batch_dims = call["input"], len(call["strides"]), call["batch_dims"]
    spatial = "DHW"[5 - rank :]
    images = tf.reshape(image, tf.concat([[-1], tf.shape(image)[batch_dims:]], 0)) if batch_dims != 1 else image
    result = run(
        "Conv2D" if rank == 4 else "Conv3D",
        call,
        input=images,
        data_format=f"NC{spatial}" if call["data_format"] == "CHANNELS_FIRST" else f"N{spatial}C",
        dilations=call["dilations"] or [1] * rank,
    )
    return tf.reshape(result, tf.shape(call["output"]))


@decomposition_for("FusedPadConv2D FusedResizeAndPadConv2D")
def _fused(call: KernelCall) -> Any:
    image = call["input"]
    if "size" in call.node.input_spans:
        resized = run("ResizeBilinear", call, images=image, align_corners=call["resize_align_corners"])
        image = tf.cast(resized, image.dtype)
    return run("Conv2D", call, input=tf.pad(image, call["paddings"], call["mode"]))


# Conv2D adds up in float32 by itself.
long_sum("DepthwiseConv2dNative", along("filter", [0, 1]) > SHORT, unless_onednn=True)
long_sum("DepthwiseConv2dNativeBackpropInput", beside("filter", -2) > SHORT, unless_onednn=True)
long_sum("DepthwiseConv2dNativeBackpropFilter", per_channel_exceeds("out_backprop", SHORT), unless_onednn=True)
for _dtypes, _most in ((FLOAT16, IN_BLOCKS), (BFLOAT16, SHORT)):
    _BY_ONEDNN: dict[str, Any] = {"dtypes": _dtypes, "unless_onednn": True}
    long_sum("Conv3D", beside("filter", -1) > _most, **_BY_ONEDNN)
    long_sum("Conv2DBackpropInput Conv3DBackpropInputV2", beside("filter", -2) > _most, **_BY_ONEDNN)
    long_sum("Conv2DBackpropFilter Conv3DBackpropFilterV2", per_channel_exceeds("out_backprop", _most), **_BY_ONEDNN)
    long_sum("Conv", (rank("filter") == 5) & (beside("filter", -1) > _most), _dtypes)
long_sum("FusedPadConv2D FusedResizeAndPadConv2D", beside("filter", -1) > IN_BLOCKS, FLOAT16, takes_any_size=False)

if ONEDNN:
    _HANGS = Cause("On some processors, oneDNN's kernel never ends for such a filter.", fails=True, is_certain=False)
    _IS_WIDE_AND_THIN = (attr("padding") != "VALID") & (dim("filter", 1) > 13) & (dim("filter", 2) < 32)
    library("DepthwiseConv2dNative").rule(Rule(through_float32, cause=_HANGS, dtypes=BFLOAT16, when=_IS_WIDE_AND_THIN))
