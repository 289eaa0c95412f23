"""Ops on sparse tensors, and those that count."""

from typing import Any

import tensorflow as tf

from dynops._core.check.node import Node
from dynops._core.schema.records import Builders, Running
from dynops._oplib.builds import ASSUMES_SIZE, DIES, IN_ORDER, IS_INDEX, before
from dynops._oplib.entry import around, instead_of, library
from dynops._oplib.gradient_kit import declared_flat, decomposition_for, give, gradient_for, moved, run, unkept
from dynops._oplib.long_sums import BFLOAT16, SHORT, gradient_adds_up, long_sum
from dynops._oplib.needs import needs
from dynops._oplib.repeats import has_repeats, repeats_often
from dynops._repairs.gradients import Upstream
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import Cause, FlatFunction, InPrograms, Registered
from dynops._repairs.terms.term import Term
from dynops._repairs.terms.vocabulary import (
    among,
    ascending,
    attr,
    column,
    dim,
    length,
    rank,
    row_major,
    size,
    total,
    values,
    when,
)

library("RaggedBincount SparseBincount").require(
    when((size("weights") > 0) & (attr("binary_output") == 0), size("weights") >= size("values")),
    why="The kernel reads a weight for each value.",
)


_CROSSES = library("SparseCross SparseCrossV2 SparseCrossHashed").same_length("indices", "values")
_CROSSES.require(
    when(length("dense_inputs") == 0, values("shapes")[0] >= 0),
    why="Without a dense column to compare it with, the kernel takes the size of the batch as it comes.",
    of_sparse=True,
)
_HASHED = library("SparseCrossHashed")
_HASHED.require(size("num_buckets") == 1, size("strong_hash") == 1, why=ASSUMES_SIZE)
_HASHED.note("'salt' counts only with 'strong_hash'.")
_HASHED.note(
    "Its buckets differ from those of tf.sparse.cross_hashed, which runs SparseCross with a 'hash_key'. "
    "A model must be served with the one that it was trained with."
)
library("SparseCross").note("tf.sparse.cross_hashed runs this op. SparseCrossHashed gives other buckets.")

library("SparseAdd SparseConcat SparseSlice SparseSplit SparseReduceMaxSparse SparseReduceSumSparse").add(
    Running(shapes_follow=True)
)
library("SparseTensorDenseMatMul").require(values("a_shape") >= 0, why="A negative dim of the result ends the process.")
_ORDER, _LAST = values("permutation"), dim("permutation", -1) - 1
library("SparseMatrixSparseCholesky").require(
    (_ORDER >= 0) & (_ORDER <= _LAST) & (2 * total(_ORDER) == size("permutation") * _LAST),
    why="The kernel uses it as indexes, and leaves a row unset if one is there twice.",
    wording="each row of 'permutation' must have every position once",
)
_WITH_SPARSE = "DenseToSparseSetOperation SparseToSparseSetOperation"
library("DenseToDenseSetOperation", _WITH_SPARSE).allow(
    "set_operation", "a-b", "b-a", "intersection", "union", any_case=True
)
if before("2.22"):
    library("SetSize").require(values("set_indices") >= 0, why="The kernel writes at these places in the result.")


_CROSSES.require(ascending(column(values("indices"), 0)), **IN_ORDER)
for _ops, _names in (
    ("SparseAddGrad", "a_indices b_indices sum_indices"),
    ("EditDistance", "hypothesis_indices truth_indices"),
):
    library(_ops).require(*(row_major(values(name)) for name in _names.split()), **IN_ORDER)
for _ops, _name in (("SparseToSparseSetOperation", "set1"), (_WITH_SPARSE, "set2")):
    # Within a set, the order is free.
    _ROWS = ascending(column(values(f"{_name}_indices"), 0))
    library(_ops).require(when(attr("validate_indices") == 0, _ROWS), **IN_ORDER)


_SORTING: dict[str, Any] = {
    "cause": Cause("Its kernel misplaces entries whose indices are out of order."),
    "in_programs": InPrograms.ON_SUSPICION,
    "of_sparse": True,
}


def _is_unsorted(name: str) -> Term:
    return row_major(values(name)) == 0


@around(
    "SparseAdd SparseSparseMaximum SparseSparseMinimum",
    _is_unsorted("a_indices") | _is_unsorted("b_indices"),
    **_SORTING,
)
@around("SetSize", (attr("validate_indices") == 0) & (ascending(column(values("set_indices"), 0)) == 0), **_SORTING)
def _on_sorted_sides(node: Node, inputs: list[tf.Tensor], inner: FlatFunction) -> list[tf.Tensor]:
    """The kernel reads each sparse tensor as a sorted list."""
    given = list(inputs)
    for start in range(0, len(inputs) - 2, 3):
        given[start : start + 2] = _sorted(*inputs[start : start + 3])
    return inner(node, given)


