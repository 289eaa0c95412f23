"""A builder's short calls: groups, inputs that are left out, and what the call already says."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_same, sequence_example

import dynops
from dynops import Scope, ops, raw_ops
from dynops._core import _cache

CROSS = {"num_buckets": 1000, "strong_hash": False, "salt": [1, 2]}


def parts(value):
    return tf.nest.flatten(value, expand_composites=True)


def sparse(dense):
    dense = np.array(dense)
    where = np.argwhere(dense != dense.dtype.type())
    return tf.SparseTensor(where, dense[tuple(where.T)], dense.shape)


def test_sparse_tensors_go_in_and_come_out(run):
    def cross():
        inst = ops.SparseCrossV2().build_instance(sparse=[sparse([["a", "b"]]), sparse([["x", ""]])], sep="_X_")
        assert isinstance(inst.output(), tf.SparseTensor) and inst.sparse()[1].values is inst.values()[1].tensor
        return parts(inst.output())

    assert_same(run(cross), parts(tf.sparse.cross([sparse([["a", "b"]]), sparse([["x", ""]])])))
    product = run(lambda: ops.SparseTensorDenseMatMul()(a=sparse([[0.0, 2.0]]), b=[[1.0], [3.0]]))
    assert_same(product, np.float64([[6]]))


def test_a_group_of_an_inst_in_a_scope_is_built_in_that_graph():
    scope = Scope()
    reordered = ops.SparseReorder().build_instance(input=sparse([[0, 1]]), scope=scope)
    parsed = ops.ParseExampleV2(ragged_value_types=[tf.int64]).build_instance([""], ragged_keys=["a"], scope=scope)
    with tf.compat.v1.Session(graph=scope.graph) as session:
        assert session.run(reordered.input()).values.tolist() == [1]
        assert session.run(parsed.ragged()[0]).to_list() == [[]]


def test_a_sparse_summary_goes_into_the_sparse_split(run):
    def split():
        feature = tf.SparseTensor([[0, 0], [1, 0]], [0, 1], [2, 1])
        summary = ops.BoostedTreesSparseAggregateStats(max_splits=1, num_buckets=2).build_instance(
            [0, 0], [[1.0], [-2.0]], [[1.0], [1.0]], feature=feature
        )
        penalties = dict.fromkeys(["l1", "l2", "tree_complexity", "min_node_weight"], 0.0)
        best = ops.BoostedTreesSparseCalculateBestFeatureSplit(logits_dimension=1)
        return best([0, 1], stats_summary=summary.stats_summary(), **penalties).gains

    assert_same(run(split), np.float32([4.5]))


@pytest.mark.parametrize("shape", [[], [2], [None]])
def test_a_short_parse_is_that_of_tf_io(shape):
    parser = ops.ParseSequenceExampleV2(
        context_sparse_types=[tf.int64],
        context_ragged_value_types=[tf.int64],
        feature_list_sparse_types=[tf.float32],
        feature_list_ragged_value_types=[tf.float32],
        feature_list_dense_types=[tf.float32],
        feature_list_dense_shapes=[[]],
    )
    keys = {
        f"{part}_{kind}_keys": [f"{kind[0]}0"] for part in ("context", "feature_list") for kind in ("sparse", "ragged")
    }

    def ours(records):
        inst = parser.build_instance(records, feature_list_dense_keys=["d0"], **keys)
        groups = inst.context_sparse(), inst.context_ragged(), inst.feature_list_sparse(), inst.feature_list_ragged()
        return [found for (found,) in (*groups, inst.feature_list_dense_values())]

    def theirs(records):
        def features(dtype):
            return {"s0": tf.io.VarLenFeature(dtype), "r0": tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)}

        parse = tf.io.parse_sequence_example if shape else tf.io.parse_single_sequence_example
        dense = {"d0": tf.io.FixedLenSequenceFeature([], tf.float32)}
        context, lists, *_ = parse(records, features(tf.int64), features(tf.float32) | dense)
        return [context["s0"], context["r0"], lists["s0"], lists["r0"], lists["d0"]]

    records = tf.constant([sequence_example()] * 2 if shape else sequence_example())
    got, want = (tf.function(f).get_concrete_function(tf.TensorSpec(shape, tf.string)) for f in (ours, theirs))
    for result in (ours(records), got(records)):
        assert list(map(tf.type_spec_from_value, result)) == list(map(tf.type_spec_from_value, theirs(records)))
        assert_same(parts(result), parts(theirs(records)))
    assert got.output_shapes == want.output_shapes


def test_one_record_has_the_splits_of_a_batch_of_one(run):
    parser = ops.ParseSequenceExampleV2(feature_list_ragged_value_types=[tf.float32])
    single = run(lambda: parser(sequence_example(), feature_list_ragged_keys=["r0"]).feature_list_ragged_outer_splits)
    assert_same(single, np.int64([0, 2]))


def test_the_older_parsers_need_no_empty_arguments_either():
    record = sequence_example()
    lists = ops.ParseSequenceExample(feature_list_sparse_keys=["s0"], feature_list_sparse_types=[tf.float32])
    single = ops.ParseSingleSequenceExample(context_sparse_types=[tf.int64])
    assert lists.build_instance([record]).feature_list_sparse()[0].shape == [1, 2, 1]
    assert single.build_instance(record, context_sparse_keys=["s0"]).context_sparse()[0].values == ord("s")


@pytest.mark.parametrize(
    ("slip", "kind", "words"),
    [
        (lambda x: ops.SparseCrossHashed()(sparse=[x], values=[], **CROSS), "Arity", "'values' is given twice"),
        (lambda x: ops.SparseSoftmax()(x.indices, sp=x), "Arity", "'sp_indices' is given twice"),
        (lambda x: ops.SparseCrossHashed()(sparse=x, **CROSS), "DType", "must be a list of tf.SparseTensors"),
        (lambda x: ops.SparseSoftmax()(sp=x.values), "DType", "'sp' must be a tf.SparseTensor"),
        (lambda x: ops.SparseTensorDenseMatMul()(x, x.values, x.dense_shape, 1), "DType", "its group: a="),
        (lambda x: ops.SparseTensorDenseMatMul()(x, [[1]]), "Arity", "its group: a="),
        (lambda x: ops.SparseCrossHashed()(indices=[x.indices], **CROSS), "Arity", "'shapes' is missing"),
        (lambda x: ops.StringFormat()(), "Arity", "'inputs' is missing"),
        (lambda x: raw_ops.SparseSoftmax(sp=x), "Arity", "no argument 'sp'"),
        (lambda x: raw_ops.StringFormat(template=""), "Arity", "'inputs' is missing"),
    ],
)
def test_slips(slip, kind, words):
    with pytest.raises(getattr(dynops, f"{kind}Error"), match=words):
        slip(sparse([[1]]))


def test_a_variable_gives_the_dtype():
    variable = tf.Variable([1.0, 2.0], dtype=tf.float64)

    def step():
        ops.AssignVariableOp()(variable, [0.1, 0.2])
        ops.ResourceApplyGradientDescent()(variable, 1, [0, 1])
        return ops.ReadVariableOp()(variable), ops.ResourceGather()(variable, 0)

    for call in (step, tf.function(step)):
        assert_same(call(), (np.float64([0.1, -0.8]), np.float64(0.1)))
    with pytest.raises(
        dynops.DTypeError, match="'value' is float32 but must be float64, as the variable 'resource' is"
    ):
        ops.AssignVariableOp()(variable, tf.ones(2))
    state = tf.Variable(np.int64([1, 2, 3]))
    assert ops.StatefulUniform()(state, 1, [2]).dtype == tf.float32


def test_const(run):
    for builder in (ops.Const(value=0.1, dtype=tf.float64), ops.Const().value(0.1).dtype(tf.float64)):
        assert_same(run(builder), np.float64(0.1))
    assert_same(run(ops.Const(value=[1, 2])), np.int32([1, 2]))
    for value, dtype in ((0.5, tf.int32), (300, tf.uint8), ("a", tf.float32)):
        with pytest.raises(dynops.DTypeError, match="'value' is"):
            ops.Const(value=value, dtype=dtype)


def test_a_function_gives_its_types(run):
    def concrete(function):
        return tf.function(function).get_concrete_function(tf.TensorSpec([], tf.float64))

    twice, negative, small = concrete(lambda x: 2 * x), concrete(lambda x: -x), concrete(lambda x: x < 9)
    calls = (
        lambda: ops.If(then_branch=twice, else_branch=negative)(False, [3]),
        lambda: ops.Case(branches=[twice, negative])(0, [3]),
        lambda: ops.While(cond=small, body=twice)([3]),
        lambda: ops.PartitionedCall(f=negative)([3]),
    )
    assert_same([run(call) for call in calls], list(np.float64([-3, 6, 12, -3])))
    with pytest.raises(dynops.DTypeError, match=r"'else_branch' returns \['bool'\] but 'then_branch' returns"):
        ops.If(then_branch=twice, else_branch=small)(False, [3])
    with pytest.raises(dynops.DTypeError, match=r"'args'\[0\] is float32 but must be float64, as 'f' takes"):
        ops.PartitionedCall(f=twice)([tf.ones([])])


def test_a_function_that_captures_says_so():
    variable = tf.Variable(2.0)
    scaled = tf.function(lambda x: x * variable).get_concrete_function(tf.TensorSpec([]))
    with pytest.raises(dynops.ArityError, match="1 that it captures: add its captured_inputs to 'args'"):
        ops.StatefulPartitionedCall(f=scaled)([3.0])
    assert ops.StatefulPartitionedCall(f=scaled)([3.0, *scaled.captured_inputs])[0] == 6


def test_a_dataset_is_taken_by_builders(run):
    assert run(lambda: ops.DatasetCardinality()(tf.data.Dataset.range(5))) == 5
    with pytest.raises(dynops.DTypeError):
        raw_ops.DatasetCardinality(tf.data.Dataset.range(5))


def test_groups_of_outputs_that_the_names_do_not_tell(run):
    def both():
        a, b = tf.sparse.from_dense([[0.0, 2.0], [0.0, 0.0]]), tf.sparse.from_dense([[1.0, 0.0], [0.0, -3.0]])
        words = tf.ragged.constant([["a", "b", "c"], ["d"]])
        grams = ops.StringNGrams(separator=" ", ngram_widths=[2], left_pad="", right_pad="", pad_width=0)
        pairs = [
            (
                ops.SparseFillEmptyRows().build_instance(sparse=a, default_value=9.0).output(),
                tf.sparse.fill_empty_rows(a, 9.0)[0],
            ),
            (ops.SparseReorder().build_instance(input=b).output(), tf.sparse.reorder(b)),
            (ops.SparseSparseMaximum().build_instance(a=a, b=b).output(), tf.sparse.maximum(a, b)),
            (ops.SparseSparseMinimum().build_instance(a=a, b=b).output(), tf.sparse.minimum(a, b)),
            (grams.preserve_short_sequences(False).build_instance(data=words).output(), tf.strings.ngrams(words, 2)),
            (
                ops.UnicodeDecode(input_encoding="UTF-8").build_instance(["né", "a"]).chars(),
                tf.strings.unicode_decode(["né", "a"], "UTF-8"),
            ),
        ]
        return [[tf.nest.flatten(value, expand_composites=True) for value in pair] for pair in pairs]

    for got, want in run(both):
        assert_same(got, want)


def test_a_cached_short_call_takes_parts_of_other_types():
    """Splits of int32 are cast, and those of int64 passed on, though both calls look the same."""
    count, rows = ops.RaggedBincount(), tf.ragged.constant([[1, 1], [0]])
    for dtype in (tf.int64, tf.int32) * 2:
        found = count(ragged=rows.with_row_splits_dtype(dtype), size=2, weights=tf.zeros([0], tf.int32))
        assert found.numpy().tolist() == [[0, 2], [1, 0]]


@pytest.mark.parametrize(
    "slip",
    [
        {"num_buckets": tf.constant(9)},
        {"sparse": [tf.SparseTensor([[1, 0], [0, 0]], ["a", "b"], [2, 1])]},
        {"sparse": [tf.SparseTensor([[0, 0]], [1.5], [2, 1])]},
        {"sparse": [tf.constant(1)]},
    ],
)
def test_a_cached_short_call_is_refused_in_the_words_of_a_first_one(slip):
    good = {"sparse": [tf.SparseTensor([[0, 0]], ["a"], [2, 1])], "num_buckets": tf.constant(9, tf.int64)}
    good |= {"strong_hash": tf.constant(False), "salt": tf.constant([1, 2], tf.int64)}
    cross, messages = ops.SparseCrossHashed(), []
    for before in (_cache.clear, lambda: cross(**good)):
        before()
        with pytest.raises(dynops.Error) as refusal:
            cross(**good | slip)
        messages.append(refusal.value.message)
    assert messages[0] == messages[1]
