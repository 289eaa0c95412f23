"""Ops whose only kernels are for a GPU or for XLA, and that run elsewhere through their fallbacks."""

from dynops._oplib.composites.sparse_examples import CSR, as_dense
from dynops._oplib.example_kit import example, grid, int64, noted, purpose, ramp
from dynops._oplib.scripts.source import let, ops, tf

_SIZES = {"num_layers": 1, "num_units": 1, "input_size": 2}
_PLAIN = {"rnn_mode": noted("rnn_relu", "or 'lstm', 'gru' or 'rnn_tanh'")}
_PARAMS = noted([1.0, 10.0, 0.5, 0.0, 0.0], "the input weights, the recurrent one, and two biases")
_GIVEN = {
    "input": noted([[[1.0, 0.0]], [[0.0, 2.0]]], "[time, batch, inputs]"),
    "input_h": noted([[[0.0]]], "[layers * directions, batch, units]"),
    "input_c": noted(0.0, "only an LSTM has this state"),
    "params": _PARAMS,
    "sequence_lengths": [2],
}
example("CudnnRNNParamsSize", 2, 100, 20, T=tf.float32, S=tf.int32, remark="For an LSTM of two layers.")
purpose("CudnnRNNParamsSize", "Tells how many weights the flat buffer of a cuDNN recurrent network has.")

example(
    "CudnnRNN CudnnRNNV2 CudnnRNNV3",
    **_GIVEN,
    **_PLAIN,
    remark="h = relu(x[0] + 10 * x[1] + 0.5 * h). CudnnRNNParamsSize gives the size of params.",
)
purpose(
    "CudnnRNN CudnnRNNV2",
    "Runs a recurrent network (LSTM, GRU or plain RNN) of many layers over a sequence, as cuDNN does (torch.nn.LSTM).",
)
purpose(
    "CudnnRNNV3",
    "Runs a recurrent network (LSTM, GRU or plain RNN) over sequences of different lengths, as cuDNN does "
    "(torch.nn.LSTM).",
)

_UPSTREAM = {"output_backprop": [[[0.0]], [[1.0]]], "output_h_backprop": [[[0.0]]], "output_c_backprop": 0.0}
example(
    "CudnnRNNBackprop CudnnRNNBackpropV2 CudnnRNNBackpropV3",
    **_GIVEN,
    output=noted([[[1.0]], [[20.5]]], "as the forward op gave them"),
    output_h=[[[20.5]]],
    output_c=0.0,
    **_UPSTREAM,
    reserve_space=[],
    host_reserved=[],
    rnn_mode="rnn_relu",
)
purpose(
    "CudnnRNNBackprop CudnnRNNBackpropV2 CudnnRNNBackpropV3",
    "The backward pass of the CudnnRNN op of the same version.",
)

_COUNTS = {"num_params": noted(2, "two for each gate, layer and direction"), "num_params_weights": 2}
example(
    "CudnnRNNParamsToCanonical CudnnRNNParamsToCanonicalV2",
    **_SIZES,
    params=noted([1.0, 10.0, 0.5, 0.25, 0.75], "the input weights, the recurrent one, and two biases"),
    **_PLAIN,
    **_COUNTS,
    num_params_biases=2,
)
purpose(
    "CudnnRNNParamsToCanonical CudnnRNNParamsToCanonicalV2",
    "Unpacks the flat buffer of a cuDNN recurrent network into each gate's weights and biases.",
)

example(
    "CudnnRNNCanonicalToParams CudnnRNNCanonicalToParamsV2",
    **_SIZES,
    weights=noted([[[1.0, 10.0]], [[0.5]]], "each gate's [units, inputs], then each gate's [units, units]"),
    biases=[[0.25], [0.75]],
    **_PLAIN,
)
purpose(
    "CudnnRNNCanonicalToParams CudnnRNNCanonicalToParamsV2",
    "Packs each gate's weights and biases into the flat buffer of a cuDNN recurrent network.",
)

