"""Calls as TensorFlow's own Python code makes them give the same through dynops.raw_ops as through tf.raw_ops.

The exceptions are listed. Their gradients are held against the numerical ones instead.
"""

import numpy as np
import pytest
import recorded
import tensorflow as tf
from derivatives import gradient_of, slopes
from helpers import child

import dynops
from dynops import raw_ops

# In a graph, some of their outputs are corrected; tests/oplib/test_answers.py has those.
CORRECTED = {"FractionalAvgPool", "FractionalMaxPool", "FusedBatchNormV3"}
WRONG_GRADIENTS = "CropAndResize FusedBatchNormV3 ImageProjectiveTransformV3 SoftmaxCrossEntropyWithLogits"
MISSING_GRADIENTS = """
    AdjustHue AdjustSaturation Betainc CTCGreedyDecoder CropAndResizeGradImage DenseBincount Dilation2DBackpropInput
    DrawBoundingBoxes DrawBoundingBoxesV2 FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVarsGradient
    FakeQuantWithMinMaxVarsPerChannelGradient FractionalAvgPoolGrad HSVToRGB IgammaGradA LRNGrad Lu
    MatrixLogarithm MatrixSolveLs MaxPoolGradGradV2 OneHot QuantizeAndDequantizeV4Grad RaggedFillEmptyRowsGrad
    RandomGammaGrad Range ResizeBicubicGrad ResizeNearestNeighborGrad ScaleAndTranslate Snapshot SparseAddGrad
    SparseConcat SparseDenseCwiseAdd SparseFillEmptyRowsGrad SparseReduceMax SparseSegmentMeanGrad
    SparseSegmentSqrtNGrad SparseSegmentSqrtNGradV2 SparseSegmentSumGrad SparseSegmentSumGradV2 SparseSparseMaximum
    SparseSparseMinimum SparseSplit StatelessShuffle
"""
MENDED = {*WRONG_GRADIENTS.split(), *MISSING_GRADIENTS.split()}
REFUSED_GRADIENTS = {"CTCBeamSearchDecoder"}  # for which TensorFlow gives None


def plain(result, of_tensor):
    """The result's structure and tensors, as data that compares exactly."""
    if isinstance(result, list | tuple):
        return type(result).__name__, getattr(result, "_fields", None), [plain(item, of_tensor) for item in result]
    if isinstance(result, tf.IndexedSlices):
        return plain((result.values, result.indices), of_tensor)
    if isinstance(result, tf.Tensor):
        return result.dtype, str(result.shape), of_tensor(result)
    return type(result)


def values(tensor):
    return repr(np.array(tensor.numpy(), object if tensor.dtype == tf.string else None).tolist())  # NaN equals NaN


def eager(function, arguments):
    return plain(function(**arguments), values)


def traced(function, arguments):
    with tf.__internal__.FuncGraph("recorded").as_default() as graph:
        result = function(**arguments)
    node = graph.get_operations()[-1]
    inputs = plain(list(node.inputs), lambda tensor: None)
    return node.type, dict(node.node_def.attr), inputs, plain(result, lambda tensor: tensor.value_index)


def floats(values):
    tensors = [value for value in tf.nest.flatten(values) if isinstance(value, tf.Tensor | tf.Variable)]
    return [tensor for tensor in tensors if tensor.dtype.is_floating or tensor.dtype.is_complex]


def gradient(function, arguments):
    with tf.GradientTape() as tape:
        tape.watch(floats(arguments))
        outputs = floats(function(**arguments))
    # With equal weights, the gradient of a softmax would be zero.
    weights = [tf.cast(1 + np.arange(np.size(out)).reshape(out.shape) % 3, out.dtype) for out in outputs]
    try:
        return plain(tape.gradient(outputs, floats(arguments), weights), values) if outputs else None
    except (LookupError, TypeError, ValueError, AssertionError, NotImplementedError, tf.errors.OpError) as error:
        return type(error)


def is_derivative(function, arguments):
    """For each float tensor, at two of three points near the call's, which may be at a kink."""
    flat = tf.nest.flatten(arguments)
    for at, source in enumerate(flat):
        if not floats(source) or source.dtype.size < 4:
            continue

        def varied(x, at=at):
            return function(**tf.nest.pack_sequence_as(arguments, [*flat[:at], x, *flat[at + 1 :]]))

        agreeing = 0
        for seed in range(3):
            x = source + tf.cast(np.random.default_rng(seed).uniform(0.01, 0.04, source.shape), source.dtype)
            stated, numerical, noise = slopes(varied, x, gradient_of(varied)(x), seed)
            agreeing += abs(stated - numerical) <= 0.02 * abs(numerical) + noise + 1e-4
        if agreeing < 2:
            return False
    return True


def is_excused(op, observe, encoded, got):
    if observe is gradient and op in MENDED:
        return is_derivative(getattr(raw_ops, op), recorded.arguments(encoded))
    return (op in CORRECTED and observe is traced) or (op in REFUSED_GRADIENTS and got is LookupError)


def assert_all_agree():
    differences, excused, compared = [], set(), 0
    for op, encoded in recorded.calls():
        for observe in (eager, traced, gradient):
            try:
                want = observe(getattr(tf.raw_ops, op), recorded.arguments(encoded))
            except (TypeError, ValueError, tf.errors.OpError):
                continue  # the call was recorded on another build
            compared += 1
            if (got := observe(getattr(raw_ops, op), recorded.arguments(encoded))) == want:
                continue
            if is_excused(op, observe, encoded, got):
                excused.add(op)
            else:
                differences.append((op, observe.__name__, encoded))
    assert not differences, ({item[:2] for item in differences}, differences[0])
    assert excused == CORRECTED | MENDED | REFUSED_GRADIENTS
    assert compared > 4700, compared


def assert_all_fatal_ones_end_well():
    """Each is refused, but for a cross and an empty batch, which have a meaning."""
    ran = []
    for op, encoded in recorded.calls("fatal-calls"):
        try:
            getattr(raw_ops, op)(**recorded.arguments(encoded))
            ran.append(op)
        except dynops.Error as error:
            assert str(error).startswith(op)
    assert ran == ["Dequantize", "SparseCrossHashed"], ran


@pytest.mark.thorough
def test_the_recorded_calls():
    """With oneDNN. Without it, some kernels leave outputs unwritten, and some of the fatal calls do no harm."""

    def program():
        from core import test_recorded_calls

        test_recorded_calls.assert_all_agree()
        test_recorded_calls.assert_all_fatal_ones_end_well()

    child(program, onednn=True)
