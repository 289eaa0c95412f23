"""Calls that kill the interpreter on tf.raw_ops. Each runs in a child process."""

import pytest
from helpers import child, thorough

from dynops._oplib.builds import ONEDNN


def test_strong_hash_of_int64_dense_columns():
    def program():
        import numpy as np
        import tensorflow as tf

        from dynops import Scope, ops, raw_ops

        tags = tf.sparse.from_dense([["a", "b"], ["c", ""]])
        dense = [tf.constant([[1, 2], [3, 4]], tf.int64), tf.constant([["x"], ["y"]])]
        columns = [tags, *map(tf.sparse.from_dense, dense)]

        def cross(module, columns, dense, strong):
            return module.SparseCrossHashed(
                indices=[c.indices for c in columns],
                values=[c.values for c in columns],
                shapes=[c.dense_shape for c in columns],
                dense_inputs=dense,
                num_buckets=1000,
                strong_hash=strong,
                salt=[1, 7],
            )

        def ours(strong):
            return cross(raw_ops, [tags], dense, strong)

        traced = tf.function(ours, input_signature=[tf.TensorSpec([], tf.bool)])
        wanted = {True: cross(tf.raw_ops, columns, [], True), False: cross(tf.raw_ops, [tags], dense, False)}
        for strong, want in wanted.items():
            for got in (ours(strong), ours(tf.Variable(strong)), traced(strong), tf.function(ours)(strong)):
                for one, other in zip(got, want, strict=True):
                    np.testing.assert_array_equal(one, other)

        def build(strong):
            return ops.SparseCrossHashed().build_instance([], [], [], dense, 10, strong, [1, 7], scope=Scope())

        assert build(False).op.type == build(tf.constant(False)).op.type == "SparseCrossHashed"
        assert [i.index for i in build(True).dense_inputs()] == [0, 1]

    child(program)


@pytest.mark.parametrize("onednn", [ONEDNN, thorough(not ONEDNN)])
def test_wrong_shapes_are_refused(onednn):
    def program():
        import pytest
        import tensorflow as tf

        import dynops
        from dynops import raw_ops as r

        image, volume = tf.ones([1, 1, 1, 1]), tf.ones([1, 1, 1, 1, 1])
        splits, types = tf.constant([0, 1]), {"feature_list_dense_types": ["int64"]}
        ragged, keys = (splits[1:], tf.ones(1), 0.0), ([], [], [], [], ["k"])
        for name, slip in [
            ("input_sizes", lambda: r.Conv2DBackpropInput(1, image, image, [1] * 4, "SAME")),
            ("input_sizes", lambda: r.Conv2DBackpropInput([[1, 1, 1, 1]], image, image, [1] * 4, "SAME")),
            ("input_sizes", lambda: r.Conv3DBackpropInputV2([[1] * 5], volume, volume, [1] * 5, "SAME")),
            ("input_sizes", lambda: r.DepthwiseConv2dNativeBackpropInput(1, image, image, [1] * 4, "SAME")),
            ("indices", lambda: r.RaggedGather([tf.constant([0, 1], tf.int64)], [1], 0, 1)),
            ("row_partition_tensors", lambda: r.RaggedTensorToTensor(*ragged, splits, ["ROW_SPLITS"] * 2)),
            ("num_buckets", lambda: r.SparseCrossHashed([], [], [], [[["a"]]], [], False, [1, 2])),
            ("feature_list_dense_shapes", lambda: r.ParseSingleSequenceExample("", *keys, [], "", **types)),
        ]:
            for _ in range(2):
                with pytest.raises(dynops.Error, match=f"'{name}'.*; .*must"):
                    slip()
        assert r.Conv2DBackpropInput([1, 1, 1, 1], image, image, [1] * 4, "SAME").shape == image.shape
        empty = tf.bitcast(tf.zeros([0, 2], tf.int8), tf.qint8)
        assert r.Dequantize(empty, -1.0, 1.0, mode="SCALED").shape == [0, 2]
        signature = [tf.TensorSpec([None, 2], tf.qint8)]
        traced = tf.function(lambda x: dynops.ops.Dequantize(mode="SCALED")(x, -127.0, 127.0), signature)
        assert traced(empty).shape == [0, 2]
        assert traced(tf.bitcast(tf.constant([[1, -2]], tf.int8), tf.qint8)).numpy().tolist() == [[1, -2]]

    child(program, onednn=onednn)


