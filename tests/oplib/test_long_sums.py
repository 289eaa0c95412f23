"""Long sums in half precision are worked out in float32, and rounded once."""

import random

import keras
import long_sums
import numpy as np
import pytest
import tensorflow as tf
from helpers import ONEDNN, child, python, thorough, under_install, with_and_without

import dynops
from dynops import ops, raw_ops

ROWS = np.random.default_rng(0).uniform(0.5, 1.5, (20_000, 4))
F16, BF16 = tf.float16, tf.bfloat16


def test_each_op_with_a_kernel_in_half_precision_is_surveyed_or_adds_nothing_up():
    assert long_sums.unsurveyed() == []


@pytest.mark.parametrize("size", [5, thorough(40)])
@pytest.mark.parametrize("way", ["raw_ops", "raw_ops-traced", "install", "install-traced"])
def test_a_sample_of_the_survey(way, size):
    cases = random.Random(way).sample([case for case in long_sums.CASES if case.op != "AddN"], size)
    count, wrong = long_sums.findings(cases, long_sums.WAYS[way], lengths=[10_000])
    assert wrong == [] and count >= 2 * size


@pytest.mark.thorough
def test_the_kernels_that_onednn_replaces_on_the_other_build():
    only = "^(AvgPool|Einsum|Conv2DBackprop.*|Depthwise.*)$"
    result = python(long_sums.__file__, "install", "--only", only, TF_ENABLE_ONEDNN_OPTS=str(int(not ONEDNN)))
    assert result.returncode == 0, result.stdout + result.stderr[-2000:]


def test_the_survey_finds_what_tensorflow_gets_wrong():
    cases = [case for case in long_sums.CASES if case.op == "Tile"]
    _, wrong = long_sums.findings(cases, long_sums.WAYS["tensorflow"], lengths=[10_000])
    assert [line.partition(":")[0] for line in wrong] == ["Tile, float16, the gradient of 'input'"]


def test_the_mean_of_more_numbers_than_float16_can_count_and_its_gradient(run):
    def mean_and_gradient():
        image = tf.fill([1, 256, 300, 2], tf.constant(1.5, F16))
        with tf.GradientTape() as tape:
            tape.watch(image)
            mean = ops.Mean()(image, [1, 2])
        return mean, tape.gradient(mean, image, tf.fill([1, 2], tf.constant(768, F16)))[0, 0, 0]

    mean, gradient = run(mean_and_gradient)
    assert np.all(mean == 1.5) and np.allclose(gradient, 0.01, rtol=0.002)


def test_a_call_that_was_first_made_in_float32():
    for dtype in (tf.float32, F16):
        rows, bias = tf.cast(ROWS, dtype), tf.zeros([4], dtype)
        np.testing.assert_allclose(raw_ops.Sum(input=rows, axis=0), ROWS.sum(0), rtol=0.001)
        raw_ops.AddV2(x=rows, y=bias)
        with tf.GradientTape() as tape:
            tape.watch(bias)
            shifted = raw_ops.AddV2(x=rows, y=bias)
        assert tape.gradient(shifted, bias).numpy().tolist() == [20_000] * 4


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
@pytest.mark.parametrize("mode", [lambda f: f, tf.function], ids=["eager", "traced"])
def test_mixed_precision_trains_a_bias(installed, policy, mode):
    layer = keras.layers.Dense(4, dtype=policy)
    layer.build([None, 4])

    def gradient(rows):
        with tf.GradientTape() as tape:
            total = tf.reduce_sum(tf.cast(layer(rows), tf.float32))
        return tape.gradient(total, layer.bias)

    np.testing.assert_allclose(mode(gradient)(tf.constant(ROWS, tf.float32)), [20_000] * 4, rtol=0.004)


def pinned_to_a_gpu(x):
    with tf.device("GPU:0"):
        return tf.cumsum(x)


