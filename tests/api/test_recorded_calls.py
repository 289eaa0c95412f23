"""Calls as TensorFlow's own Python code makes them give the same through dynops.raw_ops as through tf.raw_ops."""

import numpy as np
import pytest
import recorded
import tensorflow as tf
from helpers import child

import dynops
from dynops import raw_ops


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


def assert_all_agree():
    differences, compared = [], 0
    for op, encoded in recorded.calls():
        for observe in (eager, traced, gradient):
            try:
                want = observe(getattr(tf.raw_ops, op), recorded.arguments(encoded))
            except (TypeError, ValueError, tf.errors.OpError):
                continue  # the call was recorded on another build
            compared += 1
            if observe(getattr(raw_ops, op), recorded.arguments(encoded)) != want:
                differences.append((op, observe.__name__, encoded))
    assert not differences, differences[:3]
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
    source = "from api.test_recorded_calls import *; assert_all_agree(); assert_all_fatal_ones_end_well()"
    child(source, onednn=True)
