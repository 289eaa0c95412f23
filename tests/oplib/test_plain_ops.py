"""The ops that are written in plain ops give what their kernels give, with their gradients, compiled or not."""

import zlib

import numpy as np
import pytest
import tensorflow as tf
from derivatives import assert_derivative
from helpers import thorough, under_install

import dynops
from dynops import ops, raw_ops
from dynops._oplib import index, plain_ops, store
from dynops._repairs import rules


class Draw:
    """Calls with sides of 1, ties, and places on and beyond the edges."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def one(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def count(self, most=7, least=1):
        return int(self.rng.integers(least, most + 1))

    def counts(self, length, most=7):
        return [self.count(most) for _ in range(length)]

    def flag(self):
        return self.one(False, True)

    def floats(self, *shape):
        return self.rng.uniform(-1, 1, shape).astype(np.float32)

    def tied(self, *shape):
        return self.rng.integers(-2, 3, shape).astype(np.float32) if self.flag() else self.floats(*shape)

    def tenths(self, low, high, *shape):
        return (self.rng.integers(10 * low, 10 * high + 1, shape) / 10).astype(np.float32)

    def images(self, most=12):
        return self.floats(self.count(2), self.count(most), self.count(most), self.count(3))

    def window(self, rank, name="ksize"):
        sizes, strides = ([1, *self.counts(rank, 3), 1] for _ in range(2))
        return {name: sizes, "strides": strides, "padding": self.one("SAME", "VALID")}


def area(draw):
    images = draw.images()
    align_corners = draw.flag() and min(images.shape[1:3]) > 1  # or the kernel divides by zero
    return {"images": images, "size": draw.counts(2, 15), "align_corners": align_corners}


def bicubic(draw):
    kind = draw.one({}, {"align_corners": True}, {"half_pixel_centers": True})
    return {"images": draw.images(), "size": draw.counts(2, 15)} | kind


def scaled(draw):
    images, size = draw.images(), draw.counts(2, 12)
    to_fit = {"scale": np.float32(size) / np.float32(images.shape[1:3]), "translation": np.zeros(2, np.float32)}
    kernel = draw.one("lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic")
    how = draw.one(to_fit, {"scale": draw.tenths(0.1, 3, 2), "translation": draw.tenths(-2, 2, 2)})
    return {"images": images, "size": size, "kernel_type": kernel, "antialias": draw.flag()} | how


def crops(draw):
    image = draw.images()
    boxes = np.concatenate([draw.tenths(-0.2, 1.2, 3, 4), np.float32([[0, 0, 1, 1], [1, 1, 0, 0]])])
    chosen = {"box_ind": np.int32(draw.rng.integers(len(image), size=5)), "crop_size": draw.counts(2, 12)}
    return {
        "image": image,
        "boxes": boxes,
        "method": draw.one("bilinear", "nearest"),
        "extrapolation_value": 3.0,
    } | chosen


def warp(draw):
    transform = np.float32([[1, 0, 0, 0, 1, 0, 0, 0]]) + draw.floats(1, 8) * np.float32([1, 1, 3, 1, 1, 3, 0.05, 0.05])
    modes = {
        "interpolation": draw.one("NEAREST", "BILINEAR"),
        "fill_mode": draw.one("CONSTANT", "REFLECT", "WRAP", "NEAREST"),
    }
    return {"images": draw.images(), "transforms": transform, "output_shape": draw.counts(2)} | modes


def glimpses(draw):
    images, normalized = draw.images(), draw.flag()
    offsets = draw.tenths(-1.3, 1.3, len(images), 2) * (1 if normalized else 5)
    attrs = {"normalized": normalized, "centered": draw.flag(), "uniform_noise": False, "noise": "zero"}
    return {"input": images, "size": draw.counts(2, 9), "offsets": offsets} | attrs


def argmax_pool(draw):
    images = draw.tied(draw.count(2), draw.count(8, 3), draw.count(8, 3), draw.count(3))
    return {"input": images, "include_batch_in_index": draw.flag()} | draw.window(2)


def dilation(draw):
    window = draw.window(2, "rates")
    taps = draw.tied(*draw.counts(2, 3), 2)
    return {"input": draw.tied(draw.count(2), draw.count(10, 7), draw.count(10, 7), 2), "filter": taps} | window


def volumes(name):
    def call(draw):
        return {"input": draw.floats(draw.count(2), *(draw.count(6, 3) for _ in range(3)), 2)} | draw.window(3, name)

    return call


def average_pool(draw):
    call = volumes("ksize")(draw)
    if draw.flag():
        moved = {name: [1, 1, *call[name][1:4]] for name in ("ksize", "strides")}
        return call | moved | {"input": np.moveaxis(call["input"], 4, 1), "data_format": "NCDHW"}
    return call


def twice_backward_pool(draw):
    call = volumes("ksize")(draw)
    volume = draw.tied(*call.pop("input").shape)
    pooled = raw_ops.MaxPool3D(volume, **call).numpy()
    return {"orig_input": volume, "orig_output": pooled, "grad": draw.floats(*volume.shape)} | call


def spectrogram(draw):
    attrs = {"window_size": draw.count(17, 2), "stride": draw.count(9), "magnitude_squared": draw.flag()}
    return {"input": draw.floats(draw.count(60, 17), draw.count(2))} | attrs


def mfcc(draw):
    channels = draw.count(12, 4)
    attrs = {"filterbank_channel_count": channels, "dct_coefficient_count": draw.count(channels)}
    attrs |= {"lower_frequency_limit": draw.one(20.0, 300.0), "upper_frequency_limit": draw.one(3000.0, 4000.0)}
    power = draw.floats(draw.count(2), draw.count(3), draw.one(129, 257)) + 1.5
    return {"spectrogram": power, "sample_rate": draw.one(8000, 16000, 22050)} | attrs


def least_squares(draw):
    batch, (rows, columns), is_fast = draw.one((), (2,)), draw.counts(2, 5), draw.flag()
    matrix, rhs = (draw.floats(*batch, rows, count).astype(float) for count in (columns, 2))
    if draw.one(False, False, True):
        matrix, rhs = matrix + 1j * draw.floats(*matrix.shape), rhs + 0.5j
    return {"matrix": matrix, "rhs": rhs, "l2_regularizer": np.float64(draw.one(0.1, 0.5)), "fast": is_fast}


def nth_element(draw):
    values = draw.tied(*draw.counts(draw.count(3)))
    return {"input": values, "n": draw.count(values.shape[-1]) - 1, "reverse": draw.flag()}


def histogram(draw):
    dtype = draw.one(np.float32, np.float64, np.int32)
    scale = 10 if dtype is np.int32 else 1
    values, ends = np.arange(-5, 36) / 10 * scale, np.array(draw.one([0, 3], [0, 1], [-0.3, 2.1])) * scale
    return {"values": values.astype(dtype), "value_range": ends.astype(dtype), "nbins": draw.one(1, 3, 7, 10, 30)}


def in_top_k(draw):
    predictions = draw.tied(6, draw.count(5))
    predictions[0, 0] = draw.one(np.nan, np.inf, 0)
    return {"predictions": predictions, "targets": np.int32(draw.rng.integers(-1, 6, 6)), "k": draw.count(4, 0)}


def gru(draw):
    batch, inputs, cells = draw.counts(3, 4)
    weights = {"w_ru": draw.floats(inputs + cells, 2 * cells), "w_c": draw.floats(inputs + cells, cells)}
    biases = {"b_ru": draw.floats(2 * cells), "b_c": draw.floats(cells)}
    return {"x": draw.floats(batch, inputs), "h_prev": draw.floats(batch, cells)} | weights | biases


def lstm(has_steps, **attrs):
    def call(draw):
        batch, inputs, cells, steps = draw.counts(4, 4)
        shapes = {"x": [steps] * has_steps + [batch, inputs], "cs_prev": [batch, cells], "h_prev": [batch, cells]}
        shapes |= {"w": [inputs + cells, 4 * cells], "wci": [cells], "wcf": [cells], "wco": [cells], "b": [4 * cells]}
        chosen = attrs | {"cell_clip": draw.one(-1.0, 0.4, 3.0), "use_peephole": draw.flag()}
        if has_steps:
            chosen["seq_len_max"] = np.int64(draw.count(steps))
        return {name: draw.floats(*shape) for name, shape in shapes.items()} | chosen

    return call


FORWARD = {
    "ResizeArea": area,
    "ResizeBicubic": bicubic,
    "ScaleAndTranslate": scaled,
    "CropAndResize": crops,
    "ImageProjectiveTransformV2": warp,
    "ImageProjectiveTransformV3": lambda draw: warp(draw) | {"fill_value": np.float32(2)},
    "ExtractGlimpseV2": glimpses,
    "MaxPoolWithArgmax": argmax_pool,
    "Dilation2D": dilation,
    "ExtractVolumePatches": volumes("ksizes"),
    "AvgPool3D": average_pool,
    "MaxPool3DGradGrad": twice_backward_pool,
    "AudioSpectrogram": spectrogram,
    "Mfcc": mfcc,
    "MatrixSolveLs": least_squares,
    "NthElement": nth_element,
    "HistogramFixedWidth": histogram,
    "InTopK": in_top_k,
    "GRUBlockCell": gru,
    "LSTMBlockCell": lstm(False, forget_bias=0.5),
    "BlockLSTM": lstm(True, forget_bias=0.5),
    "BlockLSTMV2": lstm(True),
}
# Their gradients for these inputs are those of a function with jumps or kinks, on which the draws lie.
ON_KINKS = {"ScaleAndTranslate": ("scale", "translation"), "CropAndResize": ("boxes",)}
ON_KINKS["MaxPool3DGradGrad"] = ("grad",)  # at ties, the kernel's goes to each of the largest


def is_float(value):
    return isinstance(value, np.ndarray | tf.Tensor) and tf.as_dtype(value.dtype).real_dtype.is_floating


def with_gradients(function, skipped=()):
    """Of the first float result, for an upstream that differs from place to place."""

    def both(inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            results = tf.nest.flatten(function(inputs))
        last = [each for each in results if is_float(each)][-1:]
        sources = {name: each for name, each in inputs.items() if name not in skipped}
        upstream = [tf.cast(tf.reshape(tf.range(tf.size(y)) % 5 + 1, tf.shape(y)), y.dtype) for y in last]
        found = tape.gradient(last, sources, upstream, "zero") if last else {}
        return results, {name: tf.convert_to_tensor(each) for name, each in found.items()}

    return both


def assert_close(got, want, call):
    for one, other in zip(tf.nest.flatten(got), tf.nest.flatten(want), strict=True):
        assert (one.dtype, one.shape) == (other.dtype, other.shape), call
        scale = np.abs(np.nan_to_num(other.numpy() * 1)).max(initial=1)
        np.testing.assert_allclose(one.numpy() * 1, other.numpy() * 1, 0, 2e-4 * scale, err_msg=str(call))


def in_plain_ops(op, call):
    """The op's function itself, as eager ops."""
    names = [arg.name for arg in dynops.describe(op).inputs]
    attrs = {name: value for name, value in call.items() if name not in names}
    inst = getattr(ops, op)(**attrs).build_instance(*(call[name] for name in names))

    def function(inputs):
        return rules.of(op).fallback.run(
            inst._node, [inputs.get(name, own) for name, own in zip(names, inst.op.inputs)]
        )

    return function


