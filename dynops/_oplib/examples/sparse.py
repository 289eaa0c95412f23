"""Sparse tensors, sets, crosses and CSR matrices."""

from dynops._examples.source import Local, let, ops, tf
from dynops._oplib.examples.kit import example, int64, noted, ramp, sparse, whole

_ROWS = [[1.0, 0.0, 2.0], [0.0, 0.0, 0.0], [0.0, 3.0, 0.0]]
A, _B = sparse(_ROWS), sparse([[0.0, 0.0, 5.0], [4.0, 0.0, 0.0], [0.0, -1.0, 0.0]])
_PLACES = [[0, 0], [0, 2], [2, 1]]
_COUNTS = sparse([[1, 3, 1], [2, 0, 0]])

example("SparseAdd SparseSparseMaximum SparseSparseMinimum", A, _B, noted(0.0, "smaller sums are dropped"))
example(
    "SparseAddGrad",
    noted([10.0, 20.0, 30.0], "one for each entry of the sum"),
    [[0, 0], [0, 2]],
    [[0, 2], [1, 1]],
    [[0, 0], [0, 2], [1, 1]],
)
example(
    "SparseDenseCwiseAdd SparseDenseCwiseDiv SparseDenseCwiseMul",
    A,
    [10.0, 20.0, 40.0],
    remark="The result has a value for each entry of the sparse tensor, and no more.",
)
example("SparseTensorDenseAdd", A, tf.fill([3, 3], 10.0))
example("SparseTensorDenseMatMul", A, [[1.0], [10.0], [100.0]])
example("SparseSoftmax", A, remark="Over the entries of each row; what is absent takes no part.")
example("SparseReduceMax SparseReduceMaxSparse SparseReduceSum SparseReduceSumSparse", A, [1])
example("SparseBincount", _COUNTS, 4, noted([1.0, 1.0, 0.5, 1.0], "one for each entry; or empty, to count"))
example("SparseBincount", [[0], [2]], [1, 0], [3], 3, ramp(2))
example("SparseCountSparseOutput", _COUNTS, noted([1.0, 1.0, 0.5, 1.0], "or empty, to count"), binary_output=False)

example("SparseToDense", _PLACES, [3, 3], [1.0, 2.0, 3.0], -1.0)
example("SparseToDense", _PLACES, [3, 3], [1.0, 2.0, 3.0], -1.0, validate_indices=False)
example("SparseReorder", whole(tf.SparseTensor([[1, 0], [0, 2], [0, 1]], ["c", "b", "a"], [2, 3])))
example("SparseReshape", _PLACES, [3, 3], [-1])
example("SparseConcat", [A, _B], concat_dim=1)
example("SparseConcat", [A, _B], concat_dim=0)
example("SparseSplit", 1, A, num_split=2)
example("SparseSlice", A, [0, 1], [3, 2])
example(
    "SparseSliceGrad",
    noted([10.0, 20.0], "one for each entry of the slice"),
    _PLACES,
    [0, 1],
    [[0, 1], [2, 0]],
)
example("SparseFillEmptyRows", A, -1.0)
example(
    "SparseFillEmptyRowsGrad RaggedFillEmptyRowsGrad",
    noted([0, 1, 3], "where the forward op put each value; 2 was filled"),
    [10.0, 20.0, 30.0, 40.0],
)
example("SerializeSparse", A, remark="Three strings: the indices, the values and the shape.")
example("SerializeManySparse", A, remark="Three strings for each row: its indices, its values and its shape.")
example("DeserializeManySparse DeserializeSparse", tf.io.serialize_many_sparse(A), dtype=tf.float32)
_STORE = {"shared_name": "store"}
example(
    "AddSparseToTensorsMap AddManySparseToTensorsMap", A, **_STORE, remark="The handles are integers to take it by."
)
example(
    "TakeManySparseFromTensorsMap",
    let("handles", ops.AddManySparseToTensorsMap(**_STORE)(sparse=A)),
    dtype=tf.float32,
    **_STORE,
)

