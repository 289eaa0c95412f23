"""Gradients where the function is smooth and TensorFlow's formula is not."""

import random

import numpy as np
import pytest
import special
import tensorflow as tf
from helpers import thorough, under_install, with_and_without

import dynops
from dynops import raw_ops
from dynops._oplib import index, store
from dynops._repairs import log
from dynops._repairs.rules import Registered


def gradient_of(function):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tf.convert_to_tensor(tape.gradient(y, x, unconnected_gradients="zero"))

    return gradient


def numerical(function, x, step=1e-6):
    def total(point):
        return float(tf.reduce_sum(function(tf.constant(point))))

    steps = step * np.eye(x.size).reshape(x.size, *x.shape)
    return np.reshape([total(x + each) - total(x - each) for each in steps], x.shape) / (2 * step)


@pytest.mark.skipif(tf.__version__ < "2.22", reason="earlier versions have further faults, as in DynamicStitch")
@pytest.mark.parametrize("size", [6, thorough(80)])
@pytest.mark.parametrize("way", ["raw_ops", "install"])
def test_a_sample_of_the_survey(way, size):
    ops = [op for op in special.ops_with_gradients() if "LSTM" not in op and "GRU" not in op]  # which take seconds each
    found = [special.findings(op, way) for op in random.Random(way).sample(ops, size)]
    assert [line for _, wrong in found for line in wrong] == [] and sum(count for count, _ in found) > 2 * size


def test_the_survey_finds_what_tensorflow_gets_wrong():
    for op in ("Log", "Xdivy", "TensorScatterUpdate"):
        assert special.findings(op, "tensorflow")[1] and not special.findings(op, "raw_ops")[1]


def elementwise_ops():
    index.load_all()
    found = {op: record.repairs.gradients for op, record in store.records.items()}
    return sorted(op for op in found if any(each.registered is Registered.WHERE_FINITE for each in found[op]))


def gradients_of_all(module, op, values, upstream):
    """Each input has the values in another order, so that many pairs of them meet."""
    names = [arg.name for arg in dynops.describe(op).inputs]
    inputs = {name: tf.roll(values, at, 0) for at, name in enumerate(names)}
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        result = getattr(module, op)(**inputs)
    return tape.gradient(result, inputs, tf.cast(upstream, result.dtype))


def test_an_upstream_of_zero_gives_zero_whatever_the_derivative():
    values = np.array([0, 0, 1, 1, -1, 0, np.inf, -np.inf, np.nan, 1e30, -2, 1000], np.float32)
    assert len(elementwise_ops()) > 65
    for op in elementwise_ops():
        given = values.astype(np.complex64) if op in ("Angle", "ComplexAbs") else values
        if op in ("Igamma", "Igammac", "Betainc", "Zeta", "Polygamma"):  # their series take long at the far values
            given = values[:6]
        for gradient in gradients_of_all(raw_ops, op, given, np.zeros(len(given))).values():
            assert not np.any(gradient), op


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_a_gradient_that_was_right_stays(dtype):
    rng = np.random.default_rng(0)
    values, upstream = (rng.uniform(0.2, 0.9, 6) + 1j * rng.uniform(0.2, 0.9, 6) for _ in range(2))
    if dtype is np.float64:
        values, upstream = values.real, upstream.real
    compared = 0
    # TensorFlow's formulas for these leave out a conjugate.
    unconjugated = ("Xdivy", "Xlogy", "Xlog1py") if dtype is np.complex128 else ()
    for op in set(elementwise_ops()).difference(unconjugated):
        try:
            want = gradients_of_all(tf.raw_ops, op, values, upstream)
        except (tf.errors.OpError, TypeError, LookupError):
            continue
        got = gradients_of_all(raw_ops, op, values, upstream)
        for name in (name for name in want if want[name] is not None):
            np.testing.assert_allclose(got[name], want[name], 1e-9, err_msg=op)
            compared += 1
    assert compared > (70 if dtype is np.float64 else 25)


def test_a_small_upstream_still_tames_a_derivative_that_float16_cannot_hold():
    x, upstream = tf.constant([1e-4], tf.float16), tf.constant([1e-3], tf.float16)
    for function in (tf.math.rsqrt, lambda x: x / tf.constant([1e-5], tf.float16)):

        def gradient(function=function):
            return gradient_of(lambda x: function(x) * upstream / 2)(x)

        got, want = with_and_without(gradient)
        assert np.isfinite(want).all() and np.allclose(got, want, rtol=0.01)


WEIGHTS = np.random.default_rng(0).normal(size=(3, 3))
TURNED = np.linalg.qr(WEIGHTS)[0]  # its singular values differ by rounding


def nearest_rotation(matrix):
    _, left, right = tf.linalg.svd(matrix)
    return WEIGHTS[: matrix.shape[-2], : matrix.shape[-1]] * tf.matmul(left, right, transpose_b=True)


def sparse(values):
    return tf.SparseTensor([[0, 0], [1, 1], [1, 2]], values, [2, 3])


def polynomial(x):
    return tf.pow(x[:, None], np.arange(4.0))


def guarded(function):
    return lambda x: tf.where(x > 0.5, function(x), x)


def scattered(indices):
    return lambda x: tf.tensor_scatter_nd_update(np.zeros([3, 2]), indices, x) ** 2


