"""dynops inside the rest of TensorFlow."""

import concurrent.futures
import importlib.util
import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from forks import FORKS
from helpers import assert_same, child, command_in_a_child, parser_call

from dynops import ops, raw_ops

X = tf.constant([[1.0, 2.0], [3.0, 4.0]])
SCALAR = tf.TensorSpec([])


@pytest.mark.skipif(not importlib.util.find_spec("tensorflow_text"), reason="no tensorflow-text for this platform")
def test_custom_ops_appear_once_loaded():
    def program():
        import json
        import pathlib
        import pickle

        import tensorflow as tf

        import dynops
        from dynops import ops

        assert not hasattr(ops, "TFText_RoundRobinTrim")
        assert "SentenceFragments" not in [found.name for found in dynops.search("sentence fragments")]
        import tensorflow_text as text

        builder = getattr(ops, "TFText>RoundRobinTrim")()
        assert type(builder) is ops.TFText_RoundRobinTrim and "TFText_RoundRobinTrim" in dir(ops)
        assert pickle.loads(pickle.dumps(builder)) == builder
        segments = [tf.ragged.constant([[1, 2, 3], [4]]), tf.ragged.constant([[5, 6], [7, 8, 9]])]
        got = builder(3, [s.values for s in segments], [s.row_splits for s in segments])
        want = text.RoundRobinTrimmer(3).trim(segments)
        assert [tf.RaggedTensor.from_row_splits(*pair).to_list() for pair in zip(*got)] == [w.to_list() for w in want]

        assert "SentenceFragments" in [found.name for found in dynops.search("sentence fragments")]
        summary = dynops.describe("WordpieceTokenizeWithOffsets").summary
        assert "sub-word" in summary and summary in ops.WordpieceTokenizeWithOffsets.__doc__

        (library,) = pathlib.Path(text.__file__).parent.rglob("_wordpiece_tokenizer.so")
        print(json.dumps([str(library), summary]))

    printed = child(program)
    library, summary = json.loads(printed)
    status, shown = command_in_a_child("show", "WordpieceTokenizeWithOffsets", "--json", "--load", library)
    assert (status, json.loads(shown)["summary"]) == (0, summary)


def test_a_whole_result_leaves_a_parallel_map():
    inputs, attrs = parser_call("ParseSequenceExampleV2", 3)
    parser, records = ops.ParseSequenceExampleV2(**attrs), inputs.pop("serialized")
    dataset = tf.data.Dataset.from_tensor_slices(records * 4).batch(2)
    batches = list(dataset.map(lambda batch: parser(batch, **inputs), num_parallel_calls=4))
    assert len(batches) == 4
    assert_same(batches[3], tf.raw_ops.ParseSequenceExampleV2(serialized=records, **inputs, **attrs))