_TABLE = noted([[1.0, 2.0], [10.0, 20.0], [100.0, 200.0]], "embeddings")
_BAGS = noted([0, 2, 1], "the rows to take"), noted([0, 0, 1], "the bag of each; sorted")
for _kind in ("Mean", "SqrtN", "Sum"):
    example(f"SparseSegment{_kind} SparseSegment{_kind}WithNumSegments", _TABLE, *_BAGS, 3)
    example(f"SparseSegment{_kind}Grad SparseSegment{_kind}GradV2", [[1.0, 2.0], [3.0, 4.0]], *_BAGS, 3)

_SETS, _OTHERS = [[1, 2, 3], [4, 5, 5]], [[2, 3, 9], [6, 7, 8]]
for _options in ({"set_operation": "intersection"}, {"set_operation": "union", "validate_indices": False}):
    example("DenseToDenseSetOperation", _SETS, _OTHERS, **_options, remark="Each row is a set.")
    example("DenseToSparseSetOperation", _SETS, sparse(_OTHERS), **_options, remark="Each row is a set.")
    example(
        "SparseToSparseSetOperation SetSize", sparse(_SETS), sparse(_OTHERS), **_options, remark="Each row is a set."
    )

_TAGS = let("tags", noted(sparse([["film", "food"], ["golf", ""]]), "two tags for user 0, and one for user 1"))
_COUNTRY = noted([[["ke"], ["no"]]], "one column, with a row for each user")
_CROSSED = let("crossed", tf.sparse.to_dense(Local("inst").output()))
example(
    "SparseCrossHashed",
    [_TAGS],
    _COUNTRY,
    noted(1000, "0 keeps the whole hash"),
    False,
    noted([1, 2], "counts only with strong_hash"),
    after=(_CROSSED,),
    remark="A bucket for each pair of a user's tag and country: (film, ke), (food, ke) and (golf, no).",
)
example("SparseCrossV2", [_TAGS], _COUNTRY, "_", after=(_CROSSED,))
_AS_TEXT = {"hashed_output": False, "num_buckets": 0, "hash_key": 0, "out_type": tf.string, "internal_type": tf.string}
example("SparseCross", [_TAGS], _COUNTRY, **_AS_TEXT, after=(_CROSSED,))
_HASHED = {"hashed_output": True, "num_buckets": 9, "hash_key": 1, "out_type": tf.int64, "internal_type": tf.int64}
_MIXED = [_TAGS, sparse(int64([[1, 0], [2, 3]]))]
example("SparseCross", _MIXED, _COUNTRY, **_HASHED)
example("SparseCrossHashed", _MIXED, [int64([[7], [8]])], 9, True, [1, 2])
example("SparseCross", [_TAGS], [], **_HASHED)
example("SparseCrossV2", [_TAGS], [], "_")
example("SparseCrossHashed", [_TAGS], [], 9, False, [1, 2])
example("SparseCrossV2", [], [], [], _COUNTRY, "_")

_FLOAT = {"type": tf.float32}
CSR = let("matrix", ops.SparseTensorToCSRSparseMatrix()(sparse=A))
_DEFINITE = let("matrix", ops.SparseTensorToCSRSparseMatrix()(sparse=sparse([[4.0, 2.0], [2.0, 10.0]])))


def as_dense(output: str) -> dict[str, tuple[object]]:
    return {"after": (let("dense", ops.CSRSparseMatrixToDense(**_FLOAT)(getattr(Local("inst"), output)())),)}


example("SparseTensorToCSRSparseMatrix", A, **as_dense("sparse_matrix"))
example("DenseToCSRSparseMatrix", _ROWS, noted(_PLACES, "the entries to keep"), **as_dense("sparse_output"))
example("CSRSparseMatrixToDense CSRSparseMatrixToSparseTensor SparseMatrixNNZ", CSR, **_FLOAT)
example("CSRSparseMatrixComponents", CSR, noted(0, "in the batch"), **_FLOAT)
example("SparseMatrixMatMul", CSR, [[1.0], [10.0], [100.0]])
example("SparseMatrixSparseMatMul", CSR, CSR, **_FLOAT, **as_dense("c"))
example("SparseMatrixTranspose", CSR, **_FLOAT, **as_dense("output"))
example("SparseMatrixOrderingAMD", CSR, remark="An order of the rows in which a Cholesky factor stays sparse.")
example("SparseMatrixSparseCholesky", _DEFINITE, [0, 1], **_FLOAT, **as_dense("output"))
