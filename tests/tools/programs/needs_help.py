"""A program for which dynops stands in."""

import sys

import tensorflow as tf

logits = tf.Variable([[1.0, 2.0]])
for _ in range(2):
    tf.raw_ops.SegmentSumV2(data=[1, 2], segment_ids=[0, 0], num_segments=1)


def step(labels):
    with tf.GradientTape() as tape:
        loss = tf.nn.softmax_cross_entropy_with_logits(labels, logits)
    return tape.gradient(loss, logits)


tf.function(step)(tf.constant([[0.0, 1.0]]))
try:
    tf.math.lgamma(tf.ones(1, tf.bfloat16))
except tf.errors.NotFoundError:
    print("skipped", sys.argv[1:])
