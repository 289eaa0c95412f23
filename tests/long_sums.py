"""Calls each op that adds or multiplies many numbers in float16 and bfloat16, and compares it with float32.

It lists the results and gradients that are further off than rounding explains. Set TF_ENABLE_ONEDNN_OPTS to 1 or 0 to
choose the kernels.
"""

import argparse
import contextlib
import itertools
import logging
import os
import re
import sys
from collections.abc import Callable
from typing import NamedTuple

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf
from helpers import under_install

from dynops import raw_ops
from dynops._core.schema import kernels, registry

HALVES = (tf.float16, tf.bfloat16)
LENGTHS = (400, 10_000, 90_000)  # squares. The last is more than float16 can count.
TOLERANCE = 0.02  # of the largest element. To round to bfloat16 a few times costs up to half of that.


class Near(NamedTuple):
    """An input in half precision, whose numbers lie within a share of `value` around it."""

    shape: tuple
    value: float = 0.25
    share: float = 0.5

    def drawn(self, dtype, seed):
        spread = np.random.default_rng(seed).uniform(-self.share, self.share, self.shape)
        return tf.cast(self.value * (1 + spread), dtype)


def near(*shape, **more):
    return Near(shape, **more)


class Case(NamedTuple):
    op: str
    how: str
    arguments: Callable  # from the number of terms


CASES = []


def add(ops, arguments, how=""):
    CASES.extend(Case(op, how, arguments) for op in ops.split() if hasattr(tf.raw_ops, op))


def side(n):
    return round(n**0.5)


def image(n, channels=4, **more):
    return near(1, side(n), side(n), channels, **more)


def volume(n, channels=4):
    return near(1, 1, side(n), side(n), channels)


def zeros(*shape):
    return np.zeros(shape, np.int32)


def factors(n, *shape):
    """So near 1 that their product stays in range."""
    return near(*shape, value=1.0, share=min(0.05, 2 / side(n)))


def one_row(n):
    return {"indices": np.stack([np.zeros(n, np.int64), np.arange(n)], 1), "values": near(n), "shape": np.int64([1, n])}


def prefixed(prefix, parts):
    return {f"{prefix}_{name}": part for name, part in parts.items()}


