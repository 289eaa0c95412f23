"""A call that finds a cached step does what it would have done without one."""

import itertools
import random

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_same, cross_arguments

import dynops
from dynops import Scope, ops, raw_ops
from dynops._core import _cache

X = tf.constant([[1.0, -2.0]])
ALIKE = [0, 0.0, -0.0, False, 1, 1.0, True, 2**31 - 1, 2**31, -(2**31) - 1, "1", b"1", None, tf.float32, tf.int32]
ALIKE += [[], [1], (1,), [True], [1.0], [1, 1], [[1]], [[1], []], [X], [X, 1], np.int64(1), np.ones(1), tf.constant(1)]
ALIKE += [[item] * 9 for item in (1, 1.0, -2.0, True, "1", b"1")]


def outcome(call, value):
    try:
        return [(t.dtype, repr(t.numpy())) for t in tf.nest.flatten(call(value))]
    except (dynops.Error, tf.errors.OpError) as error:
        return type(error)


@pytest.mark.parametrize(
    "call",
    [
        lambda value: ops.Identity()(value),
        lambda value: ops.AddV2()(tf.constant(1), y=value),
        lambda value: ops.IdentityN()(value),
        lambda value: ops.LeakyRelu(alpha=value)(X),
        lambda value: raw_ops.LeakyRelu(X, value),
        lambda value: raw_ops.MatMul(X, X, transpose_a=value),
        lambda value: raw_ops.Cast(x=X, DstT=value),
        lambda value: raw_ops.Squeeze(X[:, :1, None], axis=value),
        lambda value: raw_ops.Bucketize(X, boundaries=value),
        lambda value: raw_ops.StringJoin(["a", "b"], value),
    ],
)
def test_values_that_look_alike_are_told_apart(call):
    expected = []
    for value in ALIKE:
        _cache.clear()
        expected.append(outcome(call, value))
    for _ in range(2):
        assert [outcome(call, value) for value in ALIKE] == expected


def test_keywords_in_any_order(run):
    shuffle = random.Random(0).shuffle
    arguments = cross_arguments(sparse=2, dense=2)
    expected = tf.raw_ops.SparseCrossHashed(**arguments)
    for positional in range(len(arguments)):
        items = list(arguments.items())
        values, named = [value for _, value in items[:positional]], [*items[positional:], ("name", "cross")]
        shuffle(named)
        for call in (raw_ops.SparseCrossHashed, ops.SparseCrossHashed()):
            for result in run(lambda: [call(*values, **dict(named)) for _ in range(2)]):  # noqa: B023
                assert_same(result, expected)


def test_each_list_ends_where_it_did():
    stitch, index = ops.DynamicStitch(), tf.constant([0])
    stitch([index] * 2, [index] * 2)
    with pytest.raises(dynops.ArityError):
        stitch([index], [index] * 3)


def test_the_name_and_scope_are_those_of_each_call():
    neg = ops.Neg()
    for name, scope in itertools.product(["a", "b", None] * 2, [None, Scope, None]):
        op = neg.build(X, name=name, scope=scope and scope())
        assert (op.name, isinstance(op, tf.Operation)) == (name or "Neg", scope is not None)


def test_sizes_are_checked_on_every_call(run):
    def call(buckets):
        return run(lambda: raw_ops.SparseCrossHashed(**cross_arguments(num_buckets=tf.constant(buckets, tf.int64))))

    for _ in range(2):
        call([9])
        with pytest.raises(dynops.ShapeError, match="'num_buckets' has 2 elements"):
            call([9, 9])
