"""Layouts, groups, dilations and half precision, whatever kernels this CPU has. XLA and float32 are the oracles."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from derivatives import gradient_of, spread
from helpers import ROOT, child, python, thorough
from tools.models.making import V1, V2, X, assert_stops_as_said, outputs, save

import dynops
from dynops import ops, raw_ops
from dynops._oplib.builds import ONEDNN

FIRST, SOLID = {"data_format": "NCHW"}, {"data_format": "NCDHW"}
SAME, POOL = (
    {"strides": [1] * 4, "padding": "SAME"},
    {"ksize": [1, 1, 2, 3], "strides": [1, 1, 2, 1], "padding": "SAME"},
)
IMAGES = spread(2, 4, 5, 6)
CALLS = [  # the op, its attrs, and its inputs by name
    ("Conv2D", SAME | FIRST, {"input": IMAGES, "filter": spread(2, 2, 2, 6)}),
    ("Conv2D", SAME | {"dilations": [1, 2, 1, 1]}, {"input": IMAGES, "filter": spread(2, 2, 3, 4)}),
    (
        "DepthwiseConv2dNative",
        SAME | FIRST | {"dilations": [1, 1, 2, 3]},
        {"input": IMAGES, "filter": spread(2, 2, 4, 2)},
    ),
    (
        "Conv2D",
        SAME | FIRST | {"dilations": [1, 1, 2, 2], "padding": "EXPLICIT", "explicit_paddings": [0] * 4 + [1, 0, 0, 2]},
        {"input": IMAGES, "filter": spread(2, 2, 4, 3)},
    ),
    ("MaxPool", POOL | FIRST, {"input": IMAGES}),
    ("AvgPool", POOL | FIRST, {"value": IMAGES}),
    ("DepthToSpace", {"block_size": 2} | FIRST, {"input": IMAGES}),
    (
        "Conv3D",
        {"strides": [1] * 5, "padding": "VALID", "dilations": [1, 1, 1, 2, 2]} | SOLID,
        {"input": spread(1, 4, 3, 4, 5), "filter": spread(2, 2, 2, 2, 2)},
    ),
]


def with_gradients(module, op, attrs, inputs):
    def call(name, x):
        return getattr(module, op)(**attrs, **inputs | {name: x})

    results = [gradient_of(functools.partial(call, name))(x) for name, x in inputs.items()]
    return [getattr(module, op)(**attrs, **inputs), *results]


def assert_all_agree_with_xla(dtype, traced):
    for op, attrs, inputs in CALLS:
        ours, theirs = (functools.partial(with_gradients, module, op, attrs) for module in (raw_ops, tf.raw_ops))
        given = {name: tf.cast(x, dtype) for name, x in inputs.items()}
        want = tf.function(theirs, jit_compile=True, autograph=False)(inputs)
        for got, wanted in zip((tf.function(ours, autograph=False) if traced else ours)(given), want, strict=True):
            assert got.dtype == dtype
            np.testing.assert_allclose(got, wanted, 1e-4, 1e-5, err_msg=op)


def test_layouts_groups_and_dilations():
    assert_all_agree_with_xla(tf.float32, traced=False)


@pytest.mark.thorough
@pytest.mark.parametrize("onednn", [ONEDNN, not ONEDNN])
def test_the_same_in_graphs_in_float64_and_on_the_other_build(onednn):
    def program():
        from repairs.test_any_cpu import assert_all_agree_with_xla, tf

        for dtype, traced in ((tf.float32, False), (tf.float32, True), (tf.float64, True)):
            assert_all_agree_with_xla(dtype, traced)

    child(program, onednn=onednn)


@pytest.mark.thorough
def test_the_two_builds_agree_on_a_sample_of_slips():
    done = python(ROOT / "tests" / "builds.py", "--slips", 4, "--only", "Conv|Pool")
    assert done.returncode == 0 and done.stdout.endswith(" 0 differences\n"), done.stdout + done.stderr[-1000:]


def test_the_kernel_runs_where_it_is_right():
    def types(**attrs):
        with dynops.Scope().graph.as_default() as graph:
            ops.Conv2D(**SAME, **attrs)(tf.ones([1, 4, 4, 4]), tf.ones([2, 2, 4, 1]))
        return {node.type for node in graph.get_operations()}

    assert "Conv2D" in types(dilations=[1, 2, 2, 1])
    assert ("Conv2D" in types(**FIRST)) == ONEDNN


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_half_precision_runs_through_float32(dtype, run):
    def calls():
        x = tf.constant([0.25, 0.5], dtype)
        return raw_ops.Erfinv(x=x), gradient_of(ops.Erfinv())(x)

    wide = tf.constant([0.25, 0.5])
    for got, want in zip(run(calls), (tf.math.erfinv(wide), gradient_of(tf.math.erfinv)(wide)), strict=True):
        assert got.dtype == dtype.as_numpy_dtype
        np.testing.assert_allclose(np.asarray(got, np.float32), want, 0.02)


def test_also_after_a_call_that_left_its_dtype_to_the_runtime():
    def program():
        import tensorflow as tf

        from dynops import raw_ops

        for dtype in (tf.float32, tf.float16, tf.float64, tf.float16):
            got = raw_ops.Ndtri(x=tf.constant(0.25, dtype))
            assert got.dtype == dtype and abs(float(got) + 0.6745) < 1e-3

    child(program)


def test_an_upgrade_widens_too(tmp_path):
    def inverse(x, dtype=tf.float16):
        return tf.cast(tf.raw_ops.Erfinv(x=tf.cast(x / 4, dtype)), tf.float32)

    report = dynops.check_model(save(tmp_path / "old", inverse))
    assert [(problem.kind, problem.repairable) for problem in report.problems] == [("no kernel", True)]
    assert_stops_as_said(report, tmp_path / "old")
    dynops.upgrade_model(tmp_path / "old", tmp_path / "new")
    for loader in (V1, V2):
        np.testing.assert_allclose(outputs(tmp_path / "new")[loader], inverse(X, tf.float32), 1e-3)


@pytest.mark.parametrize(
    ("interpolation", "fill_mode"),
    [("BILINEAR", "CONSTANT"), ("NEAREST", "REFLECT"), thorough("BILINEAR", "WRAP"), thorough("BILINEAR", "NEAREST")],
)
def test_a_warp_under_xla(interpolation, fill_mode):
    warp = ops.ImageProjectiveTransformV3(interpolation=interpolation, fill_mode=fill_mode)
    transforms = [[1.71, 0.33, -7.2, -0.42, 2.93, -4.3, 0.01, 0.02], [1, 0, 0.3, 0, 1, 9.6, 0, 0]]
    compiled = tf.function(lambda x: warp(x, transforms, [7, 9], 0.25), jit_compile=True, autograph=False)
    np.testing.assert_allclose(compiled(IMAGES), warp(IMAGES, transforms, [7, 9], 0.25), 1e-4, 1e-5)


def test_a_users_fallback_serves_under_xla_and_as_the_gradient():
    """The kernel still gives the value wherever it can run."""

    def program():
        import numpy as np
        import tensorflow as tf

        import dynops

        dynops.fallback("Dawsn")(lambda x: 2 * x)
        x = tf.constant([0.5, 1.0])
        assert tf.function(dynops.ops.Dawsn(), jit_compile=True)(x).numpy().tolist() == [1, 2]
        np.testing.assert_array_equal(dynops.ops.Dawsn()(x), tf.math.special.dawsn(x))

        dynops.fallback("Rint")(lambda x: 3 * x)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = dynops.ops.Rint()(x)
        assert (y.numpy().tolist(), tape.gradient(y, x).numpy().tolist()) == ([0, 1], [3, 3])

    child(program)