def test_attrs_that_break_a_shape_function_are_refused_and_the_graph_stays_usable():
    def program():
        import pytest
        import tensorflow as tf

        import dynops
        from dynops import raw_ops as r

        def gather(rank):
            return r.RaggedGather([tf.constant([0, 1], tf.int64)] * 3, tf.constant([7]), tf.constant(0), rank)

        def refuse_all():
            for slip, words in [
                (lambda: gather(0), "it must be 2 plus the rank of 'indices'"),
                (lambda: gather(1), "it must be 2 plus the rank of 'indices'"),
                (lambda: r.InfeedDequeueTuple([tf.int32], [[], []]), "'dtypes' has 1 entry but 'shapes' has 2"),
                (lambda: r.XlaCallModule([], 5, "", [[]], []), "'Tout' has 0 entries but 'Sout' has 1"),
            ]:
                with pytest.raises(dynops.AttrError, match=words):
                    slip()

        refuse_all()
        assert gather(2).output_dense_values.numpy().tolist() == [7]
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            refuse_all()
            assert session.run(gather(2).output_dense_values).tolist() == [7]

    child(program)


def test_scalars_that_crash_a_shape_function_are_refused():
    def program():
        import pytest
        import tensorflow as tf

        import dynops
        from dynops import raw_ops as r

        with tf.Graph().as_default():
            ids, ensemble = tf.constant(0), tf.compat.v1.placeholder(tf.resource, [])
            floats = tf.compat.v1.placeholder(tf.float32)
            for slip, name in [
                (lambda: r.BoostedTreesAggregateStats(ids, [[1.0]], [[1.0]], [[0]], 1, 1), "node_ids"),
                (lambda: r.BoostedTreesPredict(ensemble, [ids], 1), "bucketized_features"),
                (lambda: r.BoostedTreesExampleDebugOutputs(ensemble, [ids], 1), "bucketized_features"),
                (lambda: r.BoostedTreesTrainingPredict(ensemble, [0], [0], [ids], 1), "bucketized_features"),
                (lambda: r.FakeQuantWithMinMaxVarsPerChannelGradient(floats, 1.0, floats, floats), "inputs"),
            ]:
                with pytest.raises(dynops.ShapeError, match=f"'{name}'.* must not be a scalar"):
                    slip()
        builder = dynops.ops.BoostedTreesAggregateStats(max_splits=1, num_buckets=1)
        with pytest.raises(dynops.ShapeError, match="'node_ids' must not be a scalar"):
            dynops.infer(builder, 0, [[1.0]], [[1.0]], [[0]])

    child(program)


def test_python_ints_that_uint64_cannot_hold():
    def program():
        import pytest
        import tensorflow as tf

        import dynops
        from dynops import ops, raw_ops

        x = [tf.constant(number, tf.uint64) for number in range(30)][1]  # a cache of scalars, once large, aborts
        for module in (raw_ops, None):
            for op, arguments in [
                ("AddV2", lambda n: {"x": x, "y": n}),
                ("AddN", lambda n: {"inputs": [x, n]}),
                ("StatelessRandomUniformV2", lambda n: {"shape": [1], "key": n, "counter": [0, 0], "alg": 1}),
            ]:
                call = getattr(module, op) if module else getattr(ops, op)()
                for number in (-1, -(2**63), 10**30) * 2:
                    with pytest.raises(dynops.DTypeError):
                        call(**arguments(number))
        assert raw_ops.AddV2(x=x, y=2**64 - 2) == 2**64 - 1

    child(program)


def test_slips_that_take_two_changes():
    def program():
        import pytest
        import tensorflow as tf

        from dynops import raw_ops as r

        variable = tf.Variable(tf.ones([3], tf.float64))
        with pytest.raises((TypeError, tf.errors.InvalidArgumentError)):
            r.ResourceStridedSliceAssign(variable.handle, [-1], [3], [1], tf.ones([1]))
        if tf.__version__ < "2.22":
            with pytest.raises(ValueError, match="'labels' has shape"):
                r.SoftmaxCrossEntropyWithLogits(tf.ones([3, 1]), tf.ones([3, 0]))

    child(program)
