"""Under install, gradients come through TensorFlow's own look-up, and the program's own win."""

import weakref

import numpy as np
import pytest
import tensorflow as tf
from derivatives import assert_derivative, gradient_of, score, spread
from helpers import assert_same, thorough, with_and_without

import dynops
from dynops import raw_ops
from dynops._core import _tf
from dynops._core.schema import registry
from dynops._repairs import gradient_states, rules

v1 = tf.compat.v1
IMAGE = spread(2, 4, 4, 3)


def normalized(x):
    return v1.nn.fused_batch_norm(x, tf.ones(3), tf.zeros(3))[0]


def hessian_times_ones(function):
    with tf.autodiff.ForwardAccumulator(IMAGE, spread(*IMAGE.shape, seed=1)) as accumulator:
        gradient = gradient_of(function)(IMAGE)
    return accumulator.jvp(gradient)


@pytest.mark.parametrize(
    "function",
    [
        normalized,
        lambda x: raw_ops.FusedBatchNormV3(x, tf.ones(3), tf.zeros(3), [], [])[:3],
        thorough(lambda x: tf.image.resize(x, [5, 3])),
        thorough(lambda x: raw_ops.AdjustSaturation(x, 0.5)),
    ],
)
def test_forward_mode_over_a_tape(installed, function):
    step, slope = 1e-3 * spread(*IMAGE.shape, seed=1), gradient_of(function)
    want = (slope(IMAGE + step) - slope(IMAGE - step)) / 2e-3
    np.testing.assert_allclose(hessian_times_ones(function), want, atol=0.02 * np.max(abs(want)))


@pytest.mark.skipif(tf.__version__ < "2.22", reason="earlier versions raise for this gradient")
def test_forward_mode_follows_install_and_uninstall():
    def tangent():
        with tf.autodiff.ForwardAccumulator(IMAGE, tf.ones_like(IMAGE)) as accumulator:
            return accumulator.jvp(tf.image.resize(IMAGE, [2, 2]), "zero").numpy()

    got, before = with_and_without(tangent)
    assert np.allclose(got, 1) and not np.any(before) and not np.any(tangent())


def test_an_input_that_is_watched_late(installed):
    scale = tf.Variable(0.1)
    with tf.GradientTape() as tape:
        total = score(tf.image.adjust_hue(IMAGE, scale))
        tape.watch(IMAGE)
    assert_same(tape.gradient(total, IMAGE), gradient_of(lambda x: raw_ops.AdjustHue(x, 0.1))(IMAGE))


def test_vectorized_map_and_a_loaded_model(tmp_path, installed):
    want = gradient_of(raw_ops.HSVToRGB)(IMAGE)
    np.testing.assert_allclose(gradient_of(lambda x: tf.vectorized_map(tf.image.hsv_to_rgb, x))(IMAGE), want, 1e-5)
    module = tf.Module()
    module.convert = tf.function(tf.image.hsv_to_rgb, [tf.TensorSpec(IMAGE.shape)])
    tf.saved_model.save(module, str(tmp_path))
    np.testing.assert_allclose(gradient_of(tf.saved_model.load(str(tmp_path)).convert)(IMAGE), want, 1e-5)


def test_a_gradient_of_zeros_is_not_none(installed):
    with tf.Graph().as_default():
        x = v1.placeholder(tf.float32, [None, 4, 4, 3])
        for function in (normalized, tf.image.hsv_to_rgb, raw_ops.HSVToRGB):
            assert tf.gradients(tf.sign(function(x)), x)[0] is not None


def sevens(operation, *upstream):
    return [7 * tf.ones(IMAGE.shape), *[None] * (len(operation.inputs or [0]) - 1)]


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("MaxPool", lambda x: tf.nn.max_pool2d(x, 2, 2, "VALID")),
        ("FusedBatchNormV3", normalized),
        ("HSVToRGB", tf.image.hsv_to_rgb),
        ("HSVToRGB", raw_ops.HSVToRGB),
        ("ResizeArea", lambda x: tf.image.resize(x, [2, 2], "area")),
        ("SegmentSumV2", lambda x: tf.raw_ops.SegmentSumV2(data=x, segment_ids=[0, 0], num_segments=1)),
    ],
)
def test_the_programs_gradient_wins(installed, monkeypatch, op, function, traced):
    monkeypatch.setitem(_tf.gradient_registry._registry, op, {"type": sevens})
    on_a_tape = tf.function(gradient_of(function), autograph=False) if traced else gradient_of(function)
    assert np.all(on_a_tape(IMAGE) == 7)
    assert np.all(gradient_of(tf.function(lambda x: function(x), autograph=False))(IMAGE) == 7)