@around("SparseSoftmax", _is_unsorted("sp_indices"), **_SORTING)
def _in_the_given_order(node: Node, inputs: list[tf.Tensor], inner: FlatFunction) -> list[tf.Tensor]:
    """The kernel sorts the entries, and returns the values without their new indices."""
    indices, entries, shape = inputs
    (result,) = inner(node, [*_sorted(indices, entries, shape), shape])
    _, origins = _sorted(indices, tf.range(tf.size(entries, tf.int64)), shape)
    return [tf.scatter_nd(origins[:, None], result, tf.shape(result, tf.int64))]


def _sorted(indices: tf.Tensor, entries: tf.Tensor, shape: tf.Tensor) -> Any:
    """The indices and the values. What is in order already is passed on without a copy."""
    return tf.raw_ops.SparseReorder(input_indices=indices, input_values=entries, input_shape=shape)


@instead_of(
    "SparseCrossHashed",
    when=among(attr("dense_types"), tf.int64) & (values("strong_hash") != 0),
    cause=DIES,
    requires=needs(rank("dense_inputs") == 2, why="Each dense input has a row for each example."),
)
def _cross_as_sparse(
    indices: list[tf.Tensor],
    values: list[tf.Tensor],
    shapes: list[tf.Tensor],
    dense_inputs: list[tf.Tensor],
    **rest: Any,
) -> Any:
    """The strong hash of an int64 dense column takes each value for an address, so these go as sparse ones."""
    dense_shapes = [tf.shape(dense, tf.int64) for dense in dense_inputs]
    return tf.raw_ops.SparseCrossHashed(
        indices=indices + [tf.where(tf.ones(shape, tf.bool)) for shape in dense_shapes],
        values=values + [tf.reshape(dense, [-1]) for dense in dense_inputs],
        shapes=shapes + dense_shapes,
        dense_inputs=[],
        **{name: rest[name] for name in ("num_buckets", "strong_hash", "salt")},
    )


# These give no shape, since their result has that of an input.
for _ops, _shape in (
    ("SparseFillEmptyRows", "dense_shape"),
    ("SparseReorder", "input_shape"),
    ("SparseSparseMaximum SparseSparseMinimum", "a_shape"),
):
    library(_ops).add(Builders(output_groups={"output": ("output_indices", "output_values", _shape)}))

_CROSSES.gives_in_order("output_indices output_shape")
library("SparseReorder").gives_in_order("output_indices")
if before("2.22"):
    library("SparseBincount").require(values("values") >= 0, why=IS_INDEX)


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


def _has_scalar(call: KernelCall, upstream: Upstream) -> bool | None:
    dims = call["dense"].shape.rank
    return None if dims is None else dims == 0


@decomposition_for("SparseDenseCwiseAdd")
@decomposition_for("SparseDenseCwiseMul SparseDenseCwiseDiv", is_needed=_has_scalar, registered=Registered.RAISES)
def _with_dense(call: KernelCall) -> Any:
    dense, indices = call["dense"], call["sp_indices"]
    shape = tf.shape(dense, tf.int64)
    places = _row_major(indices[:, tf.shape(indices)[1] - tf.size(shape) :] % shape, shape)
    op = {"Add": "AddV2", "Mul": "Mul", "Div": "RealDiv"}[call.node.spec.name.removeprefix("SparseDenseCwise")]
    return run(op, x=call["sp_values"], y=tf.gather(tf.reshape(dense, [-1]), places))


unkept("SparseDenseCwiseMul SparseDenseCwiseDiv", "output")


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


declared_flat("SparseAddGrad SparseConcat")


long_sum("SparseTensorDenseMatMul", size("a_values") > SHORT, BFLOAT16, under_xla=True)
long_sum("SparseTensorDenseAdd", repeats_often("a_indices", by_rows=True))
long_sum("SparseFillEmptyRowsGrad RaggedFillEmptyRowsGrad", size("grad_values") > size("reverse_index_map") + SHORT)
gradient_adds_up("SparseFillEmptyRows RaggedFillEmptyRows SparseTensorDenseMatMul SparseToDense SparseSoftmax")
gradient_adds_up("SparseDenseCwiseAdd SparseDenseCwiseMul SparseDenseCwiseDiv")

library("SparseSparseMaximum SparseSparseMinimum").flaw("special", "Its gradient assumes that no index is there twice.")

give(
    "SparseToDense",
    moved,
    when=attr("validate_indices") == 0,
    is_needed=has_repeats("sparse_indices"),
    why="Where indices repeat, TensorFlow gives a gradient to the values that are overwritten.",
)
