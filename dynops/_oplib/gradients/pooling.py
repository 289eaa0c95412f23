"""Pools, and the other ops that look at a window of pixels or of channels."""

from typing import Any

import tensorflow as tf

from dynops._core.schema.records import Registered
from dynops._oplib.gradients.rules import (
    by_op,
    decomposition_for,
    flat,
    from_op,
    give,
    gradient_for,
    run,
    shape_of,
    unkept,
    value_of,
)
from dynops._repairs import assertions
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.terms.vocabulary import attr

for _forward in ("AvgPool", "AvgPool3D"):
    _IMAGE = "value" if _forward == "AvgPool" else "input"
    by_op(_forward, _IMAGE, f"{_forward}Grad", "grad", orig_input_shape=shape_of(_IMAGE))
    by_op(f"{_forward}Grad", "grad", _forward, _IMAGE)
    unkept(_forward, "output")
    unkept(f"{_forward}Grad", "grad output")


@gradient_for("MaxPoolGrad", when=attr("padding") == b"EXPLICIT", registered=Registered.RAISES)
def _padded_by_hand(call: KernelCall, upstream: tf.Tensor) -> Any:
    """MaxPoolGradGrad takes no explicit padding."""
    paddings, image = tf.reshape(call["explicit_paddings"], [4, 2]), call["orig_input"]
    padded = tf.pad(image, paddings, constant_values=image.dtype.min)
    found = run("MaxPoolGradGrad", call, orig_input=padded, grad=tf.pad(upstream, paddings), padding="VALID")
    return {"grad": found, "orig_input": tf.zeros_like(image), "orig_output": tf.zeros_like(call["orig_output"])}


@decomposition_for(
    "MaxPool", when=(attr("data_format") == b"NHWC") & (attr("ksize")[3] > 1), registered=Registered.RAISES
)
def _over_channels(call: KernelCall) -> Any:
    """MaxPoolGrad takes only windows of pixels."""
    return tf.reduce_max(tf.reshape(call["input"], tf.concat([tf.shape(call["output"]), call["ksize"][3:]], 0)), -1)


for _forward, _backward, _twice in (
    ("MaxPool", "MaxPoolGrad", "MaxPoolGradGrad"),
    ("MaxPoolV2", "MaxPoolGradV2", "MaxPoolGradGradV2"),
    ("MaxPool3D", "MaxPool3DGrad", "MaxPool3DGradGrad"),
):
    by_op(_forward, "input", _backward, "grad", orig_input=value_of("input"), orig_output=value_of("output"))
    by_op(_backward, "grad", _twice, "grad")
    by_op(_twice, "grad", _backward, "grad")
    flat(f"{_backward} {_twice}", "orig_input orig_output")
    unkept(_backward, "grad output")
unkept("MaxPoolGradGrad MaxPool3DGradGrad", "grad output")

unkept("MaxPoolWithArgmax Dilation2D FractionalAvgPool", "output")
by_op("MaxPoolWithArgmax", "input", "MaxPoolGradWithArgmax", "grad", argmax=value_of("argmax"))
flat("MaxPoolGradWithArgmax", "input")


@gradient_for("MaxPoolGradWithArgmax")
def _at_argmax(call: KernelCall, upstream: tf.Tensor) -> Any:
    if call["include_batch_in_index"]:
        return {"grad": tf.gather(tf.reshape(upstream, [-1]), call["argmax"])}
    rows = tf.reshape(upstream, [tf.shape(upstream)[0], tf.reduce_prod(tf.shape(upstream)[1:])])
    return {"grad": tf.gather(rows, call["argmax"], batch_dims=1)}


