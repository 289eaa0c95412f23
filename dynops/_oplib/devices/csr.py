"""Arithmetic on CSR matrices, by way of their entries. Nothing here is as large as the dense matrix."""

import functools
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._oplib.entry import fallback_for, library
from dynops._oplib.gradient_kit import declared_flat
from dynops._oplib.needs import Assertions, laid_out, needs
from dynops._repairs.terms.vocabulary import dim, rank, size, values, when

_raw = tf.raw_ops
_UNSTORABLE = "A stored graph does not know the shape of a CSR matrix that its fallback makes, so it cannot be loaded."
_fallback = functools.partial(fallback_for, compiles=False, unstorable=_UNSTORABLE)


class _Entries(NamedTuple):
    indices: tf.Tensor
    values: tf.Tensor
    shape: tf.Tensor

    def places(self, axes: int | None = None) -> tf.Tensor:
        """A number for each entry, which is the same for those that agree in the axes before `axes`."""
        steps = tf.math.cumprod(self.shape[:axes], exclusive=True, reverse=True)
        return tf.reduce_sum(self.indices[:, :axes] * steps, 1)

    def at(self, other: "_Entries") -> tf.Tensor:
        """The values where the other has entries: 0 where this has none."""
        (places, at), count = tf.unique(tf.concat([other.places(), self.places()], 0)), tf.size(other.values)
        return tf.math.unsorted_segment_sum(self.values, at[count:], tf.size(places))[:count]

    def by_rows(self, reduce: Any, numbers: tf.Tensor) -> tf.Tensor:
        """For each entry, the result for its row."""
        rows, at = tf.unique(self.places(-1))
        return tf.gather(reduce(numbers, at, tf.size(rows)), at)


def _taken_as(tensor: tf.Tensor, shape: Any) -> tf.Tensor:
    """The same tensor, of which a graph knows this shape and nothing else."""
    return _raw.PlaceholderWithDefault(input=_raw.PlaceholderWithDefault(input=tensor, shape=None), shape=shape)


def _matrix(entries: _Entries) -> tf.Tensor:
    """The shape functions of the two conversions insist on a rank, but their kernels go by what they get."""
    given = {"indices": _taken_as(entries.indices, [None, 2]), "dense_shape": _taken_as(entries.shape, [2])}
    matrix = _taken_as(_raw.SparseTensorToCSRSparseMatrix(values=entries.values, **given), [])
    # Under a tape, a function makes zeros like each of its results, which a CPU cannot do for a CSR matrix.
    return _raw.PreventGradient(input=matrix, message="arithmetic on CSR matrices has no gradient on a CPU")


def _entries(matrix: tf.Tensor, dtype: tf.DType) -> _Entries:
    empty = {"indices": tf.zeros([0, 2], tf.int64), "values": tf.zeros([0], dtype)}
    any_matrix = _raw.SparseTensorToCSRSparseMatrix(dense_shape=_taken_as(tf.ones([2], tf.int64), [2]), **empty)
    # Out of a stack, it comes with what the graph knows of the other: that it is a matrix of this dtype.
    described = tf.stack([_taken_as(matrix, []), any_matrix])[0]
    found = _raw.CSRSparseMatrixToSparseTensor(sparse_matrix=described, type=dtype)
    return _Entries(_taken_as(found.indices, [None, None]), found.values, _taken_as(found.dense_shape, [None]))


def _pair(op: str, names: str, dtype: tf.DType, *matrices: tf.Tensor) -> list[_Entries]:
    """The entries of two matrices of one shape."""
    first, second = (_entries(matrix, dtype) for matrix in matrices)
    checks, padded = Assertions(op), (tf.pad(side.shape, [[0, 1]], constant_values=-1)[:3] for side in (first, second))
    checks.require(tf.reduce_all(tf.equal(*padded)), f"{names} must have the same shape.", first.shape, second.shape)
    return [_Entries(*checks.after(*side)) for side in (first, second)]


@_fallback("SparseMatrixAdd", requires=needs(rank("alpha") == 0, rank("beta") == 0, why="It scales a whole matrix."))
def _add(a: tf.Tensor, b: tf.Tensor, alpha: tf.Tensor, beta: tf.Tensor, T: tf.DType) -> tf.Tensor:
    """Entries that cancel stay, as zeros."""
    first, second = _pair("SparseMatrixAdd", "'a' and 'b'", T, a, b)
    places, at = tf.unique(tf.concat([first.places(), second.places()], 0))
    sums = tf.math.unsorted_segment_sum(tf.concat([alpha * first.values, beta * second.values], 0), at, tf.size(places))
    indices = tf.math.unsorted_segment_max(tf.concat([first.indices, second.indices], 0), at, tf.size(places))
    order = tf.argsort(places)
    return _matrix(_Entries(tf.gather(indices, order), tf.gather(sums, order), first.shape))


_IS_BY_BATCH = (rank("b") == 3) & (size("b") == dim("b", 0))


@_fallback(
    "SparseMatrixMul", requires=needs(when(rank("b") > 0, _IS_BY_BATCH), why="It is a scalar, or [batch, 1, 1].")
)
def _multiply(a: tf.Tensor, b: tf.Tensor, T: tf.DType) -> tf.Tensor:
    entries, checks, is_scalar = _entries(a, T), Assertions("SparseMatrixMul"), tf.equal(tf.rank(b), 0)
    fits = tf.equal(tf.size(entries.shape), 3) & tf.equal(entries.shape[0], tf.size(b, tf.int64))
    checks.require(is_scalar | fits, "'b' must be a scalar, or have a factor for each matrix of 'a'.", entries.shape)
    factors = tf.gather(checks.after(tf.reshape(b, [-1]))[0], entries.indices[:, 0] * tf.cast(~is_scalar, tf.int64))
    return _matrix(entries._replace(values=entries.values * factors))


@_fallback("SparseMatrixSoftmax")
def _softmax(logits: tf.Tensor, type: tf.DType) -> tf.Tensor:
    entries = _entries(logits, type)
    powers = tf.exp(entries.values - entries.by_rows(tf.math.unsorted_segment_max, entries.values))
    shares = powers / entries.by_rows(tf.math.unsorted_segment_sum, powers)
    return _matrix(entries._replace(values=shares))


@_fallback("SparseMatrixSoftmaxGrad")
def _softmax_grad(softmax: tf.Tensor, grad_softmax: tf.Tensor, type: tf.DType) -> tf.Tensor:
    """The result has the entries of `softmax`. Where the gradient has none, it is 0."""
    names = "'softmax' and 'grad_softmax'"
    shares, upstream = _pair("SparseMatrixSoftmaxGrad", names, type, softmax, grad_softmax)
    grads = upstream.at(shares)
    result = shares.values * (grads - shares.by_rows(tf.math.unsorted_segment_sum, grads * shares.values))
    return _matrix(shares._replace(values=result))


@_fallback(
    "SparseMatrixZeros",
    requires=(
        *laid_out("dense_shape", "axis"),
        *needs((size("dense_shape") == 2) | (size("dense_shape") == 3), why="It is a matrix, or a batch of them."),
        *needs(values("dense_shape") >= 0, why="It has the dims of the result."),
    ),
)
def _zeros(dense_shape: tf.Tensor, type: tf.DType) -> tf.Tensor:
    return _matrix(_Entries(tf.zeros([0, tf.size(dense_shape)], tf.int64), tf.zeros([0], type), dense_shape))


library("SparseMatrixAdd SparseMatrixMul SparseMatrixSoftmax").note("Its gradient needs a GPU.")
declared_flat("SparseMatrixZeros")
