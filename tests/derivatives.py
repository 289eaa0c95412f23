"""The second opinion on a gradient: central differences."""

import numpy as np
import tensorflow as tf


def is_float(value):
    return tf.is_tensor(value) and (value.dtype.is_floating or value.dtype.is_complex)


def spread(*shape, seed=0):
    """Values from 0.1 to 0.9 in any order, of which no two are so close that a step would make them swap."""
    values = np.linspace(0.1, 0.9, np.prod(shape, dtype=int))
    return tf.constant(np.random.default_rng(seed).permutation(values).reshape(shape), tf.float32)


def score(results):
    """One number from all float results. It is curved, so that a gradient of any order depends on the results."""
    total = 0.0
    for result in filter(is_float, tf.nest.flatten(results)):
        for part in (tf.math.real(result), tf.math.imag(result)) if result.dtype.is_complex else (result,):
            flat = tf.cast(tf.reshape(part, [-1]), tf.float64)
            total += tf.reduce_sum(tf.cast(tf.range(tf.size(flat)) % 3 + 1, tf.float64) * tf.sqrt(1 + (flat + 1) ** 2))
    return total


def gradient_of(function):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            total = score(function(x))
        return tf.convert_to_tensor(tape.gradient(total, x, unconnected_gradients="zero"))

    return gradient


def slopes(function, x, gradient, seed=0, step=1e-3):
    """Along one direction: the slope that the gradient gives, the numerical one, and the rounding error of that."""
    direction = tf.cast(np.random.default_rng(seed).uniform(0.2, 1, x.shape), x.dtype)
    ahead, behind = (float(score(function(x + sign * step * direction))) for sign in (1, -1))
    return np.vdot(gradient, direction).real, (ahead - behind) / (2 * step), 1e-7 * abs(ahead) / step


def assert_derivative(function, x, order=1, traced=False):
    """With `traced`, the gradient is taken in a tf.function that knows only the rank."""
    for _ in range(order - 1):
        function = gradient_of(function)
    take = gradient_of(function)
    gradient = (tf.function(take, [tf.TensorSpec([None] * len(x.shape), x.dtype)], False) if traced else take)(x)
    assert gradient.shape == x.shape and np.any(gradient)
    for seed in range(2):
        stated, numerical, noise = slopes(function, x, gradient, seed)
        np.testing.assert_allclose(stated, numerical, 0.01, noise)