def _windows(images: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """As [batch, row, column, place in the window, channel]. Each side has a row of pixels' places for each window."""
    taken = tf.transpose(tf.gather(tf.gather(images, rows, axis=1), columns, axis=3), [0, 1, 3, 2, 4, 5])
    sizes = tf.shape(taken)
    return tf.reshape(taken, [sizes[0], sizes[1], sizes[2], sizes[3] * sizes[4], sizes[5]])


def _at_largest(scores: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """Of each window, the value at the first largest score."""
    chosen = tf.one_hot(tf.argmax(scores, 3), tf.shape(scores)[3], axis=3, dtype=values.dtype)
    return tf.reduce_sum(chosen * values, 3)


_SEQUENCES = {name: value_of(name) for name in ("row_pooling_sequence", "col_pooling_sequence")}
_SPREAD = from_op(
    "value",
    "FractionalAvgPoolGrad",
    "out_backprop",
    orig_input_tensor_shape=shape_of("value", dtype=tf.int64),
    **_SEQUENCES,
)
give(
    "FractionalAvgPool",
    _SPREAD,
    is_needed=lambda call, _: not call["value"].shape.is_fully_defined(),
    registered=Registered.RAISES,
)
give("FractionalAvgPool", _SPREAD, registered=Registered.RIGHT)
by_op(
    "FractionalMaxPool",
    "value",
    "FractionalMaxPoolGrad",
    "out_backprop",
    orig_input=value_of("value"),
    orig_output=value_of("output"),
    **_SEQUENCES,
)
flat("FractionalMaxPoolGrad", "orig_input orig_output")


@gradient_for("FractionalAvgPoolGrad FractionalMaxPoolGrad")
def _pooled_as_before(call: KernelCall, upstream: tf.Tensor) -> Any:
    """The forward op would draw other windows."""
    places, counts = [], []
    for axis, name in enumerate(_SEQUENCES, 1):
        ends = tf.reshape(assertions.with_hidden_shapes([call[name]])[0], [-1, 1])  # a graph counts one too few
        first = ends[:-1]
        last = tf.minimum(ends[1:] - int(not call["overlapping"]), tf.shape(upstream, tf.int64)[axis] - 1)
        wanted = first + tf.range(tf.reduce_max(last - first) + 1)
        places.append(tf.minimum(wanted, last))  # a short window repeats its last pixel
        counts.append(tf.cast(wanted <= last, upstream.dtype) / tf.cast(last - first + 1, upstream.dtype))
    if "orig_input" in call.node.input_spans:
        return {"out_backprop": _at_largest(_windows(call["orig_input"], *places), _windows(upstream, *places))}
    weights = counts[0][:, None, :, None] * counts[1][None, :, None, :]
    weights = tf.reshape(weights, tf.concat([tf.shape(weights)[:2], [-1, 1]], 0))
    return {"out_backprop": tf.reduce_sum(_windows(upstream, *places) * weights, 3)}


by_op("Dilation2D", "input", "Dilation2DBackpropInput", "out_backprop")
by_op("Dilation2D", "filter", "Dilation2DBackpropFilter", "out_backprop")
flat("Dilation2DBackpropInput Dilation2DBackpropFilter", "input filter")


@gradient_for("Dilation2DBackpropInput Dilation2DBackpropFilter")
def _at_the_winning_tap(call: KernelCall, upstream: tf.Tensor) -> Any:
    image, taps, places, paddings = call["input"], call["filter"], [], [[0, 0]]
    for axis in (1, 2):
        starts = tf.range(tf.shape(call["out_backprop"])[axis])[:, None] * call["strides"][axis]
        places.append(starts + tf.range(tf.shape(taps)[axis - 1]) * call["rates"][axis])
        beyond = tf.maximum(tf.reduce_max(places[-1]) + 1 - tf.shape(image)[axis], 0)
        paddings.append([beyond // 2, beyond - beyond // 2])
    paddings.append([0, 0])

    def by_place(tensor: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tensor, [-1, tf.shape(taps)[2]])

    scores = _windows(tf.pad(image, paddings, constant_values=float("-inf")), *places) + by_place(taps)
    if call.node.spec.name == "Dilation2DBackpropFilter":
        return {"out_backprop": _at_largest(scores, by_place(upstream))}
    # A window with no tap inside the image goes to the pixel that is nearest to its first one.
    inside = (
        tf.clip_by_value(at - paddings[axis][0], 0, tf.shape(image)[axis] - 1) for axis, at in enumerate(places, 1)
    )
    return {"out_backprop": _at_largest(scores, _windows(upstream, *inside))}


by_op("LRN", "input", "LRNGrad", "input_grads", input_image=value_of("input"), output_image=value_of("output"))


@decomposition_for("LRNGrad")
def _lrn_grad(call: KernelCall) -> Any:
    grads, x, y = call["input_grads"], call["input_image"], call["output_image"]
    channels = tf.range(tf.shape(x, tf.int64)[-1])
    near = tf.cast(abs(channels[:, None] - channels) <= call["depth_radius"], x.dtype)
    norm = call["bias"] + call["alpha"] * (tf.square(x) @ near)
    return grads * norm ** -call["beta"] - 2 * call["alpha"] * call["beta"] * x * ((grads * y / norm) @ near)
