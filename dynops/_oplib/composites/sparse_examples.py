"""Sparse tensors, sets, crosses and CSR matrices."""

from dynops._oplib.example_kit import example, int64, noted, purpose, ramp, sparse, whole
from dynops._oplib.scripts.source import Local, let, ops, tf

_ROWS = [[1.0, 0.0, 2.0], [0.0, 0.0, 0.0], [0.0, 3.0, 0.0]]
A, _B = sparse(_ROWS), sparse([[0.0, 0.0, 5.0], [4.0, 0.0, 0.0], [0.0, -1.0, 0.0]])
_PLACES = [[0, 0], [0, 2], [2, 1]]
_COUNTS = sparse([[1, 3, 1], [2, 0, 0]])

example("SparseAdd SparseSparseMaximum SparseSparseMinimum", A, _B, noted(0.0, "smaller sums are dropped"))
purpose("SparseAdd", "Adds two sparse tensors, giving a sparse one.")
purpose("SparseSparseMaximum", "Takes the larger of two sparse tensors at each position.")
purpose("SparseSparseMinimum", "Takes the smaller of two sparse tensors at each position.")

example(
    "SparseAddGrad",
    noted([10.0, 20.0, 30.0], "one for each entry of the sum"),
    [[0, 0], [0, 2]],
    [[0, 2], [1, 1]],
    [[0, 0], [0, 2], [1, 1]],
)
purpose("SparseAddGrad", "The backward pass of SparseAdd.")

example(
    "SparseDenseCwiseAdd SparseDenseCwiseDiv SparseDenseCwiseMul",
    A,
    [10.0, 20.0, 40.0],
    remark="The result has a value for each entry of the sparse tensor, and no more.",
)
purpose("SparseDenseCwiseAdd", "Adds a dense tensor to the stored entries of a sparse one, and leaves the rest empty.")
purpose("SparseDenseCwiseDiv", "Divides the stored entries of a sparse tensor by a dense one.")
purpose("SparseDenseCwiseMul", "Multiplies the stored entries of a sparse tensor by a dense one, element by element.")

example("SparseTensorDenseAdd", A, tf.fill([3, 3], 10.0))
purpose("SparseTensorDenseAdd", "Adds a sparse tensor and a dense one, giving a dense one.")

example("SparseTensorDenseMatMul", A, [[1.0], [10.0], [100.0]])
purpose("SparseTensorDenseMatMul", "Multiplies a sparse matrix by a dense matrix (torch.sparse.mm).")

example("SparseSoftmax", A, remark="Over the entries of each row; what is absent takes no part.")
purpose("SparseSoftmax", "Takes the softmax over the stored entries of each row of a sparse tensor.")

example("SparseReduceMax SparseReduceMaxSparse SparseReduceSum SparseReduceSumSparse", A, [1])
purpose("SparseReduceMax", "Finds the largest stored entry of a sparse tensor along axes, giving a dense tensor.")
purpose(
    "SparseReduceMaxSparse", "Finds the largest stored entry of a sparse tensor along axes, giving a sparse tensor."
)
purpose("SparseReduceSum", "Adds up a sparse tensor along axes, giving a dense tensor.")
purpose("SparseReduceSumSparse", "Adds up a sparse tensor along axes, giving a sparse tensor.")

example("SparseBincount", _COUNTS, 4, noted([1.0, 1.0, 0.5, 1.0], "one for each entry; or empty, to count"))
purpose("SparseBincount", "Counts how often each integer occurs in each row of a sparse tensor.")

example("SparseBincount", [[0], [2]], [1, 0], [3], 3, ramp(2))
example("SparseCountSparseOutput", _COUNTS, noted([1.0, 1.0, 0.5, 1.0], "or empty, to count"), binary_output=False)
purpose(
    "SparseCountSparseOutput",
    "Counts how often each integer occurs in each row of a sparse tensor, giving a sparse tensor.",
)


example("SparseToDense", _PLACES, [3, 3], [1.0, 2.0, 3.0], -1.0)
purpose(
    "SparseToDense",
    "Converts a sparse tensor to a dense one, a normal or regular array, with a default value in the gaps (toarray, "
    "to_dense).",
)

example("SparseToDense", _PLACES, [3, 3], [1.0, 2.0, 3.0], -1.0, validate_indices=False)
example("SparseReorder", whole(tf.SparseTensor([[1, 0], [0, 2], [0, 1]], ["c", "b", "a"], [2, 3])))
purpose("SparseReorder", "Sorts the indices of a sparse tensor into the row-major order that other ops need.")

example("SparseReshape", _PLACES, [3, 3], [-1])
purpose("SparseReshape", "Gives a sparse tensor a new shape, by working out its new indices.")

