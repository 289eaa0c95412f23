"""Requirements: one line gives a check on what is known, a check at run time, a message and a description."""

import cProfile
import itertools
import pstats

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_same, cross_arguments

import dynops
from dynops import Scope, ops, raw_ops
from dynops import terms as t
from dynops._core import _cache
from dynops._core.schema import registry
from dynops._repairs import rules

# TensorFlow's test ops, which have no kernel. Each serves this file alone.
dynops.library("RiscPow").require(t.rank("x") == 1, t.size("x") == t.size("y"), t.values("y") > 0, why="It must.")
dynops.fallback("RiscPow")(lambda x, y: tf.pow(x, y))
dynops.library("AttrDefault").require(t.attr("a") != "kiwi", why="It is not ripe.")


def test_ranks_sizes_and_values_combine(run):
    assert_same(run(lambda: raw_ops.RiscPow([2.0], [3.0])), np.float32([8]))
    for x, y, words in (
        ([[2.0]], [3.0], r"'x' has shape \[1, 1\]; the rank of 'x' must be 1"),
        ([2.0], [3.0, 3.0], "'x' has 1 element and 'y' has 2 elements; the size of 'x' must be the size of 'y'"),
        ([2.0], [0.0], r"'y' is \[0.0\]; 'y' must be more than 0"),
    ):
        for _ in range(2):
            with pytest.raises(dynops.ShapeError, match=f"RiscPow: {words}"):
                run(lambda: raw_ops.RiscPow(tf.constant(x), y))  # noqa: B023
    assert dynops.describe("RiscPow").requirements[2] == "'y' must be more than 0. It must."
    assert "The rank of 'x' must be 1." in str(dynops.describe("RiscPow"))


def test_an_op_without_inputs_is_checked_too():
    scope = Scope()
    with pytest.raises(dynops.AttrError, match="'a' is 'kiwi'; 'a' must be other than 'kiwi'"):
        ops.AttrDefault(a="kiwi")(scope=scope)
    assert ops.AttrDefault().build(scope=scope).type == "AttrDefault"


def test_shapes_take_nothing_from_the_cache():
    raw_ops.RiscPow(tf.ones(1), tf.ones(1))
    spent = _cache._spent
    for size in range(1, 300):
        raw_ops.RiscPow(tf.ones(size), tf.ones(size))
    assert _cache._spent == spent


@pytest.mark.parametrize("call", [ops.RiscPow(), raw_ops.RiscPow], ids=["builder", "raw_ops"])
def test_what_is_unknown_while_tracing_is_checked_at_run_time(call):
    traced = tf.function(lambda x, y: call(x, y)).get_concrete_function(*[tf.TensorSpec([None])] * 2)
    assert_same(traced(tf.constant([2.0]), tf.constant([3.0])), np.float32([8]))
    for y, words in (([3.0, 3.0], "the size of `x` must be the size of `y`"), ([0.0], "`y` must be more than 0")):
        with pytest.raises(tf.errors.InvalidArgumentError, match=words):
            traced(tf.constant([2.0]), tf.constant(y))


def test_the_shape_of_a_resource_is_that_of_its_variable():
    known, unknown = tf.Variable(tf.zeros([3, 4])), tf.Variable(tf.zeros([3, 4]), shape=tf.TensorShape(None))

    def scatter(variable, width):
        ops.ResourceScatterAdd()(variable, [0], tf.ones([1, width]))

    for call, variable in itertools.product((scatter, tf.function(scatter)), (known, unknown)):
        call(variable, 4)
        with pytest.raises(tf.errors.InvalidArgumentError, match="a row of the variable for each index"):
            call(variable, 2)
    assert known[0, 0] == unknown[0, 0] == 2
    unknown.assign(tf.zeros([3, 2]))
    scatter(unknown, 2)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: ops.EditDistance()(hypothesis=x, truth=tf.sparse.reorder(x)),
        lambda x: ops.SparseCrossV2()(sparse=[x.with_values(["a", "b"])], sep="_"),
    ],
)
def test_builders_refuse_unsorted_sparse_tensors(call, run):
    run(lambda: call(tf.SparseTensor([[0, 1], [1, 0]], [2.0, 1.0], [2, 2])))
    with pytest.raises(dynops.ShapeError, match=r"order\. Sort the sparse tensor with tf\.sparse\.reorder"):
        run(lambda: call(tf.SparseTensor([[1, 0], [0, 1]], [1.0, 2.0], [2, 2])))


