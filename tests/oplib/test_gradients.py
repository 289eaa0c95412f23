"""Gradients that dynops mends or supplies are derivatives. The survey tries all of them; these are one of each kind."""

import random

import numpy as np
import pytest
import tensorflow as tf
from derivatives import assert_derivative, gradient_of, spread
from helpers import ROOT, child, python, thorough

import dynops
from dynops import ops, raw_ops
from dynops._core.schema import records, registry
from dynops._repairs import gradient_states, rules

IMAGE, TAPS = spread(1, 5, 6, 2), spread(2, 2, 2, 2, seed=1)
PLACES, SHAPE = tf.constant([[0, 0], [0, 2], [1, 1]], tf.int64), tf.constant([2, 3], tf.int64)
WINDOW = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
FIRST = {"ksize": [1, 1, 2, 2], "strides": [1, 1, 2, 2], "padding": "SAME", "data_format": "NCHW"}


def depthwise(x, taps=TAPS, strides=(1, 1), rates=(2, 2)):
    attrs = {"strides": [1, *strides, 1], "dilations": [1, *rates, 1], "padding": "SAME"}
    return raw_ops.DepthwiseConv2dNative(input=x, filter=taps, **attrs)


def warp(image=IMAGE, shift=(0.3, 0.6), fill_mode="CONSTANT"):
    transform = tf.concat([[0.9, 0.13], shift[:1], [-0.11, 1.1], shift[1:], [0.01, 0.02]], 0)[None]
    return ops.ImageProjectiveTransformV3(interpolation="BILINEAR", fill_mode=fill_mode)(image, transform, [4, 4], 0.5)


def lstm(x=None, peephole=(0.3, -0.2), **attrs):
    x, state = spread(3, 1, 2) if x is None else x, tf.fill([1, 2], 0.2)
    return ops.BlockLSTM(**attrs)(2, x, state, state, spread(4, 8), [0.1, 0.2], peephole, [0.4, 0.1], tf.zeros(8))


def normalized(x=IMAGE, variance=(1.0, 2.0), **attrs):
    return ops.FusedBatchNormV3(**attrs)(x, [1.0, 2.0], [0.0, 1.0], [0.3, 0.4], variance)[:3]


def doubling(x):
    return ops.While(cond=lambda i, v: i < 3, body=lambda i, v: [i + 1, tf.sin(v) * 2])([0, x])[1]


