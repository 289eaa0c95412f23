"""Linear algebra, Fourier transforms and clustering."""

from dynops._oplib.example_kit import example, grid, noted, purpose, ramp
from dynops._oplib.scripts.source import tf

_A, _SYMMETRIC = [[1.0, 2.0], [3.0, 4.0]], [[4.0, 2.0], [2.0, 10.0]]
_NINE = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]
_CUBE, _SQUARES = ramp(2, 3, 4), ramp(2, 3, 3) + 3.0 * tf.eye(3)

example("MatMul SparseMatMul", _A, [[10.0], [1.0]])
purpose(
    "MatMul",
    "Multiplies two matrices: the matrix product of a dense, linear or fully connected layer (np.matmul, np.dot).",
)
purpose("SparseMatMul", "Multiplies two dense matrices, faster if one of them is mostly zeros.")

example(
    "BatchMatMul",
    [[[1.0, 2.0]], [[3.0, 4.0]]],
    [[[10.0], [1.0]], [[1.0], [0.0]]],
    remark="Two products of a row and a column.",
)
example(
    "BatchMatMulV2 BatchMatMulV3",
    [[[1.0, 2.0]], [[3.0, 4.0]]],
    [[10.0], [1.0]],
    Tout=tf.float32,
    remark="Each of two rows times the same column, which is broadcast.",
)
purpose("BatchMatMul", "Multiplies two batches of matrices pair by pair, without broadcasting (torch.bmm).")
purpose(
    "BatchMatMulV2",
    "Multiplies two batches, or stacks, of matrices pair by pair, with broadcasting (np.matmul, torch.bmm).",
)
purpose(
    "BatchMatMulV3",
    "Multiplies two batches of matrices pair by pair, where the inputs and the result may differ in dtype.",
)

example("BatchMatMul BatchMatMulV2 BatchMatMulV3", _CUBE, ramp(2, 4, 2), Tout=tf.float32)
example("Einsum", [_A, [10.0, 1.0]], equation=noted("ij,j->i", "a matrix times a vector"))
purpose(
    "Einsum",
    "Contracts tensors by an equation in Einstein summation notation, as for a dot, inner or outer product or a trace"
    " (np.einsum).",
)

example("Einsum", [_SQUARES], equation="...ii->...i")
example("Cross", [1.0, 0.0, 0.0], [0.0, 1.0, 0.0])
purpose("Cross", "Gives the cross product of 3D vectors, which is perpendicular, or normal, to both (np.cross).")


example("MatrixInverse MatrixDeterminant LogMatrixDeterminant Lu Qr Svd", _A)
purpose("MatrixInverse", "Inverts a square matrix (np.linalg.inv).")
purpose("MatrixDeterminant", "Gives the determinant of a square matrix (np.linalg.det).")
purpose(
    "LogMatrixDeterminant",
    "Gives the sign and the logarithm of a matrix's determinant, without overflow (np.linalg.slogdet).",
)
purpose(
    "Lu", "Factors a square matrix into lower and upper triangular ones: the LU decomposition (scipy.linalg.lu_factor)."
)
purpose(
    "Qr",
    "Factors a matrix into an orthogonal and a triangular one, which orthonormalizes its columns: the QR "
    "decomposition (np.linalg.qr).",
)
purpose(
    "Svd",
    "Factors a matrix by the singular value decomposition, as for principal component analysis (PCA), a low-rank "
    "approximation or a pseudoinverse (np.linalg.svd).",
)

example("Cholesky MatrixSquareRoot SelfAdjointEigV2", noted(_SYMMETRIC, "symmetric and positive definite"))
purpose(
    "Cholesky",
    "Factors a symmetric positive definite matrix, such as a covariance, into a triangular one and its transpose "
    "(np.linalg.cholesky).",
)
purpose("MatrixSquareRoot", "Finds the matrix whose product with itself is the given one (scipy.linalg.sqrtm).")
purpose(
    "SelfAdjointEigV2", "Finds the eigenvalues and eigenvectors of a symmetric or Hermitian matrix (np.linalg.eigh)."
)

example("Cholesky MatrixInverse MatrixDeterminant LogMatrixDeterminant MatrixSquareRoot Lu SelfAdjointEigV2", _SQUARES)
example("Qr Svd", _CUBE + tf.eye(3, 4) * [1.0, 2.0, 3.0, 4.0])
example("CholeskyGrad", noted([[2.0, 0.0], [1.0, 3.0]], "what Cholesky returned"), [[1.0, 0.0], [1.0, 1.0]])
purpose("CholeskyGrad", "The backward pass of Cholesky.")