@pytest.mark.parametrize("shape", [None, [None, 2]])
@pytest.mark.parametrize("mode", ["function", "dataset"])
def test_and_where_the_indices_are_known_only_at_run_time(mode, shape):
    def calls(indices):
        entries = {"values": [[b"a", b"b"]], "shapes": [[2, 2**62]]}
        return (
            ops.SparseAddGrad()([1.0, 2.0], indices, indices, indices).a_val_grad,
            ops.SparseCrossV2()([tf.minimum(indices, 1)], **entries, sep="_").output_values,
        )

    spec = tf.TensorSpec(shape, tf.int64)

    def call(rows):
        if mode == "function":
            return tf.function(calls, [spec], autograph=False)(np.int64(rows))
        return next(iter(tf.data.Dataset.from_generator(lambda: [rows], output_signature=spec).map(calls)))

    for rows in ([[0, 1], [1, 0]], [[2**60, 5], [2**60 + 1, 3]]):
        assert_same(call(rows), calls(tf.constant(rows, tf.int64)))
    for rows in ([[1, 0], [0, 1]], [[0, 2**60 + 1], [0, 2**60]]):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"order.*tf\.sparse\.reorder"):
            call(rows)


def test_the_nodes_of_checks_and_of_a_fallback_have_different_names():
    def cross(dense):
        return ops.SparseCrossHashed()(dense_inputs=[dense], num_buckets=100, strong_hash=True, salt=[1, 2])

    dense = tf.constant([[1], [2]], tf.int64)
    assert_same(tf.function(cross, [tf.TensorSpec(None, tf.int64)])(dense), cross(dense))
    dynops.fallback("RiscRem")(lambda x, y: tf.subtract(tf.abs(x, name="y"), y))
    assert tf.function(lambda x: raw_ops.RiscRem(x, 1.0))(tf.constant(-3.0)) == 2


@pytest.mark.parametrize("scope", [lambda: None, Scope])
@pytest.mark.parametrize("op", ["SparseCrossHashed", "RaggedCross", "ParseExampleV2"])
def test_the_work_of_a_first_call_grows_no_faster_than_its_lists(op, scope):
    column, splits = tf.sparse.from_dense([["a"]]), tf.constant([0, 1], tf.int64)
    types = {"out_values_type": tf.int64, "out_row_splits_type": tf.int64}

    def calls(n):
        builder, inputs = {
            "SparseCrossHashed": (
                ops.SparseCrossHashed(),
                {"sparse": [column] * n, "dense_inputs": [[["b"]]] * n, "num_buckets": 9, "strong_hash": False}
                | {"salt": [1, 2]},
            ),
            "RaggedCross": (
                ops.RaggedCross(input_order="R" * n, hashed_output=True, num_buckets=9, hash_key=1, **types),
                {"ragged_values": [column.values] * n, "ragged_row_splits": [splits] * n},
            ),
            "ParseExampleV2": (
                ops.ParseExampleV2(dense_shapes=[[]] * n),
                {"serialized": [b""], "dense_keys": list(map(str, range(n))), "dense_defaults": [0.0] * n},
            ),
        }[op]
        profile = cProfile.Profile()
        profile.runcall(builder, **inputs, scope=scope())
        return pstats.Stats(profile).total_calls

    calls(1)
    assert calls(400) < 4.2 * calls(100)


def test_raw_ops_refuses_unsorted_rows_too():
    arguments = cross_arguments(sparse=1)
    arguments["indices"] = [arguments["indices"][0][::-1]]
    with pytest.raises(dynops.ShapeError, match="must be in ascending order"):
        raw_ops.SparseCrossHashed(**arguments)
    assert "'salt' counts only with 'strong_hash'." in dynops.describe("SparseCrossHashed").notes


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("int32", np.int64(2**40 + 5)), ("int32", np.array([1, -(2**31) - 1])), ("uint8", 256), ("uint8", [1, -1])],
)
@pytest.mark.parametrize("add", [ops.AddV2(), raw_ops.AddV2], ids=["builder", "raw_ops"])
def test_no_integer_wraps_around(add, dtype, value, run):
    with pytest.raises(dynops.DTypeError, match=f"'y' holds .*, which does not fit {dtype}"):
        run(lambda: add(tf.zeros([], dtype), value))
    assert run(lambda: add(tf.zeros([], dtype), np.int64(255))) == 255


