"""`dynops.library`, on ops of TensorFlow's whose records are put back afterwards."""

import threading

import numpy as np
import pytest
import tensorflow as tf

import dynops
from dynops import ops, raw_ops, terms
from dynops._core import _cache
from dynops._core.schema import records
from dynops._oplib import index, store


@pytest.fixture(autouse=True)
def restored():
    index.load_all()
    before = dict(store.records)
    yield
    store.records.clear()
    store.records.update(before)
    _cache.records_changed()


def test_a_requirement_reaches_warm_calls_and_builders_that_exist(run):
    kept, x = ops.Cumsum(reverse=True), tf.ones([2])
    calls = (lambda: kept(x, 0), lambda: kept.build_instance(x, 0).out(), lambda: raw_ops.Cumsum(x=x, axis=0))
    for call in calls * 3:
        run(call)
    entry = dynops.library("Cumsum")
    assert entry.require(terms.size("x") > 2, why="It takes three.") is entry
    for call in calls:
        with pytest.raises(dynops.ShapeError, match=r"size of 'x' must be more than 2\. It takes three\."):
            run(call)
    assert list(run(lambda: kept(tf.ones([3]), 0))) == [3, 2, 1]
    assert "It takes three." in str(dynops.describe("Cumsum")) and "It takes three." in ops.Cumsum.__doc__


def test_a_builder_checks_it_at_run_time():
    dynops.library(ops.Neg).require(terms.values("x") >= 0, why="No debts.")
    function = tf.function(lambda x: ops.Neg()(x), input_signature=[tf.TensorSpec(None)])
    assert function(1.0) == -1
    with pytest.raises(tf.errors.InvalidArgumentError, match="No debts"):
        function([1.0, -1.0])


def test_lengths_strings_and_notes():
    join = ops.StringJoin(separator="/")
    join(["a", "b"])
    dynops.library("StringJoin").allow("separator", "-", "+").note("Keep it\n short.")
    dynops.library("Bucketize").same_length("input", "boundaries")
    with pytest.raises(dynops.AttrError, match="'separator' must be '-' or '\\+'"):
        join(["a", "b"])
    with pytest.raises(dynops.Error, match="must agree"):
        ops.Bucketize(boundaries=[0.0])([1.0, 2.0])
    assert dynops.describe("StringJoin").notes == ("Keep it short.",)


@pytest.mark.parametrize(
    ("add", "words"),
    [
        (lambda entry: entry.require(terms.rank("aa") == 2, why="x"), "'aa' is not an input.*Did you mean 'a'"),
        (lambda entry: entry.require(terms.rank("transpose_a") == 0, why="x"), "'transpose_a' is an attr"),
        (lambda entry: entry.require(terms.attr("a") == 0, why="x"), "'a' is an input"),
        (lambda entry: entry.require(terms.rank("a"), why="x"), "is no condition"),
        (lambda entry: entry.require(terms.rank("a") == "b", why="x"), "can never be 'b'"),
        (lambda entry: entry.require(terms.rank("a") > "b", why="x"), "terms.values"),
        (lambda entry: entry.require(True, why="x"), "a requirement is a term"),
        (lambda entry: entry.require(why="x"), "a requirement is a term"),
        (lambda entry: entry.require(0 < terms.rank("a") < 3, why="x"), "no truth value"),
        (lambda entry: entry.require(terms.rank("a") == 2, why=" "), "why must be a sentence"),
        (lambda entry: entry.require(terms.rank("a") == 2, terms.rank("c") == 2, why="x"), "'c' is not an input"),
        (lambda entry: entry.same_length("a"), "two names or more"),
        (lambda entry: entry.allow("transpose_a", "yes"), "a string attr is needed"),
        (lambda entry: entry.example(a=[[1.0]], bb=[[1.0]]), "Did you mean 'b'"),
        (lambda entry: entry.example(a=lambda: 1, b=[[1.0]]), "no script can spell out"),
        (lambda entry: entry.example(a=np.zeros([101, 100]), b=[[1.0]]), "10,100 elements"),
    ],
)
def test_a_mistake_is_refused_where_it_is_written_and_adds_nothing(add, words):
    before = records.of("MatMul")
    with pytest.raises(dynops.Error, match=words):
        add(dynops.library("MatMul"))
    assert records.of("MatMul") is before


def test_what_fits_only_some_of_the_ops_is_added_to_none():
    with pytest.raises(dynops.Error, match="Relu: 'x' is not an input"):
        dynops.library("Neg", "Relu").require(terms.rank("x") == 9, why="x")
    assert ops.Neg()(1) == -1
    with pytest.raises(dynops.UnknownOpError, match="Did you mean 'MatMul'"):
        dynops.library("MatMull")


def doubled(x):
    return 2 * x


def numbers():
    return tf.data.Dataset.range(3)


@pytest.mark.parametrize(
    ("op", "arguments", "name", "want"),
    [
        ("Abs", {"x": np.float32([-0.2, np.inf])}, "y", np.float32([0.2, np.inf]).tolist()),
        ("Identity", {"input": tf.constant([b"\xff'\"", b"\n"])}, "output", [b"\xff'\"", b"\n"]),
        ("Shape", {"input": tf.zeros([0, 3], tf.bfloat16), "out_type": tf.int64}, "output", [0, 3]),
        ("ReadVariableOp", {"resource": tf.Variable([1, 2])}, "value", [1, 2]),
        ("SparseReduceSum", {"input": tf.sparse.from_dense([[1, 2]]), "reduction_axes": [1]}, "output", [3]),
        ("DatasetCardinality", {"input_dataset": numbers}, "cardinality", 3),
        ("PartitionedCall", {"args": [4], "f": doubled}, "output", [8]),
    ],
)
def test_an_example_becomes_a_script(op, arguments, name, want):
    dynops.library(op).example(**arguments)
    names = {}
    exec(records.docs(op).examples[-1].script().text(), names)
    assert np.asarray(getattr(names["inst"], name)()).tolist() == want
    assert records.docs(op).examples[0].is_built_in


def test_threads_lose_no_addition():
    def add(start):
        for number in range(start, start + 20):
            dynops.library("Neg").require(terms.size("x") != 100 + number, why="x")
            ops.Neg()(1.0)

    threads = [threading.Thread(target=add, args=(20 * n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(dynops.describe("Neg").requirements) == 80
    with pytest.raises(dynops.ShapeError):
        ops.Neg()(tf.ones([179]))