def compare(op, call, is_compiled, skipped=()):
    inputs = {name: tf.constant(value) for name, value in call.items() if is_float(value)}
    by_kernel = with_gradients(lambda given: getattr(raw_ops, op)(**call | given), skipped)
    if is_compiled:
        got = tf.function(by_kernel, jit_compile=True, autograph=False)(inputs)
    else:
        got = with_gradients(in_plain_ops(op, call), skipped)(inputs)
    assert_close(got, by_kernel(inputs), call)


@pytest.mark.parametrize(("count", "is_compiled"), [(3, False), thorough(40, False), thorough(3, True)])
@pytest.mark.parametrize("op", FORWARD)
def test_it_gives_what_the_kernel_gives(op, count, is_compiled):
    for seed in range(count):
        compare(op, FORWARD[op](Draw([zlib.crc32(op.encode()), seed])), is_compiled, ON_KINKS.get(op, ()))


@pytest.mark.parametrize("is_compiled", [False, thorough(True)])
def test_the_gradient_for_boxes_between_pixels(is_compiled):
    draw = Draw(0)
    compare("CropAndResize", crops(draw) | {"boxes": abs(draw.floats(5, 4)), "method": "bilinear"}, is_compiled)


def test_the_gradient_of_a_complex_least_squares_problem():
    draw = Draw(1)
    rhs, imaginary = (tf.cast(draw.floats(4, count), tf.complex64) for count in (1, 2))

    def solution(real):
        return raw_ops.MatrixSolveLs(tf.complex(real, 0.0) + 1j * imaginary, rhs, 0.5)

    assert_derivative(solution, tf.constant(draw.floats(4, 2)))