@pytest.mark.parametrize(
    ("dtype", "changed", "kept"),
    [
        ("int32", [2.0, 2.7], [2.0, -3.0]),
        ("int32", [np.nan], [0.0]),
        ("int64", [2.0**63], [2.0**62]),
        ("uint8", [-1.0], [255.0]),
        ("float32", [1 + 1j], [1.5 + 0j]),
        ("bool", [0, 2], [0, 1]),
    ],
)
@pytest.mark.filterwarnings("ignore:Casting complex values")
def test_raw_ops_casts_an_array_only_if_its_values_stay(dtype, changed, kept, run):
    def joined(values):
        return raw_ops.ConcatV2([tf.zeros([0], dtype), np.array(values)], 0)

    assert_same(run(lambda: joined(kept)), np.real(kept).astype(dtype))
    with pytest.raises(dynops.DTypeError, match=rf"'values'\[1\] holds .*, which does not fit {dtype}"):
        run(lambda: joined(changed))


def test_an_optimizer_is_refused_a_variable_of_another_dtype():
    variable = tf.Variable(1.0, dtype=tf.float64)

    def step(var):
        raw_ops.ResourceApplyGradientDescent(var, 0.5, 1.0)

    for call, var in itertools.product((step, tf.function(step)), (variable, variable.handle)):
        with pytest.raises(dynops.DTypeError, match=r"'var' is a variable of float64 and 'T' is tf\.float32"):
            call(var)


def test_indices_that_an_op_gives_in_order_need_no_check():
    def cross(texts, reverse):
        indices, values, shape = raw_ops.StringSplitV2(input=texts, sep=" ")
        indices = indices[::-1] if reverse else tf.identity(indices)
        return ops.SparseCrossHashed()([indices], [values], [shape], [], 10, False, [1, 2])

    traced = tf.function(cross, autograph=False)
    asserts = [
        len(dynops.find(traced.get_concrete_function(tf.TensorSpec([None], tf.string), r), "Assert")) for r in (0, 1)
    ]
    assert asserts == [0, 1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="ascending order"):
        traced(tf.constant(["a b", "c"]), True)


def test_those_ops_do_give_them_in_order():
    marked = {op: names for op in registry.listed() if (names := rules.of(op).ordered_outputs)}
    for op, names in marked.items():
        inst = dynops.example(op)
        for part in tf.nest.flatten([getattr(inst, name)() for name in names]):
            items = part.numpy().tolist()
            assert items == sorted(items) if part.shape.rank == 2 else min(items) >= 0, op
    assert len(marked) > 10


@pytest.mark.parametrize("rows", [3, 300])
def test_an_order_is_read_anew_in_each_call(rows):
    indices = np.stack([np.arange(rows), np.zeros(rows)], 1).astype(np.int64)

    def cross(indices):
        return ops.SparseCrossHashed()([tf.constant(indices)], [["a"] * rows], [[rows, 1]], [], 10, False, [1, 2])

    assert cross(indices).output_values.shape == [rows]
    indices[[-1, -2]] = indices[[-2, -1]]
    with pytest.raises(dynops.ShapeError, match="ascending order"):
        cross(indices)


def test_grappler_cannot_fold_a_check_away():
    """It would take the sizes that the op's shape function asks for as proven."""
    traced = tf.function(lambda x: ops.ResizeBilinearGrad()(x, tf.ones([1, 2, 2, 3])), [tf.TensorSpec([None] * 4)])
    assert traced(tf.ones([1, 4, 4, 3])).shape == [1, 2, 2, 3]
    with pytest.raises(tf.errors.InvalidArgumentError, match="dim 3 of `grads`"):
        traced(tf.ones([1, 4, 4, 2]))
