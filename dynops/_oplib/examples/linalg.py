"""Linear algebra, Fourier transforms and clustering."""

from dynops._examples.source import tf
from dynops._oplib.examples.kit import example, grid, noted, ramp

_A, _SYMMETRIC = [[1.0, 2.0], [3.0, 4.0]], [[4.0, 2.0], [2.0, 10.0]]
_NINE = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]
_CUBE, _SQUARES = ramp(2, 3, 4), ramp(2, 3, 3) + 3.0 * tf.eye(3)

example("MatMul SparseMatMul", _A, [[10.0], [1.0]])
example(
    "BatchMatMul BatchMatMulV2 BatchMatMulV3",
    [[[1.0, 2.0]], [[3.0, 4.0]]],
    [[[10.0], [1.0]], [[1.0], [0.0]]],
    Tout=tf.float32,
    remark="Two products of a row and a column.",
)
example("BatchMatMul BatchMatMulV2 BatchMatMulV3", _CUBE, ramp(2, 4, 2), Tout=tf.float32)
example("Einsum", [_A, [10.0, 1.0]], equation=noted("ij,j->i", "a matrix times a vector"))
example("Einsum", [_SQUARES], equation="...ii->...i")
example("Cross", [1.0, 0.0, 0.0], [0.0, 1.0, 0.0])

example("MatrixInverse MatrixDeterminant LogMatrixDeterminant Lu Qr Svd", _A)
example("Cholesky MatrixSquareRoot SelfAdjointEigV2", noted(_SYMMETRIC, "symmetric and positive definite"))
example("Cholesky MatrixInverse MatrixDeterminant LogMatrixDeterminant MatrixSquareRoot Lu SelfAdjointEigV2", _SQUARES)
example("Qr Svd", _CUBE + tf.eye(3, 4) * [1.0, 2.0, 3.0, 4.0])
example("CholeskyGrad", noted([[2.0, 0.0], [1.0, 3.0]], "what Cholesky returned"), [[1.0, 0.0], [1.0, 1.0]])
example("Eig", noted([[0.0, -1.0], [1.0, 0.0]], "a rotation, whose eigenvalues are i and -i"), Tout=tf.complex64)
example("MatrixLogarithm", tf.constant([[2.718, 1.0], [0.0, 1.0]], tf.complex64))
example("MatrixSolve", _A, [[5.0], [11.0]], remark="x + 2y = 5 and 3x + 4y = 11")
example("MatrixTriangularSolve", [[2.0, 0.0], [1.0, 3.0]], [[2.0], [7.0]], remark="2x = 2 and x + 3y = 7")
example(
    "MatrixSolveLs",
    [[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]],
    [[1.0], [3.1], [4.9]],
    0.0,
    remark="The intercept and the slope of the line that fits (0, 1), (1, 3.1) and (2, 4.9) best.",
)
example("MatrixSolve MatrixTriangularSolve MatrixSolveLs", _SQUARES, ramp(2, 3, 2), 0.1)
example("MatrixSolveLs", _SQUARES, ramp(2, 3, 2), 0.0, fast=False)
example(
    "BandedTriangularSolve",
    noted([[2.0, 2.0, 2.0], [0.0, 1.0, 1.0]], "the diagonal, then the one below it, padded on the left"),
    [[2.0], [5.0], [8.0]],
)
example(
    "TridiagonalSolve",
    noted([[1.0, 1.0, 0.0], [2.0, 2.0, 2.0], [0.0, 1.0, 1.0]], "above, on and below the diagonal"),
    [[4.0], [8.0], [8.0]],
)
example(
    "TridiagonalMatMul",
    noted([[1.0, 1.0, 0.0]], "its last element is ignored"),
    [[2.0, 2.0, 2.0]],
    noted([[0.0, 1.0, 1.0]], "its first element is ignored"),
    [[1.0], [2.0], [3.0]],
)

example("Diag MatrixDiag", [1.0, 2.0, 3.0])
example("DiagPart MatrixDiagPart", _NINE)
example("MatrixBandPart", _NINE, noted(-1, "keep all below the diagonal"), noted(0, "and nothing above it"))
_ABOVE = noted(1, "the diagonal above the main one")
example("MatrixDiagPartV2 MatrixDiagPartV3", _NINE, _ABOVE, 0.0)
example("MatrixDiagPartV2 MatrixDiagPartV3", _CUBE, [-1, 1], 0.0)
example("MatrixDiagV2 MatrixDiagV3", [1.0, 2.0], _ABOVE, noted(-1, "as many as it takes"), -1, 0.0)
example("MatrixDiagV2 MatrixDiagV3", ramp(2, 3, 3), [-1, 1], 3, 3, 0.0)
example("MatrixSetDiag", _NINE, [0.0, 0.0, 0.0])
example("MatrixSetDiagV2 MatrixSetDiagV3", _NINE, [0.0, 0.0], _ABOVE)
example("MatrixSetDiagV2 MatrixSetDiagV3", _CUBE, ramp(2, 3, 3), [-1, 1])

_WAVE = [1.0, 0.0, -1.0, 0.0]
example("FFT", tf.constant(_WAVE, tf.complex64), remark="One period of a cosine has only the frequencies 1 and -1.")
example("IFFT", tf.constant([0, 2, 0, 2], tf.complex64), remark="The frequencies 1 and -1 make one period of a cosine.")
example("RFFT", _WAVE, [4], remark="One period of a cosine. Only the frequencies 0, 1 and 2 are returned.")
example("IRFFT", tf.constant([0, 2, 0], tf.complex64), [4], remark="The frequency 1 makes one period of a cosine.")
example("FFT2D IFFT2D", tf.constant([[1, 2], [3, 4]], tf.complex64))
example("FFT3D IFFT3D", tf.cast(grid(2, 2, 2), tf.complex64))
example("RFFT2D", [_WAVE, _WAVE], [2, 4], remark="Stripes have one frequency across, and none down.")
example("IRFFT2D", tf.constant([[0, 4, 0], [0, 0, 0]], tf.complex64), [2, 4], remark="One frequency makes stripes.")
example("RFFT3D", grid(2, 2, 2), [2, 2, 2])
example("IRFFT3D", tf.signal.rfft3d(grid(2, 2, 2)), [2, 2, 2], remark="It undoes RFFT3D.")
for _rank, _suffix in enumerate(("", "2D", "3D"), 1):
    example(f"RFFT{_suffix}", ramp(2, 2, 2, 4), [2, 2, 4][-_rank:])
    example(f"IRFFT{_suffix}", ramp(2, 2, 2, 3, dtype="complex64"), [2, 2, 4][-_rank:])

_POINTS = [[0.0, 0.0], [0.0, 1.0], [9.0, 9.0], [9.0, 8.0]]
example(
    "NearestNeighbors", _POINTS, [[1.0, 0.0], [8.0, 8.0]], 1, remark="The nearest centre, and its squared distance."
)
example("KmeansPlusPlusInitialization", _POINTS, 2, 1, 2, remark="Two points, likely far apart, to start k-means from.")
example("KMC2ChainInitialization", noted([0.1, 0.2, 50.0], "from each point to its nearest centre, squared"), 1)