for _how, _shape, _axis in (
    ("along the first axis", lambda n: (n, 4), 0),
    ("along the last axis", lambda n: (4, n), 1),
    ("along both", lambda n: (n // 4, 4), [0, 1]),
    ("along a middle axis", lambda n: (2, n, 32), 1),
    ("along the outer axes", lambda n: (side(n), 3, side(n)), [0, 2]),
):
    add("Sum Max Min", lambda n, shape=_shape, axis=_axis: {"input": near(*shape(n)), "axis": axis}, _how)
    add("Mean EuclideanNorm", lambda n, s=_shape, axis=_axis: {"input": near(*s(n), value=1.5), "axis": axis}, _how)
    add("Prod", lambda n, shape=_shape, axis=_axis: {"input": factors(n, *shape(n)), "axis": axis}, _how)
    if _axis in (0, 1):
        add("Cumsum CumulativeLogsumexp", lambda n, s=_shape, axis=_axis: {"x": near(*s(n)), "axis": axis}, _how)
        add("Cumprod", lambda n, shape=_shape, axis=_axis: {"x": factors(n, *shape(n)), "axis": axis}, _how)
add("Max Min", lambda n: {"input": near(n, 4, share=0), "axis": 0}, "with ties")
add("AddN", lambda n: {"inputs": [near(4, 32)] * min(n, 1000)})
add("L2Loss", lambda n: {"t": near(n, 4)})
add("Softmax LogSoftmax", lambda n: {"logits": near(4, n)})
add("SoftmaxCrossEntropyWithLogits", lambda n: {"features": near(4, n), "labels": near(4, n, value=1 / n)})
add("SparseSoftmaxCrossEntropyWithLogits", lambda n: {"features": near(4, n), "labels": zeros(4)})
add("BiasAddGrad", lambda n: {"out_backprop": near(n, 4)})
add("BiasAddGrad", lambda n: {"out_backprop": near(1, 4, side(n), side(n)), "data_format": "NCHW"}, "channels first")

add("MatMul", lambda n: {"a": near(4, n), "b": near(n, 4)})
add("MatMul", lambda n: {"a": near(1, n), "b": near(n, 1)}, "of two vectors")
add("MatMul", lambda n: {"a": near(1, n), "b": near(n, 32)}, "of a row")
add("MatMul", lambda n: {"a": near(n, 32), "b": near(n, 1), "transpose_a": True}, "of a column")
add("BatchMatMul BatchMatMulV2", lambda n: {"x": near(2, 4, n), "y": near(2, n, 4)})
add("BatchMatMulV2", lambda n: {"x": near(2, 1, n), "y": near(2, n, 1)}, "of vectors")
add("BatchMatMulV2", lambda n: {"x": near(n, 2, 2), "y": near(2, 2)}, "broadcast")
add("BatchMatMulV3", lambda n: {"x": near(n, 2, 2), "y": near(2, 2), "Tout": HALVES}, "broadcast")
add("Einsum", lambda n: {"inputs": [near(n, 4)], "equation": "ij->j"}, "along the first axis")
add("Einsum", lambda n: {"inputs": [near(n, 4), near(4)], "equation": "ij,j->j"}, "along an axis of one side")
add("Einsum", lambda n: {"inputs": [near(n, 4), near(n, 4)], "equation": "ij,ik->jk"}, "as a product of matrices")
add("Einsum", lambda n: {"inputs": [near(n, 2, 2), near(1, 2, 2)], "equation": "...ij,...jk->...ik"}, "broadcast")
add("Qr", lambda n: {"input": near(n, 2)})

add("SegmentSum SegmentMean SegmentMax SegmentMin", lambda n: {"data": near(n, 4), "segment_ids": zeros(n)})
add("SegmentMax SegmentMin", lambda n: {"data": near(n, 4, share=0), "segment_ids": zeros(n)}, "with ties")
add("SegmentProd", lambda n: {"data": factors(n, n, 4), "segment_ids": zeros(n)})
_ONE = {"num_segments": 1}
add("UnsortedSegmentSum SegmentSumV2", lambda n: {"data": near(n, 4), "segment_ids": zeros(n)} | _ONE)
add("UnsortedSegmentMax UnsortedSegmentMin", lambda n: {"data": near(n, 4, share=0), "segment_ids": zeros(n)} | _ONE)
add("UnsortedSegmentProd SegmentProdV2", lambda n: {"data": factors(n, n, 4), "segment_ids": zeros(n)} | _ONE)


def joined(n):
    return {"data": near(n, 4), "indices": np.arange(n), "segment_ids": zeros(n)}


def spread(n):
    return {"indices": zeros(n), "segment_ids": np.arange(n)}


for _op in ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"):
    add(_op, joined)
    add(_op, lambda n: {"data": near(1, 4)} | spread(n), "of one row")
    add(f"{_op}WithNumSegments", lambda n: joined(n) | _ONE)
    add(f"{_op}WithNumSegments", lambda n: {"data": near(1, 4), "num_segments": n} | spread(n), "of one row")
    add(f"{_op}Grad", lambda n: {"grad": near(n, 4), "output_dim0": 1} | spread(n))
    add(f"{_op}GradV2", lambda n: {"grad": near(n, 4), "dense_output_dim0": 1} | spread(n))
add("ScatterNd", lambda n: {"indices": zeros(n, 1), "updates": near(n, 4), "shape": [1, 4]})


def scattered(n):
    return {"indices": zeros(n, 1), "updates": near(n, 4)}


add("TensorScatterAdd TensorScatterSub", lambda n: {"tensor": near(1, 4)} | scattered(n))
add("ScatterNdNonAliasingAdd", lambda n: {"input": near(1, 4)} | scattered(n))


def tied(n):
    return {"tensor": near(1, 4, share=0), "indices": zeros(n, 1), "updates": near(n, 4, share=0)}


add("TensorScatterMax TensorScatterMin", tied)


def reduced(n):
    return prefixed("input", one_row(n)) | {"reduction_axes": 1}


add("SparseReduceSum SparseReduceSumSparse", reduced)
add("SparseSoftmax", lambda n: prefixed("sp", one_row(n)))
add("SparseTensorDenseMatMul", lambda n: prefixed("a", one_row(n)) | {"b": near(n, 4)})
add("SparseTensorDenseMatMul", lambda n: prefixed("a", one_row(n)) | {"b": near(1, 4), "adjoint_a": True}, "adjoint")
add("SparseDenseCwiseMul SparseDenseCwiseDiv", lambda n: prefixed("sp", one_row(n)) | {"dense": near(1, 1, value=1.0)})


def repeated(n):
    return {"a_indices": np.zeros([n, 1], np.int64), "a_values": near(n), "a_shape": np.int64([1])}


add("SparseTensorDenseAdd", lambda n: repeated(n) | {"b": near(1)})


def filled(n):
    return {"reverse_index_map": np.int64([0]), "grad_values": near(n)}


add("SparseFillEmptyRowsGrad RaggedFillEmptyRowsGrad", filled)
_EMPTY_ROWS = {"values": near(1), "default_value": near()}
add("SparseFillEmptyRows", lambda n: _EMPTY_ROWS | {"indices": np.int64([[0, 0]]), "dense_shape": np.int64([n, 1])})
add("RaggedFillEmptyRows", lambda n: _EMPTY_ROWS | {"value_rowids": np.int64([0]), "nrows": np.int64(n)})

_VALID = {"strides": [1] * 4, "padding": "VALID"}
_VALID_3D = {"strides": [1] * 5, "padding": "VALID"}
_PIXEL, _VOXEL = near(1, 1, 1, 4), near(1, 1, 1, 1, 4)
add("AvgPool", lambda n: {"value": image(n, value=1.5), "ksize": [1, side(n), side(n), 1]} | _VALID)
add("AvgPool3D", lambda n: {"input": volume(n), "ksize": [1, 1, side(n), side(n), 1]} | _VALID_3D)
add(
    "AvgPoolGrad",
    lambda n: {"orig_input_shape": image(n).shape, "grad": _PIXEL, "ksize": [1, side(n), side(n), 1]} | _VALID,
    "of one window",
)
_WIDE = {"ksize": [1, 20, 20, 1], "strides": [1] * 4, "padding": "SAME"}
_WIDE_3D = {"ksize": [1, 1, 20, 20, 1], "strides": [1] * 5, "padding": "SAME"}
add("AvgPoolGrad", lambda n: {"orig_input_shape": image(1600).shape, "grad": image(1600)} | _WIDE)
add("AvgPool3DGrad", lambda n: {"orig_input_shape": volume(1600).shape, "grad": volume(1600)} | _WIDE_3D)
_PEAKED = near(
    1, 40, 40, 4, value=1.0 + (np.arange(1600) == 820).reshape(40, 40, 1), share=0
)  # one pixel wins all windows
_PEAKED_3D = _PEAKED._replace(shape=volume(1600).shape)
add("MaxPool MaxPoolV2 MaxPoolWithArgmax", lambda n: {"input": _PEAKED} | _WIDE | {"ksize": [1, 40, 40, 1]})
add("MaxPool3D", lambda n: {"input": _PEAKED_3D} | _WIDE_3D | {"ksize": [1, 1, 40, 40, 1]})
add(
    "MaxPoolGradWithArgmax",
    lambda n: {"input": image(1600), "grad": image(1600), "argmax": np.zeros(image(1600).shape, np.int64)} | _WIDE,
)
_PATCHES = {"strides": [1] * 4, "rates": [1] * 4, "padding": "SAME"}
add("ExtractImagePatches", lambda n: {"images": image(900, 1), "ksizes": [1, 20, 20, 1]} | _PATCHES)
add(
    "ExtractVolumePatches",
    lambda n: {"input": volume(900, 1), "ksizes": [1, 1, 20, 20, 1], "strides": [1] * 5, "padding": "SAME"},
)


def dilated(n):
    return {"input": image(n, share=0), "filter": near(1, 1, 4)} | _PATCHES


add("Dilation2D", dilated)
add("Dilation2DBackpropFilter", lambda n: dilated(n) | {"out_backprop": image(n)})
add(
    "Dilation2DBackpropInput",
    lambda n: {"input": image(1600), "filter": near(20, 20, 4, share=0), "out_backprop": image(1600)} | _PATCHES,
)
add("LRN", lambda n: {"input": near(1, 1, 2, min(n, 2000)), "depth_radius": 1000})
add(
    "LRNGrad",
    lambda n: dict.fromkeys(["input_grads", "input_image", "output_image"], near(1, 1, 2, 400)) | {"depth_radius": 200},
)

add("Conv2D Conv", lambda n: {"input": image(n // 4), "filter": near(side(n // 4), side(n // 4), 4, 4)} | _VALID)
add("Conv2D", lambda n: {"input": image(n), "filter": near(1, 1, 4, 4)} | _VALID, "of many pixels")
add("Conv2D", lambda n: {"input": near(1, 1, 1, n), "filter": near(1, 1, n, 1)} | _VALID, "of many channels")
add("Conv3D Conv", lambda n: {"input": volume(n // 4), "filter": near(1, side(n // 4), side(n // 4), 4, 4)} | _VALID_3D)
add("DepthwiseConv2dNative", lambda n: {"input": image(n), "filter": near(side(n), side(n), 4, 1)} | _VALID)
add("DepthwiseConv2dNative", lambda n: {"input": image(n), "filter": near(1, 1, 4, 1)} | _VALID, "of many pixels")
_PADDED = {"paddings": zeros(4, 2), "mode": "REFLECT"} | _VALID
add("FusedPadConv2D", lambda n: {"input": near(1, 2, 2, n // 4), "filter": near(2, 2, n // 4, 2)} | _PADDED)
add(
    "FusedResizeAndPadConv2D",
    lambda n: {"input": near(1, 2, 2, n // 4), "size": [2, 2], "filter": near(2, 2, n // 4, 2)} | _PADDED,
)
for _op, _taps in (("Conv2D", 4), ("DepthwiseConv2dNative", 1)):
    add(
        f"{_op}BackpropFilter",
        lambda n, taps=_taps: {"input": image(n), "filter_sizes": [1, 1, 4, taps], "out_backprop": image(n)} | _VALID,
    )
    add(
        f"{_op}BackpropFilter",
        lambda n, taps=_taps: (
            {"input": near(n // 4, 3, 3, 4), "filter_sizes": [2, 2, 4, taps], "out_backprop": near(n // 4, 2, 2, 4)}
            | _VALID
        ),
        "of many images",
    )
    add(
        f"{_op}BackpropInput",
        lambda n, taps=_taps: (
            {"input_sizes": image(1600).shape, "filter": near(20, 20, 4, taps), "out_backprop": image(1600)}
            | {"strides": [1] * 4, "padding": "SAME"}
        ),
    )
add(
    "Conv2DBackpropInput",
    lambda n: {"input_sizes": [1, 2, 2, 4], "filter": near(2, 2, 4, n), "out_backprop": near(1, 1, 1, n)} | _VALID,
    "of many channels",
)
add(
    "DepthwiseConv2dNativeBackpropInput",
    lambda n: {"input_sizes": [1, 1, 1, 2], "filter": near(1, 1, 2, n), "out_backprop": near(1, 1, 1, 2 * n)} | _VALID,
    "of many channels",
)


def volumes(n):
    return {"input": near(n // 4, 1, 3, 3, 4), "out_backprop": near(n // 4, 1, 2, 2, 4)} | _VALID_3D


add("Conv3DBackpropFilterV2", lambda n: volumes(n) | {"filter_sizes": [1, 2, 2, 4, 4]})
add(
    "Conv3DBackpropInputV2",
    lambda n: (
        {"input_sizes": volume(1600).shape, "filter": near(1, 20, 20, 4, 4), "out_backprop": volume(1600)}
        | {"strides": [1] * 5, "padding": "SAME"}
    ),
)

_CHANNELS = np.ones(4, np.float32)
_NORMALIZED = {"scale": _CHANNELS, "offset": _CHANNELS, "mean": _CHANNELS[:0], "variance": _CHANNELS[:0]}
add("FusedBatchNormV2 FusedBatchNormV3", lambda n: {"x": image(n)} | _NORMALIZED)
_RESERVED = {"scale": _CHANNELS, "reserve_space_1": _CHANNELS / 4, "reserve_space_2": _CHANNELS, "is_training": False}
add("FusedBatchNormGradV2", lambda n: {"y_backprop": image(n), "x": image(n, value=1.0)} | _RESERVED)
add(
    "FusedBatchNormGradV3",
    lambda n: {"y_backprop": image(n), "x": image(n, value=1.0), "reserve_space_3": _CHANNELS} | _RESERVED,
)
_GATES = {"wci": near(2), "wcf": near(2), "wco": near(2), "w": near(4, 8), "b": near(8)}


def cell(n):
    return {"cs_prev": near(n, 2), "h_prev": near(n, 2), "use_peephole": True} | _GATES


add("LSTMBlockCell", lambda n: {"x": near(n, 2)} | cell(n))
add("BlockLSTM BlockLSTMV2", lambda n: {"seq_len_max": 400, "x": near(400, n // 400, 2)} | cell(n // 400))

add("ResizeArea", lambda n: {"images": image(n), "size": [1, 1]})
add("ResizeBilinear ResizeNearestNeighbor ResizeBicubic", lambda n: {"images": _PIXEL, "size": [side(n)] * 2})
add("ResizeNearestNeighborGrad", lambda n: {"grads": image(n), "size": [1, 1]})
add("ResizeBilinearGrad", lambda n: {"grads": np.full(image(n).shape, 0.25, np.float32), "original_image": _PIXEL})
add(
    "ScaleAndTranslate",
    lambda n: {"images": image(n), "size": [1, 1], "scale": [1 / side(n)] * 2, "translation": [0.0, 0.0]},
)
add(
    "CropAndResize",
    lambda n: {"image": _PIXEL, "boxes": [[0.0, 0, 1, 1]], "box_ind": [0], "crop_size": [side(n)] * 2},
)
_CROPPED = {"boxes": [[0.0, 0, 1, 1]], "box_ind": [0], "image_size": [1, 1, 1, 4], "T": HALVES}
add("CropAndResizeGradImage", lambda n: _CROPPED | {"grads": np.full(image(n).shape, 0.25, np.float32)})
_WARPED = {"images": _PIXEL, "transforms": [[0.0] * 8], "interpolation": "NEAREST"}
add("ImageProjectiveTransformV2", lambda n: _WARPED | {"output_shape": [side(n)] * 2})
add("ImageProjectiveTransformV3", lambda n: _WARPED | {"output_shape": [side(n)] * 2, "fill_value": 0.0})

# These only spread their inputs, and so their gradients add up.
_BINARY = (
    "Add AddV2 Sub Mul MulNoNan Div RealDiv DivNoNan Pow Maximum Minimum SquaredDifference FloorMod Xdivy Xlogy Xlog1py"
)
add(_BINARY, lambda n: {"x": near(n, 4, value=2.0), "y": near(4, value=1.5)}, "broadcast")
add("Atan2", lambda n: {"y": near(n, 4), "x": near(4, value=2.0)}, "broadcast")
add("SelectV2", lambda n: {"condition": np.ones([n, 4], bool), "t": near(4), "e": near(4)})
add("ClipByValue", lambda n: {"t": near(n, 4), "clip_value_min": near(value=1.0), "clip_value_max": near(value=4.0)})
add("BiasAdd BiasAddV1", lambda n: {"value": near(n, 4), "bias": near(4)})
add("BroadcastTo", lambda n: {"input": near(4), "shape": [n, 4]})
add("Tile", lambda n: {"input": near(1, 4), "multiples": [n, 1]})
add("Fill", lambda n: {"dims": [n], "value": near()})
add("Gather", lambda n: {"params": near(2, 4), "indices": zeros(n)})
add("GatherV2", lambda n: {"params": near(2, 4), "indices": zeros(n), "axis": 0})
add("GatherV2", lambda n: {"params": near(4, 2), "indices": zeros(n), "axis": 1}, "along the last axis")
add("GatherNd", lambda n: {"params": near(2, 4), "indices": zeros(n, 2)})
add(
    "RaggedGather",
    lambda n: (
        {"params_nested_splits": [np.int64([0, 2])], "params_dense_values": near(2, 4), "indices": zeros(n)}
        | {"OUTPUT_RAGGED_RANK": 1}
    ),
)
add(
    "RaggedTensorToTensor",
    lambda n: (
        {"shape": np.int64([1, n, 4]), "values": near(1, 4), "default_value": near(4)}
        | {"row_partition_tensors": [np.int64([0, 1])], "row_partition_types": ["ROW_SPLITS"]}
    ),
)
add("OneHot", lambda n: {"indices": zeros(n), "depth": 2, "on_value": near(), "off_value": near()})
add("PadV2", lambda n: {"input": near(1), "paddings": [[0, n]], "constant_values": near()})
_SPREAD_OUT = {"sparse_indices": [0], "sparse_values": near(1), "default_value": near()}
add("SparseToDense", lambda n: _SPREAD_OUT | {"output_shape": [n]})
_DIAGONAL = {"k": 0, "num_rows": -1, "num_cols": -1, "padding_value": near()}
add("MatrixDiagV2 MatrixDiagV3", lambda n: {"diagonal": near(side(n))} | _DIAGONAL)

# The other stateless ops with a kernel in half precision. The survey fails for one that is in neither list.
WITHOUT_LONG_SUMS = re.compile(
    # Each element of the result comes from a few of the inputs.
    "Abs|A?(cos|sin|tan)h?|(Cos|Sin|Tan)h?|Bessel.*|Ceil|Floor|FloorDiv|TruncateDiv|Round|Sign|Neg|Square|Erfc?|Exp|Expm1"
    "|Log|Log1p|Digamma|Lgamma|(Elu|Inv|LeakyRelu|Reciprocal|Relu6?|Rsqrt|Selu|Sigmoid|Softplus|Softsign|Sqrt|Tanh)(Grad)?"
    "|Cross|HSVToRGB|RGBToHSV|Range|SparseAdd|SparseDenseCwiseAdd|SparseSparseM.*|MirrorPad(Grad)?|DrawBoundingBoxes.*"
    # They compare, choose or move elements.
    "|.*Equal|Less|Greater|Is(Finite|Inf|Nan)|Arg(Max|Min)|.*TopK.*|NthElement|.*Bound|ListDiff|Unique.*|Where|Select"
    "|NonMaxSuppression.*|MaxPool.*GradGrad.*|SparseReduceMax.*|EditDistance|Bitcast|.*Concat.*|.*Transpose|.*Diag|.*Part"
    "|.*(SetDiag|DiagPart)V.|(Batch|Depth|Space)To.*|.*Stitch|DynamicPartition|.*Like|Pack|Unpack|Pad|Reverse.*|Roll"
    "|.*Slice.*|.*SplitV?|Snapshot|SparseReorder|Switch|NextIteration|TensorScatterUpdate|StatelessShuffle"
    # They convert to or from text, handles or integers, or they draw random numbers.
    "|AsString|Serialize.*|.*Summary.*|DebugNanCount|Ragged.*Variant.*|Decode.*|Dequantize|Tensor(Array|List).*|Stateless.*"
    # Only float32 takes their sums. TensorFlow has removed the last two kinds.
    "|SparseMatMul|CropAndResizeGradBoxes|IsotonicRegression|MatrixInverse|BatchNormWith.*|Conv3DBackprop(Filter|Input)"
    # The gradients of the forward ops call them.
    "|BlockLSTMGrad.*|LSTMBlockCellGrad|MaxPool(3D)?Grad(V2)?"
)


# These subtract rounded numbers that are nearly equal, however few there are.
ONLY_ROUNDING = re.compile("(Log)?Softmax, bfloat16, the gradient|SoftmaxCrossEntropyWithLogits, bfloat16, output 1")


def unsurveyed():
    """Ops that update a variable in place are left out."""
    found, surveyed = [], {case.op for case in CASES}
    for op, registered in kernels.by_op().items():
        spec = registry.find(op) if hasattr(tf.raw_ops, op) else None
        usable = kernels.on(registered, kernels.CPU)
        if not (spec and usable) or spec.is_stateful or any(arg.is_ref for arg in spec.op_def.input_arg):
            continue
        taken = kernels.dtypes(spec, usable)
        has_half = any(
            dtype.name in taken.get(arg.type_attr, ()) for arg in (*spec.inputs, *spec.outputs) for dtype in HALVES
        )
        if has_half and not (spec.holds_objects or op in surveyed or WITHOUT_LONG_SUMS.fullmatch(op)):
            found.append(op)
    return sorted(found)


class Way(NamedTuple):
    """To make a call."""

    module: object
    is_installed: bool = False
    options: dict | None = None  # of a tf.function


WAYS = {
    "raw_ops": Way(raw_ops),
    "raw_ops-traced": Way(raw_ops, options={}),
    "raw_ops-xla": Way(raw_ops, options={"jit_compile": True}),
    "install": Way(tf.raw_ops, True),
    "install-traced": Way(tf.raw_ops, True, {}),
    "install-xla": Way(tf.raw_ops, True, {"jit_compile": True}),
    "tensorflow": Way(tf.raw_ops),
    "tensorflow-traced": Way(tf.raw_ops, options={}),
    "tensorflow-xla": Way(tf.raw_ops, options={"jit_compile": True}),
}


def _is_near(value):
    return isinstance(value[0] if isinstance(value, list) and value else value, Near)


def _drawn(value, dtype, seed):
    if isinstance(value, list):
        return [each.drawn(dtype, [seed, at]) for at, each in enumerate(value)]
    return value.drawn(dtype, seed)


def results(case, length, half, dtype, way, gradients):
    """In `dtype`, for numbers that `half` holds exactly. They are the float outputs, or the inputs' gradients."""
    arguments = {name: dtype if value is HALVES else value for name, value in case.arguments(length).items()}
    drawn = {name: _drawn(value, half, at) for at, (name, value) in enumerate(arguments.items()) if _is_near(value)}

    def function(inputs):
        with tf.GradientTape() if gradients else contextlib.nullcontext() as tape:
            if gradients:
                tape.watch(inputs)
            outputs = tf.nest.flatten(getattr(way.module, case.op)(**arguments | inputs))
        outputs = [each for each in outputs if each.dtype.is_floating]
        if not gradients:
            return {f"output {at}": each for at, each in enumerate(outputs[:3])}
        near_a_quarter = tf.cast(tf.random.stateless_uniform(tf.shape(outputs[0]), [0, 0], 0.125, 0.375), half)
        upstream = tf.cast(near_a_quarter, outputs[0].dtype)
        found = tape.gradient(outputs[0], inputs, upstream)
        flat = {name: tf.nest.flatten(each)[0] for name, each in found.items()}
        return {
            f"the gradient of '{name}'": tf.convert_to_tensor(each) for name, each in flat.items() if each is not None
        }

    with under_install() if way.is_installed else contextlib.nullcontext():
        call = function if way.options is None else tf.function(function, autograph=False, **way.options)
        found = call(tf.nest.map_structure(lambda each: tf.cast(each, dtype), drawn))
    return {name: tf.cast(each, tf.float32).numpy() for name, each in found.items()}


def _types(case):
    spec, arguments = registry.get(case.op), case.arguments(LENGTHS[0])
    names = [arg.dtype_attr for arg in spec.inputs if _is_near(arguments.get(arg.keyword))]
    return [spec.attrs[name] for name in names or ["T"]]


def errors(case, length, half, way, gradients):
    """The error of each result that `half` can hold, as a share of its largest element."""
    try:
        want = results(case, length, half, tf.float32, Way(raw_ops, options=way.options), gradients)
    except (tf.errors.OpError, LookupError, NotImplementedError):
        return {}
    try:
        got = results(case, length, half, half, way, gradients)
    except Exception as error:
        is_ours = way.module is raw_ops or way.is_installed
        is_allowed = all(half.as_datatype_enum in (attr.allowed or [half.as_datatype_enum]) for attr in _types(case))
        return {f"a call that raises {type(error).__name__}": 1.0} if is_ours and is_allowed else {}
    found = {}
    for name in want.keys() & got.keys():
        largest = abs(want[name]).max(initial=0)
        if 2**-14 < largest < 2**15 and want[name].shape == got[name].shape:
            found[name] = float(np.nan_to_num(abs(got[name] - want[name]).max() / largest, nan=1, posinf=1))
    return found


def findings(cases, way, lengths=LENGTHS, gradients=(False, True)):
    """Returns how many results were compared, and the worst error of each that is wrong."""
    count, worst = 0, {}
    for case, half, of_gradients, length in itertools.product(cases, HALVES, gradients, lengths):
        for name, error in errors(case, length, half, way, of_gradients).items():
            count += 1
            key = " ".join(filter(None, [case.op, case.how])) + f", {half.name}, {name}"
            if error > max(TOLERANCE, worst.get(key, 0)) and not ONLY_ROUNDING.match(key):
                worst[key] = error
    return count, [f"{key}: {error:.0%} off" for key, error in worst.items()]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ways", nargs="+", choices=WAYS)
    parser.add_argument("--only", default="", metavar="REGEX", help="of the ops' names")
    parser.add_argument("--no-gradients", action="store_true")
    options = parser.parse_args()
    logging.getLogger("dynops").setLevel(logging.ERROR)
    cases = [case for case in CASES if re.search(options.only, case.op)]
    status = bool(missing := unsurveyed())
    for op in missing:
        print(f"{op} has no case")
    for name in options.ways:
        total, wrong = 0, 0
        for case in cases:
            count, found = findings([case], WAYS[name], gradients=[False] if options.no_gradients else [False, True])
            print(
                *found if count else [f"({case.op} {case.how}: no call runs)"],
                sep="\n",
                end="\n" * bool(found or not count),
                flush=True,
            )
            total, wrong = total + count, wrong + len(found)
        print(f"{name}: {total} results of {len(cases)} calls, and {wrong} are wrong")
        status |= bool(wrong or not total)
    return status


if __name__ == "__main__":
    sys.exit(main())
