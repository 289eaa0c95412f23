"""raw_ops beside its oracle, tf.raw_ops."""

import copy
import inspect
import pickle

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_same, cross_arguments

import dynops
from dynops import ops, raw_ops

X = tf.constant([[1.0, 2.0], [3.0, 4.0]])
CALLS = [
    ("AddV2", {"x": X, "y": 1}),
    ("AddV2", {"x": tf.constant([1, 2]), "y": np.array([1.0, 2.0])}),
    ("AddV2", {"x": [1, 2], "y": np.int64(3)}),
    ("AddV2", {"x": tf.Variable(X), "y": tf.IndexedSlices(X[:1], tf.constant([1]), tf.constant([2, 2]))}),
    ("Sum", {"input": X, "axis": [], "keep_dims": None}),
    ("Sum", {"input": X, "axis": np.array([0]), "name": "total"}),
    ("Reshape", {"tensor": X, "shape": [tf.constant(4), 1]}),
    ("Reshape", {"tensor": X, "shape": tf.TensorShape([4])}),
    ("Range", {"start": np.array(0), "limit": 3, "delta": 1}),
    ("Identity", {"input": [np.float64(1), np.float64(2)]}),
    ("Identity", {"input": [[2**40]]}),
    ("Pack", {"values": [X[0, 0], 2], "axis": 0.0}),
    ("Unpack", {"value": X, "num": 2}),
    ("IdentityN", {"input": [1, "a", np.float16(2)]}),
    ("Cast", {"x": X, "DstT": "int32"}),
    ("EnsureShape", {"input": X, "shape": [None, 2]}),
    ("LeakyRelu", {"features": -X}),
    ("TopKV2", {"input": X, "k": 1}),
    ("Select", {"condition": [True, False], "x": X, "y": -X}),
    ("Conv2D", {"input": X[None, ..., None], "filter": X[..., None, None], "strides": (1,) * 4, "padding": b"SAME"}),
    (
        "RaggedTensorToTensor",
        {
            "shape": tf.constant(-1),
            "values": [1],
            "default_value": 0,
            "row_partition_tensors": [tf.constant([0, 1])],
            "row_partition_types": ["ROW_SPLITS"],
        },
    ),
    ("SparseCrossHashed", cross_arguments()),
    ("NoOp", {}),
]
each_call = pytest.mark.parametrize(("op", "arguments"), CALLS, ids=[call[0] for call in CALLS])


@each_call
def test_eager_results_and_gradients(op, arguments):
    def observe(module):
        with tf.GradientTape() as tape:
            tape.watch(X)
            result = getattr(module, op)(**arguments)
        floats = [t for t in tf.nest.flatten(result) if t is not None and t.dtype.is_floating]
        return result, getattr(module, op)(**arguments), floats and tape.gradient(floats, X)

    got, want = observe(raw_ops), observe(tf.raw_ops)
    tf.nest.assert_same_structure(got, want)
    assert_same(got, want)


@each_call
def test_graphs_have_the_same_nodes(op, arguments):
    def last_node(module):
        with tf.__internal__.FuncGraph("f").as_default() as graph, tf.name_scope("outer"), tf.device("/CPU:0"):
            getattr(module, op)(**arguments)
        node = graph.get_operations()[-1]
        return node.name, node.device, dict(node.node_def.attr), [t.dtype for t in node.inputs]

    assert last_node(raw_ops) == last_node(tf.raw_ops)


def test_constants_are_named_after_their_argument():
    with tf.Graph().as_default() as graph:
        raw_ops.ConcatV2([[1], [2]], 0)
    assert [op.name for op in graph.get_operations()] == [
        "ConcatV2/values_0",
        "ConcatV2/values_1",
        "ConcatV2/axis",
        "ConcatV2",
    ]


def test_signatures_have_the_keywords_and_defaults_of_tf_raw_ops():
    for name in (name for name in dir(tf.raw_ops) if name[0].isupper()):
        ours, theirs = (inspect.signature(getattr(module, name)).parameters for module in (raw_ops, tf.raw_ops))
        assert list(ours) == list(theirs)
        for mine, other in zip(ours.values(), theirs.values()):
            assert (mine.default is mine.empty) == (other.default is other.empty)
            if isinstance(other.default, int | str) and mine.default is not None:
                assert mine.default == other.default, name


def test_functions_can_be_copied_and_pickled():
    for clone in (copy.copy, copy.deepcopy, lambda function: pickle.loads(pickle.dumps(function))):
        assert clone(raw_ops.Neg) == raw_ops.Neg


def test_a_tensor_for_a_list_is_unstacked_only_where_tf_raw_ops_does():
    assert_same(raw_ops.AddN(inputs=X), tf.raw_ops.AddN(inputs=X))
    for module in (raw_ops, tf.raw_ops):
        with pytest.raises(TypeError):
            module.ConcatV2(values=X, axis=[0])


