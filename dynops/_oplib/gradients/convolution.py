"""Convolutions. Each of a family's three ops is linear in both its sides, so the other two are its gradient."""

from typing import Any

import tensorflow as tf

from dynops._oplib.gradients.rules import by_op, decomposition_for, run, shape_of, unkept
from dynops._repairs.kernel_call import KernelCall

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
