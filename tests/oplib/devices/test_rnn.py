"""cuDNN's recurrent ops, beside a loop in NumPy over single sequences, and beside Keras."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import thorough
from numpy.testing import assert_allclose
from tools.models.making import V1, V2, VECTOR, X, outputs, save, snapshot

import dynops
from dynops import ops, raw_ops

GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}
STEPS, BATCH, WIDTH, UNITS, LENGTHS = 4, 3, 5, 2, [4, 2, 1]


def noise(*shape):
    return np.random.default_rng(sum(shape)).uniform(-0.8, 0.8, shape)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def cell(mode, x, h, c, weights, biases):
    products = [w @ v + b for w, v, b in zip(weights, [x] * GATES[mode] + [h] * GATES[mode], biases)]
    given, kept = products[: GATES[mode]], products[GATES[mode] :]
    sums = np.add(given, kept)
    if mode == "lstm":
        c = sigmoid(sums[1]) * c + sigmoid(sums[0]) * np.tanh(sums[2])
        return sigmoid(sums[3]) * np.tanh(c), c
    if mode == "gru":
        return (1 - sigmoid(sums[1])) * np.tanh(given[2] + sigmoid(sums[0]) * kept[2]) + sigmoid(sums[1]) * h, c
    return np.tanh(sums[0]) if mode == "rnn_tanh" else np.maximum(sums[0], 0), c


class Network:
    def __init__(self, mode, layers=2, directions=2):
        self.mode, self.layers, self.directions, rng = mode, layers, directions, np.random.default_rng(0)
        self.attrs = {"rnn_mode": mode, "direction": ["unidirectional", "bidirectional"][directions - 1]}
        widths = [width for n in range(layers) for width in [directions * UNITS if n else WIDTH, UNITS] * directions]
        self.weights = [rng.uniform(-1, 1, (UNITS, width)) for width in widths for _ in range(GATES[mode])]
        self.biases = [rng.uniform(-1, 1, UNITS) for _ in self.weights]
        self.params = np.concatenate([part.ravel() for part in self.weights + self.biases])
        states = [rng.uniform(-1, 1, (layers * directions, BATCH, UNITS)) for _ in "hc"]
        self.inputs = [noise(STEPS, BATCH, WIDTH), *states, self.params]

    def expected(self, lengths):
        x, h, c = (array.copy() for array in self.inputs[:3])
        for layer in range(self.layers):
            result = np.zeros((STEPS, BATCH, self.directions, UNITS))
            for row, way in np.ndindex(BATCH, self.directions):
                at, count = layer * self.directions + way, 2 * GATES[self.mode]
                own = [part[at * count : (at + 1) * count] for part in (self.weights, self.biases)]
                for step in range(lengths[row])[:: -1 if way else 1]:
                    h[at, row], c[at, row] = cell(self.mode, x[step, row], h[at, row], c[at, row], *own)
                    result[step, row, way] = h[at, row]
            x = result.reshape(STEPS, BATCH, -1)
        return x, h, c if self.mode == "lstm" else 0


@pytest.mark.parametrize(
    ("mode", "layers", "directions"), [("lstm", 2, 2), ("gru", 3, 1), ("rnn_tanh", 1, 2), ("rnn_relu", 2, 1)]
)
def test_every_mode_with_and_without_lengths(mode, layers, directions):
    net = Network(mode, layers, directions)
    for got, lengths in (
        (ops.CudnnRNN(**net.attrs)(*net.inputs), [STEPS] * BATCH),
        (ops.CudnnRNNV3(**net.attrs)(*net.inputs, LENGTHS), LENGTHS),
    ):
        for one, want in zip(got, net.expected(lengths)):
            assert_allclose(one, want, atol=1e-12)


def test_batch_major_states_keep_their_order_in_memory_and_padding_is_never_read(run):
    net = Network("lstm")
    x, h, c, params = net.inputs
    x = np.where(np.arange(STEPS)[:, None, None] < np.array(LENGTHS)[:, None], x, np.nan)
    builder = ops.CudnnRNNV3(**net.attrs, time_major=False)
    states = [state.reshape(BATCH, -1, UNITS) for state in (h, c)]
    got, want = run(lambda: builder(x.swapaxes(0, 1), *states, params, LENGTHS)[:2]), net.expected(LENGTHS)
    assert_allclose(got[0], want[0].swapaxes(0, 1), atol=1e-12)
    assert_allclose(got[1], want[1].reshape(BATCH, -1, UNITS), atol=1e-12)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_narrow_floats(dtype):
    net = Network("gru", 1, 1)
    got = ops.CudnnRNNV2(**net.attrs)(*(tf.cast(value, dtype) for value in net.inputs))
    assert got.output.dtype == dtype and got.host_reserved.dtype == tf.int8
    assert_allclose(tf.cast(got.output, tf.float64), net.expected([STEPS] * BATCH)[0], atol=0.03)


@pytest.mark.parametrize("mode", ["rnn_tanh", thorough("lstm"), thorough("gru")])
def test_the_backprop_is_the_tapes_gradient_with_the_same_dropout(mode):
    net = Network(mode)
    inputs, attrs = [tf.constant(value) for value in net.inputs], net.attrs | {"dropout": 0.5}
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        got = ops.CudnnRNNV3(**attrs)(*inputs, LENGTHS)
    upstream = [tf.constant(noise(*result.shape)) for result in got[:3]]
    want = tape.gradient(got[:3], inputs, upstream, unconnected_gradients="zero")
    found = ops.CudnnRNNBackpropV3(**attrs)(*inputs, LENGTHS, *got[:3], *upstream, *got[3:])
    for one, other in zip(found, want):
        assert_allclose(one, other, atol=1e-12)
    assert np.any(want[3]) and not np.allclose(got.output, ops.CudnnRNNV3(**attrs)(*inputs, LENGTHS).output)


def test_dropout_acts_between_layers_and_only_in_training():
    # Each layer hands its input on, so the result is the mask.
    given = tf.ones([1, 4000, 1]), tf.zeros([2, 4000, 1]), 0.0, [1.0, 0, 1, 0, 0, 0, 0, 0]
    builder = ops.CudnnRNN(rnn_mode="rnn_relu", dropout=0.75)
    got = builder(*given)
    assert set(np.unique(got.output)) == {0, 4} and 0.9 < np.mean(got.output) < 1.1 and np.all(got.output_h[0] == 1)
    assert np.all(builder.is_training(False)(*given).output == 1)


def test_a_gru_and_its_gradient_are_those_of_keras():
    x, layer = tf.constant(noise(BATCH, STEPS, WIDTH), tf.float32), keras.layers.GRU(UNITS, return_sequences=True)
    layer.build(x.shape)
    layer.set_weights([noise(*weight.shape) for weight in layer.get_weights()])
    kernel, recurrent, bias = layer.get_weights()
    parts = [[np.split(part, 3)[at] for part in pair for at in (1, 0, 2)] for pair in ((kernel.T, recurrent.T), bias)]
    params = ops.CudnnRNNCanonicalToParams(rnn_mode="gru")(1, UNITS, WIDTH, *parts)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        got = ops.CudnnRNN(rnn_mode="gru")(tf.transpose(x, [1, 0, 2]), tf.zeros([1, BATCH, UNITS]), 0.0, params).output
        want = layer(x)
    assert_allclose(tf.transpose(got, [1, 0, 2]), want, atol=1e-5)
    assert_allclose(tape.gradient(got, x), tape.gradient(want, x), atol=1e-5)


def test_the_size_and_both_conversions():
    net, sizes = Network("lstm", 3), (3, UNITS, WIDTH)
    assert ops.CudnnRNNParamsSize(T=tf.float64, S=tf.int64, **net.attrs)(*sizes).numpy().tolist() == [net.params.size]
    counts = {"num_params_weights": 48, "num_params_biases": 48}
    weights, biases = ops.CudnnRNNParamsToCanonicalV2(**net.attrs, **counts)(*sizes, net.params)
    assert all(np.array_equal(*pair) for pair in zip(weights + biases, net.weights + net.biases, strict=True))
    assert np.array_equal(ops.CudnnRNNCanonicalToParamsV2(**net.attrs)(*sizes, weights, biases), net.params)


GRU = Network("gru", 1, 1)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            lambda: ops.CudnnRNN(rnn_mode="gru")(*GRU.inputs[:3], GRU.params[1:]),
            "`params` has 53 elements, but must have 54",
        ),
        (lambda: ops.CudnnRNNV3(rnn_mode="gru")(*GRU.inputs, [9, 1, 1]), "'sequence_lengths' must be"),
        (lambda: ops.CudnnRNNV3(num_proj=1)(*GRU.inputs, LENGTHS), "'num_proj' must be 0"),
        (lambda: ops.CudnnRNN(input_mode="skip_input")(*GRU.inputs), "must not be 'skip_input'"),
        (lambda: raw_ops.CudnnRNNParamsSize(1, 3, 3, tf.float32, tf.int32, input_mode="auto_select"), "auto_select"),
        (lambda: raw_ops.CudnnRNNParamsSize(9, 10**4, 1, tf.float32, tf.int32), "does not fit"),
        (
            lambda: ops.CudnnRNNCanonicalToParams(rnn_mode="gru")(2, UNITS, WIDTH, GRU.weights, GRU.biases),
            "asks for 12",
        ),
        (lambda: ops.CudnnRNNCanonicalToParams(rnn_mode="gru")(1, UNITS, 4, GRU.weights, GRU.biases), "sizes"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(tf.errors.InvalidArgumentError, match=words):
        call()


def native(x, **attrs):
    given = {"input": x[:, None, None], "input_h": [[[0.0]]], "input_c": 0.0, "params": [1.0, 1.0, 0.0, 0.0]}
    return tf.raw_ops.CudnnRNN(**given, rnn_mode="rnn_relu", **attrs).output[:, 0, 0]


def test_an_upgraded_model_runs_and_a_mode_that_is_not_settled_is_not_offered(tmp_path):
    dynops.upgrade_model(save(tmp_path / "old", native), tmp_path / "new")
    assert outputs(tmp_path / "new") == dict.fromkeys((V1, V2), np.cumsum(X).tolist())
    (problem,) = dynops.check_model(save(tmp_path / "skip", lambda x: native(x, input_mode="skip_input"))).problems
    assert not problem.repairable and "skip_input" in problem.detail


def test_a_function_for_the_gpu_is_left_as_it_is(tmp_path):
    def marked(device, function):
        attributes = {"api_implements": "rnn", "api_preferred_device": device}
        return tf.function(function, experimental_attributes=attributes, autograph=False).get_concrete_function(VECTOR)

    def serve(x):
        marked("GPU", lambda x: tf.cond(x[0] > 0, lambda: native(x), lambda: x)).add_to_graph()
        return marked("CPU", tf.cumsum)(x)

    report = dynops.check_model(save(tmp_path / "old", serve))
    assert report.problems == report.notes == dynops.upgrade_model(tmp_path / "old", tmp_path / "new").replaced == ()
    assert snapshot(tmp_path / "new") == snapshot(tmp_path / "old")


# The sums that NVIDIA publishes with its RNN sample for cuDNN 8, golden_1.txt to golden_4.txt: y, hy, dx, dhx and dw.
NVIDIA = {
    "rnn_relu": (1.315793e6, 1.315212e5, 66.76003, 64.25050, 1.453750e9),
    "rnn_tanh": (6.319591e5, 6.319605e4, 4.501830, 4.489543, 5.012598e7),
    "lstm": (5.749536e5, 5.774818e4, 384.2206, 11.82562, 4.313461e8),
    "gru": (6.358978e5, 6.281680e4, 6.296622, 2.289960e5, 5.397419e7),
}


@pytest.mark.parametrize("mode", ["gru", *map(thorough, ["lstm", "rnn_tanh", "rnn_relu"])])
def test_the_sums_that_a_gpu_gave(mode):
    """The sample's 64 sequences are all alike, so one stands for them."""
    steps, layers, units, batch = 20, 2, 512, 64
    matrices, biases = (layers * 2 * GATES[mode] * units * width for width in (units, 1))
    params = tf.concat([tf.fill([matrices], tf.constant(1 / units**2, tf.float64)), tf.ones(biases, tf.float64)], 0)
    x, state = tf.ones([steps, 1, units], tf.float64), tf.ones([layers, 1, units], tf.float64)
    forward = ops.CudnnRNN(rnn_mode=mode)(x, state, state, params)
    back = ops.CudnnRNNBackprop(rnn_mode=mode)(x, state, state, params, *forward[:3], x, state, state, forward[3])
    found = (forward.output, forward.output_h, back.input_backprop, back.input_h_backprop, back.params_backprop)
    assert_allclose([batch * np.sum(tensor) for tensor in found], NVIDIA[mode], 1e-5)


@pytest.mark.parametrize(
    ("width", "size", "attrs", "words"),
    [(4, 160, {"input_mode": "auto_select"}, "auto_select"), (3, 160, {}, "weights of all layers"), (3, 144, {}, None)],
)
def test_no_repair_is_offered_for_sizes_that_the_fallback_refuses(width, size, attrs, words, tmp_path):
    with tf.Graph().as_default() as graph:
        x, state = tf.compat.v1.placeholder(tf.float32, [None, 2, width]), tf.zeros([1, 2, 4])
        tf.raw_ops.CudnnRNN(input=x, input_h=state, input_c=state, params=tf.zeros(size), **attrs)
    (tmp_path / "old.pb").write_bytes(graph.as_graph_def().SerializeToString())
    (problem,) = dynops.check_model(tmp_path / "old.pb").problems
    assert problem.repairable == (words is None) and (words or "") in problem.detail
