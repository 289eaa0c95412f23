"""`check_function` names every op that is in the way, with the line that made it."""

import inspect
import re

import keras
import pytest
import tensorflow as tf
from helpers import thorough

import dynops

IMAGES, VECTOR = tf.TensorSpec([1, 4, 4, 3]), tf.TensorSpec([3])


def line(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(at for at, each in enumerate(lines) if text in each)


def found(faults):
    def lines(fault):
        return {int(number) for place in fault.locations for number in re.findall(rf"{__file__}:(\d+)", place)}

    return {(fault.op, fault.kind, fault.repairable): lines(fault) for fault in faults}


def check(function, *inputs, **options):
    return found(dynops.check_function(function, *inputs, **options).problems)


@tf.function
def inner(x):
    return tf.math.special.dawsn(x)


def nested(x):
    for _ in tf.range(2):
        if tf.reduce_sum(x) > 0:  # noqa: SIM108  (each branch needs its line)
            x = inner(x)
        else:
            x = tf.math.special.expint(x)
    return x + tf.math.special.spence(2.0)  # which is folded


def test_in_nested_functions_and_loops():
    assert check(nested, VECTOR, target="xla") == {
        ("Dawsn", "no XLA kernel", False): {line(inner, "dawsn")},
        ("Expint", "no XLA kernel", False): {line(nested, "expint")},
    }
    assert check(nested, VECTOR, gradients=2) == {}
    assert len(check(tf.function(nested, jit_compile=True), VECTOR)) == 2


def penalized(x):
    y = tf.image.resize(x, [6, 6])
    y = tf.image.adjust_hue(y, 0.1)
    return tf.image.hsv_to_rgb(y) ** 2


def test_gradients_that_raise_or_are_none_all_at_once():
    first = {
        ("AdjustHue", "no gradient", True): {line(penalized, "adjust_hue")},
        ("HSVToRGB", "no gradient", True): {line(penalized, "hsv_to_rgb")},
    }
    second = {("ResizeBilinearGrad", "no gradient", True): {line(penalized, "resize")}}
    assert [check(penalized, IMAGES, gradients=order) for order in range(3)] == [{}, first, first | second]


def test_install_is_the_way_out():
    def upsampled(x):
        return tf.image.resize(penalized(x)[..., :1], [8, 8], "nearest")

    def problems():
        return [check(upsampled, IMAGES, gradients=1, target=target) for target in ("cpu", "xla")]

    assert ("ResizeNearestNeighborGrad", "no XLA kernel", True) in problems()[1]
    dynops.install()
    try:
        assert problems() == [{}, {}]
    finally:
        dynops.uninstall()


def test_a_step_that_takes_its_own_gradient():
    def step(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.image.resize(x, [8, 8], "nearest") ** 2
        return tape.gradient(y, x)

    assert check(step, IMAGES, target="xla") == {
        ("ResizeNearestNeighborGrad", "no XLA kernel", True): {line(step, "nearest")}
    }


def test_a_gradient_that_is_wrong():
    def warped(x):
        return tf.raw_ops.ImageProjectiveTransformV2(
            images=x, transforms=[[2.0, 0, 0, 0, 1, 0, 0, 0]], output_shape=[2, 2], interpolation="BILINEAR"
        )

    assert list(check(warped, IMAGES, gradients=1)) == [("ImageProjectiveTransformV2", "wrong gradient", True)]


@tf.custom_gradient
def straight_through(x):
    return tf.round(x), lambda upstream: upstream


@pytest.mark.parametrize(
    ("function", "problems", "notes"),
    [
        (lambda x: tf.cast(tf.argmax(x), tf.float32), ["ArgMax"], []),
        (lambda x: tf.function(tf.floor)(x) * 2, ["Floor"], []),
        (lambda x: x - tf.round(x), [], ["Round"]),
        (lambda x: tf.where(x > 0, x, tf.zeros_like(x)) / tf.cast(tf.size(x), tf.float32), [], []),
        (lambda x: tf.stop_gradient(tf.round(x)), [], []),
        (straight_through, [], []),
    ],
)
def test_where_a_gradient_stops(function, problems, notes):
    report = dynops.check_function(function, VECTOR, gradients=1)
    assert ([each.op for each in report.problems], [each.op for each in report.notes]) == (problems, notes)


def test_a_variable_that_gets_none():
    weight, frozen = tf.Variable(1.0), tf.Variable(1.0, trainable=False)
    assert list(check(lambda x: x * tf.round(weight), VECTOR, gradients=1)) == [("Round", "gradient stops", False)]
    assert check(lambda x: x * tf.round(frozen) * weight, VECTOR, gradients=1) == {}


def test_the_function_is_left_as_it_is():
    hue, count = tf.function(lambda x: tf.image.adjust_hue(x, 0.1)), tf.Variable(0.0)
    assert len(check(lambda x: hue(x) + count.assign_add(1.0), IMAGES, gradients=1)) == 1 and float(count) == 0
    with pytest.raises(LookupError), tf.GradientTape() as tape:
        tape.watch(x := tf.ones(IMAGES.shape))
        tape.gradient(hue(x), x)


def test_on_a_cpu():
    def unfit(x):
        tf.debugging.assert_rank(tf.sparse.cross([tf.SparseTensor([[0, 0]], ["a"], [2, 1])]).values, 1)
        y = tf.nn.depth_to_space(tf.transpose(x, [0, 1, 3, 2]), 2, data_format="NCHW")
        y = tf.raw_ops.MaxPool(input=y, ksize=[1] * 4, strides=[1, 1, 1, 2], padding="SAME")
        return tf.math.erfinv(tf.cast(y, tf.float16)), tf.matmul(*[tf.cast(x, tf.uint8)] * 2, transpose_a=True)

    assert {key[::2] for key in check(unfit, IMAGES)} == {
        ("DepthToSpace", True),
        ("MaxPool", False),
        ("Erfinv", True),
        ("BatchMatMulV2", False),
    }


@pytest.mark.parametrize("target", ["cpu", thorough("xla")])
def test_a_sound_keras_model_and_an_unsound_layer(target):
    layers = keras.layers
    stack = [layers.Conv2D(2, 2), layers.BatchNormalization(), layers.MaxPool2D(), layers.Reshape([1, 2])]
    model = keras.Sequential([keras.Input([4, 4, 3]), *stack, layers.LSTM(2), layers.Dense(2, "softmax")])
    report = dynops.check_function(model, IMAGES, target=target, gradients=1)
    assert report.ok and not report.notes, report
    model = keras.Sequential([model, layers.Lambda(tf.round, output_shape=(2,), name="coarse")])
    (problem,) = dynops.check_function(model, IMAGES, target=target, gradients=1).problems
    assert problem.op == "Round" and "layer coarse" in problem.locations[0]


def test_vectorized_map_needs_no_converter_for_what_is_the_same_in_each_example():
    def crop(images):
        return tf.image.crop_and_resize(images, [[0.0, 0, 1, 1]], [0], [4, 4])

    assert list(check(crop, IMAGES, target="vectorized_map")) == [("CropAndResize", "not vectorized", False)]
    assert check(lambda x: nested(x + crop(tf.ones([1, 2, 2, 3]))), IMAGES, target="vectorized_map") == {}


@pytest.mark.thorough
def test_tflite():
    def two(x):
        y = tf.image.resize(x * weight, [8, 8], "bicubic")
        return tf.image.resize(tf.math.special.dawsn(y), [3, 3])

    weight = tf.Variable(2.0)
    assert check(two, IMAGES, target="tflite") == {
        ("ResizeBicubic", "no TFLite op", False): {line(two, "bicubic")},
        ("Dawsn", "no TFLite op", False): {line(two, "dawsn")},
    }
    backward = check(lambda x: tf.image.resize(x, [3, 3]) ** 2, IMAGES, target="tflite", gradients=1)
    assert list(backward) == [("ResizeBilinearGrad", "no TFLite op", False)]


@pytest.mark.thorough
@pytest.mark.parametrize(("target", "count"), [("xla", 30), ("vectorized_map", 30)])
def test_a_seeded_sample_of_the_verdicts(target, count):
    from tools.programs.verdicts import compared

    verdicts = compared(target, count)
    assert verdicts[False, False] and len(verdicts[True, True] + verdicts[False, False]) >= 0.85 * count, verdicts


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((3,), {}, "takes a function"),
        ((abs,), {"target": "XLA"}, "Did you mean 'xla'"),
        ((abs,), {"gradients": 9}, "order"),
    ],
)
def test_bad_arguments(arguments, options, words):
    with pytest.raises(dynops.Error, match=words):
        dynops.check_function(*arguments, **options)
