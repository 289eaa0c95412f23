"""Ops on sparse tensors."""

from typing import Any

import tensorflow as tf

from dynops._dispatch.substitute import fallback_for
from dynops._oplib.builds import before
from dynops._schema.rules import rules
from dynops._schema.terms import among, ascending, attr, column, length, rank, row_major, size, values, when

rules("SparseCross SparseCrossV2 SparseCrossHashed").same_length("indices values")
# Without a dense column to compare it with, the size of the batch is taken as it comes.
rules("SparseCross SparseCrossV2 SparseCrossHashed").require(
    when(length("dense_inputs") == 0, values("shapes")[0] >= 0)
)
rules("SparseCrossV2").require(size("sep") == 1)
rules("SparseCrossHashed").require(size("num_buckets") == 1, size("strong_hash") == 1, size("salt") >= 2)
rules("SparseCrossHashed").require(size("salt") == 2, is_strict=True)
rules("SparseCrossHashed").note("'salt' counts only with 'strong_hash'.")

rules("SparseAdd SparseConcat SparseSlice SparseSplit SparseReduceMaxSparse SparseReduceSumSparse").set(
    shapes_follow=True
)
rules("SparseTensorDenseMatMul").require(values("a_shape") >= 0)
_WITH_SPARSE = "DenseToSparseSetOperation SparseToSparseSetOperation"
rules("DenseToDenseSetOperation", _WITH_SPARSE).allow(
    "set_operation", "a-b", "b-a", "intersection", "union", any_case=True
)
if before("2.22"):
    rules("SetSize").require(values("set_indices") >= 0)

# These kernels take the order of the entries on trust, and drop or misplace those that break it.
SORT_THEM = "Sort the sparse tensor with tf.sparse.reorder."
_ORDER: dict[str, Any] = {"is_strict": True, "advice": SORT_THEM}
rules("SparseCross SparseCrossV2 SparseCrossHashed").require(ascending(column(values("indices"), 0)), **_ORDER)
for _ops, _names in (
    ("SparseAdd SparseSparseMaximum SparseSparseMinimum", "a_indices b_indices"),
    ("SparseAddGrad", "a_indices b_indices sum_indices"),
    ("SparseSliceGrad", "input_indices output_indices"),
    ("SparseSoftmax", "sp_indices"),
    ("EditDistance", "hypothesis_indices truth_indices"),
):
    rules(_ops).require(*(row_major(values(name)) for name in _names.split()), **_ORDER)
for _ops, _name in (("SetSize", "set"), ("SparseToSparseSetOperation", "set1"), (_WITH_SPARSE, "set2")):
    # Within a set, the order is free.
    _ROWS = ascending(column(values(f"{_name}_indices"), 0))
    rules(_ops).require(when(attr("validate_indices") == 0, _ROWS), **_ORDER)

_HAS_INTEGERS = among(attr("dense_types"), tf.int64)
rules("SparseCrossHashed").require(when(_HAS_INTEGERS, rank("dense_inputs") == 2))


@fallback_for("SparseCrossHashed", when=_HAS_INTEGERS & (values("strong_hash") != 0), is_vital=True)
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
