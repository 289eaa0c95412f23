"""Unsorted indices have a meaning in some ops. The second opinion is the dense tensor."""

import hypothesis
import numpy as np
import pytest
import tensorflow as tf
from derivatives import assert_derivative, spread
from helpers import assert_same, draws, thorough
from hypothesis import strategies

from dynops import ops, raw_ops

SHAPE = (3, 2, 3)
PLACES = strategies.lists(strategies.sampled_from(list(np.ndindex(SHAPE))), unique=True, max_size=8)


def sparse(places, seed):
    values = np.random.default_rng(seed).uniform(-1, 1, len(places)).astype("f")
    return tf.SparseTensor(np.int64(places).reshape(-1, 3), values, SHAPE)


def dense(tensor, fill=0.0):
    array = np.full(SHAPE, fill, "f")
    array[tuple(np.transpose(tensor.indices))] = tensor.values
    return array


def merged(a, b):
    total = ops.SparseAdd().build_instance(a=a, b=b, thresh=0.0).sum()
    largest, least = (
        op().build_instance(a=a, b=b).output() for op in (ops.SparseSparseMaximum, ops.SparseSparseMinimum)
    )
    return (
        total,
        largest,
        least,
        ops.SparseSoftmax()(sp=a),
        ops.SetSize(validate_indices=False)(a.indices, tf.range(tf.size(a.values)), a.dense_shape),
    )


TRACED = tf.function(merged, [tf.SparseTensorSpec([None] * 3)] * 2, False)


@pytest.mark.parametrize("function", [merged, TRACED], ids=["eager", "traced"])
@draws(30)
@hypothesis.given(one=PLACES, other=PLACES)
def test_the_results_are_those_of_the_dense_tensors(function, one, other):
    a, b = sparse(one, 0), sparse(other, 1)
    *found, softmax, sizes = function(a, b)
    for got, combine in zip(found, (np.add, np.maximum, np.minimum)):
        assert got.indices.numpy().tolist() == sorted(map(list, {*one, *other}))
        assert_same(dense(got), combine(dense(a), dense(b)))
    powers = np.exp(dense(a, -np.inf))
    want = powers / np.maximum(powers.sum(-1, keepdims=True), 1e-9)
    np.testing.assert_allclose(dense(a.with_values(softmax)), want, 1e-5)
    assert_same(sizes, np.count_nonzero(powers, -1).astype(np.int32))


EDGES = tf.SparseTensor([[2, 0], [0, 1], [1, 2], [1, 1]], [1.0, 2.0, 3.0, 4.0], [3, 3])
PUBLIC = {
    "add": lambda x: tf.sparse.add(x, tf.sparse.eye(3)),
    "maximum": lambda x: tf.sparse.maximum(x, tf.sparse.eye(3) * 0.5),
    "softmax": tf.sparse.softmax,
    "slice": lambda x: tf.sparse.slice(x, [1, 0], [2, 3]),
}


@pytest.mark.parametrize("traced", [False, thorough(True)])
@pytest.mark.parametrize("name", PUBLIC)
def test_their_gradients_in_a_program(installed, name, traced):
    assert_derivative(lambda values: PUBLIC[name](EDGES.with_values(values)).values, spread(4), 2, traced)


def test_a_sorted_tensor_gets_the_kernel_alone():
    def total(x):
        return raw_ops.SparseAdd(*[x.indices, x.values, x.dense_shape] * 2, 0.0)

    for function, op in (
        (lambda: total(EDGES), "PartitionedCall"),
        (lambda: total(tf.sparse.reorder(EDGES)), "SparseAdd"),
    ):
        assert tf.function(function, autograph=False).get_concrete_function().outputs[0].op.inputs[0].op.type == op


def test_more_values_than_indices_are_still_refused():
    with pytest.raises(tf.errors.InvalidArgumentError):
        raw_ops.SparseSoftmax(EDGES.indices, [1.0] * 5, EDGES.dense_shape)


def test_a_table_of_one_scalar(installed):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer("a", 1), -1)
    assert table[tf.constant(["a", "b"])].numpy().tolist() == [1, -1]