CASES = {  # the function, where it is taken, and the order
    "dilated depthwise": (depthwise, IMAGE, 1),
    "dilated depthwise, filter": (lambda taps: depthwise(IMAGE, taps), TAPS, 2),
    "uneven depthwise": (lambda x: depthwise(x, strides=(1, 2), rates=(1, 1)), IMAGE, 1),
    "channels first": (lambda x: ops.MaxPool(**FIRST)(x), IMAGE, 2),
    "bilinear": (lambda x: ops.ResizeBilinear(half_pixel_centers=True)(x, [7, 4]), IMAGE, 2),
    "area": (lambda x: ops.ResizeArea(align_corners=True)(x, [3, 4]), IMAGE, 1),
    "warp": (warp, IMAGE, 1),
    "warp, transform": (lambda shift: warp(shift=shift, fill_mode="REFLECT"), tf.constant([0.33, 0.61]), 1),
    "hue": (lambda x: ops.AdjustHue()(x, 0.1), spread(2, 2, 3), 1),
    "batch statistics": (normalized, IMAGE, 1),
    "moving variance": (lambda v: normalized(variance=v, is_training=False), tf.constant([1.0, 2.0]), 1),
    "band": (lambda x: ops.MatrixDiagV2()(tf.ensure_shape(x, [2, 3]), [0, 1], -1, -1, 0.5), spread(2, 3), 1),
    "lu": (lambda x: ops.Lu()(x), spread(3, 3), 1),
    "logarithm": (lambda x: ops.MatrixLogarithm()(tf.cast(x + 2 * tf.eye(3), tf.complex64)), spread(3, 3), 1),
    "cropped rfft": (lambda x: raw_ops.RFFT3D(input=x, fft_length=[2, 2, 3]), spread(3, 2, 4), 1),
    "sparse concat": (lambda v: raw_ops.SparseConcat([PLACES] * 2, [v, v * v], [SHAPE] * 2, 1), spread(3), 1),
    "sparse add": (lambda v: ops.SparseAdd()(PLACES, v, SHAPE, PLACES[:2], [1.0, 2.0], SHAPE, 0.0), spread(3), 2),
    "labels": (lambda y: ops.SoftmaxCrossEntropyWithLogits()(spread(2, 3), y), spread(2, 3, seed=1), 1),
    "over channels": (lambda x: ops.MaxPool(ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID")(x), IMAGE, 1),
    "colours": (lambda c: ops.DrawBoundingBoxesV2()(spread(1, 5, 5, 3), [[[0.2, 0.2, 0.8, 0.9]]], c), spread(2, 4), 1),
    "top k": (lambda x: ops.TopKV2(index_type=tf.int64)(x, 2), spread(2, 4), 1),
    "if": (lambda x: ops.If(then_branch=lambda v: v * v, else_branch=tf.sin)(0, [x]), spread(2), 2),
    "case": (lambda x: ops.Case(branches=[tf.sin, tf.cos, tf.exp])(1, [x]), spread(2), 1),
    "while": (doubling, spread(2), 1),
}
SLOW_TO_TRACE = {
    "clipped lstm": (lambda x: lstm(x, cell_clip=0.5), spread(3, 1, 2), 1),
    "peephole": (lambda w: lstm(peephole=w, use_peephole=True), tf.constant([0.3, -0.2]), 1),
    "fractional": (
        lambda x: ops.FractionalMaxPool(pooling_ratio=[1, 1.5, 1.5, 1], seed=1, deterministic=True)(x),
        IMAGE,
        2,
    ),
    "crop": (lambda boxes: ops.CropAndResize()(IMAGE, boxes, [0], [3, 3]), tf.constant([[0.11, 0.23, 0.83, 0.71]]), 2),
    "while, twice": (doubling, spread(2), 2),
}


@pytest.mark.parametrize("traced", [False, thorough(True)])
@pytest.mark.parametrize("name", [*CASES, *map(thorough, SLOW_TO_TRACE)])
def test_on_a_tape(name, traced):
    assert_derivative(*(CASES | SLOW_TO_TRACE)[name], traced)


@pytest.mark.parametrize("name", ["dilated depthwise", "bilinear", "batch statistics", "while"])
def test_of_a_whole_function(name):
    function, x, order = CASES[name]
    assert_derivative(tf.function(function, autograph=False), x, order)


def test_in_a_session():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.constant([[0.1, 0.5, 0.7]])
        (got,) = session.run(tf.gradients(ops.HSVToRGB()(x), x))
    _, (want,) = tf.test.compute_gradient(
        lambda x: tf.reduce_sum(tf.image.hsv_to_rgb(x)), [tf.constant([[0.1, 0.5, 0.7]])]
    )
    np.testing.assert_allclose(got, want, 1e-2)


def test_in_forward_mode():
    with tf.autodiff.ForwardAccumulator(IMAGE, tf.ones_like(IMAGE)) as accumulator:
        y = ops.ResizeArea()(IMAGE, [2, 2])
    np.testing.assert_allclose(accumulator.jvp(y), np.ones(y.shape), 1e-5)


def test_under_xla():
    """It has no kernel for the backward op."""
    take = gradient_of(lambda x: ops.ResizeNearestNeighbor(half_pixel_centers=True)(x, [7, 4]))
    np.testing.assert_allclose(tf.function(take, jit_compile=True, autograph=False)(IMAGE), take(IMAGE), 1e-5)


def test_one_that_cannot_be_given_raises():
    with pytest.raises(LookupError, match=r"RandomShuffle has no gradient for 'value'.*StatelessShuffle"):
        gradient_of(ops.RandomShuffle())(spread(4))
    with pytest.raises(LookupError, match="BoostedTreesMakeQuantileSummaries"):
        gradient_of(lambda x: ops.BoostedTreesMakeQuantileSummaries()([x], [1.0], 0.1))(spread(4))


def test_a_loop_with_effects_runs_once():
    steps = tf.Variable(0)

    def body(i, v, handle):
        raw_ops.AssignAddVariableOp(handle, 1)
        return [i + 1, v * v, handle]

    take = gradient_of(lambda x: ops.While(cond=lambda i, v, _: i < 2, body=body)([0, x, steps.handle])[1])
    assert np.all(take(spread(2))) and int(steps) == 2
    with pytest.raises(LookupError, match="stateful"):
        tf.function(take, autograph=False)(spread(2))


def test_the_node_is_the_native_one_and_a_saved_model_needs_no_dynops(tmp_path):
    module = tf.Module()
    module.serve = tf.function(lambda x: ops.AdjustHue()(x, 0.25), [tf.TensorSpec([1, 1, 3])])
    assert len(dynops.find(module.serve.get_concrete_function(), "AdjustHue")) == 1
    tf.saved_model.save(module, str(tmp_path))

    def program():
        import sys

        import numpy as np
        import tensorflow as tf

        sys.modules["dynops"] = None
        x = tf.constant([[[0.2, 0.5, 0.9]]])
        np.testing.assert_allclose(tf.saved_model.load(sys.argv[1]).serve(x), tf.image.adjust_hue(x, 0.25))

    child(program, tmp_path)


def supplied():
    """The ops that have a gradient only through dynops."""
    specs = (registry.get(op) for op in sorted(registry.listed()) if rules.of(op).gradients)
    lacking = (spec for spec in specs if gradient_states.of_kernel(spec) != gradient_states.REGISTERED)
    return [spec.name for spec in lacking if gradient_states.state(spec) == gradient_states.REGISTERED]


def test_each_op_that_gains_one_has_an_example_for_the_survey():
    assert len(supplied()) > 70 and [op for op in supplied() if not records.docs(op).examples] == []


@pytest.mark.thorough
def test_a_seeded_sample_of_those():
    chosen = random.Random(0).sample([op for op in supplied() if "LSTM" not in op], 16)
    done = python(ROOT / "tests" / "survey.py", "--workers", 1, "--slips", 0, "--only", f"^({'|'.join(chosen)})$")
    assert done.returncode == 0 and done.stdout.startswith("16 ops"), done.stdout + done.stderr[-1000:]


def test_a_variable_that_a_loop_hands_on():
    weight = tf.Variable(2.0)

    def body(i, v, handle):
        return [i + 1, v * raw_ops.ReadVariableOp(handle, tf.float32), handle]

    with tf.GradientTape() as tape:
        tape.watch(weight)
        cube = ops.While(cond=lambda i, *_: i < 3, body=body)([0, 1.0, weight.handle])[1]
    assert (float(cube), float(tape.gradient(cube, weight))) == (8, 12)


def test_a_gather_by_batch_from_a_variable():
    table = tf.Variable(spread(2, 3, 2))
    with tf.GradientTape() as tape:
        rows = ops.ResourceGather(batch_dims=1)(table, [[2, 2], [0, 1]])
    assert tf.convert_to_tensor(tape.gradient(rows, table))[..., 0].numpy().tolist() == [[0, 0, 2], [1, 1, 0]]


def test_a_function_that_is_known_only_by_its_name():
    def chosen(x):
        branch = tf.function(tf.sin, autograph=False).get_concrete_function(x)
        branch.add_to_graph()
        return raw_ops.StatelessIf(True, [x], [tf.float32], branch.name, branch.name)[0]

    with tf.GradientTape() as tape:
        tape.watch(x := spread(2))
        np.testing.assert_array_equal(chosen(x), tf.sin(x))


@pytest.mark.parametrize("shape", [(50, 7), (7, 50)])
def test_that_of_the_stable_least_squares_is_stable(shape):
    powers = np.vander(np.linspace(0, 1, 50), 7).astype("f")
    matrix = powers if shape[0] > shape[1] else powers.T
    with tf.GradientTape() as tape:
        tape.watch(rhs := tf.ones([shape[0], 1]))
        first = raw_ops.MatrixSolveLs(matrix, rhs, 0.0, fast=False)[0, 0]
    want = np.linalg.pinv(matrix.astype("d"))[0]
    np.testing.assert_allclose(tape.gradient(first, rhs)[:, 0], want, atol=0.005 * abs(want).max())


@pytest.mark.parametrize("shape", [(2, 4, 2), (3, 3), (2, 4)])
def test_least_squares_of_any_shape(shape):
    matrix, rhs = spread(*shape) + tf.eye(*shape[-2:]), spread(*shape[:-1], 2, seed=1)
    assert_derivative(lambda x: raw_ops.MatrixSolveLs(x, rhs, 0.0, fast=False), matrix, 2)
    assert_derivative(lambda l2: raw_ops.MatrixSolveLs(matrix, rhs, l2), tf.constant(0.5, tf.float64))


@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
@pytest.mark.parametrize("name", ["mean", "variance", "scale"])
def test_a_mixed_second_gradient_of_a_batch_norm_in_inference(name, data_format):
    given = {"scale": [1.0, 2.0], "offset": [0.0, 1.0], "mean": [0.3, 0.4], "variance": [1.0, 2.0]}

    def slope(statistic):
        norm = ops.FusedBatchNormV3(is_training=False, data_format=data_format)
        return gradient_of(lambda x: norm(x=x, **given | {name: statistic}).y)(spread(1, 2, 3, 2))

    assert_derivative(slope, tf.constant(given[name]))


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(("before", "after"), [((7, 3), (3, 8)), ((2, 9), (5, 2)), ((4, 4), (1, 4))])
def test_that_of_the_area_resize_is_its_transpose(before, after, align_corners):
    def resized(x):
        return raw_ops.ResizeArea(x, after, align_corners)

    count, upstream = np.prod(before), spread(1, *after, 1)
    with tf.GradientTape() as tape:
        tape.watch(image := tf.ones([1, *before, 1]))
        result = resized(image)
    want = tf.reduce_sum(resized(tf.reshape(tf.eye(count), [count, *before, 1])) * upstream, [1, 2, 3])
    np.testing.assert_allclose(tf.reshape(tape.gradient(result, image, upstream), [-1]), want, atol=1e-5)


def test_it_takes_memory_in_proportion_to_the_image():
    """A matrix of pixels by pixels would have 160 GB."""

    def program():
        import numpy as np
        import tensorflow as tf

        from dynops import raw_ops

        with tf.GradientTape() as tape:
            tape.watch(image := tf.ones([1, 4, 200_000, 1]))
            result = raw_ops.ResizeArea(image, [2, 50_000])
        np.testing.assert_allclose(tape.gradient(result, image), np.full(image.shape, 1 / 8), 1e-5)

    child(program)