def test_ragged_inputs_go_to_their_dispatcher():
    ragged = tf.ragged.constant([[1.0], [2.0, 3.0]])
    assert raw_ops.Tan(x=ragged).to_list() == ops.Tan()(ragged).to_list() == tf.raw_ops.Tan(x=ragged).to_list()
    with pytest.raises(dynops.DTypeError, match="no single operation"):
        ops.Tan().build_instance(ragged)
    with pytest.raises(dynops.DTypeError, match="RaggedTensor"):
        raw_ops.MatMul(ragged, ragged)


def test_a_call_that_the_fast_path_declines_is_still_recorded():
    with tf.GradientTape() as tape:
        tape.watch(X)
        y = raw_ops.EnsureShape(X, None)
    assert_same(tape.gradient(y, X), tf.ones_like(X))


def test_forward_mode():
    with tf.autodiff.ForwardAccumulator(X, tf.ones_like(X)) as accumulator:
        results = raw_ops.MatMul(X, X), tf.raw_ops.MatMul(a=X, b=X)
    assert_same(*map(accumulator.jvp, results))


def test_variables_are_read_watched_and_taken_as_handles():
    variable = tf.Variable([1.0, 2.0])

    def step():
        with tf.GradientTape() as tape:
            loss = ops.Square()(variable) + ops.ReadVariableOp(dtype=tf.float32)(variable)
        return ops.ResourceApplyGradientDescent()(var=variable, alpha=0.5, delta=tape.gradient(loss, variable))

    assert step() is None
    assert_same(variable.numpy(), np.float32([-0.5, -0.5]))
    variable.assign([1.0, 2.0])
    tf.function(lambda: (step(), 0)[1])()
    assert_same(variable.numpy(), np.float32([-0.5, -0.5]))


def test_op_callbacks_see_calls_and_replace_graph_outputs():
    from tensorflow.python.framework import op_callbacks

    seen = []

    def callback(op_type, inputs, attrs, outputs, op_name=None, graph=None):
        seen.append((op_type, len(inputs), sorted(attrs[::2])))
        return [tf.negative(outputs[0])] if graph and op_type == "MatMul" else None

    def observe(module):
        seen.clear()
        op_callbacks.add_op_callback(callback)
        try:
            module.MatMul(a=X, b=X)
            with tf.Graph().as_default():
                return module.MatMul(a=[[1.0]], b=[[1.0]]).op.type, list(seen)
        finally:
            op_callbacks.remove_op_callback(callback)

    assert observe(raw_ops) == observe(tf.raw_ops)
    assert observe(raw_ops)[0] == "Neg"


def test_a_call_that_goes_straight_to_the_runtime_is_refused_in_the_same_words():
    doubles = tf.cast(X, tf.float64)
    for call in (raw_ops.AddV2, ops.AddV2()):
        assert_same(call(X, X), 2 * X)
        for second, words in ((doubles, "'x' is float32 but 'y' is float64"), (tf.Variable(doubles), "'y' is float64")):
            with pytest.raises(dynops.DTypeError, match=words):
                call(x=X, y=second)
        with pytest.raises(dynops.ArityError, match="no argument 'z'"):
            call(x=X, z=X)
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"^AddV2: Incompatible shapes.*\nInputs: 'x'"):
            call(X, tf.ones(3))
    with pytest.raises(dynops.DTypeError, match="'y' holds a Python float"):
        raw_ops.AddV2(tf.constant(1), 0.5)


def test_an_int_attr_is_not_truncated():
    assert raw_ops.StringToHashBucketFast(["a"], 7.0) == raw_ops.StringToHashBucketFast(["a"], 7)
    for value in (7.9, np.float32(7.9), tf.constant(7.9), float("nan")):
        with pytest.raises(dynops.AttrError, match="'num_buckets' must be an int"):
            raw_ops.StringToHashBucketFast(["a"], value)
    with pytest.raises(dynops.AttrError, match="entry 1 of attr 'ksize'"):
        raw_ops.AvgPool(tf.ones([1, 2, 2, 1]), [1, 1.5, 1, 1], [1] * 4, "SAME")


@pytest.mark.parametrize("dtype", [tf.float64, tf.complex128, tf.int32, tf.int64, tf.float32, tf.bool])
def test_a_python_float_is_cast_without_loss(run, dtype):
    for value in (123456789.1, [1e-50, 2.99999999]):
        want = np.array(value).astype(dtype.as_numpy_dtype)
        assert_same(run(lambda: [raw_ops.Cast(value, dtype), dynops.ops.Cast(DstT=dtype)(value)]), [want] * 2)  # noqa: B023
