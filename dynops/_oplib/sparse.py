"""Ops on sparse tensors."""

from typing import Any

import tensorflow as tf

from dynops._core.check.node import Node
from dynops._core.schema.records import Builders, Cause, Checks, InPrograms, Layers
from dynops._oplib.builds import ASSUMES_SIZE, DIES, before
from dynops._oplib.entry import fallback_for, library, wrapper_for
from dynops._oplib.needs import needs
from dynops._repairs.fallbacks import FlatFunction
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
    Layers(shapes_follow=True)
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

for _ops, _names in (
    ("ParseExample ParseExampleV2 ParseSingleExample", "sparse_indices sparse_shapes"),
    (
        "ParseSequenceExample ParseSequenceExampleV2 ParseSingleSequenceExample",
        "context_sparse_indices context_sparse_shapes feature_list_sparse_indices feature_list_sparse_shapes",
    ),
    ("SparseCross SparseCrossV2 SparseCrossHashed", "output_indices output_shape"),
    ("StringSplit StringSplitV2", "indices shape"),
    ("CTCGreedyDecoder CTCBeamSearchDecoder", "decoded_indices decoded_shape"),
    ("RaggedTensorToSparse", "sparse_indices sparse_dense_shape"),
    ("SparseReorder", "output_indices"),
    ("Where", "index"),
    ("Shape", "output"),
):
    library(_ops).add(Checks(ordered_outputs=tuple(_names.split())))

IN_ORDER: dict[str, Any] = {
    "why": "The kernel drops or misplaces entries out of order. Sort the sparse tensor with tf.sparse.reorder.",
    "of_sparse": True,
    "on_suspicion": True,
}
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


@wrapper_for(
    "SparseAdd SparseSparseMaximum SparseSparseMinimum",
    _is_unsorted("a_indices") | _is_unsorted("b_indices"),
    **_SORTING,
)
@wrapper_for(
    "SetSize", (attr("validate_indices") == 0) & (ascending(column(values("set_indices"), 0)) == 0), **_SORTING
)
def _on_sorted_sides(node: Node, inputs: list[tf.Tensor], inner: FlatFunction) -> list[tf.Tensor]:
    """The kernel reads each sparse tensor as a sorted list."""
    given = list(inputs)
    for start in range(0, len(inputs) - 2, 3):
        given[start : start + 2] = _sorted(*inputs[start : start + 3])
    return inner(node, given)


@wrapper_for("SparseSoftmax", _is_unsorted("sp_indices"), **_SORTING)
def _in_the_given_order(node: Node, inputs: list[tf.Tensor], inner: FlatFunction) -> list[tf.Tensor]:
    """The kernel sorts the entries, and returns the values without their new indices."""
    indices, entries, shape = inputs
    (result,) = inner(node, [*_sorted(indices, entries, shape), shape])
    _, origins = _sorted(indices, tf.range(tf.size(entries, tf.int64)), shape)
    return [tf.scatter_nd(origins[:, None], result, tf.shape(result, tf.int64))]


def _sorted(indices: tf.Tensor, entries: tf.Tensor, shape: tf.Tensor) -> Any:
    """The indices and the values. What is in order already is passed on without a copy."""
    return tf.raw_ops.SparseReorder(input_indices=indices, input_values=entries, input_shape=shape)


@fallback_for(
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