example("SparseConcat", [A, _B], concat_dim=1)
purpose("SparseConcat", "Joins sparse tensors end to end along an axis.")

example("SparseConcat", [A, _B], concat_dim=0)
example("SparseSplit", 1, A, num_split=2)
purpose("SparseSplit", "Cuts a sparse tensor into a number of pieces along an axis.")

example("SparseSlice", A, [0, 1], [3, 2])
purpose("SparseSlice", "Cuts a block out of a sparse tensor, given its start and size.")

example(
    "SparseSliceGrad",
    noted([10.0, 20.0], "one for each entry of the slice"),
    _PLACES,
    [0, 1],
    [[0, 1], [2, 0]],
)
purpose("SparseSliceGrad", "The backward pass of SparseSlice.")

example("SparseFillEmptyRows", A, -1.0)
purpose(
    "SparseFillEmptyRows",
    "Puts a default value into each empty row of a sparse matrix, as for examples with a missing feature.",
)

example(
    "SparseFillEmptyRowsGrad RaggedFillEmptyRowsGrad",
    noted([0, 1, 3], "where the forward op put each value; 2 was filled"),
    [10.0, 20.0, 30.0, 40.0],
)
purpose("SparseFillEmptyRowsGrad", "The backward pass of SparseFillEmptyRows.")
purpose("RaggedFillEmptyRowsGrad", "The backward pass of RaggedFillEmptyRows.")

example("SerializeSparse", A, remark="Three strings: the indices, the values and the shape.")
purpose("SerializeSparse", "Turns a sparse tensor into three strings, which can pass through a queue or be stored.")

example("SerializeManySparse", A, remark="Three strings for each row: its indices, its values and its shape.")
purpose("SerializeManySparse", "Turns each row of a sparse batch into three strings.")

example("DeserializeManySparse DeserializeSparse", tf.io.serialize_many_sparse(A), dtype=tf.float32)
purpose("DeserializeManySparse", "Rebuilds a sparse batch from the strings of its rows.")
purpose("DeserializeSparse", "Rebuilds one sparse tensor, or a batch of them, from serialized ones.")

_STORE = {"shared_name": "store"}
example(
    "AddSparseToTensorsMap AddManySparseToTensorsMap", A, **_STORE, remark="The handles are integers to take it by."
)
purpose(
    "AddSparseToTensorsMap",
    "Stores a sparse tensor under an integer handle, which can pass through a queue in its place.",
)
purpose("AddManySparseToTensorsMap", "Stores each row of a sparse batch under an integer handle.")

example(
    "TakeManySparseFromTensorsMap",
    let("handles", ops.AddManySparseToTensorsMap(**_STORE)(sparse=A)),
    dtype=tf.float32,
    **_STORE,
)
purpose("TakeManySparseFromTensorsMap", "Takes the sparse tensors that are stored under some handles, as one batch.")


_TABLE = noted([[1.0, 2.0], [10.0, 20.0], [100.0, 200.0]], "embeddings")
_BAGS = noted([0, 2, 1], "the rows to take"), noted([0, 0, 1], "the bag of each; sorted")
for _kind in ("Mean", "SqrtN", "Sum"):
    example(f"SparseSegment{_kind} SparseSegment{_kind}WithNumSegments", _TABLE, *_BAGS, 3)
    example(f"SparseSegment{_kind}Grad SparseSegment{_kind}GradV2", [[1.0, 2.0], [3.0, 4.0]], *_BAGS, 3)
purpose(
    "SparseSegmentMean",
    "Looks up rows of an embedding table and averages those of each bag, or group (torch's EmbeddingBag).",
)
purpose(
    "SparseSegmentSum",
    "Looks up rows of an embedding table and adds up those of each bag, or group (torch's EmbeddingBag).",
)
purpose(
    "SparseSegmentSqrtN",
    "Looks up rows of an embedding table, and divides each bag's sum by the square root of its size.",
)
purpose("SparseSegmentMeanWithNumSegments", "Averages the chosen rows of each bag, for a fixed number of bags.")
purpose("SparseSegmentSumWithNumSegments", "Adds up the chosen rows of each bag, for a fixed number of bags.")
purpose(
    "SparseSegmentSqrtNWithNumSegments",
    "Divides the sum of each bag's chosen rows by the root of their count, for a fixed number of bags.",
)
purpose("SparseSegmentMeanGrad", "The backward pass of SparseSegmentMean.")
purpose("SparseSegmentSumGrad", "The backward pass of SparseSegmentSum.")
purpose("SparseSegmentSqrtNGrad", "The backward pass of SparseSegmentSqrtN.")
purpose("SparseSegmentMeanGradV2", "The backward pass of SparseSegmentMean, for only the rows that were used.")
purpose("SparseSegmentSumGradV2", "The backward pass of SparseSegmentSum, for only the rows that were used.")
purpose("SparseSegmentSqrtNGradV2", "The backward pass of SparseSegmentSqrtN, for only the rows that were used.")


