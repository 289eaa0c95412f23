"""`dynops.layer` in Keras 3 models."""

import json
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import ROOT, assert_same, child
from samples import samples

import dynops
from dynops import ops

SAMPLE = ROOT / "tests" / "data" / "layers-format-1.json"
X = np.float32([[1, 5, 2], [4, 3, 6]])


def stored_layers():
    """What the sample file holds, each with its input and its output. It must load in every later release."""
    return [
        (dynops.layer(ops.Cumsum(reverse=True), axis=1, name="a"), X, [[8, 7, 2], [13, 9, 6]]),
        (dynops.layer(ops.Minimum(), y=[np.inf, 4, 2.5], name="b"), X, [[1, 4, 2], [4, 3, 2.5]]),
        (dynops.layer(ops.MatMul(transpose_b=True), b=np.ones([1, 3]), name="c"), X, [[8], [13]]),
        (dynops.layer(ops.GatherV2(), indices=tf.constant([2], tf.int64), axis=np.int32(1), name="d"), X, [[2], [6]]),
        (dynops.layer(ops.RegexReplace(), pattern="a", rewrite=b"\xff", name="e"), tf.constant(["ab"]), [b"\xffb"]),
        (dynops.layer(ops.EnsureShape(shape=None), name="f"), X, X.tolist()),
    ]


def test_configs_of_format_1_load():
    stored = json.loads(SAMPLE.read_text())
    for config, (layer, given, want) in zip(stored, stored_layers(), strict=True):
        assert keras.saving.deserialize_keras_object(config)(given).numpy().tolist() == want
        written = json.loads(json.dumps(layer.get_config()))
        assert written["op"] == config["config"]["op"] | {"format": 2, "returns": None}
    stored[0]["config"]["op"]["format"] = 3
    with pytest.raises(TypeError, match="a later dynops"):
        keras.saving.deserialize_keras_object(stored[0])


def model():
    x = keras.Input([3])
    hidden = keras.layers.Dense(3)(x)
    values, _ = dynops.layer(ops.TopKV2(), k=2)(hidden)
    joined = dynops.layer(ops.ConcatV2(), axis=1)([values, dynops.layer(ops.Sub())({"y": x, "x": hidden})])
    return keras.Model(x, dynops.layer(ops.Sum(keep_dims=True), axis=1)(dynops.layer(ops.Mul())([joined, joined])))


def test_a_model_trains_is_saved_and_is_exported(tmp_path):
    keras.utils.set_random_seed(0)
    network = model()
    assert [layer.output.shape for layer in network.layers[-3:]] == [(None, 5), (None, 5), (None, 1)]
    network.compile(keras.optimizers.Adam(0.05), "mse")
    losses = network.fit(X, np.zeros([2, 1]), epochs=10, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
    try:
        np.array(keras.Variable(1.0))
    except ValueError:
        pytest.skip("this Keras needs NumPy 2 to save any weight")
    network.save(tmp_path / "m.keras")
    network.export(str(tmp_path / "exported"), verbose=False)
    want = network(X)
    exported = tf.saved_model.load(str(tmp_path / "exported"))
    np.testing.assert_allclose(exported.serve(X), want, rtol=1e-5)
    load = f"print(keras.saving.load_model(sys.argv[1])(keras.ops.array({X.tolist()})).numpy().tolist())"
    # In a fresh process, Keras is imported in the middle of TensorFlow's own import.
    for imports, fresh in (("import sys, dynops, keras", True), ("import sys, keras, dynops", False)):
        printed = child(f"{imports}; {load}", tmp_path / "m.keras", fresh=fresh)
        np.testing.assert_allclose(json.loads(printed), want, rtol=1e-5)


def test_sequential_models_and_other_dtypes():
    network = keras.Sequential([keras.Input([3], dtype="float64"), dynops.layer(ops.AddV2(), y=0.1)])
    assert network.output_shape == (None, 3) == network.compute_output_shape((None, 3))
    assert_same(network(np.float64(X)), np.float64(X) + 0.1)
    matrix = keras.Input([3], sparse=True)
    product = keras.Model(matrix, dynops.layer(ops.SparseTensorDenseMatMul(), b=np.ones([3, 1]))(matrix))
    assert_same(product(tf.sparse.from_dense(X)), np.float32([[8], [13]]))


def reloaded(builder, **options):
    return keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(dynops.layer(builder)), **options)


def test_safe_mode_loads_no_op_that_reaches_outside(tmp_path):
    keras.Sequential([keras.Input([], dtype="string"), dynops.layer(ops.MatchingFiles())]).save(tmp_path / "m.keras")
    with pytest.raises(TypeError, match="safe_mode=False"):
        keras.saving.load_model(tmp_path / "m.keras")
    assert keras.saving.load_model(tmp_path / "m.keras", safe_mode=False).layers