SMOOTH = {
    "a logarithm": (guarded(tf.math.log), [0.0, -1, 2]),
    "an entropy": (guarded(lambda x: x * tf.math.log(x)), [0.0, -1, 2]),
    "a chain": (guarded(lambda x: tf.raw_ops.Tanh(x=tf.sqrt(x)) / tf.sigmoid(tf.math.log(x) ** 2)), [0.0, -1, 2]),
    "the derivative of a root": (gradient_of(guarded(lambda x: x * tf.sqrt(x))), [0.0, -1, 2]),
    "a broadcast division": (lambda x: tf.where([False, True], x[:, None] / np.array([0.0, 4]), 0), [3.0, 5]),
    "xdivy": (lambda x: tf.math.xdivy(x, np.array([2.0, 3])), [0.0, 2]),
    "xlogy's mixed derivative": (lambda x: gradient_of(lambda y: tf.math.xlogy(x, y))(x + 2), [0.0, 2]),
    "a polynomial": (polynomial, [0.0, 2]),
    "its derivative": (gradient_of(polynomial), [0.0, 2]),
    "a rotation": (nearest_rotation, [[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]),
    "rounded rotations": (nearest_rotation, [TURNED, WEIGHTS, TURNED @ np.diag([2, 2, 1]) @ TURNED]),
    "a part of a rotation": (nearest_rotation, TURNED[:2]),
    "two updates of one row": (scattered([[1], [1], [2]]), [[3.0, 5], [7, 2], [1, 4]]),
    "updates in a batch": (scattered([[[1, 0], [0, 1]], [[1, 0], [1, 0]]]), [[3.0, 5], [7, 2]]),
    "a sparse tensor times a scalar": (lambda x: (sparse(x) * x[0]).values, [1.0, 2, 3]),
    "a sparse tensor over a scalar": (lambda x: (sparse(x) / x[1]).values, [1.0, 2, 3]),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_a_gradient_at_a_special_value(installed, run, name):
    function, x = SMOOTH[name][0], np.array(SMOOTH[name][1])
    got = run(lambda: gradient_of(function)(tf.constant(x)))
    np.testing.assert_allclose(got, numerical(function, x), atol=1e-5)


@pytest.mark.parametrize("name", ["a chain", "a polynomial", "two updates of one row"])
def test_so_it_is_under_xla_in_forward_mode_and_vectorized(installed, name):
    function, x = SMOOTH[name][0], tf.constant(SMOOTH[name][1], tf.float64)
    want = numerical(function, x.numpy())
    np.testing.assert_allclose(tf.function(gradient_of(function), jit_compile=True)(x), want, atol=1e-5)
    np.testing.assert_allclose(tf.vectorized_map(gradient_of(function), x[None])[0], want, atol=1e-5)
    with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as accumulator:
        total = tf.reduce_sum(function(x))
    np.testing.assert_allclose(accumulator.jvp(total), want.sum(), atol=1e-5)


def test_an_upstream_of_zero_keeps_the_derivative_by_it(installed):
    for function, slope in (
        (tf.math.log, 0.25),
        (tf.sqrt, 0.25),
        (lambda x: x / 8, 0.125),
        (tf.math.reciprocal, -1 / 16),
    ):

        def inner(weight, function=function):
            return gradient_of(lambda x: weight * function(x))(tf.constant(4.0))

        assert float(gradient_of(inner)(tf.constant(0.0))) == slope


def test_in_an_old_loop_whose_shapes_are_unknown(installed):
    def step(count, x):
        return count + 1, guarded(lambda x: tf.math.atan2(x, x[:1] + 1) * tf.math.log(x) / x**2)(x)

    point = np.array([0.0, 3, 2])
    tf.compat.v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            x = tf.compat.v1.placeholder(tf.float64, [None])
            got = session.run(tf.gradients(tf.while_loop(lambda count, _: count < 1, step, (0, x))[1], x), {x: point})
    finally:
        tf.compat.v1.enable_control_flow_v2()
    np.testing.assert_allclose(got[0], numerical(lambda x: step(0, x)[1], point), atol=1e-5)


def test_a_real_pole_shows(installed):
    zero = tf.constant(0.0)
    for function in (tf.sqrt, tf.math.log, tf.math.reciprocal, lambda x: x**0.5, lambda x: 1 / x):
        assert np.isinf(gradient_of(function)(zero))
    assert np.isnan(gradient_of(tf.sqrt)(zero - 1))


def test_a_healthy_program_is_told_nothing_and_xdivy_is_told_of(installed):
    x = tf.constant([0.0, 2])
    for mode in (lambda f: f, tf.function):
        mode(gradient_of(guarded(lambda x: x * tf.math.log(x) / tf.exp(x))))(x)
    assert log.so_far() == []
    gradient_of(lambda x: tf.math.xdivy(x, 2.0))(x)
    assert [op for op, _, _ in log.so_far()] == ["Xdivy"]


def test_a_loaded_model_gets_them(tmp_path):
    holder = tf.Module()
    holder.function = tf.function(guarded(tf.math.log), [tf.TensorSpec([None])])
    tf.saved_model.save(holder, str(tmp_path))
    with under_install():
        loaded = tf.saved_model.load(str(tmp_path))
        assert gradient_of(loaded.function)(tf.constant([0.0, 2])).numpy().tolist() == [1, 0.5]


def test_what_remains_open_is_told():
    for op, words in (("MaxPool", "NaN"), ("SelfAdjointEigV2", "equal"), ("Pow", "relu(x) ** 0.4"), ("Sum", "float32")):
        assert any(words in note for note in dynops.describe(op).notes), op