example("Eig", noted([[0.0, -1.0], [1.0, 0.0]], "a rotation, whose eigenvalues are i and -i"), Tout=tf.complex64)
purpose("Eig", "Finds the eigenvalues and eigenvectors of any square matrix: its eigendecomposition (np.linalg.eig).")

example("MatrixLogarithm", tf.constant([[2.718, 1.0], [0.0, 1.0]], tf.complex64))
purpose(
    "MatrixLogarithm",
    "Gives the logarithm of a complex matrix, the inverse of the matrix exponential (scipy.linalg.logm).",
)

example("MatrixSolve", _A, [[5.0], [11.0]], remark="x + 2y = 5 and 3x + 4y = 11")
purpose("MatrixSolve", "Solves a system of linear equations, Ax = b (np.linalg.solve).")

example("MatrixTriangularSolve", [[2.0, 0.0], [1.0, 3.0]], [[2.0], [7.0]], remark="2x = 2 and x + 3y = 7")
purpose(
    "MatrixTriangularSolve",
    "Solves linear equations with a triangular matrix, by forward or back substitution (solve_triangular).",
)

example(
    "MatrixSolveLs",
    [[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]],
    [[1.0], [3.1], [4.9]],
    0.0,
    remark="The intercept and the slope of the line that fits (0, 1), (1, 3.1) and (2, 4.9) best.",
)
purpose(
    "MatrixSolveLs",
    "Finds the least squares solution of linear equations, as to fit a line by linear or ridge regression "
    "(np.linalg.lstsq).",
)

example("MatrixSolve MatrixTriangularSolve MatrixSolveLs", _SQUARES, ramp(2, 3, 2), 0.1)
example("MatrixSolveLs", _SQUARES, ramp(2, 3, 2), 0.0, fast=False)
example(
    "BandedTriangularSolve",
    noted([[2.0, 2.0, 2.0], [0.0, 1.0, 1.0]], "the diagonal, then the one below it, padded on the left"),
    [[2.0], [5.0], [8.0]],
)
purpose("BandedTriangularSolve", "Solves linear equations with a triangular matrix that is given by a few diagonals.")

example(
    "TridiagonalSolve",
    noted([[1.0, 1.0, 0.0], [2.0, 2.0, 2.0], [0.0, 1.0, 1.0]], "above, on and below the diagonal"),
    [[4.0], [8.0], [8.0]],
)
purpose(
    "TridiagonalSolve", "Solves linear equations with a tridiagonal matrix, as for splines (scipy.linalg.solve_banded)."
)

example(
    "TridiagonalMatMul",
    noted([[1.0, 1.0, 0.0]], "its last element is ignored"),
    [[2.0, 2.0, 2.0]],
    noted([[0.0, 1.0, 1.0]], "its first element is ignored"),
    [[1.0], [2.0], [3.0]],
)
purpose("TridiagonalMatMul", "Multiplies a tridiagonal matrix, given by its three diagonals, with a dense one.")


example("Diag MatrixDiag", [1.0, 2.0, 3.0])
purpose("Diag", "Makes a diagonal matrix from a vector, such as the identity matrix from ones (np.diag, np.eye).")
purpose("MatrixDiag", "Makes a diagonal matrix from each vector of a batch (torch.diag_embed).")

example("DiagPart MatrixDiagPart", _NINE)
purpose("DiagPart", "Extracts the main diagonal of a square matrix, whose sum is the trace (np.diag).")
purpose("MatrixDiagPart", "Extracts the main diagonal of each matrix of a batch (np.diagonal).")

example("MatrixBandPart", _NINE, noted(-1, "keep all below the diagonal"), noted(0, "and nothing above it"))
purpose(
    "MatrixBandPart",
    "Keeps the lower or upper triangle or a band of a matrix and zeroes the rest, as for a causal mask (np.tril, "
    "np.triu).",
)

_ABOVE = noted(1, "the diagonal above the main one")
example("MatrixDiagPartV2 MatrixDiagPartV3", _NINE, _ABOVE, 0.0)
purpose(
    "MatrixDiagPartV2 MatrixDiagPartV3",
    "Extracts the main diagonal of each matrix, or diagonals above or below it (np.diagonal).",
)

example("MatrixDiagPartV2 MatrixDiagPartV3", _CUBE, [-1, 1], 0.0)
example("MatrixDiagV2 MatrixDiagV3", [1.0, 2.0], _ABOVE, noted(-1, "as many as it takes"), -1, 0.0)
purpose(
    "MatrixDiagV2 MatrixDiagV3",
    "Makes matrices with given values on or beside the diagonal, such as an identity matrix (np.diag, "
    "torch.diag_embed).",
)

