"""The other ops for GPUs and XLA, beside their compiled selves, NumPy, or the dense op."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_same
from numpy.testing import assert_allclose
from tools.models.making import V1, V2, outputs, save

import dynops
from dynops import ops, raw_ops


def noise(*shape):
    return np.random.default_rng(sum(shape)).uniform(-1, 1, shape)


@pytest.mark.parametrize(
    ("kind", "dtype"), [("Sum", "complex64"), ("Prod", "float32"), ("Min", "int32"), ("Max", "float64")]
)
def test_segments_and_under_xla_the_kernel_itself(kind, dtype):
    op, data = f"Segment{kind}V2", tf.constant((noise(5, 2) * 9).astype(dtype))

    def call(module):
        return getattr(module, op)(data=data, segment_ids=[-1, 0, 0, 2, 7], num_segments=4)

    assert_same(call(raw_ops), tf.function(lambda: call(tf.raw_ops), jit_compile=True, autograph=False)())
    compiled = tf.function(lambda: call(raw_ops), jit_compile=True, autograph=False).get_concrete_function()
    assert len(dynops.find(compiled, op)) == 1


@pytest.mark.parametrize(("lengths", "axes"), [([3, 4], [-2, -1]), ([5], [0]), ([2, 6, 1, 3], [3, 0, 1, -2])])
@pytest.mark.parametrize("op", ["FFTND", "IFFTND", "RFFTND", "IRFFTND"])
def test_fourier_transforms(op, lengths, axes):
    x = noise(2, 2, 3, 4) + (0 if op == "RFFTND" else 1j * noise(2, 2, 3, 4)[::-1])
    attrs = {"RFFTND": {"Tcomplex": tf.complex128}, "IRFFTND": {"Treal": tf.float64}}.get(op, {})
    want = getattr(np.fft, op.lower()[:-1])(x, lengths, axes)
    got = getattr(ops, op)(**attrs)(x, lengths, axes).numpy()
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert_allclose(got, want, atol=1e-6)


def test_a_graph_does_not_take_the_wrong_shape_function_of_a_transform():
    assert tf.function(lambda: tf.shape(ops.RFFTND()(tf.ones([2, 6]), [6], [1])))().numpy().tolist() == [2, 4]
    with pytest.raises(tf.errors.InvalidArgumentError, match="an axis twice"):
        ops.RFFTND()(tf.ones([2, 6]), [6, 6], [1, -1])


def test_ctc_loss():
    logits, labels = tf.constant(noise(5, 2, 4), tf.float32), tf.constant([[1, 3, 3], [2, 0, 0]])
    sparse = tf.sparse.from_dense(labels)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(logits)
        got = ops.CTCLossV2()(logits, sparse.indices, sparse.values, [5, 3])
        want = tf.nn.ctc_loss(labels, logits, [3, 1], [5, 3], blank_index=0)
    assert_allclose(got.loss, want, 1e-5)
    assert_allclose([got.gradient, tape.gradient(got.loss, logits)], [tape.gradient(want, logits)] * 2, atol=1e-5)


@pytest.mark.parametrize("with_batch", [False, True])
def test_the_second_gradient_of_max_pooling(with_batch):
    x, grad = (tf.constant(array, tf.float32) for array in (noise(2, 4, 5, 3), noise(2, 4, 5, 3)[::-1]))
    window = {"ksize": [1, 2, 3, 1], "strides": [1, 2, 1, 1], "padding": "SAME"}
    y, argmax = tf.raw_ops.MaxPoolWithArgmax(input=x, include_batch_in_index=with_batch, **window)
    got = ops.MaxPoolGradGradWithArgmax(include_batch_in_index=with_batch, **window)(x, grad, argmax)
    assert_same(got, tf.raw_ops.MaxPoolGradGrad(orig_input=x, orig_output=y, grad=grad, **window))


def csr(dense):
    return tf.raw_ops.DenseToCSRSparseMatrix(dense_input=dense, indices=np.argwhere(np.asarray(dense)))


def dense(matrix, dtype=tf.float64):
    return tf.raw_ops.CSRSparseMatrixToDense(sparse_input=matrix, type=dtype)


@pytest.mark.parametrize("shape", [(4, 5), (2, 3, 4)])
def test_csr_arithmetic(shape, run):
    a, b = np.maximum(noise(*shape), 0), np.minimum(noise(*shape)[::-1] + 0.3, 0)
    a[..., 1, :], factors = 0, noise(2, 1, 1) if len(shape) == 3 else np.float64(3)
    powers = np.where(a != 0, np.exp(a), 0)
    shares = powers / np.maximum(powers.sum(-1, keepdims=True), 1e-9)

    def call():
        softmax = ops.SparseMatrixSoftmax(type=tf.float64)(csr(a))
        matrices = (
            ops.SparseMatrixAdd()(csr(a), csr(b), np.float64(2), -1.0),
            ops.SparseMatrixMul()(csr(a), factors),
            softmax,
            ops.SparseMatrixSoftmaxGrad(type=tf.float64)(softmax, csr(b)),
            ops.SparseMatrixZeros(type=tf.float64)(shape),
        )
        return [*map(dense, matrices)]

    want = [2 * a - b, a * factors, shares, shares * (b - (b * shares).sum(-1, keepdims=True)), a * 0]
    assert_allclose(run(call), want, atol=1e-12)


def test_csr_matrices_stay_sparse_and_must_fit():
    wide = tf.raw_ops.SparseTensorToCSRSparseMatrix(
        indices=[[0, 5], [9, 2**30]], values=[1j, 2], dense_shape=[10**5, 2**31 - 1]
    )
    total = ops.SparseMatrixAdd()(wide, wide, np.complex128(1), -1)
    assert tf.raw_ops.SparseMatrixNNZ(sparse_matrix=total) == 2
    with pytest.raises(tf.errors.InvalidArgumentError, match="must have the same shape"):
        ops.SparseMatrixAdd()(csr(np.eye(2)), csr(np.eye(3)), np.float64(1), 1.0)
    with pytest.raises(tf.errors.InvalidArgumentError, match="a factor for each matrix"):
        ops.SparseMatrixMul()(csr(np.eye(2)), np.ones([2, 1, 1]))


def test_a_tape_does_not_get_in_the_way_of_csr_arithmetic():
    x = tf.constant(np.eye(2))
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = dense(ops.SparseMatrixSoftmax(type=tf.float64)(csr(x)))
    assert_same(y, x)
    with pytest.raises(tf.errors.NotFoundError, match="SparseMatrixSoftmaxGrad"):
        tape.gradient(y, x)


def test_a_model_is_upgraded_unless_it_has_csr_arithmetic(tmp_path):
    def doubled(x):
        matrix = tf.raw_ops.DenseToCSRSparseMatrix(dense_input=tf.reshape(x, [1, 3]), indices=[[0, 0]])
        return dense(tf.raw_ops.SparseMatrixMul(a=matrix, b=2.0), tf.float32)

    def serve(x):
        sums = tf.raw_ops.SegmentSumV2(data=x, segment_ids=[0, 1, 1], num_segments=2)
        return tf.math.real(tf.raw_ops.FFTND(input=tf.cast(sums, tf.complex64), fft_length=[2], axes=[0]))

    dynops.upgrade_model(save(tmp_path / "old", serve), tmp_path / "new")
    assert outputs(tmp_path / "new") == {V1: [4.5, -3.5], V2: [4.5, -3.5]}
    (problem,) = dynops.check_model(save(tmp_path / "csr", doubled)).problems
    assert not problem.repairable and "CSR" in problem.detail
