"""Datasets and plain functions in builders, beside `tf.data` and Python's own control flow."""

import gc
import weakref

import pytest
import tensorflow as tf
from helpers import assert_same

import dynops
from dynops import ops
from dynops._core import _cache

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
        (lambda: ops.TakeDataset(output_types=[tf.int32])(Dataset.range(3), 1), "gives .'int64'., but attr"),
        (lambda: ops.TakeDataset(output_shapes=[[2]])(Dataset.range(3), 1), r"gives the shapes \[\], but attr"),
        (
            lambda: ops.PaddedBatchDatasetV2()(Dataset.from_tensors(tf.sparse.from_dense([1])), 2, [[1]], [0], False),
            "holds a SparseTensor",
        ),
        (lambda: dynops.dataset([1, 2]), "takes the Inst of a dataset op"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(dynops.Error, match=words):
        call()


def doubled(x):
    return tf.numpy_function(lambda value: value * 2, [x], tf.int64)


def generated():
    return Dataset.from_generator(lambda: range(0, 6, 2), output_signature=tf.TensorSpec([], tf.int64))


def iterated(handle):
    attrs = {"output_types": [tf.int64], "output_shapes": [[]]}
    iterator = ops.AnonymousIteratorV3(**attrs)()
    ops.MakeIterator()(handle, iterator)
    return (ops.IteratorGetNext(**attrs)(iterator)[0] for _ in range(3))


def in_graph(made):
    function = tf.function(lambda: tf.data.experimental.get_single_element(dynops.dataset(made()).batch(3)))
    concrete = function.get_concrete_function()
    return (item for _ in range(1) for item in concrete())


@pytest.mark.parametrize(
    "source",
    [
        lambda: ops.MapDataset(f=doubled)(Dataset.range(3)),
        lambda: ops.TakeDataset()(Dataset.range(3).map(doubled), 9),
        lambda: ops.TakeDataset()(generated(), 9),
        lambda: ops.TakeDataset(output_types=[tf.int64], output_shapes=[None])(generated(), 9),
        lambda: ops.ConcatenateDataset()(Dataset.range(0), ops.MapDataset(f=doubled)(ops.RangeDataset()(0, 3, 1))),
        lambda: ops.FlatMapDataset(f=lambda rows: rows)(ops.TensorDataset()([generated()])),
        lambda: ops.MapDataset(f=tf.function(doubled).get_concrete_function(tf.TensorSpec([], tf.int64)))(
            Dataset.range(3)
        ),
    ],
)
@pytest.mark.parametrize(
    "reader",
    [
        lambda made: dynops.dataset(ops.IgnoreErrorsDataset()(made())),
        lambda made: iter(dynops.dataset(ops.SkipDataset().build_instance(made(), 0))),
        lambda made: iterated(made()),
        in_graph,
    ],
    ids=["dataset", "iterator", "iterator handle", "function"],
)
def test_what_reads_a_dataset_owns_all_that_it_needs(source, reader):
    items = reader(source)
    _cache.clear()
    gc.collect(1)
    assert list(map(int, items)) == [0, 2, 4]


def test_and_lets_go_of_it():
    source = generated()
    alive, made = weakref.ref(source), dynops.dataset(ops.TakeDataset()(ops.SkipDataset()(source, 1), 1))
    del source
    assert alive() is not None
    del made
    gc.collect()
    assert alive() is None


def test_emptying_the_cache_changes_no_answer():
    def answers(between):
        scale = 2
        builder = ops.MapDataset(f=lambda x: x * scale)
        for scale in (2, 10, 30):  # noqa: B007
            for variant in (builder, builder.preserve_cardinality(True)):
                yield list(dynops.dataset(variant(Dataset.range(3))).as_numpy_iterator())
                between()

    assert list(answers(_cache.clear)) == list(answers(lambda: None)) == [[0, 2, 4]] * 6


@pytest.mark.parametrize("op", ["While", "StatelessWhile"])
@pytest.mark.parametrize("form", ["plain", "concrete", "name"])
def test_a_graph_knows_that_a_loop_changes_its_state(op, form):
    functions = {"cond": lambda x, y: tf.size(x) < 8, "body": lambda x, y: [tf.concat([x, x], 0), y]}
    specs = tf.TensorSpec([None]), tf.TensorSpec([3])
    traced = {name: tf.function(function).get_concrete_function(*specs) for name, function in functions.items()}
    given = {"plain": functions, "concrete": traced, "name": {name: f.name for name, f in traced.items()}}[form]

    def sizes(x):
        for function in traced.values():
            function.add_to_graph(tf.compat.v1.get_default_graph())
        grown, same = getattr(ops, op)(**given)([x, tf.ones(3)])
        assert same.shape == (None if form == "name" else [3])
        return tf.size(grown), tf.size(same)

    assert_same(tf.function(sizes, autograph=False)(tf.ones(1)), [tf.constant(8), tf.constant(3)])


F64, I64 = tf.float64, tf.int64


@pytest.mark.parametrize(
    ("made", "wanted"),
    [
        (lambda: ops.RangeDataset(output_types=[I64], output_shapes=[[]])(0, 2, 1), Dataset.range(2)),
        (lambda: ops.RangeDataset(output_types=[F64])(0, 2, 1), Dataset.range(2, output_type=F64)),
        (lambda: ops.TensorSliceDataset(Toutput_types=[I64])([[0, 1]]), Dataset.range(2)),
        (
            lambda: ops.TensorDataset(Toutput_types=[F64], output_shapes=[[]])([1]),
            Dataset.from_tensors(tf.ones([], F64)),
        ),
        (lambda: ops.MapDataset(f=lambda x: 1, output_types=[I64])(Dataset.range(1)), Dataset.range(1, 2)),
        (
            lambda: ops.MapDataset(f=lambda x, y: x + y + tf.constant(0, I64), Targuments=[I64])(Dataset.range(1), [1]),
            Dataset.range(1, 2),
        ),
        (
            lambda: ops.ScanDataset(f=lambda total, x: (total + x, total), Tstate=[I64])(Dataset.range(1, 3), [0]),
            Dataset.range(2),
        ),
        (
            lambda: ops.TakeDataset(output_types=[tf.int32, tf.string], output_shapes=[[2], []])(
                Dataset.from_tensor_slices(PAIRS), 3
            ),
            Dataset.from_tensor_slices(PAIRS),
        ),
    ],
)
def test_attrs_that_are_set_settle_dtypes_and_keep_the_structure(made, wanted):
    got = dynops.dataset(made())
    assert got.element_spec == wanted.element_spec
    assert_same(elements(got), elements(wanted))


def test_functions_are_traced_for_the_dtypes_that_the_checker_chose(run):
    shift = tf.constant(1, F64)

    def call():
        (end,) = ops.While(cond=lambda x: x < 1, body=lambda x: [x + 0.5], T=[F64])([0])
        (reset,) = ops.For(body=lambda i, x: 2, T=[F64])(0, 1, 1, [0])
        (sum_,) = ops.If(then_branch=lambda x: x + shift, else_branch=lambda x: 0, Tin=[F64], Tout=[F64])(True, [2])
        return end, reset, sum_

    assert_same(run(call), [tf.constant(value, F64) for value in (1, 2, 3)])


@pytest.mark.parametrize("whole", [tf.sparse.from_dense([[0, 1], [2, 0]]), tf.ragged.constant([[1], [2, 3]])])
def test_sparse_and_ragged_elements_are_taken_apart_by_rows(whole):
    source = Dataset.from_tensors({"a": whole, "b": [7, 8]})
    for given in (source, ops.TakeDataset()(source, 1), source.unbatch().batch(2)):
        assert_same(elements(dynops.dataset(ops.UnbatchDataset()(given))), elements(source.unbatch()))
        rebatched = dynops.dataset(ops.RebatchDatasetV2()(given, [1], False))
        assert_same(elements(rebatched), elements(source.unbatch().batch(1)))