def others():
    index.load_all()
    found = {op: record.repairs.fallback for op, record in store.records.items() if record.repairs.fallback}
    return sorted(op for op in found if isinstance(found[op].run, plain_ops._InFloat32) and op not in FORWARD)


@pytest.mark.parametrize("is_compiled", [False, thorough(True)])
def test_so_does_each_backward_op_on_its_example(is_compiled):
    assert len(others()) > 10
    for op in others():
        inst = dynops.example(op)
        node, inputs = inst._node, list(inst.op.inputs)

        def function(*given, node=node):
            return rules.of(node.spec.name).fallback.run(node, list(given))

        got = tf.function(function, jit_compile=True, autograph=False)(*inputs) if is_compiled else function(*inputs)
        count = 4 if op.startswith("BlockLSTMGrad") else None  # the kernel's gradients of the peepholes are wrong
        assert_close(got[:count], list(inst.op.outputs)[:count], op)


@pytest.mark.parametrize("dtype", [np.float32, thorough(np.float64)])
def test_the_shortest_solution_for_a_matrix_without_full_rank(dtype):
    draw = Draw(0)
    matrix, rhs = (draw.floats(6, 2) @ draw.floats(2, 4) * 8).round() @ np.eye(4), draw.floats(6, 1)
    matrix = np.concatenate([matrix[:, :2], matrix[:, :2] @ [[1, 2], [3, 4]]], 1).astype(dtype)
    solve = tf.function(lambda a, b: raw_ops.MatrixSolveLs(a, b, 0.0, fast=False), jit_compile=True)
    np.testing.assert_allclose(solve(matrix, rhs.astype(dtype)), np.linalg.pinv(matrix, 1e-5) @ rhs, atol=1e-5)


