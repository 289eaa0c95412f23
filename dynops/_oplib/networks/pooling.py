"""Pools, and the other ops that slide a window without multiplying."""

import functools
import operator
from typing import Any

import tensorflow as tf

from dynops._oplib.builds import ASSUMES_RANK, BY_AXIS, DIES, MISSHAPES, ONEDNN, before
from dynops._oplib.entry import after, fallback_for, instead_of, library
from dynops._oplib.gradient_kit import (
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
from dynops._oplib.layouts import Layout
from dynops._oplib.long_sums import SHORT, along, beside, gradient_adds_up, long_sum
from dynops._oplib.needs import laid_out, needs
from dynops._oplib.networks import windows  # noqa: F401  (it enters its ops)
from dynops._oplib.networks.volumes import cropping
from dynops._oplib.outputs import keep_inputs, one_longer, restate, unless_folded
from dynops._oplib.trials import channels_first
from dynops._repairs import assertions
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import InPrograms, Registered
from dynops._repairs.terms.vocabulary import attr, dim, length, position, product, rank, same, shape, size, values, when

for _rank, _op in ((4, "ExtractImagePatches"), (5, "ExtractVolumePatches")):
    library(_op).require(length("ksizes") == _rank, why="The kernel ignores further ones, and its gradient fails.")
library("Dilation2DBackpropInput Dilation2DBackpropFilter").require(rank("out_backprop") == 4, why=ASSUMES_RANK)


_QUANTIZED = "QuantizedAvgPool QuantizedMaxPool"
library("AvgPool AvgPoolGrad MaxPool", _QUANTIZED).require(length("ksize") == 4, why=BY_AXIS)
library("MaxPool").require(length("strides") == 4, why="The kernel ignores further ones, and its gradient fails.")
library(_QUANTIZED).require(length("strides") >= 4, why=BY_AXIS)
library("AvgPoolGrad MaxPool MaxPoolGradGrad MaxPool3DGrad MaxPool3DGradGrad").require(
    attr("ksize") > 0, why="A window without elements has no largest and no mean."
)
_NO_WINDOW = "The kernel ends the process on a window without elements."
library("MaxPoolGrad QuantizedAvgPool").require(attr("ksize") > 0, why=_NO_WINDOW)
library("MaxPool3DGrad").require(attr("ksize") >= 0, why=_NO_WINDOW)
library("MaxPoolGradV2").require(values("ksize") > 0, why=_NO_WINDOW)
library("MaxPool").require(when(attr("data_format") == "NCHW_VECT_C", rank("input") == 5), why=ASSUMES_RANK)
if before("2.22"):
    library("MaxPoolGradWithArgmax").require(
        values("argmax") >= 0, values("argmax") < size("input"), why="The kernel writes at these places in the result."
    )

_CHANNELS = position(attr("data_format"), "C")
_IGNORED = "The kernel would ignore it, and give another shape than a graph expects."
library("AvgPool AvgPoolGrad AvgPool3D AvgPool3DGrad").require(attr("strides")[_CHANNELS] == 1, why=_IGNORED)
library("MaxPoolWithArgmax MaxPoolGradWithArgmax", _QUANTIZED).require(attr("strides")[3] == 1, why=_IGNORED)
for _op, _read in (("MaxPool", attr), ("MaxPoolV2", values)):  # these pool over channels too, or else over pixels
    _DEPTH, _STRIDES = _read("ksize")[_CHANNELS], _read("strides")
    library(_op).require(
        when(_DEPTH == 1, _STRIDES[_CHANNELS] == 1),
        when(_DEPTH > 1, product(_STRIDES) == _STRIDES[_CHANNELS]),
        why=_IGNORED,
    )

_MAY_NOT_FIT = "The gradient is spread over a result of the stated shape, whether or not it fits there."
_SHAPE, _STRIDES = values("orig_input_shape"), attr("strides")
_POOLED = (_SHAPE - 1 - (attr("padding") == "VALID") * (attr("ksize") - 1)) // _STRIDES + 1
for _rank, _op in ((4, "AvgPoolGrad"), (5, "AvgPool3DGrad")):
    library(_op).require(
        rank("orig_input_shape") == 1, size("orig_input_shape") == _rank, rank("grad") == _rank, why=ASSUMES_RANK
    ).require(
        when(_SHAPE > 0, same(shape("grad"), _POOLED * (_POOLED > 0))),
        why=_MAY_NOT_FIT,
        wording="'grad' must have the shape that pooling an input of shape 'orig_input_shape' gives",
    )

_SHAPE = values("orig_input_tensor_shape")
library("FractionalAvgPoolGrad").require(
    _SHAPE[0] >= dim("out_backprop", 0), _SHAPE[3] >= dim("out_backprop", 3), why=_MAY_NOT_FIT
)
library("FractionalMaxPoolGrad").require(
    dim("orig_output", 0) >= dim("orig_input", 0),
    dim("orig_output", 1) >= size("row_pooling_sequence") - 1,
    dim("orig_output", 2) >= size("col_pooling_sequence") - 1,
    dim("orig_output", 3) >= dim("orig_input", 3),
    why="The kernel pools 'orig_input' again, into a buffer that has the shape of 'orig_output'.",
).require(
    values("row_pooling_sequence") >= 0,
    values("col_pooling_sequence") >= 0,
    why="The kernel uses them as indices into 'orig_input'.",
)


def _no_windows(input: tf.Tensor, ksize: list[int], strides: list[int]) -> tf.Tensor:
    """The input is smaller than the window, so the result is empty."""
    return tf.zeros(tf.math.floordiv(tf.subtract(tf.shape(input), ksize), strides) + 1, input.dtype)


if ONEDNN and before("2.22"):
    library("MaxPool3D").require(rank("input") == 5, why=ASSUMES_RANK)
    for _op, _axes in (("MaxPool", "HW"), ("MaxPool3D", "DHW")):
        _places = (position(attr("data_format"), axis.encode()) for axis in _axes)
        _is_small = functools.reduce(operator.or_, (dim("input", at) < attr("ksize")[at] for at in _places))
        instead_of(_op, when=(attr("padding") == b"VALID") & _is_small, cause=DIES, narrow=unless_folded)(_no_windows)


for _ops, _rank in (("MaxPoolGradGrad MaxPoolGradGradV2", 4), ("MaxPool3DGradGrad", 5)):
    _ALIKE = (dim("grad", axis) == dim("orig_output", axis) for axis in range(1, _rank))  # the batches always are
    keep_inputs(_ops, "grad", functools.reduce(operator.and_, _ALIKE))


restate("FractionalAvgPool FractionalMaxPool", "row_pooling_sequence col_pooling_sequence", one_longer)

# The shape function gives it rank 4 unless it knows these dims. So this holds for no input, and is left open then.
_UNKNOWN_SIZES = functools.reduce(operator.or_, (dim("input", axis) < 0 for axis in (1, 2, 3)))
restate(
    "ExtractVolumePatches",
    "patches",
    lambda call, name: [None] * 5,
    _UNKNOWN_SIZES,
    in_programs=InPrograms.ON_SUSPICION,
)

if ONEDNN:
    _IS_SMALL = (dim("input", 1) < attr("ksize")[1]) | (dim("input", 2) < attr("ksize")[2])

    @after(_QUANTIZED, (size("input") == 0) | ((attr("padding") == b"VALID") & _IS_SMALL), cause=MISSHAPES)
    def _with_its_range(call: KernelCall) -> Any:
        """With an empty result, the kernel's range is empty too. A pool leaves the range as it is."""
        return {f"{end}_output": tf.reshape(call[f"{end}_input"], []) for end in ("min", "max")}


library("AvgPool3D MaxPool3D").rule(cropping(b"NCDHW", "ksize"))
library("ExtractVolumePatches").rule(cropping(window="ksizes"))
library("AvgPool AvgPool3D MaxPool MaxPool3D DepthToSpace SpaceToDepth").rule(channels_first(Layout()))
library("MaxPoolGradGrad MaxPool3DGradGrad").rule(channels_first(Layout()))
for _op in ("MaxPool", "MaxPool3D"):
    library(f"{_op}Grad").rule(channels_first(Layout(forward=_op)))
library("MaxPoolV2 MaxPoolGradV2 MaxPoolGradGradV2").rule(channels_first(Layout(vectors=("ksize", "strides"))))
library("AvgPoolGrad AvgPool3DGrad").rule(channels_first(Layout(vectors=("orig_input_shape",))))


@fallback_for(
    "MaxPoolGradGradWithArgmax",
    requires=(
        *(need for name in ("input", "argmax") for need in laid_out(name, "batch, height, width, channels")),
        *needs(same(shape("grad"), shape("input")), why="It has a gradient for each element of 'input'."),
        *needs(
            *(dim("argmax", axis) == dim("input", axis) for axis in (0, 3)),
            *((attr(name)[0] == 1) & (attr(name)[3] == 1) for name in ("ksize", "strides")),
            why="Each image and each channel is pooled by itself.",
        ),
    ),
)
def _at_maxima(input: tf.Tensor, grad: tf.Tensor, argmax: tf.Tensor, include_batch_in_index: bool) -> tf.Tensor:
    if include_batch_in_index:
        return tf.gather(tf.reshape(grad, [-1]), argmax)
    images = tf.reshape(grad, [tf.shape(grad)[0], tf.reduce_prod(tf.shape(grad)[1:])])
    return tf.gather(images, argmax, batch_dims=1)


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


library("MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad MaxPoolGradGrad MaxPoolGradGradV2 MaxPool3DGradGrad").flaw(
    "gradient grad", "Its gradient holds only if 'orig_output' is what pooling 'orig_input' gives."
)


long_sum("AvgPool AvgPool3D", product(attr("ksize")) > SHORT, unless_onednn=True)
long_sum("AvgPoolGrad AvgPool3DGrad", product(attr("ksize")) > SHORT)
for _ops, _read in (("MaxPoolGrad MaxPoolGradWithArgmax MaxPool3DGrad", attr), ("MaxPoolGradV2", values)):
    # A pixel gets the gradient of each window that it wins.
    long_sum(_ops, product((_read("ksize") + _read("strides") - 1) // _read("strides")) > SHORT, under_xla=True)
gradient_adds_up("ExtractImagePatches ExtractVolumePatches")
long_sum("Dilation2DBackpropInput", along("filter", [0, 1]) > SHORT)
long_sum("Dilation2DBackpropFilter", beside("out_backprop", -1) > SHORT)

library("MaxPool MaxPoolV2 MaxPool3D MaxPoolWithArgmax").note("Its kernel may drop a NaN in a window.")
library("MaxPool3D").flaw("special", "Where several elements of a window are the largest, each gets all its gradient.")
