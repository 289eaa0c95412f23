"""Quantized ops, beside NumPy."""

import re

import numpy as np
import pytest
import tensorflow as tf

import dynops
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


@pytest.mark.parametrize("name", ["int8", "uint8", "int16", "uint16", "int32"])
def test_an_array_of_integers_stands_for_its_quantized_dtype(name, run):
    array = np.array([1, 100], name)
    want = tf.raw_ops.Dequantize(input=tf.constant([1, 100], f"q{name}"), min_range=-1.0, max_range=1.0)
    np.testing.assert_array_equal(run(lambda: ops.Dequantize()(array, -1.0, 1.0)), want)


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        (np.uint8([1]), "tf.cast(input, tf.quint8)"),
        (np.int8([1]), "tf.cast(input, tf.qint8)"),
        ([1], "tf.constant(input, tf.qint8)"),
    ],
)
def test_other_integers_get_advice_that_works(value, advice):
    given = value if isinstance(value, list) else tf.constant(value)
    with pytest.raises(dynops.DTypeError, match=re.escape(advice)):
        ops.Dequantize()(given, 0.0, 1.0)
    assert ops.Dequantize()(eval(advice, {"tf": tf, "input": given}), 0.0, 1.0).shape == [1]


@pytest.mark.parametrize("value", [[1, 300], np.int32([1, 300]), np.uint8([1, 200]), -129])
def test_integers_that_a_quantized_dtype_cannot_hold_are_refused(value, run):
    with pytest.raises(dynops.DTypeError, match="does not fit qint8"):
        run(lambda: ops.Dequantize(T=tf.qint8)(value, 0.0, 1.0))
