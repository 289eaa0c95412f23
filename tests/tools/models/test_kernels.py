"""Convolutions and layouts that CPU kernels do not take. XLA, which takes them all, is the oracle."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from helpers import child
from tools.models.making import VECTOR, save, v1

import dynops
from dynops import check_model, upgrade_model
from dynops._core.schema import kernels, registry
from dynops._oplib.layouts import Transposing
from dynops._repairs import rules

raw = tf.raw_ops
FAMILIES = {
    "Conv2D": (2, raw.Conv2D, raw.Conv2DBackpropInput, raw.Conv2DBackpropFilter),
    "Conv3D": (3, raw.Conv3D, raw.Conv3DBackpropInputV2, raw.Conv3DBackpropFilterV2),
    "Depthwise": (
        2,
        raw.DepthwiseConv2dNative,
        *(getattr(raw, f"DepthwiseConv2dNativeBackprop{side}") for side in ("Input", "Filter")),
    ),
}


def noise(*shape):
    return np.random.default_rng(sum(shape)).uniform(-1, 1, shape).astype("float32")


def _with_backprops(name, forward, by_input, by_filter, attrs, image, taps, upstream, bias):
    def biased(x, w):
        return tf.nn.bias_add(forward(input=x, filter=w, **attrs), bias, attrs["data_format"])

    def to_input(w, y):
        return by_input(input_sizes=image.shape, filter=w, out_backprop=y, **attrs)

    def to_filter(x, y):
        return by_filter(input=x, filter_sizes=taps.shape, out_backprop=y, **attrs)

    yield name, biased, (image, taps)
    yield f"{name}_input", to_input, (taps, upstream)
    yield f"{name}_filter", to_filter, (image, upstream)


def convolutions():
    """By name: a function, and its inputs."""
    for (family, (axes, forward, by_input, by_filter)), (groups, rate, stride, padding, is_first) in itertools.product(
        FAMILIES.items(),
        [(2, 1, 2, "SAME", False), (1, 2, 1, "VALID", False), (2, 3, 1, "SAME", True), (1, 2, 2, "SAME", False)],
    ):
        groups = 1 if family == "Depthwise" else groups

        def laid_out(batch, sides, channels, is_first=is_first):
            return [batch, channels, *sides] if is_first else [batch, *sides, channels]

        letters = "DHW"[-axes:]
        attrs = {"strides": laid_out(1, [stride] * axes, 1), "dilations": laid_out(1, [rate] * axes, 1)}
        attrs |= {"padding": padding, "data_format": f"NC{letters}" if is_first else f"N{letters}C"}
        x, w = noise(*laid_out(2, [5, 6, 7][:axes], 4)), noise(*[2, 3, 2][:axes], 4 // groups, 2)
        shape = tf.function(lambda: forward(input=x, filter=w, **attrs)).get_concrete_function().output_shapes  # noqa: B023
        name, y = f"{family}_{groups}_{rate}_{stride}", noise(*shape)
        bias = noise(y.shape[1 if is_first else -1])
        yield from _with_backprops(name, forward, by_input, by_filter, attrs, x, w, y, bias)
    options = {"strides": [1] * 5, "padding": "SAME", "dilations": [1, 1, 2, 2, 2], "data_format": "CHANNELS_FIRST"}
    yield (
        "Conv",
        lambda x, w: raw.Conv(input=x, filter=w, groups=2, **options),
        (noise(1, 4, 3, 4, 5), noise(2, 2, 2, 2, 6)),
    )


def layouts():
    x, window = (
        noise(2, 4, 4, 6),
        {"ksize": [1, 1, 2, 3], "strides": [1, 1, 2, 1], "padding": "SAME", "data_format": "NCHW"},
    )
    solid = {"ksize": [1, 1, 2, 1, 2], "strides": [1, 1, 1, 1, 2], "padding": "VALID", "data_format": "NCDHW"}

    def with_gradient(op, **attrs):
        def function(x):
            y = op(x, **attrs)
            return tf.concat([tf.reshape(part, [-1]) for part in (y, *tf.gradients(y * y, x))], 0)

        return function

    yield "MaxPoolV2", with_gradient(lambda x, **a: raw.MaxPoolV2(input=x, **a), **window), (x,)
    yield "MaxPool", with_gradient(lambda x, **a: raw.MaxPool(input=x, **a), **window), (x,)
    yield "AvgPool", with_gradient(lambda x, **a: raw.AvgPool(value=x, **a), **window), (x,)
    for op in (raw.MaxPool3D, raw.AvgPool3D):
        yield op.__name__, with_gradient(lambda x, op=op, **a: op(input=x, **a), **solid), (noise(1, 2, 3, 2, 4),)
    yield "DepthToSpace", with_gradient(tf.nn.depth_to_space, block_size=2, data_format="NCHW"), (x,)
    statistics = {"scale": [1.0, 2, 3, 4], "offset": [0.0] * 4, "mean": [0.5] * 4, "variance": [2.0] * 4}
    normalised = with_gradient(
        lambda x: raw.FusedBatchNormV3(x=x, **statistics, is_training=False, data_format="NCHW").y
    )
    yield "FusedBatchNorm", normalised, (x,)


def frozen(path, cases):
    """A graph with all the cases, whose inputs are placeholders."""
    with tf.Graph().as_default() as graph:
        for name, function, inputs in cases:
            fed = (v1.placeholder(tf.float32, value.shape, f"{name}_in{at}") for at, value in enumerate(inputs))
            tf.identity(function(*fed), f"{name}_out")
    path.write_bytes(graph.as_graph_def().SerializeToString())
    return path


def results(path, cases):
    with tf.Graph().as_default(), v1.Session() as session:
        tf.graph_util.import_graph_def(v1.GraphDef.FromString(path.read_bytes()), name="")
        feeds = {f"{name}_in{at}:0": value for name, _, inputs in cases for at, value in enumerate(inputs)}
        return session.run({name: f"{name}_out:0" for name, _, _ in cases}, feeds)


@pytest.mark.thorough
def test_an_upgrade_made_here_runs_without_onednn(tmp_path):
    cases = [*convolutions(), *layouts()]
    upgrade = upgrade_model(frozen(tmp_path / "old.pb", cases), tmp_path / "new.pb")
    assert {problem.kind for problem in upgrade.replaced} == {
        "grouped convolution",
        "dilated convolution",
        "data format",
    }
    report = check_model(tmp_path / "new.pb")
    assert report.problems == report.notes == ()

    def program():
        import pathlib
        import sys

        import numpy as np
        from tools.models.test_kernels import convolutions, layouts, results

        folder = pathlib.Path(sys.argv[1])
        np.savez(folder / "got", **results(folder / "new.pb", [*convolutions(), *layouts()]))

    child(program, tmp_path, onednn=False)
    everything = tf.function(lambda inputs: [case[1](*given) for case, given in zip(cases, inputs)], jit_compile=True)
    with np.load(tmp_path / "got.npz") as got:
        for (name, _, _), want in zip(cases, everything([inputs for _, _, inputs in cases])):
            np.testing.assert_allclose(got[name], want, 1e-4, 1e-4, err_msg=name)


@pytest.mark.parametrize(
    "name", ["Conv2D_2_1_2", "Conv2D_1_2_1_input", "Conv3D_2_1_2", "Depthwise_1_2_1_filter", "MaxPool"]
)
def test_the_verdict_is_what_this_build_does(name, tmp_path):
    (case,) = cases = [case for case in (*convolutions(), *layouts()) if case[0] == name]
    try:
        want = tf.function(case[1], jit_compile=True)(*case[2])
        runs = np.allclose(results(frozen(tmp_path / "old.pb", cases), cases)[name], want, 1e-4, 1e-4)
    except tf.errors.OpError:
        runs = False
    report = check_model(tmp_path / "old.pb")
    assert report.ok == runs and all(found.repairable for found in (*report.problems, *report.notes))
    assert not runs or "not on CPU builds without oneDNN" in report.notes[0].detail


def test_a_grouped_convolution_is_a_fault_only_with_a_bias_and_outside_xla(tmp_path):
    def grouped(x):
        return tf.nn.conv2d(tf.reshape(tf.tile(x[:1], [4]), [1, 1, 1, 4]), noise(1, 1, 2, 2), 1, "SAME")

    def found(name, inner, then=lambda y: tf.nn.bias_add(y, [1.0, 2.0])):
        report = check_model(save(tmp_path / name, lambda x: then(inner(x))))
        return [problem.kind for problem in (*report.problems, *report.notes)]

    assert found("alone", grouped, tf.tanh) == found("compiled", tf.function(grouped, [VECTOR], jit_compile=True)) == []
    assert found("nested", tf.function(grouped, [VECTOR])) == ["grouped convolution"]


def test_every_op_with_a_format_and_a_cpu_kernel_is_known():
    take_both = {"BiasAdd", "BiasAddGrad", "FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"}
    formatted = (op for op in registry.listed() if "data_format" in registry.get(op).attrs)
    on_a_cpu = (op for op in formatted if kernels.on(kernels.of(op), ["CPU"]))
    unknown = {op for op in on_a_cpu if not any(isinstance(rule.run, Transposing) for rule in rules.of(op).rules)}
    assert unknown == take_both
    assert dynops.raw_ops.BiasAdd(tf.zeros([1, 2, 1, 1]), [1.0, 2.0], "NCHW")[0, 1] == 2