# Two layers of an LSTM in both directions, for opcheck.
example(
    "CudnnRNNV3",
    ramp(2, 2, 1),
    ramp(2, 4, 1),
    ramp(2, 4, 1),
    ramp(72) - 0.5,
    [2, 1],
    direction="bidirectional",
    time_major=False,
)

example(
    "SegmentSumV2 SegmentProdV2 SegmentMinV2 SegmentMaxV2",
    [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]],
    noted([0, 0, 1], "for each row; sorted"),
    noted(3, "the last one is empty"),
)
purpose("SegmentSumV2", "Adds up the rows of each group, given sorted group ids and the number of groups.")
purpose("SegmentProdV2", "Multiplies the rows of each group together, given sorted group ids and the number of groups.")
purpose(
    "SegmentMinV2", "Finds the smallest value in each group of rows, given sorted group ids and the number of groups."
)
purpose(
    "SegmentMaxV2", "Finds the largest value in each group of rows, given sorted group ids and the number of groups."
)

_AXES = noted([2, 2], "for each axis; the input is cut or filled up to it"), [0, 1]
example("FFTND IFFTND", tf.cast([[1.0, 2.0], [3.0, 4.0]], tf.complex64), *_AXES)
purpose("FFTND", "Takes the Fourier transform over any number of axes (np.fft.fftn).")
purpose("IFFTND", "Takes the inverse Fourier transform over any number of axes (np.fft.ifftn).")

example("RFFTND", [[1.0, 2.0], [3.0, 4.0]], *_AXES)
purpose("RFFTND", "Takes the Fourier transform of real numbers over any number of axes (np.fft.rfftn).")

example("IRFFTND", tf.cast([[10.0, -2.0], [-4.0, 0.0]], tf.complex64), *_AXES)
purpose("IRFFTND", "Takes the inverse Fourier transform over any number of axes, back to real numbers (np.fft.irfftn).")

example(
    "CTCLossV2",
    noted(
        tf.math.log([[[0.1, 0.8, 0.1]], [[0.3, 0.6, 0.1]], [[0.2, 0.1, 0.7]]]), "[time, batch, class]; 0 is the blank"
    ),
    noted([[0, 0], [0, 1]], "example and position"),
    [1, 2],
    [3],
)
purpose(
    "CTCLossV2",
    "Gives the CTC loss for labels that are not aligned with their frames, with class 0 as the blank (torch's "
    "ctc_loss).",
)

example(
    "MaxPoolGradGradWithArgmax",
    let("image", grid(1, 3, 3, 1)),
    10.0 * let("image", None),
    noted(int64([[[[4], [5]], [[7], [8]]]]), "flat positions"),
    ksize=[1, 2, 2, 1],
    strides=[1, 1, 1, 1],
    padding="VALID",
    remark="It picks grad at each window's maximum.",
)
purpose("MaxPoolGradGradWithArgmax", "The second-order gradient of MaxPoolWithArgmax.")


example("SparseMatrixAdd", CSR, CSR, 10.0, 1.0, **as_dense("c"), remark="alpha * a + beta * b")
purpose("SparseMatrixAdd", "Adds two CSR sparse matrices, each times a factor.")

example("SparseMatrixMul", CSR, noted(10.0, "or [batch, 1, 1], for a batch of matrices"), **as_dense("output"))
purpose("SparseMatrixMul", "Scales a CSR sparse matrix by a number.")

example("SparseMatrixSoftmax", CSR, type=tf.float32, **as_dense("softmax"), remark="Over the entries of each row.")
purpose("SparseMatrixSoftmax", "Takes the softmax over the stored entries of each row of a CSR sparse matrix.")

_SHARES = let("shares", ops.SparseMatrixSoftmax(type=tf.float32)(CSR))
example("SparseMatrixSoftmaxGrad", _SHARES, CSR, type=tf.float32, **as_dense("gradient"))
purpose("SparseMatrixSoftmaxGrad", "The backward pass of SparseMatrixSoftmax.")

example("SparseMatrixZeros", [2, 3], type=tf.float32, **as_dense("sparse_matrix"))
purpose("SparseMatrixZeros", "Makes a CSR sparse matrix without entries.")
