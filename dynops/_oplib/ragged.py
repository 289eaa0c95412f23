"""Ops on ragged tensors."""

from dynops._errors import DTypeError
from dynops._oplib.sparse import SORT_THEM
from dynops._schema.rules import rules
from dynops._schema.term import following
from dynops._schema.terms import ascending, attr, column, dim, each, length, rank, size, values, when

rules("RaggedTensorToTensor").same_length("row_partition_tensors row_partition_types", spare="row_partition_tensors")
_PARTITION, _IS_SIZE = "row_partition_tensors", each("row_partition_types") == b"FIRST_DIM_SIZE"
rules("RaggedTensorToTensor").allow("row_partition_types", "FIRST_DIM_SIZE", "VALUE_ROWIDS", "ROW_SPLITS").require(
    when(_IS_SIZE, (size(_PARTITION) == 1) & (values(_PARTITION) >= 0)),
    when(each("row_partition_types") != b"FIRST_DIM_SIZE", rank(_PARTITION) >= 1),
    when(each("row_partition_types") == b"VALUE_ROWIDS", size(_PARTITION) == dim(_PARTITION, 0)),
    when(each("row_partition_types") == b"ROW_SPLITS", values(_PARTITION)[-1] >= 0),
)

rules("RaggedCross").require(each("ragged_splits_types") == attr("out_row_splits_type"), error=DTypeError)
rules("RaggedCross").require(size("sparse_values") <= dim("sparse_indices", 0), values("sparse_shape")[0] >= 0)
rules("RaggedCross").require(ascending(column(values("sparse_indices"), 0)), is_strict=True, advice=SORT_THEM)

# The shape function expects indices of a rank that follows from these, and fails in C++ if that is negative.
_OUTER = length("params_nested_splits") - 1
_GATHERED = {"wording": "it must be {} plus the rank of 'indices'", "shown": (_OUTER,)}
rules("RaggedGather").require(attr("OUTPUT_RAGGED_RANK") >= _OUTER, **_GATHERED)
rules("RaggedGather").require(attr("OUTPUT_RAGGED_RANK") == _OUTER + rank("indices"), **_GATHERED)
rules("RaggedGather").require(rank("params_nested_splits") >= 1, rank("params_dense_values") >= 1)
rules("RaggedGather").require(values("params_nested_splits")[-1] < size(following("params_nested_splits")))
