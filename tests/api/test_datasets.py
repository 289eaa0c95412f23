"""Datasets and plain functions in builders, beside `tf.data` and Python's own control flow."""

import gc
import weakref

import pytest
import tensorflow as tf
from helpers import assert_same

import dynops
from dynops import ops

Dataset = tf.data.Dataset
PAIRS = {"n": [[1, 2], [3, 4], [5, 6]], "s": ["a", "b", "c"]}


def elements(dataset):
    return [tf.nest.flatten(element, expand_composites=True) for element in dataset]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda d: ops.TakeDataset()(d, 2), lambda d: d.take(2)),
        (lambda d: ops.BatchDatasetV2()(d, 2, True), lambda d: d.batch(2, True)),
        (lambda d: ops.BatchDatasetV2()(d, 2, False), lambda d: d.batch(2)),
        (lambda d: ops.UnbatchDataset()(d.batch(2)), lambda d: d.batch(2).unbatch()),
        (lambda d: ops.ZipDataset()([d, Dataset.range(9)]), lambda d: Dataset.zip((d, Dataset.range(9)))),
        (
            lambda d: ops.FilterDataset(predicate=lambda e: e["s"] != "b")(d),
            lambda d: d.filter(lambda e: e["s"] != "b"),
        ),
        (
            lambda d: ops.MapDataset(f=lambda e: (tf.sparse.from_dense(e["n"]), e["s"]))(d),
            lambda d: d.map(lambda e: (tf.sparse.from_dense(e["n"]), e["s"])),
        ),
        (
            lambda d: ops.FlatMapDataset(f=lambda e: Dataset.from_tensor_slices(e["n"]))(d),
            lambda d: d.flat_map(lambda e: Dataset.from_tensor_slices(e["n"])),
        ),
        (lambda d: ops.TakeDataset()(ops.SkipDataset()(d, 1), 1), lambda d: d.skip(1).take(1)),
    ],
)
@pytest.mark.parametrize("traced", [False, True])
def test_elements_and_their_specs_are_those_of_tf_data(ours, theirs, traced):
    def made():
        return dynops.dataset(ours(Dataset.from_tensor_slices(PAIRS)))

    got, want = tf.function(made, autograph=False)() if traced else made(), theirs(Dataset.from_tensor_slices(PAIRS))
    assert got.element_spec == want.element_spec
    assert_same(elements(got), elements(want))


def test_attrs_that_are_set_stand():
    inst = ops.TakeDataset(output_types=[tf.int64], output_shapes=[None]).build_instance(Dataset.range(3), 2)
    assert dynops.dataset(inst).element_spec == tf.TensorSpec(None, tf.int64)


def test_a_function_captures_tensors_and_variables():
    scale, shift = tf.Variable(2, dtype=tf.int64), tf.constant(10, tf.int64)
    scaled = dynops.dataset(ops.MapDataset(f=lambda x: x * scale + shift)(Dataset.range(3)))
    scale.assign(3)
    assert list(scaled.as_numpy_iterator()) == [10, 13, 16]
    choose = ops.If(then_branch=lambda x: x + shift, else_branch=lambda x: x * scale)
    assert [int(choose(flag, [tf.constant(5, tf.int64)])[0]) for flag in (True, False)] == [15, 15]


def test_control_flow(run):
    def call():
        (product,) = ops.For(body=lambda i, total: total * i)(1, 5, 1, [1])
        grown = ops.While(cond=lambda x: tf.size(x) < 4, body=lambda x: tf.concat([x, x], 0))([[7]])
        return product, grown[0], ops.Case(branches=[lambda x: x, lambda x: -x])(1, [2.0])[0]

    assert_same(run(call), (tf.constant(24), tf.constant([7] * 4), tf.constant(-2.0)))


def test_a_builder_traces_once_and_nothing_keeps_the_function():
    traces = []

    def function(x):
        traces.append(x)
        return x + 1

    builder, alive = ops.PartitionedCall(f=function), weakref.ref(function)
    assert [int(builder([tf.constant(n)])[0]) for n in (1, 2)] == [2, 3] and len(traces) == 1
    del builder, function
    traces.clear()
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ops.MapDataset(f=lambda x, y: x)(Dataset.range(3)), r"'f' is called with \(int64\[\]\)"),
        (lambda: ops.FlatMapDataset(f=lambda x: x)(Dataset.range(3)), "must return a tf.data.Dataset"),
        (lambda: ops.UnbatchDataset()(Dataset.range(3)), "holds a scalar"),
        (lambda: ops.ConcatenateDataset()(Dataset.range(3), Dataset.from_tensors("a")), "elements of its datasets"),
        (lambda: ops.TakeDataset()(tf.identity(ops.RangeDataset()(0, 3, 1)), 1), "nothing tells the elements"),
        (lambda: ops.While(cond=lambda i: i < 3, body=lambda i: 1.0)([0]), "must return the next state"),
        (lambda: dynops.dataset(ops.Neg().build_instance(1)), "which Neg does not"),
        (lambda: dynops.dataset([1, 2]), "takes the Inst of a dataset op"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(dynops.Error, match=words):
        call()