SAMPLER = ops.FixedUnigramCandidateSampler(num_true=1, num_sampled=1, unique=False, range_max=2)
DOUBTFUL = [
    (ops.DebugIdentity(debug_urls=["file:///dump"]), "'debug_urls' has 'file:///dump'"),
    (ops.DebugNanCount(debug_urls=[""]), "'debug_urls' has ''"),
    (ops.DebugNumericSummary(debug_urls=["file:///dump"]), "'debug_urls'"),
    (SAMPLER.vocab_file("words.csv"), "'vocab_file' has 'words.csv'"),
    (ops.DecodeProtoV2(descriptor_source="messages.desc"), "'descriptor_source'"),
    (ops.EncodeProto(descriptor_source="a/bytes://"), "'descriptor_source'"),
    (ops.UnicodeTranscode(input_encoding="../table"), "'input_encoding'"),
    (ops.ReadFile(), "'filename' takes strings"),
    (ops.DatasetFromGraph(), "'graph_def' takes strings"),
    (ops.ImmutableConst(), "'memory_region_name' is free text"),
    (ops.PyFuncStateless(), "'token' is free text"),
    (ops.Unbatch(), "'container' is free text"),
    (ops.VarHandleOp(), "it has state"),
    (ops.RandomShuffleQueue(), "it has state"),
    (ops.Assign(), "it has state"),
    (ops.PartitionedCall(), "'f' is a function"),
    # No one has judged these ops of TensorFlow's tests, so they stand for custom ones.
    (ops.Foo2(), "'b' takes strings"),
    (ops.Restrict(), "'a' takes strings"),
]


@pytest.mark.parametrize(("builder", "words"), DOUBTFUL, ids=lambda value: type(value).__name__)
def test_safe_mode_takes_only_what_is_known_to_touch_nothing_but_its_tensors(builder, words):
    with pytest.raises(TypeError, match=f"since {words}.*safe_mode=False"):
        reloaded(builder)
    assert reloaded(builder, safe_mode=False).get_config()["op"]["op"] == type(builder).__name__


def test_safe_mode_takes_harmless_ops():
    builders = [getattr(ops, sample.op)(**sample.attrs) for sample in samples()]
    builders += [SAMPLER.unigrams([1.0, 1.0]), ops.DebugIdentity(), ops.RandomUniform(seed=1), ops.Polymorphic()]
    refused = set()
    for builder in (builder for builder in builders if dynops.describe(builder).outputs):
        try:
            reloaded(builder)
        except TypeError:
            refused.add(type(builder).__name__)
    assert refused == {"GenerateVocabRemapping", "MatchingFiles", "ReadFile"} and len(builders) > 700


def test_a_request_for_xla_holds_where_the_op_compiles():
    def compiled(layer, dtype="float32"):
        network = keras.Sequential([keras.Input([3], dtype=dtype), layer])
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            network.compile(jit_compile=True)
        assert network.jit_compile != any("jit_compile=False" in str(warning.message) for warning in caught)
        assert network.predict(X.astype(dtype), verbose=0).shape == (2, 3)
        return network.jit_compile

    assert compiled(dynops.layer(ops.Cumsum(), axis=1))
    assert compiled(reloaded(ops.Neg()))
    assert not compiled(dynops.layer(ops.AsString()))
    assert not compiled(dynops.layer(ops.Cumsum(), axis=1), "int16")
    assert dynops.layer(ops.BoostedTreesBucketize()).supports_jit
    assert dynops.layer(ops.ResizeArea(), size=[2, 2]).supports_jit
    assert not dynops.layer(ops.BoostedTreesAggregateStats()).supports_jit


def sparse_layers():
    """What the second sample file holds."""
    return [
        dynops.layer(ops.SparseAdd(), returns="sum", thresh=0.0, name="a"),
        dynops.layer(ops.TopKV2(), returns="indices", k=1, name="b"),
    ]


def test_configs_of_format_2_load_and_are_what_is_written():
    stored = json.loads(SAMPLE.with_name("layers-format-2.json").read_text())
    assert [config["config"] for config in stored] == [layer.get_config() for layer in sparse_layers()]
    add, largest = map(keras.saving.deserialize_keras_object, stored)
    assert_same([tf.sparse.to_dense(add([tf.sparse.from_dense(X)] * 2)), largest(X)], [2 * X, np.int32([[1], [2]])])


def test_a_sparse_output_feeds_other_layers_and_is_joined_across_batches(tmp_path):
    given, rows = keras.Input([3], sparse=True), tf.sparse.from_dense(np.tile(X, [3, 1]))
    doubled = sparse_layers()[0]([given, given])
    wide = dynops.layer(ops.SparseConcat(concat_dim=1), returns="output")([given, doubled])
    assert (doubled.sparse, doubled.shape, wide.shape) == (True, (None, 3), (None, 6))
    keras.Model(given, wide).save(tmp_path / "m.keras")
    joined = keras.saving.load_model(tmp_path / "m.keras").predict(rows, batch_size=4, verbose=0)
    assert_same(tf.sparse.to_dense(joined), np.tile(np.c_[X, 2 * X], [3, 1]))
    network = keras.Model(given, keras.layers.Dense(1, kernel_initializer="ones")(wide))
    network.compile("sgd", "mse")
    assert_same(network.predict(rows, batch_size=4, verbose=0), np.float32([[24], [39]] * 3))
    assert network.fit(rows, np.zeros([6, 1]), verbose=0).history["loss"][0] > 0


