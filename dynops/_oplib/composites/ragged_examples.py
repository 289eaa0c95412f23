"""Ragged tensors."""

from dynops._oplib.example_kit import example, inst, int64, noted, purpose, ragged, ramp, sparse
from dynops._oplib.scripts.source import let, ops, tf

_ROWS, _NESTED = ragged([[1.0, 2.0], [], [3.0]]), ragged([[[1.0, 2.0]], [[], [3.0]]])
_COUNTED = ragged([[1, 3, 1], [2]])
_WEIGHTS = noted([1.0, 1.0, 0.5, 1.0], "one for each value; or empty, to count")
_SPLITS = int64([0, 2, 2, 3])

example("RaggedRange", [0, 10], [3, 12], 1, after=(let("rows", inst.rt()),))
purpose("RaggedRange", "Makes a ragged tensor with a range of numbers in each row, each with its own start and limit.")

example("RaggedGather", _ROWS, [2, 0], OUTPUT_RAGGED_RANK=1, after=(let("rows", inst.output()),))
purpose("RaggedGather", "Picks rows of a ragged tensor by their indices.")

example("RaggedGather", _NESTED, [[1, 0]], OUTPUT_RAGGED_RANK=3)
example("RaggedBincount", _COUNTED, 4, _WEIGHTS)
purpose("RaggedBincount", "Counts how often each integer occurs in each row of a ragged tensor.")

example("RaggedCountSparseOutput", _COUNTED, _WEIGHTS, binary_output=False)
purpose(
    "RaggedCountSparseOutput",
    "Counts how often each integer occurs in each row of a ragged tensor, giving a sparse tensor.",
)

example("RaggedFillEmptyRows", [0, 0, 2], [1.0, 2.0, 3.0], 3, -1.0, remark="Row 1 of [[1, 2], [], [3]] is filled.")
purpose("RaggedFillEmptyRows", "Puts a default value into each empty row of a ragged tensor.")

example("RaggedTensorToSparse", _ROWS)
purpose("RaggedTensorToSparse", "Converts a ragged tensor to a sparse one.")

example("RaggedTensorToSparse", _NESTED)
example(
    "RaggedTensorToTensor",
    noted([-1, -1], "as large as it takes"),
    [1.0, 2.0, 3.0],
    -1.0,
    [[0, 2, 2, 3]],
    row_partition_types=["ROW_SPLITS"],
    remark="[[1, 2], [], [3]], padded with -1.",
)
purpose(
    "RaggedTensorToTensor",
    "Converts a ragged tensor to a dense one, by padding rows of different, or variable, lengths to the same length.",
)

for _partitions, _types in (
    ([3, [0, 0, 2]], ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]),
    ([[0, 1, 3], [0, 2, 2, 3]], ["ROW_SPLITS", "ROW_SPLITS"]),
    ([2, [0, 1, 1], [0, 0, 2]], ["FIRST_DIM_SIZE", "VALUE_ROWIDS", "VALUE_ROWIDS"]),
):
    _rank = 1 + sum(kind != "FIRST_DIM_SIZE" for kind in _types)
    example("RaggedTensorToTensor", [-1] * _rank, ramp(3), 0.0, _partitions, row_partition_types=_types)
    example("RaggedTensorToTensor", [3] * _rank + [2], ramp(3, 2), ramp(2), _partitions, row_partition_types=_types)

_ENCODED = let("encoded", ops.RaggedTensorToVariant(batched_input=True)(rt=_ROWS))
example("RaggedTensorToVariant", _ROWS, batched_input=noted(True, "one variant for each row"))
purpose("RaggedTensorToVariant", "Packs a ragged tensor, or each of its rows, into a variant, as for a dataset.")

example("RaggedTensorFromVariant", _ENCODED, input_ragged_rank=0, output_ragged_rank=1, Tvalues=tf.float32)
purpose("RaggedTensorFromVariant", "Unpacks variants into a ragged tensor.")

example("RaggedTensorToVariantGradient", _ENCODED, _SPLITS, [3], Tvalues=tf.float32, remark="The rows' values, joined.")
purpose("RaggedTensorToVariantGradient", "The backward pass of RaggedTensorToVariant.")


_TAGS, _COUNTRY = [ragged([["film", "food"], ["golf"]])], [[["ke"], ["no"]]]
_CROSS = {"num_buckets": 0, "hash_key": 0, "out_row_splits_type": tf.int64}
example(
    "RaggedCross",
    ragged=_TAGS,
    dense_inputs=_COUNTRY,
    input_order=noted("RD", "the ragged column, then the dense one"),
    hashed_output=False,
    out_values_type=tf.string,
    **_CROSS,
    after=(let("crossed", inst.output()),),
)
purpose(
    "RaggedCross",
    "Makes feature crosses, all combinations of the values of ragged, sparse and dense columns, as a ragged tensor.",
)

_CROSS |= {"hashed_output": True, "out_values_type": tf.int64, "num_buckets": 9}
_SPARSE = [sparse([["a", "b"], ["c", ""]])]
example("RaggedCross", ragged=_TAGS, sparse=_SPARSE, dense_inputs=_COUNTRY, input_order="RSD", **_CROSS)
example("RaggedCross", sparse=_SPARSE, input_order="S", **_CROSS)
