"""Ops on ragged tensors."""

from typing import Any

import tensorflow as tf

from dynops._core._errors import DTypeError
from dynops._oplib.builds import ASSUMES_RANK, ASSUMES_SIZE, IN_ORDER, UNKNOWN_DTYPE, before
from dynops._oplib.entry import library
from dynops._oplib.gradient_kit import (
    declared_flat,
    decomposition_for,
    dense_for_forward_mode,
    unkept,
)
from dynops._oplib.long_sums import gradient_adds_up
from dynops._oplib.outputs import one_longer, restate
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.terms.term import following, trailing
from dynops._repairs.terms.vocabulary import (
    ascending,
    attr,
    column,
    dim,
    each,
    length,
    rank,
    size,
    values,
    when,
)

_PARTITION, _KIND = "row_partition_tensors", each("row_partition_types")
_TO_TENSOR = library("RaggedTensorToTensor").same_length(_PARTITION, "row_partition_types", spare=_PARTITION)
_TO_TENSOR.allow("row_partition_types", "FIRST_DIM_SIZE", "VALUE_ROWIDS", "ROW_SPLITS").require(
    when(_KIND == "FIRST_DIM_SIZE", (size(_PARTITION) == 1) & (values(_PARTITION) >= 0)),
    when(_KIND != "FIRST_DIM_SIZE", rank(_PARTITION) >= 1),
    when(_KIND == "VALUE_ROWIDS", size(_PARTITION) == dim(_PARTITION, 0)),
    when(_KIND == "ROW_SPLITS", values(_PARTITION)[-1] >= 0),
    why="The kernel sizes its buffers by each partition as it comes, which can end the process.",
)

if before("2.22"):
    _LAST, _LAST_KIND = trailing(_PARTITION), attr("row_partition_types")[length(_PARTITION) - 1]
    _TO_TENSOR.require(
        when(_LAST_KIND == "ROW_SPLITS", values(_LAST)[-1] <= dim("values", 0)),
        when(_LAST_KIND == "VALUE_ROWIDS", size(_LAST) <= dim("values", 0)),
        why="The kernel reads as many values as the rows count.",
    )

_CROSS = library("RaggedCross").require(
    each("ragged_splits_types") == attr("out_row_splits_type"),
    why="The kernel reads all splits as the dtype of the result's.",
    error=DTypeError,
)
_CROSS.require(size("sparse_values") <= dim("sparse_indices", 0), values("sparse_shape")[0] >= 0, why=ASSUMES_SIZE)
_CROSS.require(
    when(dim("sparse_indices", 0) > 0, size("sparse_indices") > 0), why="The kernel reads the row of each entry."
)
_CROSS.require(ascending(column(values("sparse_indices"), 0)), **IN_ORDER)

_OUTER = length("params_nested_splits") - 1
_GATHER = library("RaggedGather").require(
    attr("OUTPUT_RAGGED_RANK") >= _OUTER,
    attr("OUTPUT_RAGGED_RANK") == _OUTER + rank("indices"),
    why="That many splits are written, however many outputs there are.",
    wording="it must be {} plus the rank of 'indices'",
    shown=(_OUTER,),
)
_GATHER.require(
    values("params_nested_splits")[-1] < size(following("params_nested_splits")),
    why="The kernel uses each split as an index into the next splits.",
)
library("RaggedCountSparseOutput").require(
    rank("values") == 1, why="The kernel flattens them, and a graph expects an index for each of their axes."
)
library("RaggedTensorToVariantGradient").require(rank("dense_values_shape") == 1, why=ASSUMES_RANK)

library("RaggedTensorToSparse").gives_in_order("sparse_indices sparse_dense_shape")

restate("RaggedTensorToVariant", "encoded_ragged", one_longer, attr("batched_input") & (attr("RAGGED_RANK") == 0))


@decomposition_for("RaggedRange")
def _ragged_range(call: KernelCall) -> Any:
    splits = call["rt_nested_splits"]
    places = tf.range(splits[-1])
    rows = tf.searchsorted(splits, places, "right") - 1
    starts, deltas = (
        tf.gather(tf.broadcast_to(call[name], [tf.size(splits) - 1]), rows) for name in ("starts", "deltas")
    )
    return None, starts + deltas * tf.cast(places - tf.gather(splits, rows), deltas.dtype)


declared_flat("RaggedRange")

_OF_VARIANTS = library("RaggedTensorToVariantGradient")
_OF_VARIANTS.flaw("crash Tvalues", UNKNOWN_DTYPE.format("a variant", "Tvalues"))
_OF_VARIANTS.flaw(
    "unwritten dense_values_shape", "If the variants hold too few values for 'dense_values_shape', some are unwritten."
)
_OF_VARIANTS.flaw("crash dense_values_shape", "If they hold far too few, the process dies.")
dense_for_forward_mode("RaggedGather RaggedTensorToTensor")
unkept("RaggedGather RaggedTensorToTensor", "output_nested_splits output_dense_values result")


gradient_adds_up("RaggedGather RaggedTensorToTensor")
