"""Ops on sparse and ragged tensors, and on segments."""

from typing import Any

import tensorflow as tf

from dynops._core.schema.records import Registered
from dynops._oplib.gradients.rules import decomposition_for, give, gradient_for, moved, run, unkept
from dynops._repairs.kernel_call import KernelCall

give("SparseConcat SparseSplit SparseAddGrad SparseSliceGrad", moved)
unkept("SparseAdd", "thresh sum_values")
unkept("SparseSlice", "output_values")
unkept(
    "SparseFillEmptyRows RaggedFillEmptyRows",
    "values default_value output_values",
)


@gradient_for("SparseAdd", registered=Registered.RIGHT)
def _add(call: KernelCall, _: None, upstream: tf.Tensor, __: None) -> Any:
    found = run("SparseAddGrad", call, backprop_val_grad=upstream, sum_indices=call["sum_indices"])
    return dict(zip(("a_values", "b_values"), found))


@gradient_for("SparseSlice", registered=Registered.RIGHT)
def _slice(call: KernelCall, _: None, upstream: tf.Tensor, __: None) -> Any:
    places = {"input_indices": call["indices"], "input_start": call["start"], "output_indices": call["output_indices"]}
    return {"values": run("SparseSliceGrad", backprop_val_grad=upstream, **places)}


@gradient_for("SparseFillEmptyRows RaggedFillEmptyRows", registered=Registered.RIGHT)
def _fill(call: KernelCall, *upstream: Any) -> Any:
    is_sparse = "indices" in call.node.input_spans
    backward = "SparseFillEmptyRowsGrad" if is_sparse else "RaggedFillEmptyRowsGrad"
    found = run(backward, reverse_index_map=call["reverse_index_map"], grad_values=upstream[1])
    return dict(zip(("values", "default_value"), found))


@decomposition_for("SparseFillEmptyRowsGrad RaggedFillEmptyRowsGrad")
def _unfill(call: KernelCall) -> Any:
    values, places = call["grad_values"], call["reverse_index_map"]
    is_filled = tf.equal(tf.math.unsorted_segment_sum(tf.ones_like(places), places, tf.size(values)), 0)
    return tf.gather(values, places), tf.reduce_sum(values * tf.cast(is_filled, values.dtype))