def test_a_dense_shape_is_known_only_where_the_data_has_no_say():
    given = keras.Input([3], sparse=True)
    assert dynops.layer(ops.SparseSlice(), returns="output", start=[0, 1], size=[2, 5])(given).shape == (None, 2)
    halves = dynops.layer(ops.SparseSplit(num_split=2), returns="output", split_dim=1)(given)
    assert [half.shape for half in halves] == [(None, 2), (None, 1)]
    total = dynops.layer(ops.SparseReduceSumSparse(), returns="output", reduction_axes=[1])
    for shape in ([None] * 4 + [3], [5, 2**50]):
        assert total(keras.Input(shape, sparse=True)).shape == (None, *shape[1:])
    tags = keras.Input([3], dtype="string", sparse=True)
    cross = dynops.layer(ops.SparseCrossHashed(), returns="output", num_buckets=9, strong_hash=False, salt=[1, 2])
    assert cross([tags, tags]).shape == (None, None)
    assert cross([tf.sparse.from_dense([["a", "b", ""]])] * 2).shape == (1, 4)


def test_a_ragged_output():
    message = tf.train.Example()
    message.features.feature["x"].float_list.value.extend([1, 2])
    example = message.SerializeToString()
    records = keras.Input([], dtype="string")
    parser = dynops.layer(ops.ParseExampleV2(ragged_value_types=[tf.float32]), returns="ragged", ragged_keys=["x"])
    (lists,) = parser(records)
    assert lists.ragged and keras.Model(records, lists)(tf.constant([example, b""])).to_list() == [[1, 2], []]


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        (lambda: ops.Neg()(keras.Input([1])), r"KerasTensor\. In a Keras model, use dynops\.layer"),
        (lambda: ops.Tan()(keras.Input([1])), r"dynops\.layer"),
        (lambda: ops.AddN()([keras.Input([1])]), r"dynops\.layer"),
        (lambda: dynops.layer(ops.Cumsum(), axes=1), "Did you mean 'axis'"),
        (lambda: dynops.layer(ops.Cumsum(), reverse=True), "Set attrs on the builder"),
        (lambda: dynops.layer(ops.Mul(), y=tf.Variable(1.0)), "must be a constant"),
        (lambda: dynops.layer(ops.Mul())(X), "got 1 input, but takes x and y"),
        (lambda: dynops.layer(ops.AddN())([]), "an empty list, but takes inputs"),
        (lambda: dynops.layer(ops.ConcatV2())([[], X]), "needs at least 2"),
        (lambda: dynops.layer(ops.SparseAdd(), returns="total"), "'returns' must be .* or 'sum', not 'total'"),
    ],
)
def test_slips(slip, words):
    with pytest.raises(dynops.Error, match=words):
        slip()


def test_a_ragged_input_stays_ragged():
    given, rows = keras.Input([None], ragged=True), tf.ragged.constant([[1.0], [2.0, 3.0]])
    picked = dynops.layer(ops.RaggedGather(OUTPUT_RAGGED_RANK=1), returns="output", indices=[1, 0])
    model = keras.Model(given, picked(dynops.layer(ops.Neg())(given)))
    assert model.output.ragged and model(rows).to_list() == [[-2.0, -3.0], [-1.0]]
    assert model(tf.constant([[1.0], [2.0]])).to_list() == [[-2.0], [-1.0]]


def test_a_model_with_a_sparse_input_is_exported_for_dense_ones(tmp_path):
    given, x = keras.Input([3], sparse=True), tf.constant([[0.0, 1.0, 2.0], [3.0, 0.0, 0.0]])
    doubled = dynops.layer(ops.SparseAdd(), returns="sum", thresh=0.0)([given, given])
    model = keras.Model(given, keras.layers.Dense(1, kernel_initializer="ones")(doubled))
    model.export(str(tmp_path), verbose=False)
    loaded = tf.saved_model.load(str(tmp_path))
    for result in (model(tf.sparse.from_dense(x)), model(x), loaded.serve(x)):
        assert result.numpy().tolist() == [[6.0], [6.0]]


def test_a_sparse_output_that_has_the_shape_of_an_input():
    given = keras.Input([3], sparse=True)
    filled = dynops.layer(ops.SparseFillEmptyRows(), returns="output", default_value=9.0)(given)
    largest = dynops.layer(ops.SparseSparseMaximum(), returns="output")([filled, given])
    assert filled.shape == largest.shape == (None, 3)
    got = keras.Model(given, largest)(tf.sparse.from_dense([[0.0, 0.0, 0.0], [1.0, 0.0, 2.0]]))
    assert_same(tf.sparse.to_dense(got), np.float32([[9, 0, 0], [1, 0, 2]]))
