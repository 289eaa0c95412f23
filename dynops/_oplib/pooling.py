"""Pooling and its gradients."""

import functools
import operator

import tensorflow as tf

from dynops._oplib.builds import ASSUMES_RANK, BY_AXIS, DIES, ONEDNN, before
from dynops._oplib.entry import fallback_for, library
from dynops._repairs.terms.vocabulary import attr, dim, length, position, product, rank, same, shape, size, values, when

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

_SPREAD = "The gradient is spread over a result of the stated shape, whether or not it fits there."
_SHAPE, _STRIDES = values("orig_input_shape"), attr("strides")
_POOLED = (_SHAPE - 1 - (attr("padding") == "VALID") * (attr("ksize") - 1)) // _STRIDES + 1
for _rank, _op in ((4, "AvgPoolGrad"), (5, "AvgPool3DGrad")):
    library(_op).require(
        rank("orig_input_shape") == 1, size("orig_input_shape") == _rank, rank("grad") == _rank, why=ASSUMES_RANK
    ).require(
        when(_SHAPE > 0, same(shape("grad"), _POOLED * (_POOLED > 0))),
        why=_SPREAD,
        wording="'grad' must have the shape that pooling an input of shape 'orig_input_shape' gives",
    )

_SHAPE = values("orig_input_tensor_shape")
library("FractionalAvgPoolGrad").require(
    _SHAPE[0] >= dim("out_backprop", 0), _SHAPE[3] >= dim("out_backprop", 3), why=_SPREAD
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
        fallback_for(_op, when=(attr("padding") == b"VALID") & _is_small, cause=DIES)(_no_windows)