example("MatrixDiagV2 MatrixDiagV3", ramp(2, 3, 3), [-1, 1], 3, 3, 0.0)
example("MatrixSetDiag", _NINE, [0.0, 0.0, 0.0])
purpose("MatrixSetDiag", "Replaces the main diagonal of each matrix (np.fill_diagonal).")

example("MatrixSetDiagV2 MatrixSetDiagV3", _NINE, [0.0, 0.0], _ABOVE)
purpose(
    "MatrixSetDiagV2 MatrixSetDiagV3",
    "Replaces the main diagonal of each matrix, or diagonals above or below it (np.fill_diagonal).",
)

example("MatrixSetDiagV2 MatrixSetDiagV3", _CUBE, ramp(2, 3, 3), [-1, 1])

_WAVE = [1.0, 0.0, -1.0, 0.0]
example("FFT", tf.constant(_WAVE, tf.complex64), remark="One period of a cosine has only the frequencies 1 and -1.")
purpose(
    "FFT",
    "Takes the fast Fourier transform of a complex signal, giving its spectrum in the frequency domain (np.fft.fft).",
)

example("IFFT", tf.constant([0, 2, 0, 2], tf.complex64), remark="The frequencies 1 and -1 make one period of a cosine.")
purpose(
    "IFFT",
    "Takes the inverse Fourier transform, from frequencies back to a complex signal in the time domain (np.fft.ifft).",
)

example("RFFT", _WAVE, [4], remark="One period of a cosine. Only the frequencies 0, 1 and 2 are returned.")
purpose("RFFT", "Takes the fast Fourier transform of a real signal, giving its spectrum of frequencies (np.fft.rfft).")

example("IRFFT", tf.constant([0, 2, 0], tf.complex64), [4], remark="The frequency 1 makes one period of a cosine.")
purpose("IRFFT", "Takes the inverse Fourier transform, from a spectrum back to a real signal (np.fft.irfft).")

example("FFT2D IFFT2D", tf.constant([[1, 2], [3, 4]], tf.complex64))
purpose("FFT2D", "Takes the two-dimensional Fourier transform, as of an image (np.fft.fft2).")
purpose("IFFT2D", "Takes the inverse two-dimensional Fourier transform (np.fft.ifft2).")

example("FFT3D IFFT3D", tf.cast(grid(2, 2, 2), tf.complex64))
purpose("FFT3D", "Takes the three-dimensional Fourier transform, as of a volume.")
purpose("IFFT3D", "Takes the inverse three-dimensional Fourier transform.")

example("RFFT2D", [_WAVE, _WAVE], [2, 4], remark="Stripes have one frequency across, and none down.")
purpose("RFFT2D", "Takes the two-dimensional Fourier transform of real numbers, as of an image (np.fft.rfft2).")

example("IRFFT2D", tf.constant([[0, 4, 0], [0, 0, 0]], tf.complex64), [2, 4], remark="One frequency makes stripes.")
purpose("IRFFT2D", "Takes the inverse two-dimensional Fourier transform, back to real numbers (np.fft.irfft2).")

example("RFFT3D", grid(2, 2, 2), [2, 2, 2])
purpose("RFFT3D", "Takes the three-dimensional Fourier transform of real numbers.")

example("IRFFT3D", tf.signal.rfft3d(grid(2, 2, 2)), [2, 2, 2], remark="It undoes RFFT3D.")
purpose("IRFFT3D", "Takes the inverse three-dimensional Fourier transform, back to real numbers.")

for _rank, _suffix in enumerate(("", "2D", "3D"), 1):
    example(f"RFFT{_suffix}", ramp(2, 2, 2, 4), [2, 2, 4][-_rank:])
    example(f"IRFFT{_suffix}", ramp(2, 2, 2, 3, dtype="complex64"), [2, 2, 4][-_rank:])

_POINTS = [[0.0, 0.0], [0.0, 1.0], [9.0, 9.0], [9.0, 8.0]]
example(
    "NearestNeighbors", _POINTS, [[1.0, 0.0], [8.0, 8.0]], 1, remark="The nearest centre, and its squared distance."
)
purpose(
    "NearestNeighbors",
    "Finds the k closest centres to each point by Euclidean distance, as in k-means clustering or kNN search.",
)

example("KmeansPlusPlusInitialization", _POINTS, 2, 1, 2, remark="Two points, likely far apart, to start k-means from.")
purpose(
    "KmeansPlusPlusInitialization",
    "Picks the starting centres, or centroids, for k-means clustering by the k-means++ rule.",
)

example("KMC2ChainInitialization", noted([0.1, 0.2, 50.0], "from each point to its nearest centre, squared"), 1)
purpose("KMC2ChainInitialization", "Picks one more starting centre for k-means clustering, by the k-MC2 rule.")