def _row_major(indices: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    """Each entry's place in the dense tensor."""
    return tf.reduce_sum(indices * tf.math.cumprod(shape, exclusive=True, reverse=True), 1)


@gradient_for("SparseReduceMax SparseReduceMaxSparse SparseReduceSumSparse")
def _reduced(call: KernelCall, *upstream: Any) -> Any:
    shape, values, is_dense = call["input_shape"], call["input_values"], len(upstream) == 1
    axes = tf.reshape(call["reduction_axes"], [-1, 1]) % tf.size(shape)
    kept = tf.cast(tf.reduce_all(tf.not_equal(axes, tf.range(tf.size(shape))), 0), tf.int64)
    places = _row_major(call["input_indices"] * kept, shape**kept)
    if not is_dense:
        places = tf.searchsorted(tf.sort(tf.unique(places).y), places)
    at = 0 if is_dense else 1
    found, results = (tf.gather(tf.reshape(each[at], [-1]), places) for each in (upstream, call.outputs))
    if call.node.spec.name != "SparseReduceSumSparse":
        is_largest = tf.cast(tf.equal(values, results), values.dtype)
        ties = tf.math.unsorted_segment_sum(is_largest, places, tf.size(upstream[at]))
        found *= tf.math.divide_no_nan(is_largest, tf.gather(ties, places))
    return {"input_values": found}


@gradient_for("SparseSoftmax", registered=Registered.RIGHT)
def _softmax(call: KernelCall, upstream: tf.Tensor) -> Any:
    numbers, rows = tf.unique(_row_major(call["sp_indices"][:, :-1], call["sp_shape"][:-1]))
    totals = tf.math.unsorted_segment_sum(upstream * call["output"], rows, tf.size(numbers))
    return {"sp_values": (upstream - tf.gather(totals, rows)) * call["output"]}


unkept("SparseSoftmax", "sp_values")


@decomposition_for("SparseDenseCwiseAdd")
def _add_dense(call: KernelCall) -> Any:
    dense, indices = call["dense"], call["sp_indices"]
    shape = tf.shape(dense, tf.int64)
    places = _row_major(indices[:, tf.shape(indices)[1] - tf.size(shape) :] % shape, shape)
    return call["sp_values"] + tf.gather(tf.reshape(dense, [-1]), places)


@decomposition_for("SparseSparseMaximum SparseSparseMinimum")
def _extreme(call: KernelCall) -> Any:
    union = _row_major(call["output_indices"], call["a_shape"])
    places = (tf.searchsorted(union, _row_major(call[f"{side}_indices"], call["a_shape"])) for side in "ab")
    sides = (tf.math.unsorted_segment_sum(call[f"{s}_values"], at, tf.size(union)) for s, at in zip("ab", places))
    return None, (tf.maximum if call.node.spec.name == "SparseSparseMaximum" else tf.minimum)(*sides)


def _segments(forward: str, backward: str, with_rows: str, reduce: Any) -> None:
    """`with_rows` is the backward op that gives only the rows which were read, and their numbers."""

    unkept(forward, "output")

    @gradient_for(forward, registered=Registered.RIGHT)
    def scattered(call: KernelCall, upstream: tf.Tensor) -> Any:
        shape = tf.shape(call["data"])
        if not call.node.attrs.get("sparse_gradient"):
            return {"data": run(backward, call, grad=upstream, output_dim0=shape[0])}
        return {"data": tf.IndexedSlices(*run(with_rows, call, grad=upstream, dense_output_dim0=shape[0]), shape)}

    @gradient_for(f"{backward} {with_rows}")
    def reduced(call: KernelCall, upstream: tf.Tensor, *numbers: None) -> Any:
        rows = tf.searchsorted(call["sorted_unique_indices"], call["indices"]) if numbers else call["indices"]
        return {"grad": reduce(tf.gather(upstream, rows), call["segment_ids"], tf.shape(call["grad"])[0])}


_segments(
    "SparseSegmentSum SparseSegmentSumWithNumSegments",
    "SparseSegmentSumGrad",
    "SparseSegmentSumGradV2",
    tf.math.unsorted_segment_sum,
)
_segments(
    "SparseSegmentMean SparseSegmentMeanWithNumSegments",
    "SparseSegmentMeanGrad",
    "SparseSegmentMeanGradV2",
    tf.math.unsorted_segment_mean,
)
_segments(
    "SparseSegmentSqrtN SparseSegmentSqrtNWithNumSegments",
    "SparseSegmentSqrtNGrad",
    "SparseSegmentSqrtNGradV2",
    tf.math.unsorted_segment_sqrt_n,
)


def _by_bin(call: KernelCall, upstream: tf.Tensor, values: tf.Tensor, rows: Any) -> Any:
    """Each weight has the gradient of its bin, if it has one. Without weights, there is none to give."""
    weights, size = call["weights"], tf.cast(call["size"], tf.int64)
    if call.node.attrs.get("binary_output"):
        return {"weights": tf.zeros_like(weights)}
    values, beyond = tf.cast(values, tf.int64), tf.size(upstream, tf.int64)
    places = tf.reshape(tf.where(values < size, rows * size + values, beyond), [-1])[: tf.size(weights)]
    return {"weights": tf.reshape(tf.gather(tf.pad(tf.reshape(upstream, [-1]), [[0, 1]]), places), tf.shape(weights))}


@gradient_for("Bincount")
def _bincount(call: KernelCall, upstream: tf.Tensor) -> Any:
    return _by_bin(call, upstream, call["arr"], 0)


@gradient_for("DenseBincount")
def _dense_bincount(call: KernelCall, upstream: tf.Tensor) -> Any:
    values = tf.reshape(call["input"], [tf.reduce_prod(tf.shape(upstream)[:-1]), -1])
    return _by_bin(call, upstream, values, tf.range(tf.shape(values, tf.int64)[0])[:, None])


@gradient_for("SparseBincount")
def _sparse_bincount(call: KernelCall, upstream: tf.Tensor) -> Any:
    return _by_bin(call, upstream, call["values"], call["indices"][:, 0] * tf.cast(tf.rank(upstream) > 1, tf.int64))


@gradient_for("RaggedBincount")
def _ragged_bincount(call: KernelCall, upstream: tf.Tensor) -> Any:
    values = tf.reshape(call["values"], [-1])
    rows = tf.searchsorted(call["splits"], tf.range(tf.size(values, tf.int64)), "right", tf.int64) - 1
    return _by_bin(call, upstream, values, rows)
