"""Quantized ops, beside NumPy."""

import numpy as np
import pytest
import tensorflow as tf

from dynops import ops


@pytest.mark.parametrize(("op", "compute"), [("QuantizedAdd", np.add), ("QuantizedMul", np.multiply)])
@pytest.mark.parametrize("shapes", [([1, 1], [3]), ([2, 3], [3]), ([2, 3], [2, 1]), ([3, 1], [2]), ([2, 1, 2], [3, 1])])
def test_quantized_arithmetic_broadcasts(op, compute, shapes, run):
    for sides in (shapes, shapes[::-1]):
        x, y = (np.arange(2, 2 + np.prod(shape), dtype=np.uint8).reshape(shape) for shape in sides)

        def call(x=x, y=y):
            found = getattr(ops, op)()(tf.bitcast(x, tf.quint8), tf.bitcast(y, tf.quint8), 0.0, 255.0, 0.0, 255.0)
            return tf.cast(tf.bitcast(found.z, tf.int32), tf.float32) * (found.max_z - found.min_z) / 2**32

        got, want = run(call), compute(x, y)
        assert got.shape == want.shape and np.allclose(got, want, atol=0.1)