def test_a_program_may_register_one_after_install_or_ask_for_none(installed, monkeypatch):
    monkeypatch.setattr(_tf.gradient_registry, "_registry", dict(_tf.gradient_registry._registry))
    tf.RegisterGradient("AdjustHue")(sevens)
    tf.no_gradient("AdjustSaturation")
    assert np.all(gradient_of(lambda x: tf.image.adjust_hue(x, 0.1))(IMAGE) == 7)
    assert not np.any(gradient_of(lambda x: tf.image.adjust_saturation(x, 0.1))(IMAGE))


def test_a_swapped_entry_may_call_the_one_that_it_has_looked_up(installed, monkeypatch):
    want, original = gradient_of(normalized)(IMAGE), _tf.gradient_registry.lookup("FusedBatchNormV3")

    def doubled(operation, *upstream):
        found = original(operation, *upstream)
        return 2 * found[0], *found[1:]

    monkeypatch.setitem(_tf.gradient_registry._registry, "FusedBatchNormV3", {"type": doubled})
    assert_same(gradient_of(normalized)(IMAGE), 2 * want)


def test_the_ops_for_which_tensorflow_registers_none_are_known():
    ours = [op for op in registry.listed() if rules.of(op).gradients or rules.of(op).fallback]
    assert [
        op for op in ours if gradient_states.is_the_programs(op) and registry.get(op).wrapper and "Risc" not in op
    ] == []


def test_where_tensorflows_formula_is_right_the_numbers_are_its_own():
    def loss(x):
        features = tf.nn.max_pool2d(normalized(tf.nn.conv2d(x, spread(2, 2, 3, 3), 1, "SAME")), 2, 2, "SAME")
        return tf.nn.softmax_cross_entropy_with_logits([[0.1, 0.2, 0.7]] * 2, tf.reduce_mean(features, [1, 2]))

    assert_same(*with_and_without(lambda: gradient_of(loss)(IMAGE)))


@pytest.mark.parametrize("module", [tf.raw_ops, raw_ops])
def test_a_tape_drops_the_result_of_a_convolution(installed, module):
    with tf.GradientTape() as tape:
        tape.watch(IMAGE)
        result = module.Conv2D(input=IMAGE, filter=spread(2, 2, 3, 3), strides=[1] * 4, padding="SAME")
        total, held = tf.reduce_sum(tf.nn.relu(result)), weakref.ref(result)
    del result
    assert held() is None and np.all(tape.gradient(total, IMAGE))


@pytest.mark.parametrize("clip", [-1.0, thorough(0.2), thorough(3.0)])
def test_an_lstm_in_an_old_loop(installed, clip):
    def cell(x, w):
        state = tf.zeros([1, 2])
        others = dict.fromkeys(("wci", "wcf", "wco"), state[0]) | {"cs_prev": state, "h_prev": state, "b": tf.zeros(8)}
        return tf.raw_ops.BlockLSTM(seq_len_max=np.int64(3), x=x, w=w, cell_clip=clip, **others).h

    steps, weights = spread(2, 3, 1, 3).numpy(), spread(5, 8).numpy()
    assert_derivative(lambda w: cell(steps[0], w), tf.constant(weights))
    want = gradient_of(lambda w: tf.stack([cell(x, w) for x in steps]))(tf.constant(weights))
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default(), v1.Session() as session:
            w = tf.constant(weights)
            (got,) = session.run(tf.gradients(score(tf.map_fn(lambda x: cell(x, w), steps)), w))
    finally:
        v1.enable_control_flow_v2()
    np.testing.assert_allclose(got, want, 1e-4, 1e-6)


def test_check_function_knows_whose_gradient_runs(installed):
    dynops.install(skip=["HSVToRGB"])
    report = dynops.check_function(lambda x: tf.image.hsv_to_rgb(x) + tf.image.adjust_hue(x, 0.1), IMAGE, gradients=1)
    assert [problem.op for problem in report.problems] == ["HSVToRGB"]