@pytest.mark.parametrize("jit_compile", [False, True])
def test_gradients_through_cond_and_while(jit_compile):
    def observe(module):
        @tf.function(jit_compile=jit_compile)
        def function(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                body = lambda y: [module.Mul(x=module.MatMul(a=y, b=x), y=0.5)]  # noqa: E731
                (y,) = tf.while_loop(lambda y: True, body, [x], maximum_iterations=3)
                y = tf.cond(x[0, 0] > 0, lambda: module.Square(x=y), lambda: module.Neg(x=y))
            return y, tape.gradient(y, x)

        return function(X), function(-X)

    assert_same(observe(raw_ops), observe(tf.raw_ops))


def test_vectorized_map():
    assert_same(tf.vectorized_map(lambda row: ops.Sum()(ops.Square()(row), 0), X), np.float32([5, 25]))


def test_func_attrs(run):
    double, halve, is_small = (tf.function(f, [SCALAR]) for f in (lambda x: x * 2, lambda x: x / 2, lambda x: x < 9))
    choose = ops.StatelessIf(then_branch=double, else_branch=halve.get_concrete_function(), Tout=[tf.float32])
    loop, case = ops.While(cond=is_small, body=double), ops.Case(branches=[halve, double], Tout=[tf.float32])
    got = run(lambda: (choose(True, [4.0]), choose(False, [4.0]), loop([1.0]), case(1, [3.0])))
    assert_same(got, list(np.float32([8, 2, 16, 6])))


def test_autograph_converts_nothing_of_dynops():
    from tensorflow.python.autograph.impl import api

    @tf.function
    def function(x):
        inst = ops.MatMul.new().transpose_a(True).add_control_input(x).build_instance(x, x)
        return raw_ops.Neg(inst.product()), ops.Neg()(inst.a()), ops.Neg().build(x).outputs[0]

    function(X)
    converted = [code.co_filename for code in api._TRANSPILER._cache._cache]
    assert __file__ in converted
    assert not [name for name in converted if name.startswith(ops.__file__.removesuffix("ops.py"))]


def test_a_keras_layer_trains():
    class Linear(keras.layers.Layer):
        def build(self, shape):
            self.kernel = self.add_weight(shape=(shape[-1], 1), initializer="zeros")

        def call(self, x):
            return ops.MatMul()(x, self.kernel)

    x = np.random.default_rng(0).normal(size=(64, 2)).astype(np.float32)
    model = keras.Sequential([keras.Input((2,)), Linear()])
    model.compile(keras.optimizers.SGD(0.2), "mse")
    model.fit(x, x @ np.float32([[2], [-3]]), epochs=20, verbose=0)
    np.testing.assert_allclose(model.weights[0].numpy(), [[2], [-3]], atol=1e-2)


def test_a_saved_model_with_a_fallback_runs_without_dynops(tmp_path):
    module = tf.Module()
    module.scale = tf.Variable(2.0)
    module.serve = tf.function(
        lambda x: ops.BoostedTreesBucketize()([ops.Mul()(x, module.scale)], [[1.0, 3.0, 9.0]])[0],
        input_signature=[tf.TensorSpec([None])],
    )
    tf.saved_model.save(module, str(tmp_path))

    def program():
        import sys

        sys.modules["dynops"] = None
        import tensorflow as tf

        model = tf.saved_model.load(sys.argv[1])
        print(model.serve([0.0, 1.0, 7.0]).numpy())

    assert child(program, tmp_path) == "[0 1 2]\n"


def test_mirrored_strategy():
    def program():
        import tensorflow as tf

        from dynops import ops

        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        with strategy.scope():
            weight = tf.Variable(3.0)
        values = strategy.experimental_distribute_values_from_function(lambda c: 1.0 + c.replica_id_in_sync_group)

        def step(x):
            with tf.GradientTape() as tape:
                y = ops.Mul()(weight, x)
            return y, tape.gradient(y, weight), ops.BoostedTreesBucketize()([[y]], [[4.0, 9.0]])[0][0]

        eager = strategy.run(step, (values,))
        assert [y.device[-5:] for y in eager[0].values] == ["CPU:0", "CPU:1"]
        for results in (eager, tf.function(lambda: strategy.run(step, (values,)))()):
            assert [[v.numpy() for v in r.values] for r in results] == [[3, 6], [1, 2], [0, 1]]

    child(program)


def test_ops_run_on_a_server_in_another_process():
    def program():
        import multiprocessing
        import socket

        import tensorflow as tf

        from dynops import Scope, ops

        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        forks = multiprocessing.get_context("fork")  # no op has run here yet
        started = forks.Event()

        def serve():
            server = tf.distribute.Server({"worker": [address]})
            started.set()
            server.join()

        server = forks.Process(target=serve)
        server.start()
        try:
            assert started.wait(200)
            device = "/job:worker/replica:0/task:0/device:CPU:0"
            scope = Scope().with_device(device)
            squares = ops.Square()([1.0, 3.0], scope=scope)
            buckets = ops.BoostedTreesBucketize()([squares], [[2.0, 9.0]], scope=scope)
            with tf.compat.v1.Session("grpc://" + address, scope.graph) as session:
                assert session.run(buckets[0]).tolist() == [0, 1]
            tf.config.experimental_connect_to_host(address)
            with tf.device(device):
                product = ops.MatMul(transpose_a=True)([[1.0], [2.0]], tf.ones([2, 1]))
            assert product.device == device and product.numpy().tolist() == [[3]]
        finally:
            server.kill()

    child(program)


def test_a_builder_goes_to_another_process():
    with concurrent.futures.ProcessPoolExecutor(1, FORKS) as pool:
        assert_same(pool.submit(ops.MatMul(transpose_a=True), X, X).result(), tf.matmul(X, X, transpose_a=True))


def test_threads_agree_on_first_accesses():
    def program():
        import concurrent.futures
        import sys
        import threading

        import tensorflow as tf

        from dynops import ops, raw_ops

        sys.setswitchinterval(1e-5)
        barrier = threading.Barrier(8)
        names = ["AddV2", "Sub", "Mul", "Maximum", "Minimum", "Pow", "FloorDiv", "SquaredDifference"]
        x, y = tf.constant([5, 7]), tf.constant([2, 3])

        def work(number):
            barrier.wait()
            found = []
            for name in names * 3:
                cls = getattr(ops, name)

                def call(cls=cls, name=name):
                    return cls()(x, y), getattr(raw_ops, name)(x=x, y=[2, 3])

                results = tf.function(call, autograph=False)() if number % 2 else call()
                want = getattr(tf.raw_ops, name)(x=x, y=y).numpy().tolist()
                assert [result.numpy().tolist() for result in results] == [want, want]
                found += [cls, getattr(ops, name + "Inst"), type(cls().build_instance(x, y))]
            assert ops.BoostedTreesBucketize()([[2.0]], [[1.0, 3.0]])[0].numpy() == [1]
            return found

        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            assert len({cls for found in pool.map(work, range(8)) for cls in found}) == 2 * len(names)

    child(program)
