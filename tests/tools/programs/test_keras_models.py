"""check_function on Keras models, and on functions that cannot be traced."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import dynops

layers = keras.layers


class Labelled(layers.Layer):
    """Only training runs an op that XLA lacks."""

    def call(self, x, training=False):
        return x + tf.cast(tf.strings.length(tf.as_string(x)), x.dtype) if training else x


def test_a_model_is_traced_for_its_own_inputs():
    inputs = {"a": keras.Input([3], name="a"), "b": keras.Input([], dtype="int32", name="b")}
    joined = layers.Dense(2)(inputs["a"]) + layers.Embedding(5, 2)(inputs["b"])
    for model in (keras.Model(inputs, joined), keras.Sequential([keras.Input([3]), layers.Dense(2)])):
        report = dynops.check_function(model, target="xla", gradients=1)
        assert report.ok and not report.notes and report.function == model.name


def test_one_that_does_not_know_them_asks_for_them():
    with pytest.raises(dynops.Error, match="does not know its input shapes"):
        dynops.check_function(keras.Sequential([layers.Dense(2)]))


def test_with_gradients_it_is_traced_as_in_training():
    model = keras.Sequential([keras.Input([3]), layers.Dense(2), Labelled()])
    assert dynops.check_function(model, target="xla").ok
    assert "AsString" in [problem.op for problem in dynops.check_function(model, target="xla", gradients=1).problems]


def test_only_the_gradients_of_the_weights_count():
    def model(*parts):
        return keras.Sequential([keras.Input([4, 4, 3]), *parts])

    hue = layers.Lambda(lambda x: tf.image.adjust_hue(x, 0.1))
    assert dynops.check_function(model(hue, layers.Dense(3)), gradients=1).ok
    assert [each.op for each in dynops.check_function(model(layers.Dense(3), hue), gradients=1).problems] == [
        "AdjustHue"
    ]


@pytest.mark.thorough
def test_an_lstm_is_fit_for_tflite_only_with_a_fixed_batch_and_only_causes_are_blamed():
    model = keras.Sequential([keras.Input([6, 4]), layers.LSTM(4)])
    blamed = {problem.op for problem in dynops.check_function(model, target="tflite").problems}
    assert "TensorListReserve" in blamed and "Const" not in blamed
    report = dynops.check_function(model, np.ones([1, 6, 4], np.float32), target="tflite")
    assert report.ok and [note.kind for note in report.notes] == ["given shapes"] and "TensorList" in str(report)


def test_a_verdict_that_holds_only_for_the_given_shapes_says_so():
    summed = layers.Lambda(lambda x: tf.reduce_sum(x, 1), dtype="float16")
    model = keras.Sequential([keras.Input([None, 2], dtype="float16"), summed])
    report = dynops.check_function(model, tf.ones([1, 4, 2], tf.float16))
    assert report.ok and "only for the shapes that were given" in report.notes[0].detail


def mismatched(x):
    doubled = 2 * x
    return tf.matmul(doubled, x)  # the line


@pytest.mark.parametrize(
    "function",
    [mismatched, tf.function(mismatched, autograph=False), lambda x: layers.Lambda(mismatched, [3])(x)],
    ids=["converted", "as it is", "in a layer"],
)
def test_an_op_that_tensorflow_refuses_is_a_problem_with_its_line(function):
    (problem,) = dynops.check_function(function, tf.ones([2, 3])).problems
    assert (problem.op, problem.kind) == ("MatMul", "bad call") and "Dimensions must be equal" in problem.detail
    assert problem.locations == (f"{__file__}:{mismatched.__code__.co_firstlineno + 2}",)
    assert tf.debugging.is_traceback_filtering_enabled()


def test_any_other_error_is_raised():
    with pytest.raises(ZeroDivisionError):
        dynops.check_function(tf.function(lambda x: x + 1 // 0, autograph=False), tf.ones([]))