def test_a_program_compiles_under_install_and_the_check_knows_it():
    def function(images):
        return tf.image.resize(images, [3, 9], "lanczos3", antialias=True)

    images = tf.constant(Draw(0).floats(1, 8, 5, 2))
    report = dynops.check_function(function, images, target="xla")
    assert [(problem.op, problem.repairable) for problem in report.problems] == [("ScaleAndTranslate", True)]
    both = with_gradients(lambda given: function(given["images"]))
    with under_install():
        assert dynops.check_function(function, images, target="xla", gradients=1).ok
        got = tf.function(both, jit_compile=True, autograph=False)({"images": images})
        uncompiled = tf.function(lambda x: function(x)).get_concrete_function(images)
    assert_close(got, both({"images": images}), "resize")
    assert "ScaleAndTranslate" in {node.type for node in uncompiled.graph.get_operations()}


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: tf.image.extract_glimpse(x, [2, 2], [[0.0, 0.0]]), "write a fallback"),
        (
            lambda x: tf.math.segment_sum(x[0], tf.cast(x[0, :, 0, 0], tf.int32)),
            "size of its result depends on the data",
        ),
    ],
)
def test_what_stays_refused(function, words):
    (problem,) = dynops.check_function(function, tf.ones([1, 3, 3, 1]), target="xla").problems
    assert words in problem.detail and not problem.repairable


def test_float64_keeps_its_digits_in_a_3d_pool(installed, run):
    volume = 1 + np.random.default_rng(0).uniform(0, 1e-9, (1, 4, 4, 4, 1))
    both = with_gradients(lambda given: tf.nn.avg_pool3d(given["x"], 2, 2, "VALID"))
    (pooled,), gradients = run(lambda: both({"x": tf.constant(volume)}))
    np.testing.assert_allclose(pooled, volume.reshape(1, 2, 2, 2, 2, 2, 2, 1).mean((2, 4, 6)), rtol=1e-14)
    assert np.asarray(gradients["x"])[0, 0, 0, :, 0].tolist() == [1 / 8, 1 / 8, 2 / 8, 2 / 8]


def test_half_precision_still_runs_on_the_kernel_for_float32():
    function = tf.function(lambda x: raw_ops.AvgPool3D(x, [1] * 5, [1] * 5, "VALID"))
    graph = function.get_concrete_function(tf.TensorSpec([1] * 5, tf.float16)).graph.as_graph_def()
    assert "AvgPool3D" in {node.op for each in graph.library.function for node in each.node_def}