_SETS, _OTHERS = [[1, 2, 3], [4, 5, 5]], [[2, 3, 9], [6, 7, 8]]
for _options in ({"set_operation": "intersection"}, {"set_operation": "union", "validate_indices": False}):
    example("DenseToDenseSetOperation", _SETS, _OTHERS, **_options, remark="Each row is a set.")
    example("DenseToSparseSetOperation", _SETS, sparse(_OTHERS), **_options, remark="Each row is a set.")
    example(
        "SparseToSparseSetOperation SetSize", sparse(_SETS), sparse(_OTHERS), **_options, remark="Each row is a set."
    )
purpose(
    "DenseToDenseSetOperation",
    "Gives the intersection, union or difference of sets, such as the values that two lists have in common "
    "(np.intersect1d).",
)
purpose(
    "DenseToSparseSetOperation",
    "Gives the intersection, union or difference of the sets in a dense tensor and a sparse one.",
)
purpose("SparseToSparseSetOperation", "Gives the intersection, union or difference of the sets in two sparse tensors.")
purpose("SetSize", "Counts the distinct values in each row of a sparse tensor.")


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
purpose("SparseCrossHashed", "Crosses categorical features, and hashes each combination of their values into a bucket.")

example("SparseCrossV2", [_TAGS], _COUNTRY, "_", after=(_CROSSED,))
purpose("SparseCrossV2", "Crosses categorical features, joining each combination of their values into one string.")

_AS_TEXT = {"hashed_output": False, "num_buckets": 0, "hash_key": 0, "out_type": tf.string, "internal_type": tf.string}
example("SparseCross", [_TAGS], _COUNTRY, **_AS_TEXT, after=(_CROSSED,))
purpose(
    "SparseCross",
    "Crosses categorical features: every combination, or interaction, of their values, as a string or a hashed id.",
)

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
purpose("SparseTensorToCSRSparseMatrix", "Converts a sparse tensor to a matrix in compressed sparse row (CSR) form.")

example("DenseToCSRSparseMatrix", _ROWS, noted(_PLACES, "the entries to keep"), **as_dense("sparse_output"))
purpose("DenseToCSRSparseMatrix", "Converts chosen entries of a dense matrix to compressed sparse row (CSR) form.")

example("CSRSparseMatrixToDense CSRSparseMatrixToSparseTensor SparseMatrixNNZ", CSR, **_FLOAT)
purpose("CSRSparseMatrixToDense", "Converts a CSR sparse matrix to a dense one.")
purpose("CSRSparseMatrixToSparseTensor", "Converts a CSR sparse matrix to a sparse tensor, in coordinate (COO) form.")
purpose("SparseMatrixNNZ", "Counts the stored, or nonzero, entries of a CSR sparse matrix.")

example("CSRSparseMatrixComponents", CSR, noted(0, "in the batch"), **_FLOAT)
purpose("CSRSparseMatrixComponents", "Gets the row pointers, column indices and values of a CSR sparse matrix.")

example("SparseMatrixMatMul", CSR, [[1.0], [10.0], [100.0]])
purpose("SparseMatrixMatMul", "Multiplies a CSR sparse matrix by a dense matrix.")

example("SparseMatrixSparseMatMul", CSR, CSR, **_FLOAT, **as_dense("c"))
purpose("SparseMatrixSparseMatMul", "Multiplies two CSR sparse matrices, giving a sparse one.")

example("SparseMatrixTranspose", CSR, **_FLOAT, **as_dense("output"))
purpose("SparseMatrixTranspose", "Transposes a CSR sparse matrix.")

_ARROW = sparse([[4.0, 1.0, 1.0, 1.0], [1.0, 4.0, 0.0, 0.0], [1.0, 0.0, 4.0, 0.0], [1.0, 0.0, 0.0, 4.0]])
example(
    "SparseMatrixOrderingAMD",
    let("matrix", ops.SparseTensorToCSRSparseMatrix()(sparse=_ARROW)),
    remark="The full row goes last, so that the Cholesky factor keeps the zeros of the others.",
)
purpose(
    "SparseMatrixOrderingAMD",
    "Finds an order of a sparse matrix's rows that keeps its Cholesky factor sparse (approximate minimum degree).",
)

example("SparseMatrixSparseCholesky", _DEFINITE, [0, 1], **_FLOAT, **as_dense("output"))
purpose("SparseMatrixSparseCholesky", "Gives the Cholesky factor of a CSR sparse matrix.")
