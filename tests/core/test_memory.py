"""Memory and work stay bounded. Blocks and calls are counted, so that nothing here depends on a clock."""

import contextlib
import cProfile
import gc
import pstats
import sys
import weakref

import numpy as np
import pytest
import tensorflow as tf

import dynops
from dynops import Scope, ops, raw_ops
from dynops._core import _cache


def blocks():
    gc.collect()
    return sys.getallocatedblocks()


def test_many_calls():
    x, neg = tf.constant(1), ops.Neg()
    neg(x)
    before = blocks()
    for _ in range(20_000):
        neg(x)
    assert blocks() - before < 1000


def test_many_signatures_and_attr_values(monkeypatch):
    monkeypatch.setattr(_cache, "BUDGET", _cache.BUDGET // 8)
    _cache.clear()
    graph, dtypes = tf.Graph(), [tf.float32, tf.int32, tf.int64, tf.bool, tf.string]
    with graph.as_default():
        tensors = [tf.compat.v1.placeholder(dtype) for dtype in dtypes]
    graph.finalize()  # so that the calls are checked and planned, but the graph does not grow
    sizes = [blocks()]
    with graph.as_default():
        for number in range(6_000):
            with contextlib.suppress(RuntimeError):
                if number % 20:
                    raw_ops.Attr(a=number)
                else:
                    raw_ops.IdentityN([tensors[int(digit)] for digit in np.base_repr(number, 5)])
            if number % 6 == 0:
                sizes.append(sys.getallocatedblocks())
    # The caches fill and empty many times over. Their peaks must not rise.
    assert max(sizes[750:]) - max(sizes[:250]) < 2_500


def test_dropped_graphs_and_tensors_are_freed():
    def build():
        scope, tensor = Scope(), tf.ones(3)
        function = tf.function(lambda x: x + 1).get_concrete_function(tf.TensorSpec([3]))
        x = raw_ops.AddV2(ops.Neg()(tensor), 1.0)
        x = ops.AddV2().build_instance(x, tensor, scope=scope).z()
        with scope.graph.as_default():
            raw_ops.PartitionedCall([x], [tf.float32], function)
        ops.PartitionedCall(f=function, Tout=[tf.float32])([x], scope=scope)
        ops.BoostedTreesBucketize()([x] * 5, [x] * 5, scope=scope)
        return [weakref.ref(item) for item in (scope.graph, tensor, function.graph)]

    references = build()
    gc.collect()
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


@pytest.mark.parametrize("scope", [lambda: None, Scope])
def test_work_grows_with_the_length_of_a_list(scope):
    def calls(length):
        profile, values = cProfile.Profile(), [tf.constant(1), 2] * (length // 2)
        inst = profile.runcall(ops.IdentityN().build_instance, values, scope=scope())
        assert len(inst.input()) == len(inst.output()) == length and len(repr(inst)) < 300
        return pstats.Stats(profile).total_calls

    assert calls(2_000) < 11 * calls(200)


def test_messages_about_long_lists_stay_short():
    with pytest.raises(dynops.ShapeError) as error:
        ops.Pack()([[1]] * 1_000 + [[1, 2]], scope=Scope())
    assert len(str(error.value)) < 600
