"""What the logger "dynops" tells a program."""

import logging
import sys

import numpy as np
import pytest
import tensorflow as tf
from derivatives import gradient_of, spread
from helpers import sequence_example

from dynops import raw_ops
from dynops._repairs import log

IMAGE, LOGITS = spread(1, 4, 4, 3), spread(2, 3)


@pytest.fixture
def told(installed, caplog):
    caplog.set_level(logging.INFO, "dynops")
    return lambda: [(level, text) for name, level, text in caplog.record_tuples if name == "dynops"]


def test_it_tells_once_of_each_op_and_cause(told):
    for _ in range(2):
        tf.raw_ops.SegmentSumV2(data=[1, 2], segment_ids=[0, 0], num_segments=1)
    line = sys._getframe().f_lineno - 1
    tf.function(lambda: tf.raw_ops.SegmentSumV2(data=[1, 2], segment_ids=[0, 0], num_segments=1))()
    words = f"dynops stands in for SegmentSumV2 at {__file__}:{line}: This machine has no kernel for it."
    assert told() == [(logging.WARNING, words)]
    assert [lines for _, _, lines in log.so_far()] == [[f"{__file__}:{line}", f"{__file__}:{line + 2}"]]


def entropy(labels):
    return gradient_of(lambda x: tf.nn.softmax_cross_entropy_with_logits(labels, x))(LOGITS)


def normalized(x, is_training):
    return tf.compat.v1.nn.fused_batch_norm(x, [1.0] * 3, [0.0] * 3, [0.0] * 3, [1.0] * 3, is_training=is_training)[0]


RAGGED = {"r0": tf.io.RaggedFeature(tf.float32)}
HEALTHY = {
    "convolution": lambda: gradient_of(lambda x: tf.nn.conv2d(x, spread(2, 2, 3, 1), 1, "SAME"))(IMAGE),
    "training": lambda: gradient_of(lambda x: normalized(x, True))(IMAGE),
    "inference": lambda: gradient_of(lambda x: normalized(x, False))(IMAGE),
    "whole function": lambda: gradient_of(tf.function(lambda x: tf.pad(x, [[1, 1]] * 2, constant_values=2)))(LOGITS),
    "singular values": lambda: gradient_of(lambda x: tf.linalg.svd(x, compute_uv=False))(LOGITS),
    "logarithm": lambda: tf.linalg.logm(tf.eye(3, dtype=tf.complex64)),
    "one record": lambda: tf.io.parse_single_sequence_example(sequence_example(), sequence_features=RAGGED),
    "list": lambda: tf.function(lambda: tf.TensorArray(tf.float32, 2).scatter([0, 1], LOGITS).stack())(),
    "table": lambda: tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1]), -1).size(),
    "shuffle": lambda: gradient_of(tf.random.shuffle)(LOGITS),
    "builder": lambda: gradient_of(raw_ops.HSVToRGB)(IMAGE),
}


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("name", HEALTHY)
def test_it_is_silent_if_nothing_that_the_program_reads_has_changed(told, name, traced):
    (tf.function(HEALTHY[name], autograph=False) if traced else HEALTHY[name])()
    assert told() == []


def test_cross_entropy_is_told_of_when_it_differs_or_may(told):
    entropy(np.float32([[0, 1, 0], [0.1, 0.2, 0.7]]))
    assert told() == []
    tf.function(entropy, autograph=False)(tf.one_hot([0, 1], 3))
    assert [level for level, _ in told()] == [logging.INFO]
    entropy(np.float32([[0, 1, 0], [0, 1, 1]]))
    assert [level for level, _ in told()] == [logging.INFO, logging.WARNING] and "do not sum to 1" in told()[1][1]


def test_each_cause_tells_whether_tensorflow_would_have_failed(told):
    gradient_of(lambda x: tf.image.adjust_hue(tf.image.hsv_to_rgb(x), 0.1))(IMAGE)
    tf.sparse.softmax(tf.SparseTensor([[1, 0], [0, 0]], [1.0, 2.0], [2, 1]))
    found = {op: cause.fails for op, cause, _ in log.so_far()}
    assert found == {"AdjustHue": True, "HSVToRGB": False, "SparseSoftmax": False}