HEALTHY = {
    "a short axis": (lambda x: tf.reduce_mean(x, 1), [None, 8], F16),
    "few elements": (lambda x: tf.reduce_sum(x, tf.rank(x) - 2), [4, 4], F16),
    "float32": (lambda x: tf.reduce_mean(x, 0), [None, None], tf.float32),
    "the last axis": (lambda x: tf.reduce_sum(x, -1), [None, None], F16),
    "a kernel that adds in float32": (lambda x: tf.reduce_mean(x, 0), [None, 4], BF16),
    "a softmax": (tf.nn.softmax, [None, None], F16),
    "a product of matrices": (lambda x: tf.einsum("ij,ik->jk", x, x), [None, 4], F16),
    "a small window": (lambda x: tf.nn.avg_pool2d(x, 3, 2, "SAME"), [None, None, None, 3], F16),
    "indices that differ": (lambda x: tf.scatter_nd(np.arange(99)[:, None], x, [200]), [99], BF16),
    "a GPU": (pinned_to_a_gpu, [None], F16),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_node_stays_as_it_is(name):
    function, shape, dtype = HEALTHY[name]

    def traced():
        return tf.function(lambda x: function(x), autograph=False).get_concrete_function(tf.TensorSpec(shape, dtype))

    got, want = with_and_without(lambda: [node.node_def for node in traced().graph.get_operations()])
    assert got == want
    assert dynops.check_function(tf.function(function, autograph=False), tf.TensorSpec(shape, dtype)).ok


def test_a_builder_leaves_a_node_on_a_gpu_alone():
    with tf.Graph().as_default():
        x = tf.compat.v1.placeholder(F16, [None])
        with tf.device("GPU:0"):
            assert raw_ops.Cumsum(x=x, axis=0).op.type == "Cumsum"
        assert raw_ops.Cumsum(x=x, axis=0).op.type != "Cumsum"


def segment_sum(x):
    return tf.math.unsorted_segment_sum(x, tf.zeros_like(x[:, 0], tf.int32), 1)[0]


def sum_that_only_xla_has(x):
    return tf.raw_ops.SegmentSumV2(data=x, segment_ids=tf.zeros_like(x[:, 0], tf.int32), num_segments=1)[0]


def test_under_xla_only_its_own_wrong_kernels_are_mended(installed):
    rows, right = tf.cast(ROWS, F16), (lambda x: tf.reduce_sum(x, 0))
    for function, has_casts in ((right, False), (segment_sum, True), (sum_that_only_xla_has, True)):
        compiled = tf.function(function, jit_compile=True).get_concrete_function(rows)
        np.testing.assert_allclose(compiled(rows), ROWS.sum(0), rtol=0.001)
        assert any(node.type == "Cast" for node in compiled.graph.get_operations()) == has_casts


@pytest.mark.parametrize("half", [F16, tf.bfloat16])
def test_the_gradient_of_a_bilinear_resize_is_mended_under_xla_alone(half, installed):
    images, upstream = tf.zeros([1, 2, 2, 1], half), tf.reshape(tf.range(16.0), [1, 4, 4, 1])

    def gradient(images, upstream):
        with tf.GradientTape() as tape:
            tape.watch(images)
            larger = tf.image.resize(images, [4, 4])
        return tape.gradient(larger, images, upstream)

    want = gradient(tf.cast(images, tf.float32), upstream)
    for is_compiled in (False, True):
        traced = tf.function(gradient, jit_compile=is_compiled).get_concrete_function(images, upstream)
        np.testing.assert_allclose(tf.cast(traced(images, upstream), tf.float32), want, rtol=0.01)
        (backward,) = dynops.find(traced.graph, "ResizeBilinearGrad")
        assert backward.op.get_attr("T") == (tf.float32 if is_compiled else half)


@pytest.mark.parametrize(
    ("function", "is_compiled"),
    [(lambda x: tf.reduce_sum(x, 0), False), (segment_sum, False), (segment_sum, True), (sum_that_only_xla_has, True)],
)
def test_it_is_reported_and_upgraded_for_any_length(function, is_compiled, tmp_path):
    spec, holder = tf.TensorSpec([None, 4], F16), tf.Module()
    holder.function = tf.function(function, [spec], jit_compile=is_compiled)
    tf.saved_model.save(holder, str(tmp_path / "old"))
    for report in (dynops.check_function(holder.function, spec), dynops.check_model(tmp_path / "old")):
        assert [problem.kind for problem in report.problems] == ["long sum"]
    dynops.upgrade_model(tmp_path / "old", tmp_path / "new")
    assert dynops.check_model(tmp_path / "new").ok
    old, new = (tf.saved_model.load(str(tmp_path / name)) for name in ("old", "new"))
    assert np.all(old.function(tf.cast(ROWS, F16)) < 5000)
    np.testing.assert_allclose(new.function(tf.cast(ROWS, F16)), ROWS.sum(0), rtol=0.001)
    with under_install():
        assert dynops.check_function(tf.function(function, jit_compile=is_compiled), spec).ok


@pytest.mark.skipif(tf.__version__ < "2.22", reason="an earlier oneDNN dies of this call in float32 too")
def test_a_wide_depthwise_filter_on_few_channels_ends():
    def program():
        import signal

        import tensorflow as tf

        from dynops import raw_ops

        signal.alarm(120)
        image, taps = tf.ones([1, 40, 40, 4], tf.bfloat16), tf.ones([3, 15, 4, 1], tf.bfloat16)
        print(int(tf.reduce_max(raw_ops.DepthwiseConv2dNative(image, taps, [1, 1, 1, 1], "SAME"))))

    assert child(program) == "45\n"
